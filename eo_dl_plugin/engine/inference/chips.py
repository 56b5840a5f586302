"""The pictures that a classifier is shown of a grid cell or a feature."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import cv2
import numpy as np
import shapely
from rasterio.windows import Window, union

from ..imagery.filling import cut_mirrored, mirror_gaps, resize
from ..imagery.grid import overlap, slices, window_box
from ..imagery.image import Image
from ..imagery.source import Pixels

# A feature that fills less of its picture than this is shown alone, or its neighbours would decide.
_MIN_FILL = 0.6
_MIN_SIDE = 4
# A large feature is judged on at most this many pictures a side, spread over it.
_MAX_CHIPS = 8


@dataclass
class Chip:
    """``frame`` is the ground that the network's input stands for, and ``part`` what was read."""

    owner: int
    frame: Window
    part: Window
    readings: list[Pixels]
    weight: float

    def picture(self, member: int, size: tuple[int, int]) -> np.ndarray:
        data = mirror_gaps(self.readings[member])
        if self.part != self.frame:
            data = cut_mirrored(data, self.part, self.frame)
        return resize(data, size)


class Cutter:
    """A model sees the ground ``to_scale``, a ``cell`` at a time, or else a feature's bounds."""

    def __init__(
        self, images: list[Image], size: tuple[int, int], cell: tuple[int, int], to_scale: bool
    ) -> None:
        self._images, self._input, self.cell, self.to_scale = images, size, cell, to_scale
        self._whole = images[0].frame.grid.window

    def of_cells(self, frames: list[Window]) -> Iterator[Chip]:
        """Those of a row are read together, since a mosaic takes long over each read."""
        for _, group in groupby(enumerate(frames), lambda cell: cell[1].row_off):
            cells = list(group)
            row = overlap(union([frame for _, frame in cells]), self._whole)
            if row is None or self._shrunk(cells[0][1]):
                yield from (chip for cell in cells for chip in self._read(*cell, None))
                continue
            strips = [image.read(row) for image in self._images]
            for owner, frame in cells:
                if part := overlap(frame, row):
                    place = slices(part, row)
                    readings = [Pixels(each.data[place], each.valid[place]) for each in strips]
                    yield from _chip(owner, frame, part, readings)

    def of_feature(
        self, owner: int, shape: Any, bounds: list[float], area: float
    ) -> Iterator[Chip]:
        """``shape`` and its measures are in pixels."""
        left, top, right, bottom = bounds
        if not area and (left, top) != (right, bottom):  # Their bounds are mostly other ground.
            for point in _points_along(shape, min(self.cell)):
                yield from self.of_feature(owner, point, list(point.bounds), 0)
            return
        if self.to_scale or (left, top) == (right, bottom):
            for row in _starts(top, bottom, self.cell[0]):
                for col in _starts(left, right, self.cell[1]):
                    frame = Window(col, row, *self.cell[::-1])
                    fills = shape.covers(window_box(frame))
                    yield from self._read(owner, frame, shape if area and not fills else None)
            return
        width, height = max(round(right - left), _MIN_SIDE), max(round(bottom - top), _MIN_SIDE)
        frame = Window(
            round((left + right - width) / 2), round((top + bottom - height) / 2), width, height
        )
        frame = overlap(frame, self._whole) or frame
        alone = 0 < area < _MIN_FILL * (right - left) * (bottom - top)
        yield from self._read(owner, frame, shape if alone else None)

    def _read(self, owner: int, frame: Window, shape: Any) -> Iterator[Chip]:
        part = overlap(frame, self._whole)
        if part is None:
            return
        size = None
        if self._shrunk(part):
            frame, size = part, (2 * self._input[0], 2 * self._input[1])
        readings = [image.read(part, size) for image in self._images]
        if shape is not None:
            inside = _inside(shape, part, readings[0].valid.shape)
            readings = [Pixels(each.data, each.valid & inside) for each in readings]
        yield from _chip(owner, frame, part, readings)

    def _shrunk(self, part: Window) -> bool:
        """Whether it is so large that GDAL should shrink it as it reads."""
        return bool(part.width * part.height > 16 * math.prod(self._input))


def _chip(owner: int, frame: Window, part: Window, readings: list[Pixels]) -> Iterator[Chip]:
    if weight := int(np.count_nonzero(readings[0].valid)):
        yield Chip(owner, frame, part, readings, weight)


def _inside(shape: Any, window: Window, size: tuple[int, ...]) -> np.ndarray:
    """A window's pixels in a shape. GDAL would take as long over this as a small network."""
    simple = shape.geom_type == "Polygon" and not shapely.get_num_interior_rings(shape)
    rings = [shape] if simple else shapely.get_rings(shapely.get_parts(shape))
    origin, scale = (
        (window.col_off, window.row_off),
        (size[1] / window.width, size[0] / window.height),
    )
    # OpenCV puts a pixel's centre on whole numbers, and takes sixteenths.
    points = [((shapely.get_coordinates(ring) - origin) * scale - 0.5) * 16 for ring in rings]
    outlines = [np.rint(each).clip(-(2**30), 2**30).astype(np.int32) for each in points]
    touched = cv2.fillPoly(np.zeros(size, np.uint8), outlines, (1,), shift=4)
    # Pixels on the outline are partly the neighbour's, and theirs is the colour that spreads.
    inner = cv2.erode(touched, np.ones((3, 3), np.uint8))
    return (inner if inner.any() else touched) > 0


def _points_along(shape: Any, step: int) -> np.ndarray:
    """Points spread over the lines and points of a shape, about ``step`` apart."""
    points = []
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if part.geom_type == "LineString":
            count = min(max(round(part.length / step), 1), _MAX_CHIPS**2)
            places = (np.arange(count) + 0.5) / count
            points += list(shapely.line_interpolate_point(part, places, normalized=True))
        else:
            points.append(part.centroid)
    placed = np.array([point for point in points if not point.is_empty], object)
    return placed[:: max(math.ceil(len(placed) / _MAX_CHIPS**2), 1)]


def _starts(low: float, high: float, size: int) -> list[int]:
    count = min(max(math.ceil((high - low) / size - 0.25), 1), _MAX_CHIPS)
    if count == 1:
        return [round((low + high - size) / 2)]
    return [round(start) for start in np.linspace(low, high - size, count)]
