import json

import numpy as np
import onnx
import pytest
import rasterio
import shapely
from affine import Affine
from imagery_fixtures import ORIGIN, UTM, read_band, write_features, write_raster
from model_fixtures import Graph, brightest_band
from scene_fixtures import patchwork, run_segment

from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import InputError


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("shape", [(75, 75), (20, 33), (200, 1), (1, 1), (130, 257)])
def test_every_pixel_is_predicted_up_to_the_borders(tmp_path, shape, fixed):
    picture, truth = patchwork(*shape)
    model = brightest_band(tmp_path / "m.onnx", fixed=fixed)
    classes, transform = run_segment(
        write_raster(tmp_path / "a.tif", picture), model, tmp_path, window=64
    )
    assert (classes == truth).all() and transform == ORIGIN


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_window_size_and_runtime_leave_no_seams(tmp_path, device):
    noise = np.random.default_rng(0).integers(0, 255, (3, 200, 230), np.uint8)
    image, model = (
        write_raster(tmp_path / "a.tif", noise),
        brightest_band(tmp_path / "m.onnx", blur=9),
    )
    confidence = tmp_path / "confidence.tif"
    run_segment(image, model, tmp_path, output_confidence=confidence, device="reference")
    whole = read_band(confidence)
    run_segment(image, model, tmp_path, output_confidence=confidence, window=64, device=device)
    np.testing.assert_allclose(read_band(confidence), whole, atol=0.02)
    run_segment(image, model, tmp_path, output_confidence=confidence, window=64, overlap=0)
    assert np.abs(read_band(confidence) - whole).max() > 0.1


@pytest.mark.parametrize(
    ("corner", "windows"), [(False, "1 of 1500 x 1300 px"), (True, "1 of 278 x 278 px")]
)
def test_a_large_job_gets_larger_windows_where_they_save_work(
    tmp_path, feedback, monkeypatch, corner, windows
):
    monkeypatch.setattr("eo_dl_plugin.engine.inference.scene._WORTH_COMPILING", 0)
    picture, truth = patchwork(1300, 1500)
    image, model = write_raster(tmp_path / "a.tif", picture), brightest_band(tmp_path / "m.onnx")
    (left, top), (right, bottom) = ORIGIN @ (0, 0), ORIGIN @ (270, 270)
    extent = f"{left},{right},{bottom},{top}" if corner else None
    for _ in range(2):  # The second time, it is compiled already.
        classes, _ = run_segment(image, model, tmp_path, feedback, extent=extent, overlap=16)
        assert (classes == (truth[:270, :270] if corner else truth)).all()
    assert windows in feedback.text and "failed" not in feedback.text
    small, truth = patchwork(70, 90)
    classes, _ = run_segment(write_raster(tmp_path / "b.tif", small), model, tmp_path)
    assert (classes == truth).all()


def test_a_photo_beside_a_large_mosaic_has_windows_of_its_own(tmp_path, feedback, monkeypatch):
    monkeypatch.setattr("eo_dl_plugin.engine.inference.scene._WORTH_COMPILING", 0)
    (folder := tmp_path / "images").mkdir()
    write_raster(folder / "tile.tif", patchwork(1300, 1500)[0])
    photo, truth = patchwork(70, 90)
    write_raster(folder / "photo.tif", photo, crs=None, transform=Affine.identity())
    run_segment(folder, brightest_band(tmp_path / "m.onnx"), tmp_path, feedback)
    assert "1 of 1500 x 1300 px" in feedback.text and "failed" not in feedback.text
    assert (read_band(tmp_path / "classes_photo.tif") == truth).all()


def test_a_centre_crop_is_placed_in_the_centre(tmp_path):
    picture, truth = patchwork(150, 170, cell=7)
    model = brightest_band(tmp_path / "m.onnx", crop=10, output_fit="crop")
    image = write_raster(tmp_path / "a.tif", picture)
    assert (run_segment(image, model, tmp_path)[0] == truth).all()


@pytest.mark.parametrize("opset", [9, 11, 17])
def test_a_coarse_output_is_upsampled(tmp_path, opset):
    picture, truth = patchwork(160, 160, cell=40)
    model = brightest_band(tmp_path / "m.onnx", coarse=4, output_fit="upsample")
    proto = onnx.load(model)
    proto.opset_import[0].version = opset
    onnx.save(proto, model)
    classes, _ = run_segment(write_raster(tmp_path / "a.tif", picture), model, tmp_path)
    assert (classes == truth).mean() > 0.998


@pytest.mark.parametrize(("threshold", "first"), [(None, 128), (0.25, 64)])
def test_one_channel_is_thresholded(tmp_path, threshold, first):
    g = Graph()
    g.op("Identity", "x")
    card = {"task": "segment", "classes": ["background", "bright"], "activation": "none"}
    model = g.save(tmp_path / "m.onnx", [1, 1, 64, 64], [1, 1, 64, 64], card)
    ramp = write_raster(tmp_path / "a.tif", np.tile(np.arange(256, dtype=np.uint8), (4, 1)))
    classes, _ = run_segment(ramp, model, tmp_path, threshold=threshold)
    assert (classes == (np.arange(256) >= first)).all()


def test_the_class_raster_describes_itself(tmp_path):
    picture, truth = patchwork(600, 600)
    named = [{"id": 7, "name": "A & <b>", "color": "#102030"}, {"id": 255}, {"id": 300}]
    model = brightest_band(tmp_path / "m.onnx", classes=named)
    classes, _ = run_segment(write_raster(tmp_path / "a.tif", picture), model, tmp_path)
    assert (classes == np.array([7, 255, 300])[truth]).all()
    with rasterio.open(tmp_path / "classes.tif") as result:
        assert (result.dtypes[0], result.nodata, result.crs) == ("uint16", 65535, UTM)
        assert result.profile["tiled"] and result.compression and result.overviews(1)
        assert result.colormap(1)[7] == (16, 32, 48, 255)
        assert json.loads(result.tags(1)["CLASS_NAMES"])["7"] == "A & <b>"
        assert result.tags()["EO_DL_MODEL"] == "m.onnx"


def test_confidence_probabilities_and_whole_polygons(tmp_path):
    picture = np.zeros((3, 200, 200), np.uint8)
    picture[0], picture[1, 30:170, 40:160] = 40, 66
    model = brightest_band(tmp_path / "m.onnx", classes=["background", "roof", "pool"])
    outputs = {
        f"output_{name}": tmp_path / f"{name}.tif" for name in ("confidence", "probabilities")
    }
    image = write_raster(tmp_path / "a.tif", picture)
    run_segment(image, model, tmp_path, window=64, output_polygons=tmp_path / "p.gpkg", **outputs)
    logits = np.exp(np.array([40, 66, 0]) / 255 * 20)
    with rasterio.open(tmp_path / "probabilities.tif") as result:
        assert result.descriptions == ("background", "roof", "pool")
        np.testing.assert_allclose(result.read()[:, 99, 99], logits / logits.sum(), atol=0.01)
    assert read_band(tmp_path / "confidence.tif")[99, 99] == pytest.approx(
        logits[1] / logits.sum(), abs=0.01
    )
    polygons = read_layer(str(tmp_path / "p.gpkg"))
    assert polygons.fields["class"].tolist() == ["roof"]
    assert polygons.geometry[0].equals(shapely.box(500_040, 4_999_830, 500_160, 4_999_970))


def test_split_separates_touching_roofs(tmp_path):
    picture = np.zeros((3, 80, 120), np.uint8)
    picture[0] = 40
    picture[1, 20:60, 15:55] = picture[1, 20:60, 59:99] = picture[1, 37:43, 55:59] = 200
    model = brightest_band(tmp_path / "m.onnx", classes=["background", "roof", "pool"])
    image, polygons = write_raster(tmp_path / "a.tif", picture), tmp_path / "p.gpkg"
    for split, count in ((False, 1), (True, 2)):
        run_segment(image, model, tmp_path, split=split, output_polygons=polygons)
        areas = shapely.area(read_layer(str(polygons)).geometry)
        assert len(areas) == count and areas.sum() == 2 * 1600 + 24


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_an_area_off_the_grid_is_snapped_to_it(tmp_path, crs):
    picture, truth = patchwork(200, 200)
    corners = [(500_030.3, 4_999_959.8), (500_150.3, 4_999_959.8), (500_030.3, 4_999_839.8)]
    triangle = shapely.Polygon(corners)
    area = write_features(tmp_path / "area.gpkg", [reproject(triangle, UTM, crs)], crs)
    image, model = write_raster(tmp_path / "a.tif", picture), brightest_band(tmp_path / "m.onnx")
    classes, transform = run_segment(image, model, tmp_path, area=area, window=64)
    assert transform == ORIGIN @ Affine.translation(30, 40)
    rows, cols = np.mgrid[:120, :120] + 0.5
    inside = shapely.contains_xy(triangle, *(transform @ (cols, rows)))
    assert (classes == np.where(inside, truth[40:160, 30:150], 255)).all()


def test_an_extent_limits_the_map(tmp_path):
    picture, truth = patchwork(200, 200)
    image, model = write_raster(tmp_path / "a.tif", picture), brightest_band(tmp_path / "m.onnx")
    extent = f"500150.2,500900,4999950,4999990 [{UTM}]"
    assert (run_segment(image, model, tmp_path, extent=extent)[0] == truth[10:50, 150:]).all()


def test_an_area_that_covers_the_globe_covers_the_image(tmp_path):
    picture, truth = patchwork(50, 50)
    image, model = write_raster(tmp_path / "a.tif", picture), brightest_band(tmp_path / "m.onnx")
    classes, _ = run_segment(image, model, tmp_path, extent="-180,180,-90,90 [EPSG:4326]")
    assert (classes == truth).all()


@pytest.mark.parametrize(
    ("extent", "message"),
    [
        ("0,10,0,10", "EXTENT does not overlap"),
        ("100,101,0,1 [EPSG:4326]", "EXTENT does not overlap"),
        ("-inf,inf,0,1", "EXTENT is infinite"),
        ("0,1,0,1 [nonsense]", "not a CRS"),
    ],
)
def test_an_unusable_extent_is_named(tmp_path, extent, message):
    image = write_raster(tmp_path / "a.tif", patchwork(50, 50)[0])
    with pytest.raises(InputError, match=message):
        run_segment(image, brightest_band(tmp_path / "m.onnx"), tmp_path, extent=extent)


@pytest.mark.parametrize("augment", ["flips", "turns", "scales"])
@pytest.mark.parametrize("fixed", [False, True])
def test_views_are_turned_back_before_they_are_averaged(tmp_path, augment, fixed):
    picture, truth = patchwork(70, 110)
    image = write_raster(tmp_path / "a.tif", picture)
    model = brightest_band(tmp_path / "m.onnx", fixed=fixed)
    assert (run_segment(image, model, tmp_path, augment=augment)[0] == truth).mean() > 0.995


def test_an_ensemble_averages_probabilities_by_class_name(tmp_path):
    image = write_raster(tmp_path / "a.tif", patchwork(100, 90, cell=50)[0] // 8)
    first = brightest_band(tmp_path / "1.onnx")
    other = brightest_band(tmp_path / "2.onnx", 32, fixed=True, classes=["Blue", "red", "green"])
    path = tmp_path / "p.tif"
    run_segment(image, first, tmp_path, output_probabilities=path)
    alone = read_band(path, None)
    run_segment(image, first, tmp_path, output_probabilities=path, ensemble=[other])
    np.testing.assert_allclose(read_band(path, None), (alone + alone[[1, 2, 0]]) / 2, atol=0.01)
    unlike = brightest_band(tmp_path / "3.onnx", classes=["a", "b", "c"])
    with pytest.raises(InputError, match="same classes"):
        run_segment(image, first, tmp_path, ensemble=[unlike])


def test_an_ensemble_runs_at_its_finest_resolution(tmp_path):
    picture, truth = patchwork(120, 120, cell=40)
    coarse = brightest_band(tmp_path / "1.onnx", resolution=2)
    fine = brightest_band(tmp_path / "2.onnx", resolution=1)
    classes, _ = run_segment(
        write_raster(tmp_path / "a.tif", picture), coarse, tmp_path, ensemble=[fine]
    )
    assert (classes == truth).all()
