"""Tools that feed one another, through layers that only QGIS holds."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRange,
)
from qgis_fixtures import (
    ROOT,
    UTM,
    box,
    chain,
    column,
    loaded,
    memory_layer,
    read_raster,
    run,
    stripes,
    write_raster,
)


def run_and_load(model, /, **parameters):
    import processing

    return processing.runAndLoadResults(model, parameters)


def test_a_shipped_chain_loads_its_results_styled(detect):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "resources/chains/objects_by_zone.model3"))
    zones = memory_layer([box(0, 0, 100, 200), box(100, 0, 200, 200)])
    outputs = dict.fromkeys(["objects", "figures"], "TEMPORARY_OUTPUT")
    run_and_load(model, image=detect["input"], model=detect["model"], zones=zones, **outputs)
    assert column(loaded("Figures"), "count") == [1, 2]
    assert loaded("Figures").renderer().type() == "RuleRenderer"
    assert loaded("Objects").renderer().type() == "categorizedSymbol"


def test_a_raster_or_vector_output_feeds_either_kind_of_step(segment, detect):
    zones = memory_layer([box(0, 0, 200, 200)])
    model = chain(
        {
            "cars": ("detect", detect | {"classes": "car"}),
            "all": ("detect", detect),
            "objects": ("change", {"input": ("cars", "OUTPUT"), "after": ("all", "OUTPUT")}),
            "map": ("segment", {"input": segment["input"], "model": segment["model"]}),
            "clean": ("refine", {"input": ("map", "OUTPUT")}),
            "ground": ("change", {"input": ("map", "OUTPUT"), "after": ("clean", "OUTPUT")}),
            "areas": ("summarize", {"input": ("ground", "OUTPUT"), "zones": zones.id()}),
            "counts": (
                "summarize",
                {
                    "input": ("objects", "OUTPUT"),
                    "class_field": "status",
                    "zones": ("areas", "OUTPUT"),
                },
            ),
        },
        "OUTPUT",
    )
    run_and_load(model, result="TEMPORARY_OUTPUT")
    (zone,) = loaded("result").getFeatures()
    assert (zone["n_new"], zone["n_kept"]) == (1, 2)
    assert len(QgsProject.instance().mapLayers()) == 2


def test_change_loads_the_kind_of_layer_that_it_was_given(segment, detect):
    classes = run("segment", **segment)["OUTPUT"]
    run("change", load=True, input=classes, after=classes, output="TEMPORARY_OUTPUT")
    assert isinstance(loaded("OUTPUT changes"), QgsRasterLayer)
    objects = run("detect", **detect, output="memory:found")["OUTPUT"]
    run("change", load=True, input=objects, after=objects, output="TEMPORARY_OUTPUT")
    assert column(loaded("found changes"), "status") == ["kept"] * 3


@pytest.mark.parametrize("target", ["memory:", "found.gpkg"])
def test_the_searched_ground_travels_with_the_objects(detect, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    searched = memory_layer([box(0, 0, 100, 200)])
    objects = run("detect", **detect, area=searched, output=target)["OUTPUT"]
    degrees = QgsCoordinateReferenceSystem("EPSG:4326")
    register = [box(50, 150, 60, 160), box(150, 150, 160, 180)]
    for shape in register:
        utm = QgsCoordinateReferenceSystem(UTM)
        shape.transform(QgsCoordinateTransform(utm, degrees, QgsProject.instance()))
    before = memory_layer(register, "EPSG:4326")
    results = run("change", input=before, after=objects, match="none", output="changes.gpkg")
    assert (results["GONE"], results["NOT_OBSERVED"], results["NEW"]) == (1, 1, 2)


def test_tables_reports_and_scores(segment, tmp_path):
    classes = run("segment", **segment)["OUTPUT"]
    polygons = run("polygonize", input=classes, output="memory:")["OUTPUT"]
    outputs = {"output_report": "TEMPORARY_OUTPUT", "output_table": "TEMPORARY_OUTPUT"}
    results = run("assessmap", input=classes, reference=polygons, class_field="class", **outputs)
    assert (results["OA"], results["COUNT"]) == (1, 96 * 96)
    assert "<html" in Path(results["OUTPUT_REPORT"]).read_text()
    assert not results["OUTPUT_TABLE"].isSpatial()
    assert set(column(results["OUTPUT_TABLE"], "class")) >= {"red", "green", "blue"}


def test_an_imported_model_runs(segment, models):
    imported = run("importmodel", input=models["predict"], output="TEMPORARY_OUTPUT")["OUTPUT"]
    assert run("inspectmodel", input=imported)["TASK"] == "regress"
    values = read_raster(run("predict", **segment | {"model": imported})["OUTPUT"])
    np.testing.assert_allclose(values, stripes(), rtol=0.02)


def test_a_list_of_rasters_is_read_as_qgis_shows_it(segment, tmp_path):
    data = stripes()
    data[:, :10] = 250
    extra = QgsRasterLayer(write_raster(tmp_path / "extra.tif", data))
    for band in (1, 2, 3):
        extra.dataProvider().setUserNoDataValue(band, [QgsRasterRange(250, 250)])
    parameters = {"input": segment["input"], "output": "TEMPORARY_OUTPUT"}
    doubled = run("stack", **parameters, extra=[segment["input"]])["OUTPUT"]
    np.testing.assert_array_equal(read_raster(doubled), np.concatenate([stripes()] * 2))
    assert read_raster(run("stack", **parameters)["OUTPUT"]).shape[0] == 3
    hidden = read_raster(run("stack", **parameters, extra=[extra])["OUTPUT"])
    assert (hidden[3:, :10] != 250).all()
    np.testing.assert_array_equal(hidden[3:, 10:], data[:, 10:])


def test_labels_refuse_a_format_that_cannot_hold_their_form(detect, tmp_path):
    with pytest.raises(QgsProcessingException, match="OUTPUT must end in"):
        run("createlabels", input=detect["input"], classes="car", output=tmp_path / "a.geojson")


@pytest.mark.parametrize("target", ["TEMPORARY_OUTPUT", "labels.gpkg"])
def test_labels_load_with_their_form_and_export(detect, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    found = run("detect", **detect, output="memory:")["OUTPUT"]
    results = run(
        "createlabels", load=True, input=detect["input"], predictions=found, output=target
    )
    labels = loaded("harbour labels")
    assert labels.editorWidgetSetup(labels.fields().indexOf("class")).type() == "ValueMap"
    assert loaded("harbour reviewed ground").isValid()
    assert (Path(results["OUTPUT_AREA"]).parent == tmp_path) == ("." in target)
    for folder in ("TEMPORARY_OUTPUT", "chips", "chips"):
        chips = run("exportchips", input=detect["input"], labels=labels, size=32, output=folder)
        assert list(Path(chips["OUTPUT"]).glob("train/images/*"))
    assert chips["OUTPUT"] == str(tmp_path / "chips")
