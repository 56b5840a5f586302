import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from imagery_fixtures import ORIGIN, UTM, write_features, write_raster
from model_fixtures import COLORS, identity, mean_color
from scene_fixtures import patchwork

from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.layer import read_layer, read_metadata
from eo_dl_plugin.tools import Classify, InputError, Predict

PICTURE, TRUTH = patchwork(100, 130, cell=32)


@pytest.fixture
def label(tmp_path):
    def run(picture=PICTURE, model=None, **settings):
        image = write_raster(tmp_path / "a.tif", picture, nodata=0)
        classifier = mean_color(tmp_path / "m.onnx", **(model or {}))
        Classify(image, classifier, output=tmp_path / "out.gpkg", **settings).run()
        return read_layer(str(tmp_path / "out.gpkg"))

    return run


@pytest.mark.parametrize("batch", ["batch", 1])
@pytest.mark.parametrize("augment", ["none", "scales"])
def test_a_grid_covers_the_image(label, batch, augment):
    layer = label(model={"batch": batch}, augment=augment)
    assert layer.fields["class_id"].tolist() == TRUTH[::32, ::32].ravel().tolist()
    assert shapely.area(layer.geometry).sum() == 100 * 130
    scores = np.array([layer.fields[name] for name in ("score", "score_2", "score_3")])
    assert (np.diff(scores, axis=0) <= 0).all() and scores.sum(0) == pytest.approx(1, abs=0.01)


def test_cells_of_nodata_are_left_out(label, tmp_path):
    picture = PICTURE.copy()
    picture[:, :, :64] = 0
    assert label(picture).fields["class_id"].tolist() == TRUTH[::32, 64::32].ravel().tolist()
    observed = read_metadata(str(tmp_path / "out.gpkg"))["EO_DL_OBSERVED"]
    assert shapely.from_wkt(observed).area == 100 * 66


@pytest.mark.parametrize("model", [{}, {"resolution": 1}])
def test_features_keep_their_fields_and_order(label, tmp_path, model):
    picture = np.zeros((3, 200, 200), np.uint8) + np.uint8([200, 20, 20])[:, None, None]
    diagonal = np.abs(np.subtract(*np.indices((200, 200)))) < 12
    picture[:, diagonal], picture[:, 10:16, 150:158] = (
        [[20], [200], [20]],
        np.uint8([20, 20, 200])[:, None, None],
    )
    strip = shapely.LineString([(30, 30), (170, 170)]).buffer(6)
    pixels = [
        strip,
        shapely.box(150, 10, 158, 16),
        shapely.box(500, 0, 510, 9),
        shapely.Point(30, 160),
        None,
    ]
    shapes = reproject(apply_affine(ORIGIN, np.array(pixels)), UTM, "EPSG:4326")
    own = {"parcel": [5, 4, 3, 2, 1], "class": list("abcde")}
    layer = label(
        picture, model, features=write_features(tmp_path / "f.gpkg", shapes, "EPSG:4326", **own)
    )
    assert layer.fields["class"].tolist() == ["green", "blue", None, "red", None]
    assert layer.fields["parcel"].tolist() == own["parcel"]
    assert layer.fields["in_class"].tolist() == own["class"]


def test_features_that_all_miss_the_image_are_refused(label, tmp_path):
    with pytest.raises(InputError, match="None of FEATURES"):
        label(features=write_features(tmp_path / "f.gpkg", [shapely.box(0, 0, 9, 9)]))


def test_a_multi_label_model_lists_every_class_that_passes(label):
    yellow = np.zeros((3, 32, 32), np.uint8) + np.uint8([250, 150, 10])[:, None, None]
    model = {"activation": "sigmoid", "multi_label": True}
    assert label(yellow, model).fields["labels"].tolist() == ["red; green"]
    assert label(yellow, model, threshold=0.9).fields["labels"].tolist() == ["red"]


def test_regression_values_are_scaled(tmp_path):
    model = identity(tmp_path / "m.onnx", output_scale=0.5)
    image = write_raster(tmp_path / "a.tif", PICTURE)
    Predict(image, model, output=tmp_path / "out.tif", window=64).run()
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.descriptions == tuple(COLORS) and (result.read() == PICTURE / 2).all()


@pytest.mark.parametrize("augment", ["none", "turns"])
def test_super_resolution_fills_a_finer_grid(tmp_path, augment):
    picture = PICTURE.copy()
    picture[:, :70, :70] = 0
    image, model = (
        write_raster(tmp_path / "a.tif", picture, nodata=0),
        identity(tmp_path / "m.onnx", upscale=3),
    )
    Predict(image, model, output=tmp_path / "out.tif", window=64, augment=augment).run()
    expected = picture.repeat(3, 1).repeat(3, 2)
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.transform.almost_equals(ORIGIN @ Affine.scale(1 / 3))
        assert (
            result.dtypes[0] == "uint8" and (result.read(masked=True).filled(0) == expected).all()
        )
