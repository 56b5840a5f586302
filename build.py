"""Show, test, check and package the project. Needs only Python and a package index."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys

from builder import archive, demo, listing, pins, reference
from builder.environments import ROOT, engine_program, qgis_environment, run

SUITES = ("tests/engine", "tests/qgis")


def test(arguments: list[str]) -> None:
    """Run the engine's tests and the plugin's. Other arguments go to pytest."""
    paths = [word for word in arguments if word.startswith("tests/")] or SUITES
    options = [word for word in arguments if word not in paths]
    in_qgis = [path for path in paths if path.startswith("tests/qgis")]
    if in_engine := [path for path in paths if path not in in_qgis]:
        workers = [] if arguments else ["-n", "auto", "--maxprocesses", "4"]
        # Side by side, PyTorch's threads would spin in each other's way.
        threads = {**os.environ, "OMP_NUM_THREADS": "1"} if workers else None
        command = [engine_program("python"), "-m", "pytest", *in_engine, *options, *workers]
        run(*command, environment=threads)
    if in_qgis:
        python, environment = qgis_environment()
        environment["EO_DL_PYTHON"] = str(engine_program("python"))
        run(python, "-m", "pytest", *in_qgis, *options, environment=environment)


def check(_: list[str]) -> None:
    """Run ruff, mypy, import-linter and the plugin repository's two scanners."""
    run(engine_program("ruff"), "format", "--check")
    run(engine_program("ruff"), "check")
    run(engine_program("mypy"))
    run(engine_program("lint-imports"))
    run(engine_program("bandit"), "--quiet", "--ini", ".bandit", "--recursive", "eo_dl_plugin")
    # With no baseline, since ours allows nothing. --no-verify keeps it off the network.
    scanned = [path for path in archive.shipped_files() if path.name != ".secrets.baseline"]
    run(engine_program("detect-secrets-hook"), "--no-verify", "metadata.txt", *scanned)


def package(arguments: list[str]) -> None:
    """Write the plugin to dist/. Takes --author, --email, --repository, --tracker, --homepage."""
    print(archive.write(ROOT / "dist", listing.from_options(arguments, ROOT)))


def document(_: list[str]) -> None:
    """Write docs/reference.md from the tools' declarations."""
    reference.PAGE.write_text(reference.render(), encoding="utf-8")


def show(_: list[str]) -> None:
    """Run the plugin on the sample imagery, and leave its results and a map in demo/."""
    demo.write()


def model(arguments: list[str]) -> None:
    """Train a ready model again from its recipe: model NAME --shared FOLDER."""
    run(engine_program("python"), "models/train.py", *arguments)


def pin(arguments: list[str]) -> None:
    """Write requirements/ from pyproject.toml. With --upgrade, take the newest versions."""
    pins.write(arguments)


def main() -> int:
    commands = {
        "demo": show,
        "test": test,
        "check": check,
        "zip": package,
        "docs": document,
        "pins": pin,
        "model": model,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    choices = parser.add_subparsers(dest="command", required=True)
    for name, command in commands.items():
        choices.add_parser(name, help=command.__doc__, description=command.__doc__)
    chosen, rest = parser.parse_known_args()
    try:
        commands[chosen.command](rest)
    except subprocess.CalledProcessError as error:
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
