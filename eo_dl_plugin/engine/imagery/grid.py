"""A raster's pixels and their place on the map."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.windows import Window

from ...tools import InputError

#: Where QGIS draws a photo with no georeferencing: one unit a pixel, down from the origin.
PHOTO_TRANSFORM = Affine(1, 0, 0, 0, -1, 0)


@dataclass(frozen=True)
class Grid:
    width: int
    height: int
    transform: Affine
    crs: CRS | None

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def footprint(self) -> shapely.Polygon:
        return self.to_map(window_box(self.window))

    def part(self, window: Window) -> Grid:
        shift = Affine.translation(window.col_off, window.row_off)
        return Grid(window.width, window.height, self.transform @ shift, self.crs)

    def resized(self, width: int, height: int) -> Grid:
        """The same ground in another number of pixels."""
        scale = Affine.scale(self.width / width, self.height / height)
        return replace(self, width=width, height=height, transform=self.transform @ scale)

    def blocks(self, size: int) -> Iterator[Window]:
        """Square windows that tile the grid, row by row."""
        for row in range(0, self.height, size):
            for col in range(0, self.width, size):
                yield Window(col, row, min(size, self.width - col), min(size, self.height - row))

    def block_count(self, size: int) -> int:
        return -(-self.width // size) * -(-self.height // size)

    def to_map(self, geometry: Any) -> Any:
        return apply_affine(self.transform, geometry)

    def to_pixels(self, geometry: Any) -> Any:
        return apply_affine(~self.transform, geometry)

    @property
    def past_180(self) -> bool:
        """Whether it has longitudes that other layers know by another number."""
        west, _, east, _ = self.footprint.bounds
        return self.crs is not None and self.crs.is_geographic and max(-west, east) > 180

    def wrapped(self, shapes: np.ndarray) -> np.ndarray:
        """Shapes in this CRS, with one at -179 degrees moved to 181 if the grid lies there."""
        if not self.past_180:
            return shapes
        shapes, middles = shapes.copy(), shapely.bounds(shapes)[:, ::2].mean(1)
        turns = np.rint((self.footprint.centroid.x - middles) / 360)
        for turn in (-1, 1):
            moved = turns == turn
            shapes[moved] = apply_affine(Affine.translation(360 * turn, 0), shapes[moved])
        return shapes


def parse_crs(text: str | None) -> CRS | None:
    try:
        return CRS.from_user_input(text) if text else None
    except CRSError as error:
        raise InputError(f"{text!r} is not a CRS. Write it as EPSG:<code>.") from error


def apply_affine(transform: Affine, geometry: Any) -> Any:
    """Move one geometry, or an array of them."""
    a, b, c, d, e, f = transform[:6]

    def move(points: np.ndarray) -> np.ndarray:
        x, y = points.T
        return np.column_stack([a * x + b * y + c, d * x + e * y + f])

    return shapely.transform(geometry, move)


def window_box(window: Window) -> shapely.Polygon:
    col, row, width, height = window.flatten()
    return shapely.box(col, row, col + width, row + height)


def overlap(first: Window, second: Window) -> Window | None:
    """The pixels that two windows share, if any."""
    col, row = max(first.col_off, second.col_off), max(first.row_off, second.row_off)
    width = min(first.col_off + first.width, second.col_off + second.width) - col
    height = min(first.row_off + first.height, second.row_off + second.height) - row
    return Window(col, row, width, height) if width > 0 and height > 0 else None


def slices(inner: Window, outer: Window) -> tuple[Any, slice, slice]:
    """The index of ``inner`` in an array whose last two axes cover ``outer``."""
    row, col = inner.row_off - outer.row_off, inner.col_off - outer.col_off
    return ..., slice(row, row + inner.height), slice(col, col + inner.width)


def grown(window: Window, margin: int) -> Window:
    col, row, width, height = window.flatten()
    return Window(col - margin, row - margin, width + 2 * margin, height + 2 * margin)
