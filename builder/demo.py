"""Runs the plugin's ZIP in a new QGIS profile on the sample imagery, as a user would."""

from __future__ import annotations

import shutil
import sys
import zipfile

from . import archive
from .environments import ENVS, ROOT, qgis_environment, run

DEMO = ROOT / "demo"


def write() -> None:
    python, environment = qgis_environment()
    profile = ENVS / "demo"  # Kept, so that the plugin installs its engine only once.
    environment = environment | {"QGIS_CUSTOM_CONFIG_PATH": str(profile)}
    plugins = profile / "profiles/default/python/plugins"
    shutil.rmtree(plugins, ignore_errors=True)
    with zipfile.ZipFile(archive.write(ROOT / "dist")) as packed:
        packed.extractall(plugins)
    program = shutil.which("qgis_process", path=environment["PATH"]) or "qgis_process"
    if not (enabled := profile / "enabled").exists():  # Enabling it twice is an error.
        run(program, "plugins", "enable", archive.FOLDER, environment=environment)
        enabled.touch()
    shutil.copytree(ROOT / "resources/samples", DEMO, dirs_exist_ok=True)
    files = {
        "town": "rotterdam.tif",
        "forest": "yellowstone.jpg",
        "land_cover": "land_cover.tif",
        "trees": "trees.gpkg",
    }
    values = [f"{name}={DEMO / file}" for name, file in files.items()]
    chain = ROOT / "resources/chains/land_cover_and_trees.model3"
    run(program, "run", chain, "--", *values, environment=environment)
    run(python, "-m", "builder.demo_map", DEMO, environment=environment)
    print(f"Open {DEMO / 'demo.qgz'} in QGIS, or look at {DEMO / 'map.png'}.", file=sys.stderr)
