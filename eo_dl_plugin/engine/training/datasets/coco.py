"""COCO's one JSON file for many images."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...answers.legend import Label
from ..outlines import outlines
from .example import Drawn, ShapeReader, box, polygon, reading

_EXPECTED = "COCO's images, annotations and categories"


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


def read_coco(path: Path, document: Any) -> Iterator[tuple[str, ShapeReader]]:
    """Each image's file name, and the reader of its shapes."""
    with reading(path, _EXPECTED):
        labels = {c["id"]: Label(int(c["id"]), str(c["name"])) for c in document["categories"]}
        entries = defaultdict(list)
        for entry in document["annotations"]:
            entries[entry["image_id"]].append((entry, labels[entry["category_id"]]))
        for image in document["images"]:
            name = image["file_name"].replace("\\", "/")
            yield name, partial(_shapes, path, image, entries[image["id"]])


def _shapes(
    path: Path, image: Any, entries: list[tuple[Any, Label]], width: int, height: int
) -> list[Drawn]:
    with reading(f"the entries for {image['file_name']} in {path}", _EXPECTED):
        # The images may have been resized since they were labelled.
        scale = width / (image.get("width") or width), height / (image.get("height") or height)
        return [
            Drawn(shapely.transform(_shape(e), lambda p: p * scale), label, bool(e.get("iscrowd")))
            for e, label in entries
        ]


def _shape(entry: Any) -> shapely.Geometry:
    outline = entry.get("segmentation")
    if isinstance(outline, dict):
        return shapely.union_all(outlines(_run_length_mask(outline)))
    if rings := [polygon(ring) for ring in outline or () if len(ring) >= 6]:
        return shapely.union_all(shapely.make_valid(rings))
    left, top, width, height = map(float, entry["bbox"][:4])
    degrees = (entry.get("attributes") or {}).get("rotation", 0)  # as CVAT writes it
    return box(left + width / 2, top + height / 2, width, height, np.radians(degrees))


def _run_length_mask(encoded: Any) -> np.ndarray:
    counts, (height, width) = encoded["counts"], encoded["size"]
    runs = np.array(_unpacked(counts) if isinstance(counts, str) else counts, int)
    if not runs.sum() == height * width <= 1 << 30:
        raise ValueError("a mask's runs do not add up to its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def _unpacked(text: str) -> list[int]:
    """Five bits a letter, with a sixth that says more follow, as changes from two runs back."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(letter) - 48 for letter in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= bool(code & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
