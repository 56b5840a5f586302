"""Fits a footprint with straight walls that meet at right angles.

Points are complex numbers here, so that turning an outline is one multiplication.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

#: The least intersection over union of a fit. A circle and its best square reach 0.83.
LEAST_IOU = 0.85
#: A straight wall this many tolerances long, and this far off the axes, really is slanted.
_SLANT_LENGTH, _SLANT = 4, np.radians(25)
MOST_STEPS = 20_000


def square(footprint: shapely.Geometry | None, tolerance: float) -> shapely.Geometry | None:
    """The squared form of a valid footprint in metres, or ``None`` if none fits."""
    if footprint is None or not footprint.area:
        return None
    if isinstance(footprint, shapely.Polygon):
        return next(
            (fit for fit in _fits(footprint, tolerance) if is_close(fit, footprint, tolerance)),
            None,
        )
    parts = [square(part, tolerance) for part in shapely.get_parts(footprint)]
    return shapely.MultiPolygon(parts) if all(parts) else None


def finest_detail(footprints: Any, tolerance: float) -> Any:
    """A small footprint's walls would be lost at the full tolerance."""
    return np.minimum(tolerance, shapely.area(footprints) / shapely.length(footprints) * 2)


def _fits(footprint: shapely.Polygon, tolerance: float) -> Iterator[shapely.Polygon]:
    """Candidates, the plainest first."""
    detail = finest_detail(footprint, tolerance)
    spacing = max(detail / 4, footprint.length / MOST_STEPS)
    shell, *holes = (_Ring(ring, spacing, detail) for ring in shapely.get_rings(footprint))
    long_sides = _sides(shapely.simplify(footprint.exterior, tolerance / 2))
    long_sides = long_sides[np.abs(long_sides) > _SLANT_LENGTH * tolerance]
    by_walls = np.exp(1j * np.angle(np.sum(shell.headings**4 * np.abs(shell.steps))) / 4)
    by_envelope = np.exp(1j * np.angle(_sides(shapely.oriented_envelope(footprint))[0]))
    for shortest in (detail, detail / 2):
        for guess in (by_walls, by_envelope):
            axis = shell.best_axis(guess, shortest)
            slanted = (np.abs(np.angle((long_sides / axis) ** 4)) > 4 * _SLANT).any()
            if not slanted and (outline := shell.squared(axis, shortest)) is not None:
                inner = [hole.squared(axis, shortest) for hole in holes]
                kept = [
                    hole.ring if fit is None else fit
                    for hole, fit in zip(holes, inner, strict=True)
                ]
                yield shapely.Polygon(outline, kept)


def is_close(fit: shapely.Polygon, footprint: shapely.Polygon, tolerance: float) -> bool:
    if not fit.is_valid:
        return False
    shared = fit.intersection(footprint).area
    if shared < LEAST_IOU * (fit.area + footprint.area - shared):
        return False
    # Buffers check whole walls, where the Hausdorff distance of GEOS looks at vertices alone.
    new, old = fit.boundary, footprint.boundary
    if not new.buffer(tolerance, quad_segs=4).covers(old):
        return False
    shapely.prepare(old)
    spacing = max(tolerance / 8, new.length / MOST_STEPS)
    along = shapely.get_coordinates(shapely.segmentize(new, spacing))
    return bool(shapely.dwithin(old, shapely.points(along), tolerance).all())


def _points(geometry: shapely.Geometry) -> np.ndarray:
    return shapely.get_coordinates(geometry).view(complex)[:, 0]


def _sides(ring: shapely.Geometry) -> np.ndarray:
    return np.diff(_points(ring))


class _Ring:
    """An outline as short steps, each with the heading of the outline around it."""

    def __init__(self, ring: shapely.LinearRing, spacing: float, detail: float) -> None:
        self.ring = ring
        points = _points(shapely.segmentize(ring, spacing))
        self.steps = np.diff(points)
        self.middles = points[:-1] + self.steps / 2
        along = np.cumsum(np.abs(self.steps)) - np.abs(self.steps) / 2
        reach = min(detail, ring.length / 12)
        ahead, behind = (
            np.interp(along + offset, along, self.middles, period=ring.length)
            for offset in (reach, -reach)
        )
        self.headings = np.exp(1j * np.angle(ahead - behind))

    def best_axis(self, axis: complex, shortest: float) -> complex:
        """The direction, near ``axis``, that fits all the walls best by least squares."""
        if (walls := self._walls(axis, shortest)) is None:
            return axis
        wall, weights, _ = walls
        places = self.middles / axis
        sums = np.bincount(wall, weights * places.real) + 1j * np.bincount(
            wall, weights * places.imag
        )
        spread = (places - (sums / np.bincount(wall, weights))[wall]) ** 2
        return axis * np.exp(0.5j * np.angle(np.sum(weights * np.where(wall % 2, -spread, spread))))

    def squared(self, axis: complex, shortest: float) -> np.ndarray | None:
        if (walls := self._walls(axis, shortest)) is None:
            return None
        offsets = walls[2]
        y, x = np.repeat(offsets[::2], 2), np.roll(np.repeat(offsets[1::2], 2), 1)
        return ((x + 1j * y) * axis).view(float).reshape(-1, 2)

    def _walls(self, axis: complex, shortest: float) -> tuple[np.ndarray, ...] | None:
        """Each step's wall and weight, and each wall's offset. Even walls run along the axis."""
        across = ((self.headings / axis) ** 2).real < 0
        starts = across != np.roll(across, 1)
        count = int(starts.sum())
        if count < 4:
            return None
        wall = (np.cumsum(starts) - 1 + across[starts.argmax()]) % count
        steps, places = self.steps / axis, self.middles / axis
        # Weighed by its length along the wall, a step that goes round a corner counts for nothing.
        weights = np.abs(np.where(across, steps.imag, steps.real)) + 1e-12
        moments = weights * np.where(across, places.real, places.imag)
        wall = _without_short_walls(
            np.bincount(wall, weights), np.bincount(wall, moments), shortest
        )[wall]
        used = wall >= 0
        wall, weights, moments = np.maximum(wall, 0), weights * used, moments * used
        return wall, weights, np.bincount(wall, moments) / np.bincount(wall, weights)


def _without_short_walls(weights: np.ndarray, moments: np.ndarray, shortest: float) -> np.ndarray:
    """New numbers for the walls, with -1 for a short one, whose two neighbours become one."""
    numbers = np.arange(len(weights))
    while len(weights) > 4:
        count, offsets = len(weights), moments / weights
        lengths = np.abs(np.roll(offsets, 1) - np.roll(offsets, -1))
        short = int(lengths.argmin())
        if lengths[short] >= shortest:
            break
        # Counted from the wall after next, which has the short one's direction, the last goes.
        renumbered = (np.arange(count) - short - 2) % count
        renumbered[renumbered == count - 1] = count - 3
        renumbered = (renumbered + short % 2) % (count - 2)
        weights[short] = moments[short] = 0
        weights, moments = np.bincount(renumbered, weights), np.bincount(renumbered, moments)
        renumbered[short] = -1
        numbers = np.append(renumbered, -1)[numbers]
    return numbers
