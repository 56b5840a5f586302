"""Gets uv, the package installer, and runs it with progress."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..tools import InputError
from .child import Child, clean_environment, proxy_settings
from .reporter import Reporter

_MEBIBYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


class Uv:
    """With ``wheels``, everything comes from that folder, and nothing from the network."""

    def __init__(self, home: Path, pins: Path, wheels: str | None, reporter: Reporter) -> None:
        self._home, self._pins, self._wheels, self._reporter = home, pins, wheels, reporter
        self._environment = {
            "UV_CACHE_DIR": str(home / "cache"),
            "UV_PYTHON_INSTALL_DIR": str(home / "python"),
            **clean_environment(),
        }
        self._program = self._find()

    def first_of(self, step: str, attempts: Sequence[Sequence[object]]) -> None:
        """Run uv with each list of arguments in turn, until one succeeds."""
        for number, arguments in enumerate(attempts, 1):
            # Settings are the user's own, and never those of a project in the working folder.
            command = [self._program, *arguments, "--system-certs", "--directory", self._home]
            if self._wheels:
                command += [
                    "--offline",
                    "--no-index",
                    "--find-links",
                    Path(self._wheels).absolute(),
                ]
            try:
                return self.run(step, command)
            except InputError as error:
                if number == len(attempts):
                    raise
                self._reporter.log(f"{error}\nTrying another way.")

    def run(
        self, step: str, command: Sequence[object], environment: Mapping[str, str] | None = None
    ) -> None:
        self._reporter.progress(step, 0)
        child = Child(command, environment or self._environment, merge=True)
        said, downloads = [], Downloads()
        try:
            for line in child.lines(self._reporter):
                said.append(line)
                if not line.startswith((" + ", " Downloaded", "Activate with")):
                    self._reporter.feedback.pushConsoleInfo(line)
                self._reporter.progress(step, downloads.read(line), steady=False)
        finally:
            child.stop()
        if child.process.returncode:
            remedy = (
                f"Check that {self._wheels} holds every wheel for this system and its Python"
                if self._wheels
                else "Check the connection and the free disk space, or give Set up the engine a "
                "folder of wheels"
            )
            raise InputError("\n".join([f"{step} failed. {remedy}.", *said[-6:]]))

    def _find(self) -> Path:
        pins = self._pins.read_text(encoding="utf-8")
        version = pins.split("uv==")[1].split()[0]
        program = self._home / "uv" / version / ("uv.exe" if sys.platform == "win32" else "uv")
        if program.exists():
            return program
        with tempfile.TemporaryDirectory(dir=self._home) as scratch:
            try:
                folder = Path(self._wheels or self._download(scratch))
                _unpack(_pinned_wheel(folder, version, pins), Path(scratch), program)
            except InputError:
                if not (found := shutil.which("uv", path=self._environment.get("PATH"))):
                    raise
                self._reporter.log(f"uv {version} could not be had, so {found} is used.")
                return Path(found)
        return program

    def _download(self, folder: str) -> str:
        """QGIS's own pip does this, in QGIS's environment, and so knows the user's index."""
        pip = [qgis_python(), "-m", "pip", "download", "--disable-pip-version-check", "-q"]
        options = [
            "--no-input",
            "--only-binary=:all:",
            "--require-hashes",
            "-r",
            self._pins,
            "-d",
            folder,
        ]
        try:
            self.run("Getting the installer", pip + options, proxy_settings() | dict(os.environ))
        except InputError as error:
            if "No module named pip" not in str(error):
                raise
            raise InputError(
                "Installing the engine needs pip or uv. Install either (python3-pip on Debian and "
                "Ubuntu), or give Set up the engine a folder of wheels."
            ) from error
        return folder


class Downloads:
    """The share of its large downloads that uv says it has finished."""

    def __init__(self) -> None:
        self._sizes: dict[str, float] = {}
        self._done = 0.0

    def read(self, line: str) -> float:
        if started := re.match(r"Downloading (\S+) .*\(([\d.]+)([KMG])iB\)", line):
            self._sizes[started[1]] = float(started[2]) * _MEBIBYTES[started[3]]
        elif finished := re.match(r"\s*Downloaded (\S+)", line):
            self._done += self._sizes.get(finished[1], 0)
        # The rest of the bar is for compiling, of which uv says nothing until the end.
        return 0.7 * self._done / max(sum(self._sizes.values()), 1)


def qgis_python() -> Path:
    """``sys.executable`` is often QGIS itself."""
    version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    prefix, programs = Path(sys.prefix), Path(sys.executable).parent
    places = [prefix / "python.exe", programs / "python", prefix / "bin" / version]
    if sys.platform == "linux":
        places.reverse()
    return next((path for path in places if path.is_file()), Path(sys.executable))


def _pinned_wheel(folder: Path, version: str, pins: str) -> Path:
    system = {"win32": "win", "darwin": "macosx"}.get(sys.platform, "*linux")
    for wheel in folder.glob(f"uv-{version}-py3-none-{system}*.whl"):
        if f"sha256:{hashlib.sha256(wheel.read_bytes()).hexdigest()}" in pins:
            return wheel
    raise InputError(f"{folder} has no whole wheel of uv {version} for this system. Add it.")


def _unpack(wheel: Path, scratch: Path, program: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        member = next(n for n in archive.namelist() if n.endswith(f"/scripts/{program.name}"))
        unpacked = Path(archive.extract(member, scratch))
    unpacked.chmod(0o755)
    program.parent.mkdir(parents=True, exist_ok=True)
    unpacked.replace(program)
