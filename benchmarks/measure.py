"""Times a whole process, and takes its peak memory."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# A child's peak starts at its parent's size, so a small process does the starting.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {peak}")
sys.exit(code)
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float


def eo_dl(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "eo_dl_plugin.cli", *map(str, arguments), "--quiet"]


def measure(command: Sequence[object]) -> Measurement:
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.NamedTemporaryFile("r") as report:
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *map(str, command)]
        run = subprocess.run(launcher, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"{command} failed:\n{run.stdout[-2000:]}{run.stderr[-2000:]}")
        seconds, peak = map(float, report.read().split())
    return Measurement(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
