"""Outlines: of the regions of a small mask, and of the ground that a model learnt from."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
import shapely.geometry
from affine import Affine
from rasterio.features import shapes

_MOST_VERTICES = 2000


def outlines(mask: np.ndarray, left: int = 0, top: int = 0) -> np.ndarray:
    mask = np.ascontiguousarray(mask)
    traced = shapes(mask.view(np.uint8), mask, transform=Affine.translation(left, top))
    return shapely.make_valid(np.array([shapely.geometry.shape(one) for one, _ in traced], object))


def brief_outline(parts: Any) -> str | None:
    """The union of shapes in degrees, as WKT that is short enough for a card."""
    shape, reach = shapely.union_all(parts, grid_size=1e-7), 1e-7
    while shapely.get_num_coordinates(shape := shape.simplify(reach)) > _MOST_VERTICES:
        reach *= 4
        shape = shape.buffer(reach, join_style="mitre")
    return None if shape.is_empty else shapely.to_wkt(shape, 7)
