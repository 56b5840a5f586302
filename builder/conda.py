"""Creates or activates a conda-forge environment. Runs in ``.envs/tools``, which has py-rattler."""

from __future__ import annotations

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.shell import ActivationVariables, Shell, activate


async def create(prefix: Path, packages: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def print_variables(prefix: Path) -> None:
    """Packages set their variables in shell scripts, so a shell has to run them."""
    windows = sys.platform == "win32"
    script = activate(
        prefix, ActivationVariables(), Shell.cmd_exe if windows else Shell.bash
    ).script
    dump = f'"{sys.executable}" -I -c "import json, os; print(json.dumps(dict(os.environ)))"'
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "activate.bat")
        file.write_text(f"{script}\n{dump}\n", encoding="utf-8")
        command = ["cmd", "/c", str(file)] if windows else ["bash", str(file)]
        print(
            subprocess.run(command, capture_output=True, check=True)
            .stdout.splitlines()[-1]
            .decode()
        )


if __name__ == "__main__":
    if sys.argv[1] == "create":
        asyncio.run(create(Path(sys.argv[2]), sys.argv[3:]))
    else:
        print_variables(Path(sys.argv[2]))
