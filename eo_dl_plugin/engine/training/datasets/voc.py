"""Pascal VOC's XML file for each image, with roLabelImg's rotated boxes too."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree  # nosec B405  # expat limits entities, and fetches none

import shapely

from ...answers.legend import Label
from .example import Drawn, box, read_bytes, reading


def read_voc(path: Path, width: int, height: int) -> list[Drawn]:
    with reading(path, "Pascal VOC's objects, each with a name and a bndbox"):
        root = ElementTree.fromstring(read_bytes(path))  # nosec B314
        if root.tag != "annotation":
            raise ValueError(f"it starts with {root.tag}")
        scale = [
            side / (float(root.findtext(f"size/{name}") or 0) or side)
            for name, side in (("width", width), ("height", height))
        ]
        return [
            Drawn(
                shapely.transform(_shape(item), lambda points: points * scale),
                Label.parse(_text(item, "name")),
                (item.findtext("difficult") or "").strip() == "1",
            )
            for item in root.iter("object")
        ]


def _shape(item: ElementTree.Element) -> shapely.Geometry:
    def numbers(parent: str, *names: str) -> list[float]:
        return [float(_text(item, f"{parent}/{name}")) for name in names]

    if item.find("robndbox") is not None:
        return box(*numbers("robndbox", "cx", "cy", "w", "h", "angle"))
    left, top, right, bottom = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
    # VOC counts pixels from 1, and includes both ends.
    return box((left - 1 + right) / 2, (top - 1 + bottom) / 2, right - left + 1, bottom - top + 1)


def _text(item: ElementTree.Element, path: str) -> str:
    if not (text := item.findtext(path)):
        raise KeyError(path)
    return text
