import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from qgis.core import Qgis

#: The desktop looks for news and fonts on the internet, so it runs where there is none.
OFFLINE = ["unshare", "--map-root-user", "--net"]


@pytest.mark.skipif(Qgis.versionInt() < 34400, reason="QGIS 3.40 crashes when started offscreen")
def test_dialogs_run_with_their_defaults_and_load_the_results(profile, segment, detect, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"]).returncode:
        pytest.skip("needs a network namespace")
    (tmp_path / "tiles").mkdir()
    shutil.copy(detect["input"], tmp_path / "tiles")
    answer = tmp_path / "answer.json"
    given = {"image": segment["input"], "segmenter": segment["model"], "answer": str(answer)}
    given |= {"folder": str(tmp_path / "tiles"), "detector": detect["model"]}
    script = Path(__file__).with_name("desktop_script.py")
    subprocess.run(
        [*OFFLINE, "qgis", "-n", "--noversioncheck", "--profiles-path", profile, "--code", script],
        env=os.environ | {"DISPLAY": "", "DESKTOP_TEST": json.dumps(given)},
        timeout=120,
        check=True,
    )
    layers, reports = json.loads(answer.read_text())
    assert layers == [
        ["Objects", "categorizedSymbol"],
        ["town", "multibandcolor"],
        *[["town classes", "paletted"]] * 2,  # The second is from the toolbar.
        ["town classes changes", "paletted"],
    ]
    assert reports == [".html"]
