"""Results lie on the right ground, however the raster is placed."""

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from imagery_fixtures import ORIGIN, UTM, write_raster
from model_fixtures import blob_detector, brightest_band
from rasterio.control import GroundControlPoint
from scene_fixtures import best_ious, painted, patchwork, rectangle, run_detect, run_segment

from eo_dl_plugin.engine.imagery.grid import Grid, apply_affine
from eo_dl_plugin.engine.imagery.turn import TURNS
from eo_dl_plugin.tools import InputError, Raster

GEOD = pyproj.Geod(ellps="WGS84")


def half_metre_pixels(crs, longitude, latitude):
    """A north-up transform whose pixels are 0.5 m on the ground."""
    to_map = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    x, y = to_map(longitude, latitude)
    east, north = (to_map(*GEOD.fwd(longitude, latitude, way, 0.5)[:2]) for way in (90, 0))
    return Affine(east[0] - x, 0, x, 0, y - north[1], y)


PLACES = [("EPSG:4326", 10, 60), ("EPSG:3857", 10, 60), ("EPSG:2263", -74, 40.7)]


@pytest.mark.parametrize(("crs", "longitude", "latitude"), PLACES)
def test_ground_size_is_in_metres_whatever_the_crs(tmp_path, crs, longitude, latitude):
    transform = half_metre_pixels(crs, longitude, latitude)
    picture, truth = patchwork(200, 240)
    image = write_raster(tmp_path / "a.tif", picture, transform, crs)
    classes, placed = run_segment(
        image, brightest_band(tmp_path / "m.onnx", resolution=1), tmp_path
    )
    assert (classes == truth[::2, ::2]).all()
    np.testing.assert_allclose(placed[:6], (transform @ Affine.scale(2))[:6], rtol=1e-12)

    ship = painted(200, 200, [rectangle(100, 100, 80, 20, 30)], angles=[30])
    image = write_raster(tmp_path / "b.tif", ship, transform, crs)
    fields = run_detect(image, blob_detector(tmp_path / "d.onnx", rotated=True), tmp_path).fields
    measured = [fields[name][0] for name in ("length_m", "width_m", "angle")]
    assert measured == pytest.approx([40, 10, 120], abs=0.5)


def test_square_degrees_are_resampled_for_each_axis(tmp_path):
    degrees = Affine(1e-5, 0, 10, 0, -1e-5, 60)
    image = write_raster(tmp_path / "a.tif", patchwork(100, 100)[0], degrees, "EPSG:4326")
    classes, _ = run_segment(image, brightest_band(tmp_path / "m.onnx", resolution=1), tmp_path)
    assert classes.shape == (111, 56)


@pytest.mark.parametrize(("resolution", "side"), [(1.14, 100), (0.88, 100), (1.25, 80), (0.5, 200)])
def test_imagery_near_the_resolution_is_not_resampled(tmp_path, resolution, side):
    image = write_raster(tmp_path / "a.tif", patchwork(100, 100)[0])
    model = brightest_band(tmp_path / "m.onnx", resolution=resolution)
    assert run_segment(image, model, tmp_path)[0].shape == (side, side)


def test_imagery_far_too_coarse_is_refused(tmp_path):
    image = write_raster(tmp_path / "a.tif", patchwork(100, 100)[0], ORIGIN @ Affine.scale(10))
    with pytest.raises(InputError, match="finer imagery"):
        run_segment(image, brightest_band(tmp_path / "m.onnx", resolution=0.15), tmp_path)


@pytest.mark.parametrize("turn", TURNS[1:])
@pytest.mark.parametrize("resolution", [1, 2])
def test_a_mirrored_or_turned_raster_gives_the_same_map(tmp_path, turn, resolution):
    picture = patchwork(90, 140, cell=7)[0]
    model = brightest_band(tmp_path / "m.onnx", blur=5, fixed=True, resolution=resolution)
    clean, _ = run_segment(write_raster(tmp_path / "a.tif", picture), model, tmp_path, overlap=0)
    transform = turn.grid(Grid(140, 90, ORIGIN, UTM)).transform
    image = write_raster(tmp_path / "b.tif", turn.apply(picture), transform)
    classes, placed = run_segment(image, model, tmp_path, overlap=0)
    assert placed == transform @ Affine.scale(resolution)
    assert (turn.undo(classes) == clean).mean() >= (1 if resolution == 1 else 0.998)


@pytest.mark.parametrize("shape", [Affine.rotation(25), Affine.scale(1, -1), Affine.scale(1, 1.3)])
def test_boxes_are_rectangles_on_the_right_ground(tmp_path, shape):
    ship, transform = rectangle(90, 70, 60, 14, 0 if shape.e < 0 else 40), ORIGIN @ shape
    picture = painted(160, 200, [ship], angles=[0 if shape.e < 0 else 40])
    image = write_raster(tmp_path / "a.tif", picture, transform)
    found = run_detect(image, blob_detector(tmp_path / "m.onnx", rotated=True), tmp_path).geometry
    assert len(found) == 1 and best_ious(found, [apply_affine(transform, ship)]) > 0.85
    assert shapely.oriented_envelope(found[0]).area == pytest.approx(found[0].area, rel=1e-4)


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform", "ignore:The given matrix")
def test_a_photo_gets_the_coordinates_that_qgis_draws_it_at(tmp_path):
    car = shapely.box(20, 30, 40, 38)
    image = write_raster(tmp_path / "a.png", painted(90, 90, [car]), None, None)
    model = blob_detector(tmp_path / "m.onnx", resolution=0.1)
    layer = run_detect(image, model, tmp_path)
    assert layer.geometry[0].bounds == pytest.approx((20, -38, 40, -30), abs=0.3)
    assert layer.fields["length_m"][0] == pytest.approx(20, abs=0.3)
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n1001\n4999\n")
    bounds = run_detect(image, model, tmp_path).geometry[0].bounds
    assert bounds == pytest.approx((1040, 4924, 1080, 4940), abs=0.6)


def test_control_points_are_honoured(tmp_path):
    picture, truth = patchwork(100, 120, cell=40)
    true = ORIGIN @ Affine.rotation(20)
    corners = [(0, 0), (120, 0), (0, 100), (120, 100)]
    points = [GroundControlPoint(row, col, *(true @ (col, row))) for col, row in corners]
    image = write_raster(tmp_path / "a.tif", picture, None, gcps=points)
    classes, _ = run_segment(image, brightest_band(tmp_path / "m.onnx"), tmp_path)
    with rasterio.open(tmp_path / "classes.tif") as result:
        assert result.crs == UTM and classes[0, 0] == 255
        for col, row in [(20, 20), (60, 20), (100, 60), (20, 90)]:
            assert classes[result.index(*(true @ (col, row)))] == truth[row, col]


def test_a_crs_override_wins(tmp_path):
    image = write_raster(tmp_path / "a.tif", patchwork(40, 40)[0], crs="EPSG:4326")
    model = brightest_band(tmp_path / "m.onnx")
    with pytest.raises(InputError, match="do not fit their CRS"):
        run_segment(image, model, tmp_path)
    run_segment(Raster(image, crs=UTM), model, tmp_path)
    with rasterio.open(tmp_path / "classes.tif") as result:
        assert result.crs == UTM
