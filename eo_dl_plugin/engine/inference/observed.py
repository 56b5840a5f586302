"""The ground that a run really saw, so that later tools can tell "none" from "not looked at"."""

from __future__ import annotations

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from rasterio.windows import Window

from ..imagery.grid import window_box
from .scene import Scene

OBSERVED_TAG = "EO_DL_OBSERVED"
# The edge of nodata is traced in cells of this many pixels.
_CELL = 8


class Observed:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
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

    def tags(self) -> dict[str, str]:
        if self._scene.photo:
            return {}
        seen = shapely.union_all(self._parts).simplify(0).intersection(self._scene.area.shape)
        return {OBSERVED_TAG: self._scene.grid.to_map(seen.buffer(0)).wkt}
