"""The command, and what it leaves on disk."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from imagery_fixtures import read_band, write_features, write_raster
from model_fixtures import blob_detector, brightest_band
from scene_fixtures import painted, patchwork, rectangle

from eo_dl_plugin.cli import main
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import TOOLS

PICTURE, TRUTH = patchwork(300, 300)
COMMAND = [sys.executable, "-m", "eo_dl_plugin.cli"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "données 항공 사진"
    folder.mkdir()
    write_raster(folder / "a.tif", PICTURE)
    write_raster(folder / "cars.tif", painted(99, 99, [rectangle(30, 30, 12, 6)]))
    brightest_band(folder / "m.onnx")
    blob_detector(folder / "d.onnx", classes=["=1+1", "boat"])
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    monkeypatch.chdir(folder)
    return folder


def segment(image="a.tif", model="m.onnx", output="out.tif", *more):
    return ["segment", str(image), "--model", str(model), "--output", str(output), *more]


def detect(output):
    return main(["detect", "cars.tif", "--model", "d.onnx", "--output", output])


def test_json_on_stdout_and_progress_on_stderr(folder):
    script = (
        "import sys; from eo_dl_plugin.cli import main; main(); assert 'torch' not in sys.modules"
    )
    arguments = segment(folder / "a.tif", folder / "m.onnx", folder / "out.tif", "--json")
    run = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    assert (read_band(json.loads(run.stdout)["OUTPUT"]) == TRUTH).all()
    assert "100%" in run.stderr and "Running with" in run.stderr


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_has_help(tool, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([tool, "--help"])
    assert TOOLS[tool].help().split()[0] in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (segment("missing.tif"), "missing.tif does not exist"),
        (segment("m.onnx"), "not a raster"),
        *[(segment(f"cut.{kind}"), f"cut.{kind}") for kind in ("tif", "png", "jpg", "jp2")],
        (segment(model="missing.onnx"), "missing.onnx"),
        (segment(model="cut.onnx"), "cut.onnx"),
        (segment(model="page.onnx"), "page.onnx"),
        (segment(model="d.onnx"), "run it with detect"),
        (segment("out.tif"), "would overwrite the input"),
        (segment(output="nowhere/out.tif"), "does not exist"),
        (segment(output="out.foo"), "must end in"),
        ([*segment(), "--output-confidence", "out.tif"], "its own name"),
        ([*segment(), "--window", "1.5"], "whole number"),
        ([*segment(), "--window", "64", "--overlap", "64"], "OVERLAP"),
        ([*segment(), "--extent", "-5,-1,0,1"], "does not overlap"),
        ([*segment(), "--area", "a.tif"], "vector layer"),
    ],
)
def test_bad_input_exits_2_and_keeps_the_earlier_output(folder, capsys, arguments, message):
    for name in ("cut.tif", "cut.png", "cut.jpg", "cut.jp2", "cut.onnx"):
        brightest_band(name) if name == "cut.onnx" else write_raster(name, PICTURE)
        os.truncate(name, os.path.getsize(name) * 2 // 3)
    (folder / "page.onnx").write_text("<!DOCTYPE html><title>Sign in</title>")
    write_raster("out.tif", PICTURE)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main([*arguments, "--quiet"]) == 2
    error = capsys.readouterr().err
    assert message in error and len(error) < 400
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_nothing_of_an_overwritten_raster_shows(folder):
    write_raster("out.tif", np.full((300, 300), 9, np.uint8))
    write_raster("out.tif.ovr", np.full((150, 150), 9, np.uint8), driver="GTiff")
    (folder / "out.tif.aux.xml").write_text("<PAMDataset><SRS>EPSG:4326</SRS></PAMDataset>")
    (folder / "out.qml").write_text("<qgis/>")
    assert main(segment()) == 0
    assert sorted(path.name for path in folder.glob("out.*")) == ["out.tif", "out.tif.aux.xml"]
    with rasterio.open("out.tif") as result:
        assert result.crs == "EPSG:32633" and result.read(1, out_shape=(150, 150)).max() == 2


@pytest.mark.parametrize("name", ["out.png", "out.img"])
def test_other_raster_formats(folder, name):
    assert main(segment(output=name)) == 0
    with rasterio.open(name) as result:
        assert (result.read(1) == TRUTH).all() and result.crs == "EPSG:32633"


@pytest.mark.parametrize("extension", ["gpkg", "shp", "geojson", "fgb", "csv"])
def test_vector_formats_keep_text_as_text(folder, extension):
    assert detect(f"out.{extension}") == 0
    layer = read_layer(f"out.{extension}")
    assert layer.fields["class"].tolist() == ["'=1+1" if extension == "csv" else "=1+1"]
    assert layer.geometry[0].area == pytest.approx(72, abs=3)


def test_only_its_own_layer_of_a_geopackage_is_replaced(folder):
    write_features("all.gpkg", [shapely.Point(1, 2)], layer="wells", depth=[7])
    with closing(sqlite3.connect("all.gpkg")) as open_in_qgis:
        open_in_qgis.execute("PRAGMA journal_mode=wal")
        for destination in ("all.gpkg|layername=it's", "all.gpkg|layername=it's", "all.gpkg"):
            assert detect(destination) == 0
    counts = {
        name: pyogrio.read_info("all.gpkg", name)["features"]
        for name, _ in pyogrio.list_layers("all.gpkg")
    }
    assert counts == {"wells": 1, "it's": 1, "all": 1, "layer_styles": 2}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("room", [0.1, 0.7, 0.99])
def test_a_full_disk_keeps_the_earlier_output(folder, room):
    write_raster("noise.tif", np.random.default_rng(0).integers(0, 255, (3, 900, 900), np.uint8))
    assert main(segment("noise.tif")) == 0
    earlier = (folder / "out.tif").read_bytes()
    limit = int(len(earlier) * room)
    script = (
        f"import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}));"
        "from eo_dl_plugin.cli import main; sys.exit(main())"
    )
    run = subprocess.run(
        [sys.executable, "-B", "-c", script, *segment("noise.tif")], capture_output=True, text=True
    )
    assert run.returncode == 2 and "disk" in run.stderr
    assert (folder / "out.tif").read_bytes() == earlier and not list(folder.glob(".eo-dl*"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_cancelled_run_on_a_huge_raster_leaves_nothing(folder):
    (folder / "huge.vrt").write_text(
        '<VRTDataset rasterXSize="400000" rasterYSize="100000">'
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    run = subprocess.Popen([*COMMAND, *segment("huge.vrt")], stderr=subprocess.PIPE, text=True)
    assert any(line.startswith("Running with") for line in run.stderr)
    time.sleep(0.5)
    (staged,) = folder.glob(".eo-dl*/out.tif")
    assert staged.read_bytes()[:4] == b"II+\0"  # BigTIFF
    run.send_signal(signal.SIGTERM)
    assert run.wait(10) == 130 and not list(folder.glob(".eo-dl*")) + list(folder.glob("out*"))


def test_geojson_in_a_crs_with_no_code_lies_in_the_right_place(folder):
    local = "+proj=tmerc +lon_0=7.3 +x_0=500000 +ellps=WGS84"
    write_raster("cars.tif", painted(99, 99, [rectangle(30, 30, 12, 6)]), crs=local)
    assert detect("out.geojson") == 0
    centre = read_layer("out.geojson").to_crs(local).geometry[0].centroid
    assert (centre.x, centre.y) == pytest.approx((500_030, 4_999_970), abs=0.3)
