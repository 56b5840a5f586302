"""The manual's qgis_process commands, the four jobs among them, from the ZIP in a new profile."""

import csv
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from analyst_folder import ROOT, commands
from osgeo import gdal
from qgis.core import QgsFeature, QgsGeometry, QgsRectangle, QgsVectorLayer, edit
from qgis_fixtures import column, memory_layer, png, qgis_process, save

from eo_dl_plugin.qgis_side.child import clean_environment
from eo_dl_plugin.tools.ready import peek_card

PAGES = commands("qgis_process")
#: A pixel at zoom 20, in map units. Each tile has four cars, and the world's centre is a corner.
PIXEL = 2 * 20037508.342789244 / 2**28
CARS = [(x, y) for x in range(40, 1024, 128) for y in range(40, 512, 128)]


class CarPark(BaseHTTPRequestHandler):
    def do_GET(self):
        pixels = np.full((256, 256, 3), 90, np.uint8)
        for x, y in CARS:
            pixels[y % 256 : y % 256 + 13, x % 256 : x % 256 + 30] = 230, 40, 30
        self.send_response(200)
        self.end_headers()
        self.wfile.write(png(pixels))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def tiles():
    with ThreadingHTTPServer(("127.0.0.1", 0), CarPark) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analyst")
    code = "import sys, analyst_folder; analyst_folder.fill(sys.argv[1])"
    environment = clean_environment() | {"PYTHONPATH": str(ROOT)}
    command = [os.environ["EO_DL_PYTHON"], "-c", code, folder]
    subprocess.run(command, cwd=ROOT / "tests/engine", env=environment, check=True)
    return folder


def on_tiles(x, y, width, height):
    edges = np.array([x, -y - height, x + width, -y]) * PIXEL
    return QgsGeometry.fromRect(QgsRectangle(*edges))


def draw(path, shapes, names=None):
    """In place of what the layer held."""
    layer = QgsVectorLayer(path)
    with edit(layer):
        layer.deleteFeatures(layer.allFeatureIds())
        for number, shape in enumerate(shapes):
            feature = QgsFeature(layer.fields())
            shape.convertToMultiType()
            feature.setGeometry(shape)
            if names:
                feature["class"] = names[number % len(names)]
            layer.addFeature(feature)


def by_hand(comment):
    """What the manual asks the reader to do."""
    if "examples" in comment:
        scene = gdal.Open("scene.tif", gdal.GA_Update)  # The product is one colour all over.
        scene.GetRasterBand(1).WriteArray(np.tile(np.arange(120) // 30 * 500.0, (100, 1)), 0, 0)
        del scene
        corners = [
            (500_050 + 300 * n, y) for y in range(4_999_200, 4_999_900, 250) for n in range(4)
        ]
        shapes = [QgsGeometry.fromRect(QgsRectangle(x, y, x + 80, y + 80)) for x, y in corners]
        draw("examples.gpkg", shapes, ["water", "forest", "field", "town"])
    else:
        labels, reviewed = re.findall(r"\w+\.gpkg", comment)
        draw(labels, [on_tiles(x, y, 30, 13) for x, y in CARS], ["vehicle"])
        draw(reviewed, [on_tiles(0, 0, 1024, 512)])


def check_points():
    layer = QgsVectorLayer("points.gpkg")
    with edit(layer):
        for point in layer.getFeatures():
            stripe = int(point.geometry().asPoint().x() - 499_980) // 300
            point["reference"] = ["water", "forest", "field", "town"][stripe]
            layer.updateFeature(point)


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_run(page, profile, files, tiles, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    Path("resources").symlink_to(ROOT / "resources")
    Path("drawn.gpkg").unlink()
    parks = memory_layer([on_tiles(0, 512, 256, 256), on_tiles(512, 512, 512, 256)], "EPSG:3857")
    save(parks, Path("car_parks.gpkg").absolute(), "car_parks")
    for words in PAGES[page]:
        if isinstance(words, str):
            by_hand(words)
        elif "WHEELS=wheels" not in words:  # test_installer.py does that, with smaller wheels.
            if "REFERENCE=points.gpkg" in words:
                check_points()
            words = [word.replace("https://tiles.example.org", tiles) for word in words[1:]]
            process = qgis_process(profile, *words, *["minutes=0.1"] * ("Train" in words[1]))
            errors = process.communicate(timeout=600)[1]
            assert process.returncode == 0, (words, errors)
    if page == "jobs.md":
        check_the_jobs(profile)


def check_the_jobs(profile):
    assert (
        sum(column("blocks_counted.gpkg", "count")) == len(column("footprints.gpkg", "class")) > 0
    )
    for report in ("report.html", "accuracy.html"):
        assert float(re.search(r"accuracy</dt><dd>([\d.]+)%", Path(report).read_text())[1]) > 85
    # How well it learns in so few seconds depends on the machine.
    assert sum(column("counts.gpkg", "count")) == len(column("vehicles.gpkg", "class"))
    assert peek_card(Path("second.onnx"))["training_data"].endswith("fine-tuned from first")
    rows = column("found.gpkg", "image")
    Path("incoming/0.tif").unlink()
    again = qgis_process(profile, *PAGES["jobs.md"][-1][1:])
    assert again.communicate() and again.returncode == 0
    assert column("found.gpkg", "image") == rows and set(rows) == {"0.tif", "1.tif"}
    with open("counts.csv") as table:
        assert sum(int(row["count"]) for row in csv.DictReader(table)) == len(rows)
