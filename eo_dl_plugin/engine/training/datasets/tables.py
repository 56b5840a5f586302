"""A table of images and their classes, which may be several for each."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path

from ....tools import InputError
from ...answers.legend import Label
from ...classes import name_key
from .example import read_text

_TICKS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True, "": False}
_CLASS_COLUMNS = ("classname", "class", "classes", "label", "labels", "tags", "category")
_IMAGE_COLUMNS = ("filename", "file", "image", "imagename", "path", "name")
_MOST_TITLE_ROWS = 10


def split_tags(text: object) -> tuple[Label, ...]:
    """Classes parted by semicolons, as ``classify`` writes them."""
    return tuple(Label.parse(name) for name in re.split(r"[;|]", str(text)) if name.strip())


def read_table(path: Path) -> list[tuple[str, tuple[Label, ...]]]:
    """Each image's name and classes. Empty for a table of something else."""
    text = read_text(path)
    # A semicolon also parts classes, so the delimiter is one that gives a header.
    for delimiter in ",\t;":
        try:
            cells = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        except csv.Error as error:
            raise InputError(f"Cannot read {path} ({error}). Check its quotes.") from None
        rows = [[cell.strip() for cell in row] for row in cells if "".join(row).strip()]
        for start in range(min(len(rows) - 1, _MOST_TITLE_ROWS)):
            if found := _read_rows(rows[start], rows[start + 1 :]):
                return found
    return []


def _read_rows(header: list[str], body: list[list[str]]) -> list[tuple[str, tuple[Label, ...]]]:
    titles = [name_key(title).replace(" ", "") for title in header]
    classes = next((titles.index(name) for name in _CLASS_COLUMNS if name in titles), None)
    image = next(
        (titles.index(name) for name in _IMAGE_COLUMNS if name in titles), int(classes == 0)
    )
    rows = [(row + [""] * len(header))[: len(header)] for row in body]
    others = [column for column in range(len(header)) if column != image]
    if classes is not None and len(header) > 1:
        tags = [split_tags(row[classes]) for row in rows]
    elif len(others) > 1 and all(row[n].lower() in _TICKS for row in rows for n in others):
        names = [Label.parse(title) for title in header]
        tags = [tuple(names[n] for n in others if _TICKS[row[n].lower()]) for row in rows]
    else:
        return []
    return [(row[image].replace("\\", "/"), own) for row, own in zip(rows, tags, strict=True)]
