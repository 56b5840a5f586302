"""Turns polygons in pixel coordinates into a window's pixels."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from .grid import grown, window_box


def paint(
    shapes: Any, values: Any, window: Window, fill: int = -1, dtype: Any = np.int32
) -> np.ndarray:
    """The value of the last shape over each pixel's centre, or ``fill``."""
    from rasterio.features import rasterize

    painted = np.full((window.height, window.width), fill, dtype)
    clipped = shapely.clip_by_rect(shapes, *window_box(grown(window, 1)).bounds)
    parts, owners = shapely.get_parts(clipped, return_index=True)
    solid = shapely.area(parts) > 0
    if solid.any():
        pairs = zip(parts[solid], np.asarray(values)[owners[solid]].tolist(), strict=True)
        rasterize(pairs, out=painted, transform=Affine.translation(window.col_off, window.row_off))
    return painted


def burn(shape: Any, window: Window) -> np.ndarray:
    """Which pixels of a window have their centres in a shape."""
    return paint([shape], [1], window, 0, np.uint8).view(bool)
