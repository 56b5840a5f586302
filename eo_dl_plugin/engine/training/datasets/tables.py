"""A table of images and their classes, which may be several for each."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from ....tools import InputError
from ...answers.legend import Label
from .example import read_text

_TICKS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True, "": False}
_CLASS_COLUMNS = ("class", "classes", "label", "labels", "tags", "category")


def split_tags(text: object) -> tuple[Label, ...]:
    """Classes parted by semicolons, as ``classify`` writes them."""
    return tuple(Label.parse(name) for name in re.split(r"[;|]", str(text)) if name.strip())


def read_table(path: Path) -> Iterator[tuple[str, tuple[Label, ...]]]:
    """The first column names the image. Then comes its classes, or a 0 or 1 for each class."""
    text = read_text(path).strip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        cells = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    except csv.Error as error:
        raise InputError(f"Cannot read {path} ({error}). Check its quotes.") from None
    rows = [[cell.strip() for cell in row] for row in cells if "".join(row).strip()]
    if len(rows) < 2 or len(rows[0]) < 2:
        return
    header, *body = rows
    named = [n for n, title in enumerate(header) if n and title.lower() in _CLASS_COLUMNS]
    ticked = len(header) > 2 and all(c.lower() in _TICKS for row in body for c in row[1:])
    if not named and not ticked:
        raise InputError(
            f"{path} has no column called class or labels. Its first row must name the columns."
        )
    for name, *values in body:
        if named:
            tags = split_tags("".join(values[named[0] - 1 : named[0]]))
        else:
            pairs = zip(header[1:], values, strict=False)
            tags = tuple(Label.parse(title) for title, cell in pairs if _TICKS[cell.lower()])
        yield name.replace("\\", "/"), tags
