"""Fits rectangles to many footprints at once. Most are that plain, and need no more thought."""

from __future__ import annotations

import numpy as np
import shapely

from .squaring import LEAST_IOU, MOST_STEPS, finest_detail

#: An outline this close to its rectangle, as a share of the finest detail, has no further walls.
_PLAIN = 0.5
_ROUNDS = 2


def plain_rectangles(footprints: np.ndarray, tolerance: float) -> np.ndarray:
    """For each valid footprint in metres its rectangle, or ``None`` if it may be more than that."""
    fitted = np.full(len(footprints), None)
    simple = shapely.get_type_id(footprints) == shapely.GeometryType.POLYGON
    simple &= (shapely.get_num_interior_rings(footprints) == 0) & (shapely.area(footprints) > 0)
    rows = np.flatnonzero(simple)
    detail = finest_detail(footprints[rows], tolerance)
    short = shapely.length(footprints[rows]) < detail * MOST_STEPS / 50
    if not short.any():
        return fitted
    rows, detail = rows[short], detail[short]
    shapes = footprints[rows]
    corners, gaps = _fit(shapes, detail)
    close = np.flatnonzero((gaps <= _PLAIN * detail) & np.isfinite(corners).all(1))
    points, shapes = corners[close].view(float).reshape(-1, 4, 2), shapes[close]
    boxes = shapely.polygons(points)
    shared = shapely.area(shapely.intersection(boxes, shapes))
    good = shared >= LEAST_IOU * (shapely.area(boxes) + shapely.area(shapes) - shared)
    outlines = shapely.get_exterior_ring(shapes)[:, None]
    good &= shapely.dwithin(outlines, shapely.points(points), tolerance).all(1)
    fitted[rows[close[good]]] = boxes[good]
    return fitted


def _fit(shapes: np.ndarray, detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners by least squares, as complex numbers, and how far each outline strays from them."""
    count, rings = len(shapes), shapely.segmentize(shapely.get_exterior_ring(shapes), detail / 4)
    points, owners = shapely.get_coordinates(rings, return_index=True)
    along = np.flatnonzero(np.diff(owners) == 0)
    starts, ends = (points.view(complex)[along + n, 0] for n in (0, 1))
    steps, owners = ends - starts, owners[along]
    envelopes = shapely.get_coordinates(shapely.oriented_envelope(shapes)).view(complex)
    first, second, third = envelopes.reshape(count, 5).T[:3]
    centres, axes = (first + third) / 2, np.exp(1j * np.angle(second - first))
    # Walls face along the axis, across it, and then the two opposite ways.
    facing, offsets = 1j ** np.arange(4), np.abs([second - first, third - second] * 2).T / 2
    middles = starts + steps / 2 - centres[owners]
    for turn in range(_ROUNDS + 1):
        places = middles / axes[owners]
        walls = ((places[:, None] / facing).real - offsets[owners]).argmax(1)
        places, keys = places / facing[walls], 4 * owners + walls
        # Weighed by its length along the wall, a step that goes round a corner counts for nothing.
        weights = np.abs((steps / axes[owners] / facing[walls]).imag) + 1e-12
        with np.errstate(invalid="ignore"):
            means = _sums(keys, weights * places, 4 * count) / np.bincount(keys, weights, 4 * count)
        offsets = means.real.reshape(count, 4)
        if turn < _ROUNDS:
            scatter = _sums(owners, -weights * (places - means[keys]) ** 2, count)
            axes = axes * np.exp(0.5j * np.angle(scatter))
    gaps = np.zeros(count)
    strays = ((starts - centres[owners]) / axes[owners] / facing[walls]).real - means.real[keys]
    np.maximum.at(gaps, owners, np.abs(strays))
    corners = (offsets + 1j * np.roll(offsets, -1, 1)) * facing
    return np.ascontiguousarray(centres[:, None] + corners * axes[:, None]), gaps


def _sums(keys: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(keys, values.real, count) + 1j * np.bincount(keys, values.imag, count)
