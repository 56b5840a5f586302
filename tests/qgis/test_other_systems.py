"""The set-up's branches for Windows and macOS, on their folder layouts and their real wheels."""

import os
import subprocess
import sys

import pytest
from qgis_fixtures import ROOT, Log

from eo_dl_plugin.qgis_side import child, installer, uv
from eo_dl_plugin.qgis_side.reporter import Reporter

PINS = ROOT / "requirements/uv.txt"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    download = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:", "-r", PINS]
    for platform in ("win_amd64", "macosx_15_0_arm64"):
        subprocess.run([*download, "--platform", platform, "-d", folder], check=True)
    return str(folder)


@pytest.mark.parametrize(
    ("system", "name", "start"), [("win32", "uv.exe", b"MZ"), ("darwin", "uv", b"\xcf\xfa\xed\xfe")]
)
def test_the_systems_own_uv_is_unpacked(tmp_path, monkeypatch, wheels, system, name, start):
    monkeypatch.setattr(sys, "platform", system)
    uv.Uv(tmp_path, PINS, wheels, Reporter(Log()))
    (program,) = tmp_path.glob("uv/*/*")
    assert program.name == name and program.read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("system", "executable", "prefix", "python"),
    [
        ("win32", "bin/qgis-bin.exe", "apps/Python312", "apps/Python312/python.exe"),
        ("darwin", "Contents/MacOS/QGIS", "Contents/Frameworks", "Contents/MacOS/python"),
        ("darwin", "Contents/MacOS/QGIS", "Contents/MacOS", "Contents/MacOS/bin/python{}.{}"),
    ],
)
def test_qgis_is_not_taken_for_its_python(
    tmp_path, monkeypatch, system, executable, prefix, python
):
    python = tmp_path / python.format(*sys.version_info)
    for path in (tmp_path / executable, python):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(sys, "executable", str(tmp_path / executable))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / prefix))
    assert uv.qgis_python() == python


def test_the_engine_inherits_nothing_of_osgeo4w(monkeypatch):
    monkeypatch.setenv("OSGEO4W_ROOT", "/OSGeo4W")
    monkeypatch.setenv("PATH", os.pathsep.join(["/OSGeo4W/bin", "/Windows", "/OSGeo4W/apps/Qt5"]))
    monkeypatch.setenv("PYTHONEXECUTABLE", "/OSGeo4W/bin/python3.exe")
    environment = child.clean_environment()
    assert environment["PATH"] == "/Windows" and "PYTHONEXECUTABLE" not in environment


def test_windows_keeps_python_in_scripts_and_stops_a_child_without_signals(tmp_path, monkeypatch):
    sleeper = child.Child([sys.executable, "-c", "import time; time.sleep(60)"], os.environ)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.delattr(os, "killpg")
    sleeper.stop()
    assert sleeper.process.returncode is not None
    assert installer._python_in(tmp_path) == tmp_path / "Scripts/python.exe"


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_only_macos_insists_on_a_python_of_uvs_own(tmp_path, monkeypatch, system):
    class Noted:
        def first_of(self, _, attempts):
            self.first = attempts[0]

    monkeypatch.setattr(sys, "platform", system)
    installer.Installer(Reporter(Log()), tmp_path)._create(noted := Noted(), tmp_path)
    assert ("--managed-python" in noted.first) == (system == "darwin")
