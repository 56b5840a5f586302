"""Masks from other programs, whose one class is 1 or 255 and has no name."""

import numpy as np
import pytest
from answer_fixtures import PIXEL, box, patches, write_map
from imagery_fixtures import write_features

from eo_dl_plugin.tools import AssessMap, Change, InputError, Polygonize, Refine, Summarize

MASK = patches(0, (30, 40), 2)


@pytest.mark.parametrize("values", [(1, 255), (255, 1)])
def test_one_and_255_are_the_same_class(tmp_path, values):
    late = np.pad(MASK, ((1030, 0), (0, 0)))  # The first block holds only zeros.
    first, second = (write_map(tmp_path / f"{n}.tif", late * n) for n in values)
    polygons = Polygonize(second, output=tmp_path / "a.gpkg").run()["OUTPUT"]
    assert AssessMap(first, second).run()["MIOU"] == 1
    assert AssessMap(first, polygons).run()["MIOU"] == 1
    assert Change(first, second, output=tmp_path / "change.tif").run()["CHANGED_M2"] == 0


@pytest.mark.parametrize(
    ("other", "match"),
    [(MASK * 2, "auto"), (MASK * 255, "id"), (MASK * np.where(np.arange(40) < 20, 255, 2), "auto")],
)
def test_other_numbers_stay_apart(tmp_path, other, match):
    first, second = write_map(tmp_path / "a.tif", MASK), write_map(tmp_path / "b.tif", other)
    assert AssessMap(first, second, match=match).run()["OA"] == pytest.approx(1 - MASK.mean())


def test_summarize_says_when_its_totals_include_the_zeros(tmp_path, feedback):
    source = write_map(tmp_path / "a.tif", MASK * 255)
    zones = write_features(tmp_path / "zones.gpkg", [box(0, 0, 40, 30)])
    results = Summarize(source, zones, classes="255", output=tmp_path / "b.gpkg").run(feedback)
    assert results["AREA_M2"] == pytest.approx(MASK.sum() * PIXEL)
    assert "include class 0" not in feedback.text
    Summarize(source, zones, output=tmp_path / "b.gpkg").run(feedback)
    assert "include class 0" in feedback.text


@pytest.mark.parametrize("lowest", [0, 1])
def test_closing_says_when_there_is_no_background(tmp_path, feedback, lowest):
    source = write_map(tmp_path / "a.tif", MASK + lowest)
    Refine(source, method="close", output=tmp_path / "b.tif").run(feedback)
    assert ("the map has neither" in feedback.text) == lowest


def test_refine_refuses_a_fill_value_that_is_too_wide(tmp_path):
    source = write_map(tmp_path / "a.tif", MASK * (2**32 - 1), dtype="uint32")
    with pytest.raises(InputError, match="set it as nodata"):
        Refine(source, output=tmp_path / "b.tif").run()
