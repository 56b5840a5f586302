import os
import subprocess
import zipfile

import pytest
from osgeo import gdal
from qgis.core import QgsProject, QgsSettings
from qgis_fixtures import ROOT, harbour, qgis_process, stripes, write_raster

from builder import archive
from eo_dl_plugin import classFactory
from eo_dl_plugin.qgis_side.child import clean_environment

# QGIS's Python has no onnx, so the engine's writes the models.
MAKE_MODELS = """
import sys, model_fixtures as models
models.brightest_band(sys.argv[1] + "/segment.onnx")
models.brightest_band(sys.argv[1] + "/segment_1m.onnx", resolution=1.0)
models.blob_detector(sys.argv[1] + "/detect.onnx")
models.mean_color(sys.argv[1] + "/classify.onnx")
models.identity(sys.argv[1] + "/predict.onnx")
"""


@pytest.fixture(scope="session", autouse=True)
def plugin(qgis_processing, tmp_path_factory):
    os.environ["EO_DL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    plugin = classFactory(None)
    plugin.initProcessing()
    yield plugin
    plugin.unload()


@pytest.fixture(autouse=True)
def empty_project(monkeypatch):
    # Processing loads results well with no interface, but not with pytest-qgis's stand-in.
    monkeypatch.setattr("processing.gui.Postprocessing.iface", None)
    QgsSettings().remove("eo_deep_learning")
    yield
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modèles 모델")
    command = [os.environ["EO_DL_PYTHON"], "-c", MAKE_MODELS, folder]
    subprocess.run(command, cwd=ROOT / "tests/engine", env=clean_environment(), check=True)
    return {path.stem: str(path) for path in folder.iterdir()}


@pytest.fixture
def segment(tmp_path, models):
    """The parameters that segment three stripes."""
    image = write_raster(tmp_path / "stripes.tif", stripes())
    return {"input": image, "model": models["segment"], "output": "TEMPORARY_OUTPUT"}


@pytest.fixture
def detect(tmp_path, models):
    """The parameters that find two cars and a boat, less the output."""
    return {"input": write_raster(tmp_path / "harbour.tif", harbour()), "model": models["detect"]}


@pytest.fixture
def long_run(segment, tmp_path):
    """The parameters of a run of many minutes, over an earlier result."""
    huge = str(tmp_path / "huge.vrt")
    gdal.Translate(huge, segment["input"], width=60_000, height=60_000)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "map.tif").write_text("earlier")
    return segment | {"input": huge, "output": tmp_path / "out" / "map.tif"}


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    """A new profile, with the real ZIP unpacked and enabled in it."""
    folder = tmp_path_factory.mktemp("profil é 프로필")
    with zipfile.ZipFile(archive.write(folder)) as packed:
        packed.extractall(folder / "profiles/default/python/plugins")
    enable = qgis_process(folder, "plugins", "enable", archive.FOLDER)
    assert enable.communicate() and enable.returncode == 0
    return folder
