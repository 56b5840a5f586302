"""The ground that a run really saw, so that later tools can tell "none" from "not looked at"."""

from __future__ import annotations

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from rasterio.windows import Window

from .. import tags
from .grid import Grid, window_box

# The edge of nodata is traced in cells of this many pixels.
_CELL = 8


class Observed:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._parts: list[shapely.Geometry] = []

    def add(self, window: Window, valid: np.ndarray) -> None:
        if valid.all():
            self._parts.append(window_box(window))
        elif valid.any():
            rows, cols = (np.arange(0, side, _CELL) for side in valid.shape)
            cells = np.logical_or.reduceat(np.logical_or.reduceat(valid, rows), cols, axis=1)
            place = Affine.translation(window.col_off, window.row_off) @ Affine.scale(_CELL)
            traced = shapes(cells.view(np.uint8), mask=cells, transform=place)
            outline = shapely.union_all([shapely.geometry.shape(each) for each, _ in traced])
            self._parts.append(outline.intersection(window_box(window)))
        if len(self._parts) > 256:
            self._parts = [shapely.union_all(self._parts).simplify(0)]

    def tag(self, within: shapely.Geometry | None = None) -> dict[str, str]:
        """``within`` is an exact limit in pixels, which the cells would overstate."""
        seen = shapely.union_all(self._parts).simplify(0)
        seen = seen if within is None else seen.intersection(within)
        return {tags.OBSERVED: self._grid.to_map(seen.buffer(0)).wkt}
