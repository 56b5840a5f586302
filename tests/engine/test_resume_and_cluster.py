"""A job's result does not depend on where its blocks are worked, or in how many runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import rasterio
import shapely
from conftest import RecordedFeedback
from distributed import Client, Scheduler, SpecCluster
from imagery_fixtures import ORIGIN, write_features, write_raster
from model_fixtures import blob_detector, brightest_band, identity, mean_color
from scene_fixtures import painted, patchwork, rectangle, run_segment

from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import TOOLS, InputError

ROOT = Path(__file__).parents[2]
MODELS = {
    "segment": brightest_band,
    "detect": blob_detector,
    "classify": mean_color,
    "predict": identity,
}


class Watcher(RecordedFeedback):
    """Counts the blocks that are worked, and calls ``act`` after the third."""

    def __init__(self, act=None):
        super().__init__()
        self.blocks, self._act = 0, act

    def progress(self, step, fraction):
        if step == "Running the model" and fraction:
            self.blocks += 1
            if self.blocks == 3 and self._act:
                self._act()


def interrupt():
    raise KeyboardInterrupt


class Case:
    def __init__(self, folder, name):
        self.tool, self.folder = name.removesuffix(" features"), folder
        shapes = [rectangle(x, y, 30, 12) for x in range(40, 900, 70) for y in range(30, 900, 97)]
        self.pixels = painted(900, 900, shapes) if name == "detect" else patchwork(900, 900)[0]
        (folder / "tiles").mkdir()
        self.write_tiles()
        MODELS[self.tool](folder / "model.onnx")
        area = apply_affine(ORIGIN, shapely.Point(450, 450).buffer(500))
        ending = "tif" if self.tool in ("segment", "predict") else "fgb"
        self.settings = {
            "input": folder / "tiles",
            "model": folder / "model.onnx",
            "area": write_features(folder / "area.gpkg", [area]),
            "output": folder / f"result.{ending}",
        }
        if name == "classify features":
            points = shapely.points(np.random.default_rng(0).uniform(0, 900, (2500, 2)))
            self.settings["features"] = write_features(
                folder / "a.gpkg", apply_affine(ORIGIN, points)
            )
        else:
            self.settings["window"] = 32 if name == "classify" else 256

    def write_tiles(self):
        for top in (0, 450):
            place = ORIGIN @ ORIGIN.translation(0, top)
            write_raster(self.folder / f"tiles/{top}.tif", self.pixels[:, top : top + 450], place)

    def run(self, feedback=None, **changes):
        output = TOOLS[self.tool](**self.settings | changes).run(feedback)["OUTPUT"]
        if output.endswith(".tif"):
            with rasterio.open(output) as file:
                return file.read().tobytes()
        layer = read_layer(output)
        assert len(layer) > 50
        return shapely.to_wkb(layer.geometry).tolist(), str(
            [v.tolist() for v in layer.fields.values()]
        )

    def stop_early(self, **changes):
        with pytest.raises(KeyboardInterrupt):
            self.run(Watcher(interrupt), **changes)


@pytest.fixture(params=[*MODELS, "classify features"])
def case(request, tmp_path):
    return Case(tmp_path, request.param)


def test_a_stopped_job_goes_on_from_its_finished_blocks(case):
    whole, resumed, again = Watcher(), Watcher(), Watcher()
    expected = case.run(whole)
    case.stop_early()
    assert case.run(resumed) == expected
    assert resumed.blocks == whole.blocks - 3
    assert case.run(again) == expected
    assert again.blocks == whole.blocks


KILLED = """
import os, signal, sys
from eo_dl_plugin.tools import Feedback, Segment

class Killer(Feedback):
    def progress(self, step, fraction):
        if step == "Running the model" and fraction > 0.5:
            os.kill(os.getpid(), signal.SIGKILL)

Segment(*sys.argv[1:4], output=sys.argv[4], window=256).run(Killer())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_job_that_is_killed_outright_resumes(tmp_path):
    case, whole, resumed = Case(tmp_path, "segment"), Watcher(), Watcher()
    expected = case.run(whole)
    paths = [case.settings[name] for name in ("input", "model", "area", "output")]
    killed = subprocess.run([sys.executable, "-c", KILLED, *paths], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert case.run(resumed) == expected
    assert 0 < resumed.blocks <= whole.blocks / 2


@pytest.mark.parametrize("change", ["source", "model", "sidecar", "setting", "area", "output"])
def test_any_change_starts_afresh(tmp_path, change):
    case, changes, feedback = Case(tmp_path, "segment"), {}, Watcher()
    case.stop_early()
    if change == "source":
        case.pixels = case.pixels[::-1]
        case.write_tiles()
    elif change == "model":
        brightest_band(tmp_path / "model.onnx")
    elif change == "sidecar":
        (tmp_path / "model.json").write_text('{"bands": ["blue", "green", "red"]}')
    elif change == "setting":
        changes = {"bands": "3,2,1"}
    elif change == "area":
        changes = {"extent": "500003,500900,4999100,5000000"}
    else:
        changes = {"output_confidence": tmp_path / "confidence.tif"}
    case.run(feedback, **changes)
    assert "Resuming" not in feedback.text


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_journal_gives_what_it_can(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("EO_DL_CACHE", str(tmp_path / "cache"))
    case, whole, resumed = Case(tmp_path, "segment"), Watcher(), Watcher()
    expected = case.run(whole)
    case.stop_early()
    (journal,) = (tmp_path / "cache/resume").iterdir()
    content = journal.read_bytes()
    journal.write_bytes(content[:-9] + b"x" * 9 * (damage == "changed"))
    assert case.run(resumed) == expected
    assert resumed.blocks == whole.blocks - 2
    assert not journal.exists()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler on loopback, and a way to start workers as the manual says."""
    private = {
        "host": "127.0.0.1",
        "port": 0,
        "dashboard_address": "127.0.0.1:0",
        "dashboard": False,
    }
    folder, workers = tmp_path_factory.mktemp("cluster"), []
    with (
        SpecCluster({}, {"cls": Scheduler, "options": private}) as running,
        Client(running) as client,
    ):

        def start():
            before = len(client.nthreads())
            command = [sys.executable, "-m", "dask", "worker", running.scheduler_address]
            command += ["--nthreads", "2", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
            command += ["--dashboard-address", "127.0.0.1:0"]
            settings = os.environ | {"PYTHONPATH": str(ROOT), "EO_DL_CACHE": str(folder)}
            workers.append(subprocess.Popen(command, cwd=folder, env=settings))
            client.wait_for_workers(before + 1, 60)
            return workers[-1]

        start()
        yield running.scheduler_address, start
        for worker in workers:
            worker.kill()
            worker.wait()


def test_a_cluster_gives_the_same_result(case, cluster, monkeypatch):
    monkeypatch.chdir(case.folder)
    assert case.run(scheduler=cluster[0], input="tiles", model="model.onnx") == case.run()


def test_workers_take_the_larger_windows_of_a_large_job(tmp_path, cluster, feedback, monkeypatch):
    monkeypatch.setattr("eo_dl_plugin.engine.inference.scene._WORTH_COMPILING", 0)
    picture, truth = patchwork(1300, 3000)
    image, model = write_raster(tmp_path / "a.tif", picture), brightest_band(tmp_path / "m.onnx")
    classes, _ = run_segment(image, model, tmp_path, feedback, scheduler=cluster[0])
    assert (classes == truth).all() and "2 of 1628 x 1300 px" in feedback.text


def test_a_worker_that_is_killed_loses_nothing(tmp_path, cluster):
    case, doomed = Case(tmp_path, "detect"), cluster[1]()
    feedback = Watcher(lambda: doomed.send_signal(signal.SIGKILL))
    assert case.run(feedback, scheduler=cluster[0]) == case.run()
    assert "has 4 threads" in feedback.text
    assert doomed.wait(5) == -signal.SIGKILL


def test_a_damaged_file_is_reported_from_a_worker(tmp_path, cluster, feedback):
    case = Case(tmp_path, "segment")
    os.truncate(tmp_path / "tiles/450.tif", 200_000)
    results = TOOLS["segment"](**case.settings, scheduler=cluster[0]).run(feedback)
    assert [Path(path).name for path in results["SKIPPED"]] == ["450.tif"]


def test_a_local_cluster_listens_only_on_loopback(tmp_path):
    case, hosts = Case(tmp_path, "segment"), set()

    def look():
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            if process.status() != psutil.STATUS_ZOMBIE:
                hosts.update(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")

    assert case.run(Watcher(look), scheduler="local") == case.run()
    assert hosts == {"127.0.0.1"}


def test_a_scheduler_that_is_not_one_is_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
        Case(tmp_path, "segment").run(scheduler="nonsense://127.0.0.1")
