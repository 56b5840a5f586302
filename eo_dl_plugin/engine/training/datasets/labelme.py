"""LabelMe's JSON file for each image."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...answers.legend import Label
from .example import Drawn, box, polygon, read_bytes, reading

_EXPECTED = "LabelMe's polygons, rectangles or circles"


def read_labelme(path: Path, width: int, height: int) -> list[Drawn]:
    with reading(path, _EXPECTED):
        document = json.loads(read_bytes(path))
        scale = (
            width / (document.get("imageWidth") or width),
            height / (document.get("imageHeight") or height),
        )
        return [
            Drawn(
                _shape(entry.get("shape_type") or "polygon", np.array(entry["points"]) * scale),
                Label.parse(entry["label"]),
                bool(entry.get("difficult")) or entry["label"] == "__ignore__",
            )
            for entry in document["shapes"]
        ]


def read_flags(path: Path) -> tuple[Label, ...]:
    """The classes that are ticked for the whole image."""
    with reading(path, _EXPECTED):
        flags = json.loads(read_bytes(path)).get("flags") or {}
        return tuple(Label.parse(name) for name, ticked in flags.items() if ticked)


def _shape(kind: str, points: Any) -> shapely.Geometry:
    if kind == "circle":
        return shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])))
    if kind in ("rectangle", "mask") and len(points) == 2:
        return box(*points.mean(0), *np.ptp(points, axis=0))
    if kind in ("point", "points", "line", "linestrip"):
        raise ValueError(f"a {kind} has no size")
    return polygon(points)
