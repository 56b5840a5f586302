"""One image of a dataset, and what its label files say of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ....tools import InputError
from ...answers.legend import Label
from ...inference.objects.objects import box_polygons

MAX_FILE_BYTES = 1 << 30


class Drawn(NamedTuple):
    """A shape in its image's pixels. A ``vague`` one is neither taught nor counted as a miss."""

    shape: shapely.Geometry
    label: Label
    vague: bool = False


#: Takes the image's width and height.
ShapeReader = Callable[[int, int], list[Drawn]]


@dataclass(slots=True)
class Example:
    """``held_out`` is true in a dataset's own validation part."""

    image: Path
    held_out: bool
    shapes: ShapeReader | None = None
    mask: Path | None = None
    tags: tuple[Label, ...] | None = None

    @property
    def labelled(self) -> bool:
        return bool(self.shapes or self.mask) or self.tags is not None


def polygon(points: object) -> shapely.Geometry:
    return shapely.Polygon(_finite(points).reshape(-1, 2))


def box(x: float, y: float, width: float, height: float, angle: float = 0) -> shapely.Geometry:
    """About its centre, with the angle in radians clockwise."""
    return box_polygons(_finite([[x, y, width, height, angle]]))[0]


def _finite(values: object) -> np.ndarray:
    numbers = np.array(values, float)
    if not np.isfinite(numbers).all():
        raise ValueError("a coordinate is not a number")
    return numbers


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is over 1 GB. Split the dataset.")
    return path.read_bytes()


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def reading(where: object, expected: str) -> Iterator[None]:
    """Turn the faults of a malformed label file into a message that names it."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, SyntaxError, RecursionError) as e:
        cause = f"no {e}" if isinstance(e, KeyError) else str(e)[:120]
        raise InputError(f"Cannot read {where} ({cause}). It should hold {expected}.") from None
