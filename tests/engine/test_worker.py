import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from imagery_fixtures import read_band, write_raster
from model_fixtures import brightest_band

from eo_dl_plugin.cli import main

ROOT = Path(__file__).parents[2]
# A tool that misbehaves as native libraries do.
ROGUE = """
import os, time
from eo_dl_plugin import worker
from eo_dl_plugin.engine.job import Job

def rogue(feedback, act):
    os.write(1, b"native noise, with no newline")
    print("Python noise", flush=True)
    if act == "bug":
        raise KeyError("oops")
    if act == "hang":
        with Job(feedback) as job:
            job.stage("out.tif").write_text("half")
            job.log("working")
            time.sleep(600)
    return os.read(0, 10).decode()

worker._CALLS["rogue"] = rogue
worker.main()
"""


class Worker:
    def __init__(self, folder):
        self.folder = folder
        self.process = subprocess.Popen(
            [sys.executable, "-c", ROGUE], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def call(self, call, until=("done", "refused", "failed"), **arguments):
        request = {"call": call, "folder": str(self.folder), "arguments": arguments}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        events = []
        while not events or events[-1][0] not in until:
            events.append(json.loads(self.process.stdout.readline()))
        return events


@pytest.fixture
def worker(tmp_path):
    worker = Worker(tmp_path)
    with worker.process:
        yield worker


def test_one_worker_refuses_and_then_runs(worker, tmp_path):
    data = np.random.default_rng(0).permuted(np.tile([[[10]], [[90]], [[200]]], (70, 70)), axis=0)
    write_raster(tmp_path / "é 한.tif", data.astype(np.uint8))
    values = {"model": brightest_band(tmp_path / "model.onnx"), "output": "map.tif"}
    kind, message = worker.call("run", tool="segment", values=values | {"input": "no.tif"})[-1]
    assert (kind, "no.tif" in message) == ("refused", True)
    events = worker.call("run", tool="segment", values=values | {"input": {"source": "é 한.tif"}})
    assert events[-1][0] == "done"
    assert [event[2] for event in events if event[0] == "progress"][-1] == 1
    np.testing.assert_array_equal(read_band(tmp_path / "map.tif"), data.argmax(0))


def test_libraries_can_neither_print_into_replies_nor_read_requests(worker):
    assert worker.call("rogue", act="print") == [["done", ""]]


def test_a_bug_is_reported_and_ends_the_worker(worker):
    ((kind, traceback),) = worker.call("rogue", act="bug")
    assert kind == "failed"
    assert "KeyError: 'oops'" in traceback
    assert worker.process.wait(30) == 1


def test_closing_stdin_ends_a_run_and_removes_its_scratch_files(worker, tmp_path):
    (_, folder), _ = worker.call("rogue", until=["log"], act="hang")
    assert list(tmp_path.iterdir()) == [Path(folder)]
    worker.process.stdin.close()
    assert worker.process.wait(30) == 0
    assert not list(tmp_path.iterdir())


def test_setup_on_the_command_line_reports_and_does_not_install(capsys):
    assert main(["setup", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert "CPU through ONNX Runtime: fp32" in report["DEVICES"]
    assert f"numpy {np.__version__}" in report["VERSIONS"]
    assert main(["setup", "--repair"]) == 2
    assert "pip" in capsys.readouterr().err
