"""The worker's life: warm, parallel, cancelled and crashed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingException
from qgis_fixtures import Log, contents, named, read_raster, run, stripes

from eo_dl_plugin.qgis_side.child import Child, clean_environment
from eo_dl_plugin.qgis_side.client import spare


def workers():
    return {child.process for child in Child._running}


def test_the_worker_stays_warm(segment):
    run("segment", **segment)
    first = workers()
    with pytest.raises(QgsProcessingException):
        run("segment", **segment | {"model": "absent.onnx"})
    run("segment", **segment)
    assert len(first) == 1
    assert workers() == first


def test_a_worker_that_died_while_idle_is_replaced(segment):
    run("segment", **segment)
    for process in workers():
        process.kill()
        process.wait()
    assert read_raster(run("segment", **segment)["OUTPUT"]).shape == (96, 96)


def test_runs_in_parallel(segment, tmp_path):
    def one(number):
        algorithm = QgsApplication.processingRegistry().createAlgorithmById("eodl:segment")
        values = named(segment) | {
            "OUTPUT": str(tmp_path / f"{number}.tif"),
            "BANDS": ("1,2,3", "3,2,1")[number % 2],
        }
        return algorithm.run(values, QgsProcessingContext(), Log())[0]["OUTPUT"]

    with ThreadPoolExecutor(3) as pool:
        for number, output in enumerate(pool.map(one, range(4))):
            expected = (stripes()[::-1] if number % 2 else stripes()).argmax(0)
            np.testing.assert_array_equal(read_raster(output), expected)
    assert len(workers()) == 1


class AtFirstEstimate(Log):
    def __init__(self, act):
        super().__init__()
        self.act = act

    def setProgressText(self, text):
        if text.endswith(" left"):
            self.act(self)


def test_cancel_stops_the_worker_and_leaves_nothing(long_run):
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("segment", AtFirstEstimate(Log.cancel), **long_run)
    assert not workers()
    assert contents(long_run["output"].parent) == ["earlier"]


def test_a_crash_is_a_message(long_run):
    crash = AtFirstEstimate(lambda _: [process.kill() for process in workers()])
    with pytest.raises(QgsProcessingException, match="stopped unexpectedly"):
        run("segment", crash, **long_run)
    assert contents(long_run["output"].parent) == ["earlier"]


def test_qgis_libraries_do_not_reach_the_engine(segment, monkeypatch, tmp_path):
    spare.dismiss()
    for name in ("PYTHONHOME", "PYTHONEXECUTABLE", "PROJ_DATA", "GDAL_DRIVER_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    assert str(tmp_path) not in clean_environment().values()
    assert read_raster(run("segment", **segment)["OUTPUT"]).shape == (96, 96)
