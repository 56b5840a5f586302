import json
from pathlib import Path

import pytest
from qgis.core import QgsVectorLayer, QgsVectorLayerUtils
from qgis_fixtures import box, color_at, read_raster, run, stripes, write_raster

CLASSES = ["farmer's <shed>", "tree"]


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "stripes.tif", stripes())


def draw(layer, shape):
    layer.startEditing()
    assert layer.addFeature(QgsVectorLayerUtils.createFeature(layer, shape))
    assert layer.commitChanges()


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_draw_and_export(tmp_path, image, ending):
    paths = {"output": tmp_path / f"labels.{ending}", "output_area": tmp_path / f"seen.{ending}"}
    made = run("createlabels", input=image, classes=",".join(CLASSES), **paths)
    labels, area = (QgsVectorLayer(made[name]) for name in ("OUTPUT", "OUTPUT_AREA"))
    index = labels.fields().indexOf("class")
    widget = labels.editorWidgetSetup(index)
    assert widget.type() == "ValueMap"
    assert widget.config()["map"] == [{name: name} for name in CLASSES]
    draw(labels, box(10, 10, 30, 30))
    draw(area, box(0, 0, 64, 64))
    assert color_at(labels, 20, 20).name() != "#ffffff" != color_at(area, 40, 40).name()
    out = tmp_path / "chips.dataset"
    results = run("exportchips", input=image, labels=labels, area=area, size=64, output=out)
    assert results["CLASSES"] == ["background", CLASSES[0]]
    assert json.loads((Path(results["OUTPUT"]) / "dataset.json").read_text())["size"] == 64
    assert read_raster(out / "train/labels/r000000_c000000.tif").sum() == 400


def test_stack_takes_more_layers(tmp_path, image):
    nir = write_raster(tmp_path / "nir.tif", stripes()[:1] * 2)
    results = run("stack", input=image, extra=[nir], indices="ndvi", output="TEMPORARY_OUTPUT")
    assert read_raster(results["OUTPUT"])[4] == pytest.approx(1 / 3)
