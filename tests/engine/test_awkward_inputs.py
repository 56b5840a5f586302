import json
import sqlite3
import sys
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from affine import Affine
from imagery_fixtures import ORIGIN, UTM, read_band, write_features, write_raster
from model_fixtures import brightest_band, mean_color
from scene_fixtures import run_segment

from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import AssessMap, Classify, InputError, Learn

GREEN = np.zeros((3, 20, 20), np.uint8) + np.uint8([40, 200, 40])[:, None, None]
SITE_GRID = 'LOCAL_CS["site",UNIT["metre",1]]'


@pytest.fixture
def model(tmp_path):
    return brightest_band(tmp_path / "m.onnx")


def write_vrt(path, width, sources):
    """``sources`` holds each file's name, first column and width."""
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="{size}" ySize="20"/>'
            f'<DstRect xOff="{col}" yOff="0" xSize="{size}" ySize="20"/></SimpleSource>'
            for name, col, size in sources
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    path.write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="20">{bands}</VRTDataset>')
    return str(path)


def test_nested_vrts_with_like_names_keep_their_own_gaps(tmp_path, model):
    write_raster(tmp_path / "a.tif", GREEN)
    write_vrt(tmp_path / "1.vrt", 40, [("a.tif", 0, 20)])
    write_vrt(tmp_path / "11.vrt", 40, [("a.tif", 20, 20)])
    both = write_vrt(tmp_path / "both.vrt", 80, [("1.vrt", 0, 40), ("11.vrt", 40, 40)])
    assert run_segment(both, model, tmp_path)[0][0, ::20].tolist() == [1, 255, 255, 1]


@pytest.mark.parametrize("nested", [False, True])
def test_ground_that_one_band_of_a_vrt_lacks_is_nodata(tmp_path, model, nested):
    write_raster(tmp_path / "a.tif", GREEN)
    image = write_vrt(tmp_path / "a.vrt", 40, [("a.tif", 0, 20), ("a.tif", 20, 20)])
    tree = ElementTree.parse(image)
    green = tree.getroot()[1]
    green.remove(green[1])
    tree.write(image)
    if nested:
        image = write_vrt(tmp_path / "outer.vrt", 40, [("a.vrt", 0, 40)])
    assert run_segment(image, model, tmp_path)[0][0, ::20].tolist() == [1, 255]
    assert run_segment(image, model, tmp_path, bands="1,3,3")[0].max() < 255


def test_a_missing_nested_vrt_is_named(tmp_path, model):
    outer = write_vrt(tmp_path / "outer.vrt", 20, [("gone.vrt", 0, 20)])
    with pytest.raises(InputError, match=r"gone\.vrt"):
        run_segment(outer, model, tmp_path)


@pytest.mark.parametrize("crs", ["EPSG:4326", SITE_GRID])
def test_a_tile_that_cannot_be_placed_is_skipped(tmp_path, model, feedback, crs):
    folder = tmp_path / "tiles"
    folder.mkdir()
    write_raster(folder / "a.tif", GREEN, crs=crs)
    write_raster(folder / "b.tif", GREEN)
    write_raster(folder / "c.tif", GREEN, ORIGIN @ Affine.translation(20, 0))
    classes, _ = run_segment(str(folder), model, tmp_path, feedback)
    assert classes.shape == (20, 40) and (classes == 1).all()
    assert "Skipped a.tif" in feedback.text


def test_an_area_in_an_unrelated_crs_is_refused(tmp_path, model):
    area = write_features(tmp_path / "f.gpkg", [shapely.box(0, 0, 9, 9)], SITE_GRID)
    with pytest.raises(InputError, match="cannot be converted"):
        run_segment(write_raster(tmp_path / "a.tif", GREEN), model, tmp_path, area=area)


def test_a_layer_that_cannot_be_merged_leaves_the_earlier_raster(tmp_path, model):
    for name in ("classes.tif", "bad.gpkg"):
        (tmp_path / name).write_text("earlier" * 100)
    image = write_raster(tmp_path / "a.tif", GREEN)
    with pytest.raises(InputError, match=r"bad\.gpkg"):
        run_segment(image, model, tmp_path, output_polygons=tmp_path / "bad.gpkg")
    assert (tmp_path / "classes.tif").read_bytes() == b"earlier" * 100


@pytest.mark.parametrize("card", [{}, {"resolution": 1}])
def test_lines_and_multipoints_are_judged_where_they_lie(tmp_path, card):
    picture = np.zeros((3, 400, 400), np.uint8) + np.uint8([200, 20, 20])[:, None, None]
    picture[:, np.abs(np.subtract(*np.indices((400, 400)))) < 30] = [[20], [200], [20]]
    ends = [(30, 30), (370, 370)]
    shapes = apply_affine(ORIGIN, np.array([shapely.LineString(ends), shapely.MultiPoint(ends)]))
    Classify(
        write_raster(tmp_path / "a.tif", picture),
        mean_color(tmp_path / "m.onnx", **card),
        features=write_features(tmp_path / "f.gpkg", shapes),
        output=tmp_path / "out.gpkg",
    ).run()
    assert read_layer(str(tmp_path / "out.gpkg")).fields["class"].tolist() == ["green"] * 2


def test_fields_that_differ_only_in_case_are_both_kept(tmp_path):
    feature = {
        "type": "Feature",
        "crs": {"type": "name", "properties": {"name": UTM}},
        "properties": {"Name": "upper", "name": "lower"},
        "geometry": {"type": "Point", "coordinates": ORIGIN @ (10, 10)},
    }
    (tmp_path / "f.geojson").write_text(json.dumps(feature))
    Classify(
        write_raster(tmp_path / "a.tif", GREEN),
        mean_color(tmp_path / "m.onnx"),
        features=tmp_path / "f.geojson",
        output=tmp_path / "out.gpkg",
    ).run()
    fields = read_layer(str(tmp_path / "out.gpkg")).fields
    assert (fields["Name"][0], fields["name_2"][0]) == ("upper", "lower")


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32760"])
def test_an_area_across_the_antimeridian_keeps_both_sides(tmp_path, model, crs):
    place = Affine(1e-4, 0, 179.999, 0, -1e-4, -17)
    image = write_raster(tmp_path / "a.tif", GREEN, place, "EPSG:4326")
    halves = shapely.box([179.9994, -180], -17.001, [180, -179.9994], -17)
    area = write_features(tmp_path / "f.gpkg", reproject(halves, "EPSG:4326", crs), crs)
    classes, _ = run_segment(image, model, tmp_path, area=area)
    assert classes.shape == (10, 12) and (classes == 1).all()


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32760"])
def test_features_beyond_the_antimeridian_find_their_pixels(tmp_path, crs):
    picture = np.dstack([GREEN, GREEN[[1, 0, 2]]])
    place = Affine(1e-4, 0, 179.998, 0, -1e-4, -17)
    image = write_raster(tmp_path / "a.tif", picture, place, "EPSG:4326")
    sides = shapely.box([179.9982, -179.9998], -17.0018, [179.9998, -179.9982], -17.0002)
    names = {"class": np.array(["green", "red"], object)}
    drawn = write_features(tmp_path / "f.gpkg", reproject(sides, "EPSG:4326", crs), crs, **names)
    labelled, classes = tmp_path / "labelled.gpkg", tmp_path / "classes.tif"
    Classify(image, mean_color(tmp_path / "m.onnx"), features=drawn, output=labelled).run()
    assert read_layer(str(labelled)).fields["class"].tolist() == ["green", "red"]
    Learn(image, drawn, describe="bands", output=classes).run()
    assert read_band(classes)[10, [10, 30]].tolist() == [1, 2]
    all_red = write_raster(tmp_path / "b.tif", picture[[1, 1, 2]], place, "EPSG:4326")
    run_segment(all_red, brightest_band(tmp_path / "s.onnx"), tmp_path)
    assert AssessMap(classes, drawn, output_report=tmp_path / "a.html").run()["OA"] == 0.5


def test_a_rotated_tile_with_infrared_tagged_as_alpha_gets_no_collar(tmp_path, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiles").mkdir()
    infrared = (np.arange(400) % 50).astype(np.uint8).reshape(1, 20, 20)
    tags = {"colorinterp": ["red", "green", "blue", "alpha"], "photometric": "rgb", "alpha": "yes"}
    write_raster("tiles/a.tif", np.vstack([GREEN, infrared]), ORIGIN @ Affine.rotation(30), **tags)
    classes, _ = run_segment("tiles", model, tmp_path)
    assert np.unique(classes).tolist() == [1, 255]
    assert (classes == 1).sum() == pytest.approx(400, abs=10)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such name")
def test_a_file_whose_name_is_not_utf8_does_not_stop_a_folder(tmp_path, model, feedback):
    folder = tmp_path / "tiles"
    folder.mkdir()
    write_raster(folder / "a.tif", GREEN)
    (folder / "caf\udce9.tif").write_bytes((folder / "a.tif").read_bytes())
    assert (run_segment(str(folder), model, tmp_path, feedback)[0] == 1).all()
    assert "is not UTF-8" in feedback.text


def test_mixed_shapes_with_a_field_named_wkt(tmp_path):
    shapes = apply_affine(ORIGIN, np.array([shapely.Point(5, 5), shapely.box(2, 2, 9, 9)]))
    features = write_features(tmp_path / "f.gpkg", shapes, WKT=["one", "two"])
    inputs = write_raster(tmp_path / "a.tif", GREEN), mean_color(tmp_path / "m.onnx")
    with pytest.raises(InputError, match="cannot mix"):
        Classify(*inputs, features=features, output=tmp_path / "out.shp").run()
    Classify(*inputs, features=features, output=tmp_path / "out.csv").run()
    layer = read_layer(str(tmp_path / "out.csv"))
    assert shapely.equals(layer.geometry, shapes).all()
    assert layer.fields["WKT_2"].tolist() == ["one", "two"]


def test_a_binary_field_is_read_as_hexadecimal(tmp_path):
    path = write_features(tmp_path / "a.gpkg", [shapely.Point(0, 0)], name=["a"])
    with closing(sqlite3.connect(path)) as package, package:
        package.execute("ALTER TABLE a ADD COLUMN photo BLOB DEFAULT x'00ff'")
    assert read_layer(path).fields["photo"].tolist() == ["00ff"]
