"""Resamples pixels that have been read, several times faster than GDAL does as it reads."""

from __future__ import annotations

import math
from collections.abc import Callable

import cv2
import numpy as np
from rasterio.windows import Window

from .grid import Grid
from .source import Pixels

_OPENCV_TYPES = ("uint8", "uint16", "int16", "float32", "float64")


def blend(
    read: Callable[[Window], Pixels], grid: Grid, window: Window, shape: tuple[int, int]
) -> Pixels:
    """Average over cells of whole pixels, and then interpolate between those.

    Cells count from the origin of the grid, so a pixel gets one value whichever window it is in.
    """
    across = _Axis(window.col_off, window.width, shape[1], grid.width)
    down = _Axis(window.row_off, window.height, shape[0], grid.height)
    pixels = read(Window(across.first, down.first, across.count, down.count))
    data = np.stack([_blend_band(band, down, across) for band in pixels.data])
    if pixels.valid.all():
        return Pixels(data, np.ones(shape, bool))
    # Blending carries nodata into the pixels beside it, which therefore take their nearest.
    rows, cols = np.nonzero(_blend_band((~pixels.valid).astype(np.float32), down, across))
    nearest = down.nearest[rows], across.nearest[cols]
    valid = np.ones(shape, bool)
    valid[rows, cols] = pixels.valid[nearest]
    for band, source in zip(data, pixels.data, strict=True):
        band[rows, cols] = source[nearest]
    return Pixels(data, valid)


class _Axis:
    """What to read along one axis, and where the new pixels' centres lie in its cells."""

    def __init__(self, start: float, length: float, size: int, limit: int) -> None:
        scale = length / size
        self.size, self.cell = size, max(round(scale), 1)
        first = max(math.floor((start + scale / 2) / self.cell - 0.5), 0)
        last = math.ceil((start + length - scale / 2) / self.cell + 0.5)
        self.first = min(first * self.cell, limit - 1)
        self.count = max(min(last * self.cell, limit) - self.first, 1)
        centres = start - self.first + (np.arange(size) + 0.5) * scale
        self.nearest = (centres + 1e-6).astype(int).clip(0, self.count - 1)
        self.step, self.shift = scale / self.cell, centres[0] / self.cell - 0.5


def _blend_band(band: np.ndarray, down: _Axis, across: _Axis) -> np.ndarray:
    values = band if band.dtype.name in _OPENCV_TYPES else band.astype(np.float64)
    if down.cell * across.cell > 1:
        spare = (0, -down.count % down.cell), (0, -across.count % across.cell)
        values = np.pad(values, spare, "edge") if np.any(spare) else values
        cells = values.shape[1] // across.cell, values.shape[0] // down.cell
        values = cv2.resize(values, cells, interpolation=cv2.INTER_AREA)
    place = np.array([[across.step, 0, across.shift], [0, down.step, down.shift]])
    if values.shape != (down.size, across.size) or not np.allclose(place, np.eye(2, 3)):
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (across.size, down.size)
        values = cv2.warpAffine(values, place, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return values.astype(band.dtype, copy=False)
