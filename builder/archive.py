"""Writes the ZIP that QGIS's plugin manager installs."""

from __future__ import annotations

import configparser
import zipfile
from pathlib import Path

from .environments import PINS, ROOT

#: The plugin's folder in a profile, and so its name to ``qgis_process plugins enable``.
FOLDER = "eo_deep_learning"
_ENTRY = "from .eo_dl_plugin import classFactory as classFactory\n"
_SHIPPED_PINS = ("uv", "engine", "cpu", "gpu", "train", "distributed")


def write(folder: Path) -> Path:
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    files = [ROOT / name for name in ("metadata.txt", "LICENSE", "README.md")]
    files += [PINS / f"{name}.txt" for name in _SHIPPED_PINS]
    files += [
        path
        for tree in ("eo_dl_plugin", "resources")
        for path in sorted((ROOT / tree).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    ]
    files += sorted((ROOT / "models").glob("*.onnx"))
    folder.mkdir(exist_ok=True)
    target = folder / f"{FOLDER}-{metadata['general']['version']}.zip"
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{FOLDER}/__init__.py", _ENTRY)
        for path in files:
            archive.write(path, f"{FOLDER}/{path.relative_to(ROOT).as_posix()}")
    return target
