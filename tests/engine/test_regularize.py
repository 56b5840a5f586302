"""Squaring footprints."""

import numpy as np
import pytest
import shapely
from affine import Affine
from imagery_fixtures import UTM, write_features
from rasterio.features import rasterize, shapes
from shapely import affinity

from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.engine.vectors.squaring import square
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
