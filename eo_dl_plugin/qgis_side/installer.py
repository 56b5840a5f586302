"""Installs the engine's pinned environment into the QGIS profile.

Each installation goes into a new folder. ``current.json`` is pointed at it only once it works, so
one that is interrupted changes nothing.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QLockFile

from ..tools import InputError
from . import ROOT
from .client import spare
from .reporter import Reporter
from .uv import Uv, qgis_python

PINS = ROOT / "requirements"
#: Names a Python that already has the engine's libraries, to use in place of an installed one.
OWN_PYTHON = "EO_DL_PYTHON"
#: The versions for which every pinned package has a wheel.
PYTHONS = ">=3.11,<3.14"
_PROOF = "import cv2, onnx, onnxruntime, pyogrio, pyproj, rasterio, scipy, shapely, sklearn"


@dataclass
class Installation:
    folder: str = ""
    pins: str = ""
    extras: list[str] = field(default_factory=list)


class Installer:
    def __init__(self, reporter: Reporter, home: Path | None = None) -> None:
        self._reporter = reporter
        self._home = home or Path(QgsApplication.qgisSettingsDirPath()) / "eo_deep_learning"
        self._record = self._home / "current.json"

    def python(
        self, extras: Collection[str] = (), repair: bool = False, wheels: str | None = None
    ) -> Path:
        """The engine's Python, installed first if it is missing, out of date or lacks an extra."""
        if own := os.environ.get(OWN_PYTHON):
            if repair or wheels:
                raise InputError(f"{OWN_PYTHON} names an environment of your own. Unset it first.")
            return Path(own)
        if wheels and not os.path.isdir(wheels):
            raise InputError(f"The folder of wheels {wheels} does not exist. Check the path.")
        if repair or not self._has(extras):
            try:
                with self._lock():
                    if repair or not self._has(extras):
                        self._install(sorted({*extras, *self._current().extras}), repair, wheels)
            except OSError as error:
                raise InputError(
                    f"Cannot install the engine in {self._home}: {error.strerror}."
                ) from error
        return _python_in(self._home / self._current().folder)

    def _current(self) -> Installation:
        try:
            return Installation(**json.loads(self._record.read_text(encoding="utf-8")))
        except (FileNotFoundError, TypeError, ValueError):
            return Installation()

    def _has(self, extras: Collection[str]) -> bool:
        current = self._current()
        return (
            set(extras) <= set(current.extras)
            and current.pins == _fingerprint(current.extras)
            and _python_in(self._home / current.folder).exists()
        )

    @contextmanager
    def _lock(self) -> Iterator[None]:
        self._home.mkdir(parents=True, exist_ok=True)
        lock = QLockFile(str(self._home / "install.lock"))
        lock.setStaleLockTime(0)  # stale only when its process has gone
        while not lock.tryLock(100):
            if lock.error() != QLockFile.LockError.LockFailedError:
                raise InputError(f"Cannot write in {self._home}. Check its rights and the disk.")
            self._reporter.progress("Waiting for another installation of the engine", 0)
        try:
            yield
        finally:
            lock.unlock()

    def _install(self, extras: list[str], repair: bool, wheels: str | None) -> None:
        self._reporter.log(f"Installing the engine in {self._home}. Later runs start at once.")
        if repair:
            for name in ("cache", "uv"):
                shutil.rmtree(self._home / name, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix="engine-", dir=self._home))
        try:
            uv = Uv(self._home, PINS / "uv.txt", wheels, self._reporter)
            self._create(uv, folder)
            self._fill(uv, folder, extras, offline=bool(wheels))
            uv.run("Checking the engine", [_python_in(folder), "-I", "-c", _PROOF])
            record = folder / self._record.name
            made = Installation(folder.name, _fingerprint(extras), extras)
            record.write_text(json.dumps(asdict(made)), encoding="utf-8")
            spare.dismiss()
            record.replace(self._record)
            # Until now, the downloads were kept for a second attempt.
            shutil.rmtree(self._home / "cache", ignore_errors=True)
        finally:
            for other in self._home.glob("engine-*"):
                if other.name != self._current().folder:
                    shutil.rmtree(other, ignore_errors=True)

    def _create(self, uv: Uv, folder: Path) -> None:
        """uv takes a Python on the machine, or downloads one. QGIS's own is the last resort."""
        usual = ["--python", PYTHONS]
        if sys.platform == "darwin":  # Signed interpreters there refuse to load compiled wheels.
            usual.append("--managed-python")
        attempts = [usual]
        if (3, 11) <= sys.version_info < (3, 14):
            attempts.append(["--python", str(qgis_python())])
        create = ["venv", "--no-project", "--clear", "--force", folder]
        uv.first_of("Finding a Python", [create + attempt for attempt in attempts])

    def _fill(self, uv: Uv, folder: Path, extras: list[str], offline: bool) -> None:
        install = ["pip", "install", "--python", folder, "--no-build", "--compile-bytecode"]
        lists = [name for name in _pin_files(extras) if name != "train"]
        files = [word for name in lists for word in ("-r", _as_url(name))]
        uv.first_of("Installing the engine's libraries", [[*install, "--no-deps", *files]])
        if "train" in extras:
            # Each build of PyTorch pins its own GPU libraries, so those are left to it.
            torch = [*install, "-r", _as_url("train"), "-c", _as_url("engine")]
            best = [] if offline else [[*torch, "--torch-backend", "auto"]]
            uv.first_of("Installing PyTorch", [*best, torch])


def _pin_files(extras: Collection[str]) -> list[str]:
    """The two builds of ONNX Runtime share a folder, so an environment holds only one."""
    return ["engine", *extras] if "gpu" in extras else ["engine", "cpu", *extras]


def _as_url(name: str) -> str:
    """uv splits some options' paths at spaces."""
    return (PINS / f"{name}.txt").as_uri()


def _fingerprint(extras: Collection[str]) -> str:
    pins = b"".join((PINS / f"{name}.txt").read_bytes() for name in _pin_files(extras))
    return hashlib.sha256(pins).hexdigest()


def _python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
