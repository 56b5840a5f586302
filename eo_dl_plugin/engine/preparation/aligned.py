"""Reads a source on another grid, a window at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely
from rasterio.enums import Resampling
from rasterio.warp import reproject as warp
from rasterio.windows import Window

from ..imagery.grid import Grid, overlap
from ..imagery.ground import reproject
from ..imagery.source import Pixels, Source

# The warper needs a CRS, even where coordinates are taken as they are.
_ANY_CRS = "EPSG:3857"


class Aligned:
    """With ``nearest``, values are never blended, as codes must not be."""

    def __init__(self, source: Source, grid: Grid, nearest: bool = False) -> None:
        self._source, self._grid, self._nearest = source, grid, nearest
        self.overlaps = self._window_under(grid, 1) is not None
        pixel = self._outline(grid.part(Window(grid.width // 2, grid.height // 2, 1, 1)))
        #: A much finer source is shrunk as it is read, so that memory follows the window.
        self._shrink = max(int(np.nan_to_num(pixel.area, posinf=1) ** 0.5 + 1e-6), 1)

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        """Float32 bands x rows x columns, with NaN for nodata."""
        part, whole = self._grid.part(window), self._source.grid
        shift = ~whole.transform @ part.transform
        own = Window(round(shift.c), round(shift.f), window.width, window.height)
        in_step = np.allclose(shift[:6], (1, 0, own.col_off, 0, 1, own.row_off), rtol=0, atol=1e-6)
        if in_step and part.crs == whole.crs and overlap(own, whole.window) == own:
            return _with_nan(self._source.read(own, bands))
        values = np.full((len(bands), window.height, window.width), np.nan, np.float32)
        if (under := self._window_under(part, self._shrink)) is None:
            return values
        shape = (-(-under.height // self._shrink), -(-under.width // self._shrink))
        smooth = self._shrink > 1 and not self._nearest
        read = self._source.read_smooth if smooth else self._source.read
        placed = bool(whole.crs and part.crs)
        warp(
            _with_nan(read(under, bands, shape)),
            values,
            src_transform=whole.part(under).resized(shape[1], shape[0]).transform,
            src_crs=whole.crs if placed else _ANY_CRS,
            dst_transform=part.transform,
            dst_crs=part.crs if placed else _ANY_CRS,
            src_nodata=np.nan,
            dst_nodata=np.nan,
            resampling=Resampling.nearest if self._nearest else Resampling.bilinear,
            # Otherwise each window gets a kernel of its own width, and seams show.
            XSCALE=1,
            YSCALE=1,
        )
        return values

    def _outline(self, grid: Grid) -> shapely.Polygon:
        """A grid's footprint in the source's pixels."""
        outline = shapely.segmentize(grid.footprint, grid.footprint.length / 64)
        with np.errstate(invalid="ignore"):
            return self._source.grid.to_pixels(reproject(outline, grid.crs, self._source.grid.crs))

    def _window_under(self, grid: Grid, step: int) -> Window | None:
        bounds = np.array(self._outline(grid).bounds) / step
        if not np.isfinite(bounds).all():
            return None
        edges = (np.floor(bounds) + np.array([-1, -1, 2, 2])) * step
        left, top, right, bottom = edges.astype(int).tolist()
        return overlap(Window(left, top, right - left, bottom - top), self._source.grid.window)


def _with_nan(pixels: Pixels) -> np.ndarray:
    return np.where(pixels.valid, pixels.data, np.float32(np.nan)).astype(np.float32, copy=False)
