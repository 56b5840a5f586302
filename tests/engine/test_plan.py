import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.windows import Window

from eo_dl_plugin.engine.imagery.filling import mirror_gaps
from eo_dl_plugin.engine.imagery.grid import Grid
from eo_dl_plugin.engine.imagery.plan import Plan, WindowRule
from eo_dl_plugin.engine.imagery.source import Pixels
from eo_dl_plugin.engine.imagery.turn import TURNS, Turn
from eo_dl_plugin.tools import InputError

seeded = settings(derandomize=True, deadline=None, max_examples=500)


@st.composite
def rules(draw):
    align, free = draw(st.sampled_from([1, 8, 32])), draw(st.booleans())
    size = draw(st.integers(2, 12)) * 32 if free else draw(st.integers(32, 400))
    overlap = draw(st.integers(0, size // 2))
    border = 0 if free else draw(st.integers(0, overlap // 2))
    return WindowRule((size, size), overlap, free, align, border)


@seeded
@given(rules(), st.integers(1, 3000), st.data())
def test_cores_tile_the_region_and_keep_their_margin(rule, length, data):
    first = data.draw(st.integers(0, length - 1))
    count = data.draw(st.integers(1, length - first))
    spans = Plan((1, length), rule, Window(first, 0, count, 1)).cols
    pixels = np.concatenate([np.arange(span.core_start, span.core_stop) for span in spans])
    assert pixels.tolist() == list(range(first, first + count))
    assert len({span.stop - span.start for span in spans}) == 1
    for span in spans:
        size = span.stop - span.start
        assert (
            size <= rule.size[1] and size % rule.align == 0 if rule.free else size == rule.size[1]
        )
        assert span.start <= max(span.core_start - rule.overlap // 2, -rule.border)
        assert span.stop >= min(span.core_stop + rule.overlap // 2, length + rule.border)
        assert span.start >= -rule.border


def test_free_windows_are_fitted_to_the_raster():
    plan = Plan((2560, 512), WindowRule((1152, 1152), 128, free=True, align=32))
    assert [tile.window for tile in plan] == [Window(0, row, 512, 960) for row in (0, 800, 1600)]


def test_only_tiles_near_a_shape_are_kept():
    plan = Plan((1000, 1000), WindowRule((100, 100), 0))
    plan.keep_near(shapely.box(410, 210, 590, 290), 0)
    assert [tile.core for tile in plan] == [Window(400, 200, 100, 100), Window(500, 200, 100, 100)]


def test_an_absurd_job_is_refused_at_once():
    with pytest.raises(InputError, match="windows"):
        Plan((10**8, 10**8), WindowRule((512, 512), 64))


@pytest.mark.parametrize("turn", TURNS)
def test_a_turn_keeps_each_pixel_on_its_ground(turn):
    grid, values = Grid(5, 3, Affine(2, 0, 10, 0, -2, 50), None), np.arange(15).reshape(3, 5)
    turned, turned_grid = turn.apply(values), turn.grid(grid)
    assert (turn.undo(turned) == values).all()
    for (row, col), value in np.ndenumerate(turned):
        x, y = ~grid.transform @ turned_grid.transform @ (col + 0.5, row + 0.5)
        assert values[int(y), int(x)] == value
        assert values[turn.undo_window(Window(col, row, 1, 1), turned_grid).toslices()] == value
    assert Turn.to_north_up(turned_grid).grid(turned_grid) == grid


def test_nodata_is_filled_with_the_picture_mirrored():
    data = np.tile(np.arange(8, dtype=np.uint8), (1, 4, 1))
    assert mirror_gaps(Pixels(data, data[0] < 5))[0, 2].tolist() == [0, 1, 2, 3, 4, 3, 2, 1]
