"""Text files with a line for each object: DOTA's, and YOLO's boxes, rotated boxes and outlines."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...answers.legend import Label
from .example import Drawn, box, polygon, read_text, reading

_HEADERS = ("imagesource:", "gsd:", "acquisition", "#")
_EXPECTED = "x1 y1 x2 y2 x3 y3 x4 y4 class difficult in pixels, or class x y w h as fractions"
#: YOLO's fractions may stray a little past the edge.
_MOST_FRACTION = 2
_WORD = re.compile(r"[^\s,;]+")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def read_lines(path: Path, names: Mapping[int, str], width: int, height: int) -> list[Drawn]:
    drawn = []
    for number, words in _rows(path):
        with reading(f"line {number} of {path}", _EXPECTED):
            drawn.append(_yolo(words, names, width, height) if _is_yolo(words) else _dota(words))
    return drawn


def holds_yolo(path: Path) -> bool | None:
    """``None`` for an empty file."""
    return next((_is_yolo(words) for _, words in _rows(path)), None)


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if len(line.replace(";", " ").split()) >= 5:  # Something else parts the columns.
            line = _DECIMAL_COMMA.sub(".", line)
        words = [word.strip('"') for word in _WORD.findall(line)]
        if words and not words[0].lower().startswith(_HEADERS):
            rows.append((number, words))
    return rows


def _is_yolo(words: list[str]) -> bool:
    try:
        kind, *fractions = map(float, words)
    except ValueError:
        return False
    return kind.is_integer() and max(map(abs, fractions), default=np.inf) <= _MOST_FRACTION


def _yolo(words: list[str], names: Mapping[int, str], width: int, height: int) -> Drawn:
    kind = int(float(words[0]))
    values = np.array(words[1:], float)
    # An odd value at the end is a score.
    points = values[: len(values) // 2 * 2].reshape(-1, 2) * (width, height)
    shape = box(*points.ravel()) if len(points) == 2 else polygon(points)
    return Drawn(shape, Label(kind, names.get(kind)))


def _dota(words: list[str]) -> Drawn:
    name = words[8:]
    if not name:
        raise ValueError(f"it has only {len(words)} values")
    difficult = name.pop() if len(name) > 1 and name[-1] in ("0", "1", "2") else "0"
    return Drawn(polygon(words[:8]), Label.parse(" ".join(name)), difficult != "0")
