import numpy as np
import pyogrio
import pytest
from answer_fixtures import box, columns, in_degrees
from imagery_fixtures import UTM, write_features, write_raster

from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import CreateLabels, InputError


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", np.ones((3, 100, 100), np.uint8))


@pytest.fixture
def predictions(tmp_path):
    shapes = in_degrees([box(col, 10, 5, 5) for col in (0, 20, 40, 900)])
    fields = {"class": ["Car", "bus", "car", "car"], "class_id": [0, 1, 0, 0]}
    scores = [0.9, 0.6, 0.3, 0.1]
    return write_features(tmp_path / "found.gpkg", shapes, "EPSG:4326", score=scores, **fields)


def test_empty_layers_in_the_crs_of_the_image(tmp_path, image):
    results = CreateLabels(image, "road", "lines", output=tmp_path / "labels.gpkg").run()
    assert results["OUTPUT_AREA"] == str(tmp_path / "labels_reviewed.gpkg")
    for name, kind in (("OUTPUT", "MultiLineString"), ("OUTPUT_AREA", "MultiPolygon")):
        info = pyogrio.read_info(results[name], layer=0)
        assert (info["geometry_type"], info["crs"], info["features"]) == (kind, UTM, 0)


def test_predictions_come_least_confident_first(tmp_path, image, predictions):
    out = f"{tmp_path / 'work.gpkg'}|layername=cars"
    results = CreateLabels(image, "car,truck", predictions=predictions, output=out).run()
    assert results["COUNT"] == 3
    assert columns(out) == {"class": ["car", "bus", "car"], "score": [0.3, 0.6, 0.9]}
    assert read_layer(out).geometry[0].hausdorff_distance(box(40, 10, 5, 5)) < 1e-3
    assert not len(read_layer(f"{out}_reviewed"))


def test_drawn_work_is_never_replaced(tmp_path, image, predictions):
    out = tmp_path / "labels.gpkg"
    CreateLabels(image, "car", output=out).run()
    CreateLabels(image, predictions=predictions, output=out).run()
    with pytest.raises(InputError, match="already holds features"):
        CreateLabels(image, "car", output=out).run()
    assert len(read_layer(str(out))) == 3


def test_classes_are_needed(tmp_path, image):
    with pytest.raises(InputError, match="CLASSES is missing"):
        CreateLabels(image, output=tmp_path / "labels.gpkg").run()
