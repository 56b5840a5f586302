"""Real installations, from pins that are cut down to one small package a list."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from qgis.core import QgsProcessingException
from qgis_fixtures import ROOT, Log

from eo_dl_plugin.qgis_side import installer
from eo_dl_plugin.qgis_side.reporter import Reporter
from eo_dl_plugin.tools import InputError

LISTS = {"engine": "tqdm", "cpu": "attrs", "gpu": "pyparsing", "train": "platformdirs"}


@pytest.fixture(scope="module")
def small_pins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small pins")
    shutil.copy(ROOT / "requirements/uv.txt", folder)
    lines = (ROOT / "requirements/engine.txt").read_text().splitlines()
    for name, package in LISTS.items():
        (folder / f"{name}.txt").write_text(next(x for x in lines if x.startswith(f"{package}==")))
    return folder


@pytest.fixture(scope="module")
def wheels(small_pins, tmp_path_factory):
    folder = tmp_path_factory.mktemp("my wheels")
    for names in (["uv"], LISTS):
        lists = [word for name in names for word in ("-r", small_pins / f"{name}.txt")]
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
        subprocess.run(download + lists, check=True)
    return str(folder)


@pytest.fixture
def home(tmp_path, monkeypatch, small_pins):
    monkeypatch.delenv("EO_DL_PYTHON")
    monkeypatch.setattr(installer, "PINS", shutil.copytree(small_pins, tmp_path / "the pins"))
    monkeypatch.setattr(installer, "_PROOF", "import tqdm")
    return tmp_path / "profil é 프로필"


def install(home, log=None, **options):
    return installer.Installer(Reporter(log or Log()), home).python(**options)


def has(python, package):
    return not subprocess.run([python, "-I", "-c", f"import {package}"]).returncode


def environments(home):
    return len(list(home.glob("engine-*")))


def test_two_first_runs_share_one_installation(home):
    logs = [Log(), Log()]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda log: install(home, log), logs)
    assert first == second
    assert sum("Checking the engine" in log.steps for log in logs) == 1
    assert list(first.parents[1].rglob("tqdm/__pycache__/gui.*.pyc"))
    assert has(first, "attrs")


def test_extras_are_added_and_stay(home, wheels):
    install(home, extras=["train"], wheels=wheels)
    python = install(home, extras=["gpu"], wheels=wheels)
    assert [has(python, package) for package in LISTS.values()] == [True, False, True, True]
    assert install(home) == python
    assert environments(home) == 1


def test_a_cancelled_repair_leaves_the_earlier_engine(home, wheels):
    python = install(home, wheels=wheels)
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        install(home, Log("Installing the engine's libraries"), repair=True, wheels=wheels)
    assert install(home) == python
    assert has(python, "tqdm")
    assert environments(home) == 1


def test_repair_and_new_pins_install_again(home, wheels):
    broken = install(home, wheels=wheels)
    shutil.rmtree(next(broken.parents[1].rglob("site-packages/tqdm")))
    repaired = install(home, repair=True, wheels=wheels)
    assert has(repaired, "tqdm")
    shutil.copy(installer.PINS / "gpu.txt", installer.PINS / "cpu.txt")
    assert has(install(home, wheels=wheels), "pyparsing")


def test_what_a_killed_installation_left_is_cleared(home, wheels):
    (home / "engine-half" / "bin").mkdir(parents=True)
    take_lock = (
        "import os, sys; from qgis.PyQt.QtCore import QLockFile; "
        "lock = QLockFile(sys.argv[1]); lock.lock(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", take_lock, home / "install.lock"], check=True)
    assert (home / "install.lock").exists()
    assert has(install(home, wheels=wheels), "tqdm")
    assert environments(home) == 1


def test_a_missing_or_altered_wheel_is_named(home, wheels, tmp_path, monkeypatch):
    folder = shutil.copytree(wheels, tmp_path / "wheels")
    next(folder.glob("tqdm-*")).unlink()
    with pytest.raises(InputError, match=r"(?s)holds every wheel.*tqdm"):
        install(home, wheels=str(folder))
    assert environments(home) == 0
    with next(folder.glob("uv-*")).open("ab") as wheel:
        wheel.write(b"more")
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(InputError, match="no whole wheel of uv"):
        install(home, repair=True, wheels=str(folder))
