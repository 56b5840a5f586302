import pytest
from qgis.core import (
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor
from qgis_fixtures import (
    Log,
    box,
    color_at,
    column,
    loaded,
    memory_layer,
    run,
    save,
    stripes,
    write_raster,
)

FOUND = ["boat", "car", "car"]


def category_color(layer, name):
    return next(c.symbol().color() for c in layer.renderer().categories() if c.value() == name)


@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson", "fgb", "csv", "sqlite", "gml"])
def test_files_are_written_and_replaced(detect, tmp_path, ending):
    target = tmp_path / f"résultat 배.{ending}"
    run("detect", **detect, classes="boat", output=target)
    assert run("detect", **detect, output=target)["OUTPUT"] == str(target)
    assert column(target, "class") == FOUND
    assert not list(tmp_path.glob(".eo-dl-*"))


@pytest.mark.parametrize("target", ["TEMPORARY_OUTPUT", "a.gpkg", "a.shp", "a.geojson"])
def test_objects_load_named_and_styled(detect, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    run("detect", load=True, **detect, output=target)
    layer = loaded("harbour objects")
    assert [item.label() for item in layer.renderer().categories()] == ["car", "boat"]
    for name, place in (("car", (20, 15)), ("boat", (155, 165))):
        assert color_at(layer, *place).hue() == pytest.approx(
            category_color(layer, name).hue(), abs=5
        )


def test_points_are_drawn(detect):
    run("detect", load=True, **detect, points=True, output="TEMPORARY_OUTPUT")
    layer = loaded("harbour objects")
    assert color_at(layer, 20, 15) == category_color(layer, "car")


def test_lines_are_drawn(segment):
    classes = run("segment", **segment)["OUTPUT"]
    run("polygonize", load=True, input=classes, output="memory:", output_lines="memory:")
    layer = loaded("OUTPUT centre lines")
    line = next(row for row in layer.getFeatures() if row["class"] == "green")
    middle = line.geometry().centroid().asPoint()
    corner = box(0, 0, 1, 1).boundingBox()
    x, y = middle.x() - corner.xMinimum(), corner.yMaximum() - middle.y()
    assert color_at(layer, int(x), int(y)) == category_color(layer, "green")


def test_a_class_raster_loads_with_its_legend(segment):
    run("segment", load=True, **segment)
    layer = loaded("stripes classes")
    legend = {item.label: item.color for item in layer.renderer().classes()}
    assert list(legend) == ["red", "green", "blue"]
    assert color_at(layer, 48, 48) == legend["green"]
    assert color_at(layer, 150, 150) == QColor("white")


def test_similar_places_glow_and_the_rest_shows_through(segment):
    examples = memory_layer([box(40, 40, 56, 56)])
    given = {"input": segment["input"], "examples": examples, "describe": "bands"}
    run("findsimilar", load=True, **given, output="TEMPORARY_OUTPUT")
    layer = loaded("stripes similarity")
    assert color_at(layer, 48, 80) == QColor("#fcfd8f")
    assert color_at(layer, 5, 48) == QColor("white")


def test_a_second_run_to_a_loaded_raster_shows_the_new_map(segment, tmp_path):
    parameters = segment | {"output": tmp_path / "map.tif"}
    run("segment", load=True, **parameters)
    before = color_at(loaded("stripes classes"), 90, 48)
    flipped = write_raster(tmp_path / "flipped.tif", stripes()[::-1].copy())
    run("segment", load=True, **parameters | {"input": flipped})
    assert color_at(loaded("flipped classes"), 5, 48) == before


def test_a_second_run_to_a_loaded_geopackage_shows_the_new_objects(detect, tmp_path):
    run("detect", load=True, **detect, classes="boat", output=tmp_path / "a.gpkg")
    assert loaded("harbour objects").featureCount() == 1
    run("detect", load=True, **detect, output=tmp_path / "a.gpkg")
    assert loaded("harbour objects").featureCount() == 3
    assert color_at(loaded("harbour objects"), 20, 15) != QColor("white")


@pytest.mark.parametrize("target", ["{}", "ogr:dbname='{}' table=\"work\" (geom)"])
def test_other_layers_of_a_geopackage_stay(detect, tmp_path, target):
    package = tmp_path / "work.gpkg"
    zones = save(memory_layer([box(0, 0, 9, 9)]), package, "zones")
    still_open = QgsVectorLayer(zones)
    output = run("detect", **detect, output=target.format(package))["OUTPUT"]
    assert column(output, "class") == FOUND
    assert column(zones, "name") == column(still_open, "name") == ["zone 0"]


def test_input_and_output_can_share_a_geopackage_but_not_a_layer(detect, tmp_path):
    package = tmp_path / "work.gpkg"
    zones = save(memory_layer([box(0, 0, 40, 40)]), package, "zones")
    target = f"ogr:dbname='{package}' table=\"%s\" (geom)"
    assert run("detect", **detect, area=zones, output=target % "cars")["COUNT"] == 1
    with pytest.raises(QgsProcessingException, match="would overwrite the input"):
        run("detect", **detect, area=zones, output=target % "zones")
    assert column(zones, "name") == ["zone 0"]


def test_an_output_that_is_an_input_is_refused(detect, segment, tmp_path):
    target = run("detect", **detect, output=tmp_path / "a.geojson")["OUTPUT"]
    with pytest.raises(QgsProcessingException, match="would overwrite the input"):
        run("detect", **detect, area=target, output=target)
    with pytest.raises(QgsProcessingException, match="would overwrite the input"):
        run("segment", **segment | {"output": segment["input"]})


def test_appending_to_a_layer(detect, tmp_path):
    target = run("detect", **detect, output=tmp_path / "all.gpkg")["OUTPUT"]
    layer, mapping = QgsVectorLayer(target), QgsRemappingSinkDefinition()
    mapping.setDestinationFields(layer.fields())
    mapping.setDestinationCrs(layer.crs())
    mapping.setDestinationWkbType(layer.wkbType())
    mapping.addMappedField("class", QgsProperty.fromField("class"))
    request = QgsProcessingOutputLayerDefinition(target)
    request.setRemappingDefinition(mapping)
    run("detect", **detect, output=request)
    assert column(target, "class") == sorted(FOUND * 2)


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson"])
def test_a_failed_run_leaves_the_earlier_file(detect, models, tmp_path, name):
    run("detect", **detect, output=tmp_path / name)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(QgsProcessingException):
        run("detect", **detect | {"model": models["segment"]}, output=tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_a_missing_folder_is_refused_before_the_work(detect, tmp_path):
    log = Log()
    with pytest.raises(QgsProcessingException, match="does not exist"):
        run("detect", log, **detect, output=tmp_path / "absent" / "a.geojson")
    assert not log.steps
