"""The regions of a small mask, as polygons."""

from __future__ import annotations

import numpy as np
import shapely
import shapely.geometry
from affine import Affine
from rasterio.features import shapes


def outlines(mask: np.ndarray, left: int = 0, top: int = 0) -> np.ndarray:
    mask = np.ascontiguousarray(mask)
    traced = shapes(mask.view(np.uint8), mask, transform=Affine.translation(left, top))
    return shapely.make_valid(np.array([shapely.geometry.shape(one) for one, _ in traced], object))
