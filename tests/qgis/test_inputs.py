import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsProperty,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)
from qgis_fixtures import (
    UTM,
    Log,
    X,
    Y,
    box,
    column,
    harbour,
    memory_layer,
    read_raster,
    run,
    stripes,
    write_raster,
)

EXPECTED = stripes().argmax(0)


def test_a_file_and_a_vrt_give_the_same_map(segment, tmp_path):
    gdal.BuildVRT(str(tmp_path / "mosaic.vrt"), [segment["input"]])
    for image in (segment["input"], tmp_path / "mosaic.vrt"):
        results = run("segment", **segment | {"input": image})
        np.testing.assert_array_equal(read_raster(results["OUTPUT"]), EXPECTED)
        assert "OUTPUT_POLYGONS" not in results


def test_a_crs_override_is_honoured(segment):
    layer = QgsRasterLayer(segment["input"])
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32733"))
    output = run("segment", **segment | {"input": layer})["OUTPUT"]
    assert QgsRasterLayer(output).crs().authid() == "EPSG:32733"


def test_nodata_set_or_switched_off_in_qgis(segment, tmp_path):
    data = stripes()
    data[:, :10], data[:, -10:] = 0, 250
    layer = QgsRasterLayer(write_raster(tmp_path / "collar.tif", data, nodata=0))
    for band in (1, 2, 3):
        layer.dataProvider().setUserNoDataValue(band, [QgsRasterRange(240, float("nan"))])
        layer.dataProvider().setUseSourceNoDataValue(band, False)
    classes = read_raster(run("segment", **segment | {"input": layer})["OUTPUT"])
    assert (classes[-10:] == 255).all()
    assert (classes[:-10] != 255).all()


def test_only_selected_features_are_used(detect):
    area = memory_layer([box(0, 0, 40, 40), box(140, 140, 190, 190)])
    area.selectByIds([2])
    selected = QgsProcessingFeatureSourceDefinition(area.id(), selectedFeaturesOnly=True)
    assert column(run("detect", **detect, area=selected, output="memory:")["OUTPUT"], "class") == [
        "boat"
    ]


def test_unsaved_edits_count(detect):
    area = memory_layer([box(0, 0, 40, 40), box(140, 140, 190, 190)])
    area.startEditing()
    area.deleteFeature(2)
    assert run("detect", **detect, area=area, output="memory:")["COUNT"] == 1


def test_features_on_another_datum_keep_their_fields(segment, models):
    other = QgsCoordinateReferenceSystem("EPSG:4230")
    transform = QgsCoordinateTransform(
        QgsCoordinateReferenceSystem(UTM), other, QgsProject.instance()
    )
    shapes = [box(4, 4, 28, 28), box(68, 40, 92, 64)]
    for shape in shapes:
        shape.transform(transform)
    features = memory_layer(shapes, crs="EPSG:3857")
    features.setCrs(other)
    labelled = run(
        "classify",
        input=segment["input"],
        model=models["classify"],
        features=features,
        output="memory:",
    )["OUTPUT"]
    rows = [(row["name"], row["fid"], row["class"]) for row in labelled.getFeatures()]
    assert sorted(rows) == [("zone 0", 7, "red"), ("zone 1", 8, "blue")]
    assert labelled.crs().authid() == UTM
    assert labelled.extent().xMinimum() == pytest.approx(X + 4, abs=0.01)


def test_extent_expressions_and_lists(detect, models):
    results = run(
        "detect",
        **detect,
        extent=f"{X},{X + 100},{Y - 200},{Y} [{UTM}]",
        confidence=QgsProperty.fromExpression("0.2 + 0.3"),
        classes="car, boat",
        ensemble=[models["detect"]],
        points=True,
        output="memory:",
    )
    assert column(results["OUTPUT"], "class") == ["car", "car"]


def test_a_message_names_the_layer_and_not_its_copy(detect):
    with pytest.raises(QgsProcessingException) as caught:
        run("detect", **detect, area=memory_layer([], name="my parcels"), output="memory:")
    assert ".gpkg" not in str(caught.value)


@pytest.mark.parametrize("parameter", ["input", "input_folder"])
def test_a_folder_of_photos(detect, tmp_path, parameter):
    photos, out = tmp_path / "photos", tmp_path / "out"
    photos.mkdir(), out.mkdir()
    for name in "ab":
        write_raster(photos / f"{name}.png", harbour(), crs=None, driver="PNG")
    parameters = detect | {"input": None, parameter: photos}
    results = run("detect", **parameters, output=out / "found.geojson")
    assert results["COUNT"] == 6
    written = {results["OUTPUT"], *results["FILES"]}
    assert written == set(map(str, out.iterdir()))
    assert sum(QgsVectorLayer(path).featureCount() for path in written) == 6


def test_a_format_that_only_qgis_opens(segment, tmp_path):
    if gdal.GetDriverByName("JPEGXL") is None:
        pytest.skip("this QGIS has no JPEG XL driver")
    image = write_raster(tmp_path / "stripes.jxl", stripes(), driver="JPEGXL")
    log = Log()
    results = run("segment", log, **segment | {"input": image})
    assert "Reading stripes through QGIS" in log.steps
    np.testing.assert_array_equal(read_raster(results["OUTPUT"]), EXPECTED)
    part = run("segment", **segment | {"input": image}, area=memory_layer([box(80, 70, 90, 96)]))
    assert QgsRasterLayer(part["OUTPUT"]).extent() == box(80, 70, 90, 96).boundingBox()


def test_a_provider_that_only_qgis_has(tmp_path):
    classes = write_raster(tmp_path / "classes.tif", EXPECTED[None].astype(np.uint8))
    layer = QgsRasterLayer(
        f"?crs={UTM}&extent={X},{Y - 96},{X + 96},{Y}&width=96&height=96"
        f'&formula="a@1"*2&a:uri={classes}&a:provider=gdal',
        "doubled",
        "virtualraster",
    )
    polygons = run("polygonize", input=layer, output="memory:")["OUTPUT"]
    assert column(polygons, "class_id") == [0, 2, 4]
    assert [row.geometry().area() for row in polygons.getFeatures()] == [32 * 96] * 3
