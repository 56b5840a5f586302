"""XYZ and WMS layers, served from this machine."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlparse

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsGeometry, QgsProcessingException, QgsRasterLayer, QgsRectangle
from qgis_fixtures import (
    Log,
    memory_layer,
    png,
    qgis_process,
    read_raster,
    results_of,
    run,
    save,
    wait_until,
)

WORLD = 20037508.342789244
ZOOM = 16
SIDE = 2 * WORLD / 2**ZOOM
#: A tile at 60° north, where a map unit is half a metre, so that this zoom has 1.19 m pixels.
COLUMN, ROW = 33000, 19030
CAPABILITIES = """<WMT_MS_Capabilities version="1.1.1"><Service><Name>OGC:WMS</Name></Service>
<Capability><Request><GetMap><Format>image/png</Format><DCPType><HTTP><Get>
<OnlineResource xmlns:xlink="http://www.w3.org/1999/xlink" xlink:href="{url}/wms?"/>
</Get></HTTP></DCPType></GetMap></Request><Layer><Name>photo</Name><SRS>EPSG:3857</SRS>
<LatLonBoundingBox minx="-10" miny="50" maxx="10" maxy="70"/></Layer></Capability>
</WMT_MS_Capabilities>"""


def pattern(columns, rows):
    """The class of each pixel of the world, which a shift of one pixel changes."""
    return (columns[None] + rows[:, None] // 2) % 3


def tile(classes):
    return png(np.where(classes[..., None] == np.arange(3), 200, 30).astype(np.uint8))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        query = dict(parse_qsl(urlparse(self.path).query))
        if query.get("REQUEST") == "GetCapabilities":
            self.reply(CAPABILITIES.format(url=self.server.url).encode(), "text/xml")
        elif query:
            self.reply(tile(np.ones((int(query["HEIGHT"]), int(query["WIDTH"])), int)))
        else:
            zoom, column, row = map(int, re.findall(r"\d+", self.path))
            self.server.asked.add((zoom, column - COLUMN, row - ROW))
            self.server.before_tile()
            if (column - COLUMN, row - ROW) in self.server.broken:
                self.send_error(404)
            else:
                self.reply(tile(pattern(*(np.arange(256) + 256 * n for n in (column, row)))))

    def reply(self, body, kind="image/png"):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.asked, server.broken = set(), set()
        server.before_tile = lambda: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def tiles(server, models):
    source = f"type=xyz&zmax=19&url={server.url}/%7Bz%7D/%7Bx%7D/%7By%7D.png"
    layer = QgsRasterLayer(source, "aerial", "wms")
    return {"input": layer, "model": models["segment"], "output": "TEMPORARY_OUTPUT"}


def ground(left, top, right, bottom):
    """A rectangle in tiles from the first one."""
    x, y = COLUMN * SIDE - WORLD, WORLD - ROW * SIDE
    return QgsRectangle(x + left * SIDE, y - bottom * SIDE, x + right * SIDE, y - top * SIDE)


def area(*rectangles):
    return memory_layer([QgsGeometry.fromRect(ground(*each)) for each in rectangles], "EPSG:3857")


def test_only_the_tiles_under_the_area_are_fetched(server, tiles):
    far_apart = area((0.3, 0.3, 1.7, 0.7), (9.3, 5.3, 9.7, 5.7))
    output = run("segment", **tiles, area=far_apart, resolution=1.2)["OUTPUT"]
    assert server.asked == {(ZOOM, 0, 0), (ZOOM, 1, 0), (ZOOM, 9, 5)}
    classes = read_raster(output)
    left, size, _, top, *_ = gdal.Open(output).GetGeoTransform()
    assert size == pytest.approx(SIDE / 256)
    columns = np.arange(classes.shape[1]) + round((left + WORLD) / size)
    rows = np.arange(classes.shape[0]) + round((WORLD - top) / size)
    mapped = classes != 255
    assert mapped.sum() == pytest.approx((1.4 + 0.4) * 0.4 * 256**2, rel=0.03)
    np.testing.assert_array_equal(classes[mapped], pattern(columns, rows)[mapped])


def test_the_zoom_comes_from_the_model(server, tiles, models):
    run("segment", **tiles | {"model": models["segment_1m"]}, area=area((0.2, 0.2, 0.3, 0.3)))
    assert {zoom for zoom, *_ in server.asked} == {ZOOM + 1}


def test_failed_tiles_are_nodata_and_reported(server, tiles):
    server.broken.add((1, 0))
    log, box = Log(), ground(0.5, 0.5, 1.5, 1.5)
    extent = f"{box.xMinimum()},{box.xMaximum()},{box.yMinimum()},{box.yMaximum()} [EPSG:3857]"
    classes = read_raster(run("segment", log, **tiles, extent=extent, resolution=1.2)["OUTPUT"])
    assert "25.0% of what was fetched from aerial" in log.textLog()
    assert (classes[:127, 129:] == 255).all()
    assert np.mean(classes == 255) == pytest.approx(0.25, abs=0.02)


def test_a_service_that_gives_nothing(server, tiles):
    server.broken.add((0, 0))
    with pytest.raises(QgsProcessingException, match="No imagery came from aerial"):
        run("segment", **tiles, area=area((0.4, 0.4, 0.6, 0.6)), resolution=1.2)


@pytest.mark.parametrize(
    ("rectangle", "resolution", "message"),
    [
        (None, 1.2, "Give AREA or EXTENT"),
        ((0, 0, 1, 1), None, "Give RESOLUTION"),
        ((0, 0, 5000, 5000), 1.2, "more of aerial than one run fetches"),
        ((0, 0, 400, 400), 1.2, "more of aerial than one run fetches"),
    ],
)
def test_refusals_come_before_any_download(server, tiles, rectangle, resolution, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("segment", **tiles, area=rectangle and area(rectangle), resolution=resolution)
    assert not server.asked


def test_cancel_does_not_wait_for_a_slow_server(server, tiles):
    log, run_over, in_time = Log(), threading.Event(), []

    def cancel_and_stall():
        log.cancel()
        in_time.append(run_over.wait(20))

    server.before_tile = cancel_and_stall
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("segment", log, **tiles, area=area((0.4, 0.4, 0.6, 0.6)), resolution=1.2)
    run_over.set()
    wait_until(lambda: in_time)
    assert all(in_time)


def test_xyz_on_the_command_line(server, tiles, profile, tmp_path):
    inputs = {
        "INPUT": f"wms://type=xyz&zmax=19&url={server.url}/{{z}}/{{x}}/{{y}}.png",
        "AREA": save(area((0.4, 0.4, 0.6, 0.6)), tmp_path / "area.gpkg", "area"),
        "RESOLUTION": 1.2,
        "MODEL": tiles["model"],
        "OUTPUT": tmp_path / "map.tif",
    }
    results = results_of(qgis_process(profile, "run", "eodl:segment", inputs=inputs))
    assert server.asked == {(ZOOM, 0, 0)}
    assert set(np.unique(read_raster(results["OUTPUT"]))) >= {0, 1, 2}


def test_wms(server, tiles):
    source = f"crs=EPSG:3857&format=image/png&layers=photo&styles&url={server.url}/wms"
    layer = QgsRasterLayer(source, "orthophoto", "wms")
    parameters = tiles | {"input": layer}
    output = run("segment", **parameters, area=area((0, 0, 1, 1)), resolution=2)["OUTPUT"]
    classes = read_raster(output)
    assert classes.shape == pytest.approx((SIDE / 4, SIDE / 4), abs=2)
    assert (classes[1:-1, 1:-1] == 1).all()


def test_examples_outside_the_area_are_fetched_too(server, tiles):
    labels = area((3.2, 0.2, 3.3, 0.3), (3.6, 0.6, 3.7, 0.7))
    given = {"labels": labels, "class_field": "name", "area": area((0.3, 0.3, 0.7, 0.7))}
    given |= {"resolution": 1.2, "describe": "bands", "output": "TEMPORARY_OUTPUT"}
    assert run("learn", input=tiles["input"], **given)["CLASSES"] == ["zone 0", "zone 1"]
    assert {column for _, column, _ in server.asked} <= {-1, 0, 2, 3}
