"""Writes the ZIP that QGIS's plugin manager installs."""

from __future__ import annotations

import configparser
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from .environments import PINS, ROOT

#: The plugin's folder in a profile, and so its name to ``qgis_process plugins enable``.
FOLDER = "eo_deep_learning"
_ENTRY = "from .eo_dl_plugin import classFactory as classFactory\n"
_SHIPPED_PINS = ("uv", "engine", "cpu", "gpu", "train", "distributed")


def shipped_files() -> list[Path]:
    """All but the metadata, the entry point and the models."""
    files = [ROOT / name for name in ("LICENSE", "README.md", ".bandit", ".secrets.baseline")]
    files += [PINS / f"{name}.txt" for name in _SHIPPED_PINS]
    return files + [
        path
        for tree in ("eo_dl_plugin", "resources")
        for path in sorted((ROOT / tree).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    ]


def write(folder: Path, listing: Mapping[str, str] | None = None) -> Path:
    """``listing`` is added to the metadata."""
    metadata = configparser.ConfigParser()
    metadata.optionxform = str  # type: ignore[assignment,method-assign]
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    metadata["general"].update({k: text.replace("%", "%%") for k, text in (listing or {}).items()})
    metadata.write(text := io.StringIO(), space_around_delimiters=False)
    folder.mkdir(exist_ok=True)
    target = folder / f"{FOLDER}-{metadata['general']['version']}.zip"
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{FOLDER}/__init__.py", _ENTRY)
        archive.writestr(f"{FOLDER}/metadata.txt", text.getvalue())
        for path in [*shipped_files(), *sorted((ROOT / "models").glob("*.onnx"))]:
            archive.write(path, f"{FOLDER}/{path.relative_to(ROOT).as_posix()}")
    return target
