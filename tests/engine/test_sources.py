"""Formats, mosaics, folders and servers."""

import functools
import http.server
import multiprocessing
import os
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from imagery_fixtures import ORIGIN, UTM, read_band, write_raster
from model_fixtures import blob_detector, brightest_band
from rasterio.vrt import WarpedVRT
from scene_fixtures import best_ious, painted, patchwork, rectangle, run_detect, run_segment

from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Detect, InputError, Segment

PICTURE, TRUTH = patchwork(120, 160)


@pytest.fixture
def model(tmp_path):
    return brightest_band(tmp_path / "m.onnx")


def write_vrt(path, width, height, sources):
    """``sources`` are (file, column, width, height)."""
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{file}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" xSize="{w}" ySize="{h}"/>'
            f'<DstRect xOff="{col}" yOff="0" xSize="{w}" ySize="{h}"/></SimpleSource>'
            for file, col, w, h in sources
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = f"<SRS>{UTM}</SRS><GeoTransform>{str(ORIGIN.to_gdal())[1:-1]}</GeoTransform>"
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{place}{bands}</VRTDataset>'
    )
    return str(path)


def cut_into_files(folder, picture, size, step):
    folder.mkdir()
    for row in range(0, picture.shape[1], step):
        for col in range(0, picture.shape[2], step):
            part = picture[:, row : row + size, col : col + size]
            write_raster(folder / f"{row}_{col}.tif", part, ORIGIN @ Affine.translation(col, row))
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tiled.tif", {"tiled": True, "compress": "lzw"}),
        ("strips.tif", {"blockysize": 3}),
        ("a.png", {}),
        ("a.vrt", {}),
        ("a.jp2", {"reversible": "yes", "quality": 100}),
    ],
)
def test_the_format_does_not_matter(tmp_path, model, name, options):
    rasterio.shutil.copy(write_raster(tmp_path / "plain.tif", PICTURE), tmp_path / name, **options)
    classes, transform = run_segment(tmp_path / name, model, tmp_path, window=64)
    assert (classes == TRUTH).all() and transform == ORIGIN


def test_a_very_wide_raster_in_strips(tmp_path, model, feedback):
    picture, truth = patchwork(48, 400_000, cell=500)
    image = write_raster(tmp_path / "a.tif", picture, nodata=0)
    assert (run_segment(image, model, tmp_path, feedback)[0] == truth).all()
    assert "tiled copy" in feedback.text


@pytest.mark.parametrize("nested", [False, True])
def test_gaps_in_a_vrt_are_nodata(tmp_path, model, feedback, nested):
    tile = write_raster(tmp_path / "tile.tif", PICTURE[:, :, :60])
    image = write_vrt(tmp_path / "a.vrt", 160, 120, [(tile, 0, 60, 120), (tile, 100, 60, 120)])
    if nested:
        image = write_vrt(tmp_path / "outer.vrt", 160, 120, [(image, 0, 160, 120)])
    classes, _ = run_segment(image, model, tmp_path, feedback)
    assert (classes[:, 60:100] == 255).all() and (classes[:, 100:] == TRUTH[:, :60]).all()
    assert "25.0% of the area is nodata" in feedback.text
    with pytest.raises(InputError, match="would overwrite the input"):
        Segment(image, model, output=tile).run()
    os.remove(tile)
    with pytest.raises(InputError, match=r"tile\.tif"):
        run_segment(image, model, tmp_path)


def test_the_collar_of_a_warped_vrt_is_nodata(tmp_path, model):
    turned = write_raster(tmp_path / "turned.tif", PICTURE, ORIGIN @ Affine.rotation(30))
    with rasterio.open(turned) as source, WarpedVRT(source, crs=UTM) as warped:
        rasterio.shutil.copy(warped, tmp_path / "warped.vrt", driver="VRT")
    classes, _ = run_segment(tmp_path / "warped.vrt", model, tmp_path)
    assert (classes != 255).sum() == pytest.approx(TRUTH.size, rel=0.01)


def test_nodata_that_only_a_source_of_a_vrt_declares(tmp_path, model):
    tile = write_raster(tmp_path / "tile.tif", np.where(TRUTH == 1, 255, PICTURE), nodata=255)
    path = Path(write_vrt(tmp_path / "a.vrt", 160, 120, [(tile, 0, 160, 120)]))
    text = path.read_text().replace("</SimpleSource>", "<NODATA>255</NODATA></SimpleSource>")
    path.write_text(text.replace("SimpleSource", "ComplexSource"))
    assert (run_segment(path, model, tmp_path)[0] == np.where(TRUTH == 1, 255, TRUTH)).all()


@pytest.mark.parametrize("size", [20, 27])
def test_400_files_are_one_mosaic(tmp_path, size):
    cars = [rectangle(x, y, 30, 12) for x in range(40, 400, 80) for y in range(40, 400, 60)]
    folder = cut_into_files(tmp_path / "tiles", painted(400, 400, cars), size, 20)
    found = run_detect(folder, blob_detector(tmp_path / "m.onnx"), tmp_path).geometry
    assert len(found) == len(cars)
    assert best_ious(found, apply_affine(ORIGIN, np.array(cars))).min() > 0.95


@pytest.mark.parametrize("resolution", [1, 2])
def test_a_folder_goes_on_past_bad_files_and_its_own_output(tmp_path, feedback, resolution):
    model = brightest_band(tmp_path / "m.onnx", resolution=resolution)
    folder = cut_into_files(tmp_path / "tiles", PICTURE, 40, 40)
    (folder / "0_40.tif").write_text("<html>Not found</html>")
    os.truncate(folder / "40_80.tif", 2000)
    write_raster(folder / "heights.tif", np.ones((40, 40), np.float32))
    expected = TRUTH.copy()
    expected[:40, 40:80] = expected[40:80, 80:120] = 255
    for _ in range(2):
        results = Segment(folder, model, output=folder / "classes.tif").run(feedback)
        assert (read_band(results["OUTPUT"]) == expected[::resolution, ::resolution]).all()
        skipped = sorted(map(os.path.basename, results["SKIPPED"]))
        assert skipped == ["0_40.tif", "40_80.tif", "heights.tif"]
    with pytest.raises(InputError, match="would overwrite the input"):
        Segment(folder, model, output=folder / "0_0.tif").run()


def test_a_file_in_another_crs_joins_the_mosaic(tmp_path, model):
    folder = cut_into_files(tmp_path / "tiles", PICTURE, 80, 80)
    with rasterio.open(folder / "0_80.tif") as tile, WarpedVRT(tile, crs="EPSG:3857") as warped:
        rasterio.shutil.copy(warped, folder / "mercator.tif", driver="GTiff")
    (folder / "0_80.tif").unlink()
    classes, transform = run_segment(folder, model, tmp_path)
    assert transform == ORIGIN and (classes == TRUTH).mean() > 0.99


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform", "ignore:The given matrix")
def test_photos_run_one_by_one_with_one_model_load(tmp_path, model, feedback):
    folder = tmp_path / "photos"
    folder.mkdir()
    for count in (1, 2, 3):
        cars = [rectangle(20 + 25 * i, 30, 12, 6) for i in range(count)]
        write_raster(folder / f"{count}.png", painted(60, 70 + 10 * count, cars), None, None)
    os.truncate(folder / "2.png", 90)
    detector, objects = blob_detector(tmp_path / "d.onnx"), tmp_path / "cars.gpkg"
    results = Detect(folder, detector, output=objects).run(feedback)
    assert read_layer(str(objects)).fields["image"].tolist() == ["1.png"] + ["3.png"] * 3
    assert (
        results["SKIPPED"] == [str(folder / "2.png")] and feedback.text.count("Running with") == 1
    )

    polygons = tmp_path / "regions.gpkg"
    results = Segment(folder, model, output=tmp_path / "map.tif", output_polygons=polygons).run()
    assert results["FILES"] == [str(tmp_path / f"map_{n}.tif") for n in (1, 3)]
    assert sorted(path.name for path in tmp_path.glob("map*.tif")) == ["map_1.tif", "map_3.tif"]
    assert set(read_layer(str(polygons)).fields["image"]) == {"1.png", "3.png"}

    write_raster(folder / "placed.tif", painted(60, 60, [rectangle(30, 30, 12, 6)]))
    results = Detect(folder, detector, output=objects).run()
    assert read_layer(str(objects)).geometry[0].intersects(shapely.Point(500_030, 4_999_970))
    assert len(read_layer(results["FILES"][0])) == 4


class RangeHandler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        path = self.translate_path(self.path)
        if "Range" not in self.headers or not os.path.isfile(path):
            return super().do_GET()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        with open(path, "rb") as file:
            file.seek(first)
            body = file.read(last - first + 1)
        self.server.sent.value += len(body)
        self.send_response(206)
        self.send_header(
            "Content-Range", f"bytes {first}-{first + len(body) - 1}/{os.path.getsize(path)}"
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve(folder, port, sent, ready):
    handler = functools.partial(RangeHandler, directory=folder)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.sent, port.value = sent, server.server_port
    ready.set()
    server.serve_forever()


def test_a_cog_over_http_is_fetched_only_where_needed(tmp_path, model):
    picture, truth = patchwork(2048, 2048)
    write_raster(tmp_path / "cog.tif", picture, driver="COG", blocksize=256)
    # In a process of its own, as GDAL holds the interpreter's lock while it waits for some replies.
    spawn = multiprocessing.get_context("spawn")
    port, sent, ready = spawn.Value("i"), spawn.Value("q"), spawn.Event()
    server = spawn.Process(target=serve, args=(tmp_path, port, sent, ready), daemon=True)
    server.start()
    try:
        assert ready.wait(60)
        address = f"http://127.0.0.1:{port.value}"
        classes, _ = run_segment(
            f"{address}/cog.tif", model, tmp_path, extent="500000,500100,4999900,5000000"
        )
        assert (classes == truth[:100, :100]).all()
        assert 0 < sent.value < (tmp_path / "cog.tif").stat().st_size / 5
        with pytest.raises(InputError, match="Check the address"):
            run_segment(f"{address}/missing.tif", model, tmp_path)
    finally:
        server.kill()
