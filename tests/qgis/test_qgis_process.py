"""The real ZIP in a new profile, through qgis_process."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from qgis_fixtures import (
    ROOT,
    box,
    column,
    contents,
    memory_layer,
    named,
    qgis_process,
    read_raster,
    results_of,
    save,
    stripes,
    wait_until,
)


def test_first_runs_install_the_engine_by_themselves(profile, segment, detect, tmp_path):
    runs = {
        "segment": segment | {"output": tmp_path / "map.tif"},
        "detect": detect | {"output": tmp_path / "found.gpkg"},
    }
    together = [
        qgis_process(profile, "run", f"eodl:{tool}", inputs=named(values), engine=False)
        for tool, values in runs.items()
    ]
    mapped, found = map(results_of, together)
    np.testing.assert_array_equal(read_raster(mapped["OUTPUT"]), stripes().argmax(0))
    assert found["COUNT"] == 3
    (environment,) = profile.glob("profiles/default/eo_deep_learning/engine-*")
    assert not list(environment.glob("**/site-packages/openvino_telemetry"))


def test_a_saved_chain(profile, segment, tmp_path):
    zones = save(memory_layer([box(0, 0, 32, 96), box(32, 0, 96, 96)]), tmp_path / "a.gpkg", "a")
    inputs = {"image": segment["input"], "model": segment["model"], "zones": zones}
    inputs |= {"footprints": tmp_path / "footprints.shp", "figures": tmp_path / "figures.geojson"}
    saved = ROOT / "resources/chains/footprints_by_zone.model3"
    results = results_of(qgis_process(profile, "run", saved, inputs=inputs))
    assert column(results["footprints"], "class") == ["blue", "green", "red"]
    assert column(results["figures"], "count") == [1, 2]


def test_bad_input_fails_with_a_message(profile, segment):
    inputs = named(segment | {"model": "absent.onnx"})
    process = qgis_process(profile, "run", "eodl:segment", inputs=inputs)
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "absent.onnx" in errors
    assert "Traceback" not in errors


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_no_process_or_file_outlives_qgis(profile, long_run, how):
    def workers():
        processes = subprocess.check_output(["ps", "-A", "-ww", "-o", "args"], text=True)
        return [
            line for line in processes.splitlines() if profile.name in line and "main()" in line
        ]

    folder = long_run["output"].parent
    process = qgis_process(profile, "run", "eodl:segment", inputs=named(long_run))
    wait_until(lambda: len(contents(folder)) > 1 and workers(), 120)
    process.send_signal(getattr(signal, how))
    process.communicate(timeout=30)
    assert process.returncode != 0
    wait_until(lambda: not workers())
    assert contents(folder) == ["earlier"]
