"""Resolves pyproject.toml into the pinned lists in ``requirements/``, for every platform."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence

from .environments import PINS, ROOT, tool_program

_HEADER = "# Written by `python build.py pins`.\n"
#: OpenVINO asks for this, but runs without it.
_TELEMETRY = "openvino-telemetry"
#: Each build of PyTorch names its own versions of these.
_TORCH_GPU_LIBRARIES = r"nvidia-.*|cuda-.*|triton"


def write(options: Sequence[str]) -> None:
    project = ["pyproject.toml", *options]
    base = _resolve(["engine", "cpu"], project)
    _save("engine", base, leave_out=f"onnxruntime|{_TELEMETRY}")
    _save("cpu", [line for line in base if _name(line) == "onnxruntime"])
    # The other lists add to the engine's, and must not move it.
    known = "|".join(map(_name, base))
    project += ["-c", "requirements/engine.txt", "-c", "requirements/cpu.txt"]
    for name, wanted, more in (
        ("gpu", "--group", ""),
        ("train", "--extra", _TORCH_GPU_LIBRARIES),
        ("distributed", "--extra", ""),
        ("dev", "--group", ""),
    ):
        _save(name, _resolve([name], [*project, wanted, name]), leave_out=f"{known}|{more}")
    for name, hashes in (("uv", ["--generate-hashes"]), ("build", []), ("qgis-tests", [])):
        _save(name, _resolve([name], ["--group", name, *hashes, *options]))


def _resolve(earlier: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """uv keeps the versions that it finds in its output file, so that starts as the old lists."""
    seed = ROOT / ".envs" / "pins.txt"
    command = [str(tool_program("uv")), "pip", "compile", "--system-certs", "--universal"]
    command += ["--python-version", "3.11", "--no-header", "--no-annotate", "-o", str(seed)]
    old = [path.read_text() for name in earlier if (path := PINS / f"{name}.txt").exists()]
    seed.write_text("".join(old))
    subprocess.run([*command, "--quiet", *arguments], cwd=ROOT, check=True)
    return seed.read_text().splitlines()


def _save(name: str, lines: Sequence[str], leave_out: str = "") -> None:
    kept = [line for line in lines if not (leave_out and re.fullmatch(leave_out, _name(line)))]
    (PINS / f"{name}.txt").write_text(_HEADER + "".join(f"{line}\n" for line in kept))


def _name(line: str) -> str:
    return line.partition("==")[0]
