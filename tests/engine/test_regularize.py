"""Squaring footprints."""

import numpy as np
import pytest
import shapely
from affine import Affine
from imagery_fixtures import UTM, write_features
from rasterio.features import rasterize, shapes
from shapely import affinity

from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.footprints.rectangles import plain_rectangles
from eo_dl_plugin.engine.vectors.footprints.squaring import square
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Regularize

HOUSE = shapely.box(20, 20, 32, 28)
ELL = HOUSE | shapely.box(20, 20, 25, 38)
COURT = shapely.box(15, 15, 45, 40) - shapely.box(24, 22, 36, 32)


def stepped(shape, pixel=0.25):
    mask = rasterize([shape], (240, 240), transform=Affine.scale(pixel), dtype="uint8")
    found = shapes(mask, mask > 0, transform=Affine.scale(pixel))
    return max((shapely.geometry.shape(each) for each, _ in found), key=shapely.area)


def assert_right_angles(polygon, tolerance=1e-9):
    sides = np.diff(np.array(polygon.exterior.coords) @ [1, 1j])
    assert np.abs(np.cos(np.angle(sides / np.roll(sides, 1)))).max() < tolerance


@pytest.mark.parametrize("angle", [0, 3, 17, 30, 45, 61, 88])
@pytest.mark.parametrize("plan", [HOUSE, ELL, COURT], ids=["house", "ell", "court"])
def test_the_true_plan_is_found_under_its_pixel_steps(plan, angle):
    truth = affinity.rotate(plan, angle)
    fit = square(stepped(truth), 1)
    assert shapely.get_num_coordinates(fit) == shapely.get_num_coordinates(
        shapely.simplify(plan, 0)
    )
    assert shapely.hausdorff_distance(fit, truth) < 0.2
    assert_right_angles(fit)
    assert shapely.hausdorff_distance(square(truth, 1), truth) < 0.01


def test_any_fit_is_valid_and_within_the_tolerance():
    random, fitted = np.random.default_rng(0), 0
    for _ in range(60):
        points = shapely.get_coordinates(shapely.segmentize(ELL, 1.5))[:-1]
        rough = shapely.Polygon(points + random.normal(0, 0.25, points.shape)).buffer(0)
        rough, tolerance = affinity.rotate(rough, random.uniform(0, 90)), random.uniform(0.3, 2)
        if fit := square(rough, tolerance):
            fitted += 1
            assert fit.is_valid
            assert shapely.hausdorff_distance(fit, rough, densify=0.05) <= tolerance * 1.01
            assert_right_angles(fit)
    assert 30 < fitted < 60


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_what_does_not_fit_is_flagged_and_left_alone(tmp_path, crs):
    round_ones = [shapely.Point(30, 30).buffer(radius) for radius in (2, 9)]
    wedge = shapely.Polygon([(10, 10), (40, 10), (40, 20), (25, 35), (10, 35)])
    bow_tie = shapely.Polygon([(0, 0), (9, 9), (9, 0), (0, 9)])
    plans = [stepped(affinity.rotate(ELL, 25)), *round_ones, stepped(wedge), bow_tie, None]
    placed = reproject(shapely.transform(plans, lambda xy: xy + np.array([5e5, 5e6])), UTM, crs)
    source = write_features(tmp_path / "in.gpkg", placed, crs, ref=range(6), area_m2=[1.0] * 6)
    results = Regularize(input=source, output=tmp_path / "out.gpkg").run()
    layer = read_layer(results["OUTPUT"])
    assert (results["SQUARED"], results["UNCHANGED"]) == (1, 5)
    assert layer.fields["squared"].tolist() == [1, 0, 0, 0, 0, 0]
    assert layer.fields["ref"].tolist() == list(range(6))
    assert layer.geometry[1:].tolist() == placed[1:].tolist()
    assert layer.fields["area_m2"][0] == pytest.approx(ELL.area, rel=0.01)
    assert_right_angles(layer.to_crs(UTM).geometry[0], 1e-4)


def test_an_empty_layer(tmp_path):
    source = write_features(tmp_path / "in.gpkg", [])
    assert Regularize(input=source, output=tmp_path / "out.gpkg").run()["SQUARED"] == 0
    assert len(read_layer(str(tmp_path / "out.gpkg"))) == 0


def terrace(seed):
    """Houses wall to wall, each a little out of line, as traced from one mask."""
    random = np.random.default_rng(seed)
    plans = [
        affinity.rotate(shapely.box(x, 20, x + 9, 20 + random.uniform(8, 14)), random.normal(0, 4))
        for x in range(8, 48, 8)
    ]
    turned = affinity.rotate(shapely.GeometryCollection(plans), random.uniform(0, 90)).geoms
    burnt = zip(turned, range(1, 6), strict=True)
    ids = rasterize(burnt, (240, 240), transform=Affine.scale(0.25), dtype="uint8")
    found = shapes(ids, ids > 0, transform=Affine.scale(0.25))
    return [shapely.geometry.shape(each) for each, _ in found]


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_neighbours_do_not_come_to_overlap(tmp_path, crs):
    plans = np.array(
        [affinity.translate(p, 5e5 + 70 * seed, 5e6) for seed in range(6) for p in terrace(seed)]
    )
    source = write_features(tmp_path / "in.gpkg", reproject(plans, UTM, crs), crs)
    layer = read_layer(Regularize(source, output=tmp_path / "out.gpkg").run()["OUTPUT"]).to_crs(UTM)
    assert shapely.area(layer.geometry).sum() == pytest.approx(
        shapely.union_all(layer.geometry).area, abs=1e-3
    )
    squared = layer.fields["squared"] == 1
    assert squared.sum() >= 27
    for fit, plan in zip(layer.geometry[squared], plans[squared], strict=True):
        assert_right_angles(fit, 1e-2)
        assert shapely.hausdorff_distance(fit, plan, densify=0.05) <= 1.01


def test_footprints_that_overlapped_are_not_cut(tmp_path):
    plans = [affinity.translate(HOUSE, 5e5 + shift, 5e6) for shift in (0, 6)]
    source = write_features(tmp_path / "in.gpkg", plans)
    layer = read_layer(Regularize(source, output=tmp_path / "out.gpkg").run()["OUTPUT"])
    assert layer.fields["squared"].tolist() == [1, 1]
    assert shapely.area(layer.geometry) == pytest.approx([96, 96])


def test_a_polygon_as_large_as_a_continent_takes_bounded_work():
    continent = shapely.box(0, 0, 9e6, 8e6)
    assert square(continent, 0.01).area == pytest.approx(continent.area)


@pytest.mark.parametrize(("reach", "name"), [(40, "ground"), (400, "roof")])
def test_a_footprint_does_not_give_way_to_the_ground_around_it(tmp_path, reach, name):
    house = affinity.translate(stepped(affinity.rotate(HOUSE, 30)), 5e5, 5e6)
    around = house.centroid.buffer(reach) - house
    source = write_features(tmp_path / "in.gpkg", [house, around], **{"class": ["roof", name]})
    layer = read_layer(Regularize(source, output=tmp_path / "out.gpkg").run()["OUTPUT"])
    assert layer.geometry[0].area == pytest.approx(HOUSE.area, rel=0.01)
    assert shapely.get_num_coordinates(layer.geometry[0]) == 5


@pytest.mark.parametrize("seed", range(3))
def test_rectangles_fitted_in_bulk_are_those_fitted_one_by_one(seed):
    random, shapes = np.random.default_rng(seed), []
    for number in range(40):
        shape = shapely.box(0, 0, *random.uniform(5, 20, 2))
        shape = shape - shapely.box(-1, -1, 2.5, 2.5) if number % 2 else shape
        shape = shapely.segmentize(shapely.affinity.rotate(shape, random.uniform(0, 180)), 1)
        points = shapely.get_coordinates(shape)[:-1]
        shapes.append(shapely.Polygon(points + random.normal(0, 0.05, points.shape)))
    fitted = plain_rectangles(np.array([*shapes, None, shapely.Polygon()]), 1.0)
    assert shapely.is_missing(fitted).tolist() == [False, True] * 20 + [True, True]
    singly = [square(shape, 1.0) for shape in shapes[::2]]
    assert shapely.hausdorff_distance(fitted[:40:2], singly).max() < 0.1
