"""Pieces of labelled imagery in one scratch file, so that they take no memory."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from ....tools import InputError
from ...imagery.grid import Grid, slices
from ...job import Job
from .things import Things

#: In a plate's ground: imagery that has no label, and no imagery.
UNKNOWN, NODATA = -1, -2
#: The longest side of a plate.
SIDE = 1536
MAX_BYTES = 64 << 30


@dataclass(frozen=True, slots=True)
class _Stored:
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(slots=True)
class Plate:
    """Attributes:
    image: The number of the image that it was cut from.
    grid: Its size and, if that has a CRS, its place.
    held_out: Whether it is from a dataset's own validation part.
    pixels: Rows x columns x bands, in the model's units.
    ground: Each pixel's kind. For a detector, 0 wherever the labels are complete.
    tags: For a classifier, the kinds of the whole plate.
    """

    image: int
    grid: Grid
    held_out: bool
    pixels: _Stored
    ground: _Stored | None
    things: tuple[_Stored, _Stored] | None
    tags: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]


class Plates:
    """Kinds are stored as they were met. Once ``kinds`` is set, they are read through it."""

    def __init__(self, job: Job) -> None:
        self._file = job.resources.enter_context((job.scratch() / "plates").open("w+b"))
        self._size = 0
        self.all: list[Plate] = []
        #: Of everything stored, to tell whether an interrupted run had the same data.
        self.checksum = 0
        self.kinds: np.ndarray | None = None
        #: The kinds that some pixel, object or picture has.
        self.used: set[int] = set()
        self._systems: dict[Any, Any] = {}

    def add(
        self,
        image: int,
        grid: Grid,
        held_out: bool,
        pixels: np.ndarray,
        ground: np.ndarray | None = None,
        things: Things | None = None,
        tags: tuple[int, ...] = (),
    ) -> None:
        """``pixels`` are bands x rows x columns."""
        objects = None
        self.used.update(tags)
        if things is None and ground is not None:
            self.used.update(
                np.flatnonzero(np.bincount(ground.ravel() - NODATA)[-NODATA:]).tolist()
            )
        elif things is not None and ground is not None:
            self.used.update(things.kinds[things.centred_on(ground >= 0) & ~things.vague].tolist())
            table = np.column_stack([things.boxes, things.kinds, things.upright, things.vague])
            shapes = shapely.GeometryCollection(list(things.shapes)).wkb
            objects = self._write(table), self._write(np.frombuffer(shapes, np.uint8))
        stored = self._write(np.moveaxis(pixels, 0, 2))
        kinds = None if ground is None else self._write(ground.astype(np.int16))
        self.checksum = zlib.crc32(repr((tags, held_out)).encode(), self.checksum)
        grid = replace(grid, crs=self._systems.setdefault(grid.crs, grid.crs))  # Each is large.
        self.all.append(Plate(image, grid, held_out, stored, kinds, objects, tags))

    def pixels(self, plate: Plate, window: Window | None = None) -> np.ndarray:
        return self._read(plate.pixels, window)

    def ground(self, plate: Plate, window: Window | None = None) -> np.ndarray:
        assert plate.ground is not None  # nosec B101
        kinds = self._read(plate.ground, window)
        if self.kinds is None or plate.things:
            return kinds
        return np.append(self.kinds.clip(UNKNOWN), [NODATA, UNKNOWN]).astype(np.int16).take(kinds)

    def things(self, plate: Plate) -> Things:
        assert plate.things is not None  # nosec B101
        table, shapes = map(self._read, plate.things)
        parts = shapely.get_parts(shapely.from_wkb(shapes.tobytes()))
        found = Things(parts, table[:, :5], table[:, 5].astype(int), *(table[:, 6:].T > 0))
        if self.kinds is None:
            return found
        kinds = self.kinds[found.kinds]
        found = replace(found, kinds=kinds.clip(0), vague=found.vague | (kinds == UNKNOWN))
        return found.take(kinds >= UNKNOWN)

    def tags(self, plate: Plate) -> list[int]:
        kinds = plate.tags if self.kinds is None else self.kinds[list(plate.tags)].tolist()
        return sorted({kind for kind in kinds if kind >= 0})

    def _write(self, values: np.ndarray) -> _Stored:
        content, stored = values.tobytes(), _Stored(self._size, values.shape, values.dtype)
        self._size += len(content)
        if self._size > MAX_BYTES:
            raise InputError(
                f"The labelled imagery is over {MAX_BYTES >> 30} GB. Train on a part of it, or at "
                "a coarser RESOLUTION."
            )
        self._file.write(content)
        self._file.flush()
        self.checksum = zlib.crc32(content, self.checksum)
        return stored

    def _read(self, stored: _Stored, window: Window | None = None) -> Any:
        """Through a file of its own, so that several threads can read at once."""
        whole = Window(0, 0, (*stored.shape, 1)[1], stored.shape[0])
        _, rows, cols = slices(window or whole, whole)
        row = int(np.prod(stored.shape[1:]))
        offset = stored.offset + rows.start * row * stored.dtype.itemsize
        count = rows.stop - rows.start
        values = np.fromfile(self._file.name, stored.dtype, count * row, offset=offset)
        values = values.reshape(count, *stored.shape[1:])
        return values if window is None else values[:, cols]
