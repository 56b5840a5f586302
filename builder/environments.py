"""Makes the environments under ``.envs/``, and keeps each until its pins change."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PINS = ROOT / "requirements"
ENVS = ROOT / ".envs"
QGIS_PACKAGES = ("qgis 3.44.*", "python 3.12.*", "pip")
#: Names a conda environment that already holds QGIS.
OWN_QGIS = "EO_DL_QGIS"
_WINDOWS = sys.platform == "win32"
_HAS_QGIS = "import qgis.core as q; assert q.Qgis.versionInt() >= 34000"
_DEBIAN_PLUGINS = "/usr/share/qgis/python/plugins"


def run(*command: object, environment: Mapping[str, str] | None = None) -> None:
    subprocess.run([str(word) for word in command], cwd=ROOT, env=environment, check=True)


@cache
def tool_program(name: str) -> Path:
    """A program of the small environment that makes the others."""

    def make(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        for pins in ("uv", "build"):  # apart, since only uv's pins have hashes
            run(_program(folder, "python"), "-m", "pip", "install", "-qr", PINS / f"{pins}.txt")

    return _program(_kept("tools", _pinned("uv", "build"), make), name)


def engine_program(name: str) -> Path:
    """A program of the engine's environment, with PyTorch and the test and lint tools."""
    lists = ("engine", "cpu", "distributed", "dev")

    def make(folder: Path) -> None:
        _uv("venv", "--no-project", "--python", ">=3.11,<3.14", folder)
        _install(lists, "--python", folder, "--compile-bytecode")
        # Each build of PyTorch pins its own GPU libraries, so those are left to it.
        pins = ("-r", f"{PINS.name}/train.txt", "-c", f"{PINS.name}/engine.txt")
        _uv("pip", "install", *pins, "--python", folder, "--compile-bytecode")

    return _program(_kept("engine", _pinned(*lists, "train"), make), name)


@cache
def qgis_environment() -> tuple[Path, dict[str, str]]:
    """QGIS's Python, and the variables under which it finds QGIS and pytest-qgis."""
    prefix = os.environ.get(OWN_QGIS)
    if not prefix and (installed := _installed_qgis()):
        python, environment = installed, dict(os.environ)
    else:
        folder = Path(prefix) if prefix else _kept("qgis", str(QGIS_PACKAGES), _get_qgis)
        python = folder / ("python.exe" if _WINDOWS else "bin/python")
        activate = [str(tool_program("python")), "-m", "builder.conda", "activate", str(folder)]
        environment = json.loads(subprocess.check_output(activate, cwd=ROOT))
    extra = _kept(
        "qgis-tests",
        _pinned("qgis-tests") + str(python),
        lambda folder: _install(["qgis-tests"], "--python", python, "--target", folder),
    )
    paths = [str(extra), *environment.get("PYTHONPATH", "").split(os.pathsep), _DEBIAN_PLUGINS]
    environment["PYTHONPATH"] = os.pathsep.join(filter(os.path.isdir, paths))
    return python, environment | {"QT_QPA_PLATFORM": "offscreen"}


def _installed_qgis() -> Path | None:
    """The Python of a QGIS on the PATH, if that is new enough."""
    program = shutil.which("qgis_process")
    python = program and shutil.which("python3", path=str(Path(program).parent))
    if python and not subprocess.run([python, "-c", _HAS_QGIS], capture_output=True).returncode:
        return Path(python)
    return None


def _get_qgis(folder: Path) -> None:
    run(tool_program("python"), "-m", "builder.conda", "create", folder, *QGIS_PACKAGES)


def _kept(name: str, recipe: str, make: Callable[[Path], None]) -> Path:
    folder = ENVS / name
    stamp, recipe = folder / "recipe.txt", f"{folder}\n{recipe}"  # An environment cannot be moved.
    if not stamp.exists() or stamp.read_text(encoding="utf-8") != recipe:
        print(f"Making {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        stamp.write_text(recipe, encoding="utf-8")
    return folder


def _uv(*arguments: object) -> None:
    run(tool_program("uv"), "--quiet", "--system-certs", *arguments)


def _install(lists: tuple[str, ...] | list[str], *options: object) -> None:
    files = [word for name in lists for word in ("-r", f"{PINS.name}/{name}.txt")]
    _uv("pip", "install", "--no-deps", *files, *options)


def _pinned(*lists: str) -> str:
    return "".join((PINS / f"{name}.txt").read_text(encoding="utf-8") for name in lists)


def _program(folder: Path, name: str) -> Path:
    return folder / (f"Scripts/{name}.exe" if _WINDOWS else f"bin/{name}")
