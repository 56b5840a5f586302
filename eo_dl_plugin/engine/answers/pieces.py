"""Overlays that stay quick when one polygon, such as a merged town, meets thousands of others."""

from __future__ import annotations

import numpy as np
import shapely

from ..vectors.overlap import overlapping_pairs

_MOST_VERTICES = 400
_MOST_CUTS = 24


def pieces(geometry: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The geometries, with intricate polygons cut into simple ones, and the owner of each."""
    owners = np.arange(len(geometry))
    done = []
    for _ in range(_MOST_CUTS):
        large = shapely.get_num_coordinates(geometry) > _MOST_VERTICES
        large[large] = shapely.area(geometry[large]) > 0
        if not large.any():
            break
        done.append((geometry[~large], owners[~large]))
        halves = shapely.intersection(geometry[large, None], _halves(geometry[large]))
        parts, half = shapely.get_parts(halves.ravel(), return_index=True)
        solid = shapely.area(parts) > 0
        geometry, owners = parts[solid], owners[large][half[solid] // 2]
    geometry, owners = map(np.concatenate, zip(*done, (geometry, owners), strict=True))
    return geometry, owners


def shared_areas(
    first: np.ndarray, second: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As ``overlapping_pairs``, piece by piece."""
    one, one_owner = pieces(first)
    other, other_owner = (None, one_owner) if second is None else pieces(second)
    i, j, area = overlapping_pairs(one, other)
    i, j = one_owner[i], other_owner[j]
    if second is None:
        i, j, area = np.minimum(i, j)[i != j], np.maximum(i, j)[i != j], area[i != j]
    size = other_owner.max(initial=0) + 1
    pairs, rows = np.unique(i * size + j, return_inverse=True)
    return pairs // size, pairs % size, np.bincount(rows, area)


def _halves(geometry: np.ndarray) -> np.ndarray:
    """Each envelope, cut across its longer side, as N x 2 boxes."""
    left, bottom, right, top = shapely.bounds(geometry).T
    wide = right - left > top - bottom
    x, y = (left + right) / 2, (bottom + top) / 2
    lower = shapely.box(left, bottom, np.where(wide, x, right), np.where(wide, top, y))
    upper = shapely.box(np.where(wide, x, left), np.where(wide, bottom, y), right, top)
    return np.column_stack([lower, upper])
