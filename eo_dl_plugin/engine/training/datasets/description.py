"""What a dataset says of itself: the names of its numbered classes, and its pixel size."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from ....tools import InputError
from .example import read_bytes, read_text, reading

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "class_names.txt", "labels.txt")
_OURS = "dataset.json"


@dataclass
class Description:
    """``ignore`` is the mask value for ground with no label."""

    names: dict[int, str] = field(default_factory=dict)
    resolution: float | None = None
    ignore: int | None = None


def describes(path: Path) -> bool:
    return path.name.lower() in (_OURS, *NAME_LISTS) or path.suffix.lower() in (".yaml", ".yml")


def read_description(paths: list[Path]) -> Description:
    """From the describing files of one folder."""
    description = Description()
    # YOLO numbers the classes anew, so its list outranks our own.
    for path in sorted(paths, key=lambda path: path.name != _OURS):
        if path.name == _OURS:
            _read_ours(path, description)
        elif path.name.lower() in NAME_LISTS:
            lines = filter(None, map(str.strip, read_text(path).splitlines()))
            names = (name.strip("_") for name in lines if name != "__ignore__")
            description.names = dict(enumerate(names))
        else:
            description.names = _read_yaml(path) or description.names
    return description


def _read_ours(path: Path, description: Description) -> None:
    with reading(path, "the classes and resolution that exportchips wrote"):
        document = json.loads(read_bytes(path))
        if isinstance(document, dict) and "format" in document:
            description.names = {int(c["id"]): str(c["name"]) for c in document["classes"]}
            description.resolution = float(document.get("resolution") or 0) or None
            description.ignore = document.get("ignore")


def _read_yaml(path: Path) -> dict[int, str]:
    import yaml  # type: ignore[import-untyped]

    with reading(path, "names: and a list of classes"):
        try:
            # This loader makes only text, lists and maps, so a class called "no" keeps its name.
            document = yaml.load(read_text(path), yaml.BaseLoader)  # nosec B506
        except yaml.YAMLError as error:
            raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from None
        names = document.get("names", []) if isinstance(document, dict) else []
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): name.strip() for number, name in pairs}
