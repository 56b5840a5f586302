"""How much polygons overlap, and suppression of the ones that repeat another."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import shapely

from .measures import quad_corners

#: Pairs of quadrilaterals worked on at once, which keeps the arrays in the processor's cache.
_QUAD_BATCH = 2048
_PAIRS_AT_ONCE = 1 << 20
#: An intersection below this share of the smaller polygon is rounding, where two only touch.
_TOUCHING = 1e-9


class _Shapes:
    def __init__(self, geometry: np.ndarray) -> None:
        self.geometry = np.asarray(geometry, object)
        self.area = np.nan_to_num(shapely.area(self.geometry))
        self.is_quad, self.corners = quad_corners(self.geometry)

    def shared_area(self, i: np.ndarray, other: _Shapes, j: np.ndarray) -> np.ndarray:
        area = np.zeros(len(i))
        smaller = np.minimum(self.area[i], other.area[j])
        quads = self.is_quad[i] & other.is_quad[j]
        rows = np.flatnonzero(quads)
        for start in range(0, len(rows), _QUAD_BATCH):
            part = rows[start : start + _QUAD_BATCH]
            area[part] = _quad_intersection(self.corners[i[part]], other.corners[j[part]])
        rest = ~quads & (smaller > 0)
        area[rest] = _polygon_intersection(self.geometry[i[rest]], other.geometry[j[rest]])
        return np.where(area > _TOUCHING * smaller, np.minimum(area, smaller), 0)


def overlapping_pairs(
    a: np.ndarray, b: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices in ``a`` and in ``b`` of valid polygons that share area, and that area.

    Without ``b``, the pairs within ``a``, each once and with the lower index first.
    """
    first = _Shapes(a)
    second = first if b is None else _Shapes(b)
    found = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for i, j in candidate_pairs(shapely.STRtree(second.geometry), first.geometry):
        if b is None:
            i, j = i[i < j], j[i < j]
        area = first.shared_area(i, second, j)
        found.append((i[area > 0], j[area > 0], area[area > 0]))
    i, j, area = map(np.concatenate, zip(*found, strict=True))
    return i, j, area


def suppress(
    geometry: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, max_overlap: float
) -> np.ndarray:
    """The indices, ascending, that greedy non-maximum suppression keeps.

    A polygon goes when its intersection over union with a better one of its class, which has
    stayed, is above ``max_overlap``. Of equal scores the earlier wins.
    """
    order = np.argsort(-np.asarray(scores, float), kind="stable")
    shapes, class_ids = _Shapes(np.asarray(geometry, object)[order]), np.asarray(class_ids)[order]
    # A polygon that has gone is blanked, so that a pile of repeats is not compared pair by pair.
    remaining = shapes.geometry.copy()
    gone = bytearray(len(order))
    is_gone = np.frombuffer(gone, bool)
    for i, j in candidate_pairs(shapely.STRtree(shapes.geometry), remaining):
        rivals = (i < j) & (class_ids[i] == class_ids[j]) & ~is_gone[j]
        i, j = i[rivals], j[rivals]
        shared = shapes.shared_area(i, shapes, j)
        repeats = shared > max_overlap * (shapes.area[i] + shapes.area[j] - shared)
        for better, worse in zip(i[repeats].tolist(), j[repeats].tolist(), strict=True):
            if not gone[better]:
                gone[worse] = True
        remaining[j[is_gone[j]]] = None
    return np.sort(order[~is_gone])


def candidate_pairs(
    tree: shapely.STRtree, geometry: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Indices in ``geometry``, ascending, and in the tree whose envelopes meet, in batches."""
    start, size = 0, 64
    while start < len(geometry):
        i, j = tree.query(geometry[start : start + size])
        yield i + start, j
        start += size
        size = max(1, min(2 * size, 8192, size * _PAIRS_AT_ONCE // (len(i) + 1)))


def _polygon_intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    area = np.zeros(len(first))
    meet = shapely.intersects(first, second)
    area[meet] = shapely.area(shapely.intersection(first[meet], second[meet]))
    return area


def _quad_intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area shared by each pair of N x 4 x 2 corners.

    A polygon is the signed sum of the strips under its edges. So the shared area is half the signed
    sum, over pairs of edges, of the area between the two. Unlike clipping, this has no special
    cases where edges coincide.
    """
    origin = first[:, :1]
    x1, y1, left1, right1, slope1, sign1 = (part[:, None] for part in _edges(first - origin))
    x2, y2, left2, right2, slope2, sign2 = _edges(second - origin)
    left = np.maximum(left1, left2)
    width = np.maximum(np.minimum(right1, right2) - left, 0)
    start = y1 - y2 + (left - x1) * slope1 - (left - x2) * slope2
    end = start + width * (slope1 - slope2)
    gaps = np.abs(start) + np.abs(end)
    between = width * (gaps / 2 + np.minimum(start * end, 0) / (gaps + 1e-300))
    return np.abs((between * sign1 * sign2).sum((0, 1))) / 2


def _edges(corners: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each edge's start, range in x, slope and direction, as 4 x N arrays."""
    x, y = np.ascontiguousarray(corners.T)
    next_x = np.roll(x, -1, 0)
    run = next_x - x
    slope = np.divide(np.roll(y, -1, 0) - y, run, out=np.zeros_like(x), where=np.abs(run) > 1e-100)
    return x, y, np.minimum(x, next_x), np.maximum(x, next_x), slope, np.sign(run)
