import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from imagery_fixtures import ORIGIN, write_features, write_raster
from model_fixtures import blob_detector
from scene_fixtures import best_ious, painted, rectangle, run_detect

from eo_dl_plugin.engine.imagery.grid import apply_affine, window_box
from eo_dl_plugin.engine.imagery.plan import Plan, WindowRule
from eo_dl_plugin.engine.inference import scene
from eo_dl_plugin.engine.inference.objects.crowds import without_straddlers
from eo_dl_plugin.engine.inference.objects.objects import Objects
from eo_dl_plugin.engine.inference.objects.seams import SeamMerger
from eo_dl_plugin.tools import InputError


@pytest.fixture
def find(tmp_path):
    def run(shapes, size=(300, 300), values=None, angles=None, model=None, **options):
        image = write_raster(tmp_path / "a.tif", painted(*size, shapes, values, angles))
        detector = blob_detector(tmp_path / "m.onnx", rotated=bool(angles), **(model or {}))
        layer = run_detect(image, detector, tmp_path, **options)
        layer.geometry = apply_affine(~ORIGIN, layer.geometry)
        return layer

    return run


def assert_same(found, expected, iou=0.95):
    assert len(found) == len(expected) and best_ious(found, expected).min() > iou


def test_the_designed_fields(find):
    layer = find([rectangle(60, 50, 40, 10, 60)], values=[129], angles=[60])
    assert list(layer.fields) == [
        "class",
        "class_id",
        "score",
        "angle",
        "length_m",
        "width_m",
        "area_m2",
    ]
    row = [values[0] for values in layer.fields.values()]
    assert row[:2] == ["boat", 1]
    assert row[2:] == pytest.approx([0.94, 150, 40, 10, 400], rel=0.03)


@pytest.mark.parametrize(("size", "cores"), [(64, 1), (96, 2), (128, 4)])
def test_whole_views_win_at_any_window_size_and_worker_count(find, monkeypatch, size, cores):
    monkeypatch.setattr(scene, "core_count", lambda: cores)
    cars = [rectangle(x, y, 14, 8) for x in range(15, 290, 37) for y in range(11, 290, 39)]
    assert_same(find(cars, model={"size": size}).geometry, cars)


def test_an_object_larger_than_a_window_is_joined(find):
    hall = shapely.box(30, 40, 270, 220)
    assert_same(find([hall]).geometry, [hall])
    ship = rectangle(150, 150, 260, 16, 25)
    assert_same(find([ship], angles=[25]).geometry, [ship], 0.9)


@pytest.mark.parametrize("options", [{}, {"merge": "aggregate"}, {"augment": "flips"}])
def test_outlines_are_joined_across_window_borders(find, options):
    ring = shapely.Point(150, 150).buffer(120).difference(shapely.Point(150, 150).buffer(85))
    shapes = [ring, shapely.Point(150, 150).buffer(45), shapely.Point(280, 30).buffer(15)]
    layer = find(shapes, values=[128, 130, 131], model={"masks": True}, **options)
    assert_same(layer.geometry, shapes, 0.88)
    assert shapely.is_valid(layer.geometry).all()


def test_neighbours_and_nested_objects_are_all_kept(find):
    ships = [rectangle(100 + 14 * i, 110, 70, 8, 45) for i in range(4)]
    assert_same(find(ships, angles=[45] * 4).geometry, ships, 0.8)
    nested = [shapely.box(60, 60, 200, 200), shapely.box(100, 100, 112, 108)]
    assert_same(find(nested).geometry, nested)


def test_a_box_across_two_neighbours_goes():
    boats = [rectangle(50, y, 40, 10, 5) for y in (50, 60)]
    across, tender = rectangle(50, 55, 40, 10, 5), rectangle(50, 50, 8, 4, 5)
    shapes = np.array([across, *boats, tender, across])
    found = Objects(shapes, np.array([0.5, 0.9, 0.8, 0.4, 0.3]), np.array([0, 0, 0, 0, 1]))
    assert without_straddlers(found).scores.tolist() == [0.9, 0.8, 0.4, 0.3]


def test_nothing_is_found_in_the_padding(find):
    car = shapely.box(30, 32, 50, 40)
    assert_same(find([car], size=(40, 50)).geometry, [car])
    assert len(find([], size=(40, 1))) == 0


def test_a_window_at_the_cap_is_run_again_in_parts(find):
    cars = [rectangle(x, y, 6, 4) for x in range(10, 128, 18) for y in range(10, 128, 18)]
    assert_same(find(cars, size=(128, 128), model={"cap": 10}).geometry, cars, 0.9)


def test_filters_and_points(find):
    shapes = [rectangle(40, 40, 10, 4), rectangle(100, 100, 30, 10), rectangle(200, 200, 30, 10)]
    values = [128, 130, 131]
    assert_same(find(shapes, values=values, classes="Boat").geometry, shapes[2:])
    assert_same(find(shapes, values=values, classes="0", min_area=50).geometry, shapes[1:2])
    assert_same(find(shapes, values=values, max_length=20).geometry, shapes[:1])
    points = find(shapes, values=values, points=True, min_length=20, max_area=400)
    assert sorted(shapely.get_x(points.geometry).round()) == [100, 200]
    assert points.fields["area_m2"] == pytest.approx(300, rel=0.01)
    assert len(find(shapes, confidence=np.float32(0.96))) == 0
    with pytest.raises(InputError, match="car, boat"):
        find(shapes, classes="plane")


def test_an_area_keeps_whole_objects_by_their_centres(find, tmp_path):
    cars = [rectangle(95, 100, 30, 10), rectangle(110, 150, 30, 10), rectangle(50, 250, 30, 10)]
    ground = apply_affine(ORIGIN, shapely.box(20, 20, 100, 200))
    assert_same(
        find(cars, area=write_features(tmp_path / "area.gpkg", [ground])).geometry, cars[:1]
    )
    observed = pyogrio.read_info(tmp_path / "objects.gpkg", "objects")["layer_metadata"][
        "EO_DL_OBSERVED"
    ]
    assert shapely.from_wkt(observed).equals(ground)


def test_aggregate_joins_close_boxes_of_a_class(find):
    column = [shapely.box(100, y, 110, y + 20) for y in range(10, 270, 23)]
    others = [shapely.box(112, 10, 120, 30), shapely.box(200, 10, 210, 30)]
    values = [128 + 2 * i for i in range(len(column))] + [251, 252]
    assert len(find(column + others, values=values, merge="aggregate")) == len(column) + 2
    layer = find(column + others, values=values, merge="aggregate", distance=4)
    assert_same(layer.geometry, [shapely.union_all(column), *others], 0.85)


@pytest.mark.parametrize("augment", ["flips", "turns"])
def test_views_give_each_object_once(find, augment):
    cars = [rectangle(30, 20, 20, 8), rectangle(110, 70, 8, 20)]
    layer = find(cars, size=(100, 150), model={"size": 64}, augment=augment)
    assert_same(layer.geometry, cars)
    assert (layer.fields["score"] > 0.9).all()


def test_an_ensemble_fuses_boxes_by_class_name(find, tmp_path):
    car = rectangle(50, 50, 20, 8)
    alike = blob_detector(tmp_path / "alike.onnx", 64)
    layer = find([car], size=(100, 100), ensemble=[alike])
    assert_same(layer.geometry, [car])
    swapped = blob_detector(tmp_path / "swapped.onnx", classes=["boat", "car"])
    fields = find([car], size=(100, 100), ensemble=[alike, swapped]).fields
    assert dict(zip(fields["class"], fields["score"], strict=True)) == pytest.approx(
        {"car": 0.63, "boat": 0.315}, abs=0.01
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10**6), st.integers(16, 48), st.booleans())
def test_seams_give_back_what_the_windows_cut_up(seed, overlap, outlines):
    random, cell = np.random.default_rng(seed), int(seed % 130) + 25
    corners = np.mgrid[0 : 400 - cell : cell, 0 : 400 - cell : cell].reshape(2, -1).T
    low = corners + random.uniform(0, cell / 3, corners.shape)
    truth = shapely.box(*low.T, *(low + random.uniform(cell / 4, cell * 0.62, low.shape)).T)
    if outlines:
        truth = shapely.buffer(shapely.buffer(truth, -2), 2)
    merger, found = SeamMerger(), []
    for tile in Plan((400, 400), WindowRule((96, 96), overlap)):
        parts = shapely.intersection(truth, window_box(tile.window))
        parts = parts[shapely.area(parts) > 0]
        seen = Objects(parts, random.uniform(size=len(parts)), np.zeros(len(parts), int), outlines)
        found.append(merger.add(tile, seen))
    assert_same(Objects.join([*found, merger.finish()]).geometry, truth, 0.99)
