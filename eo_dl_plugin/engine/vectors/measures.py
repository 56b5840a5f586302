"""The size and direction of objects on the ground."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
from numpy.polynomial import chebyshev

from ..imagery.ground import Ground

#: Square metres, below which one scale gives a compact polygon's area to about five digits.
_VAST = 1e10


def object_fields(geometry: np.ndarray, ground: Ground) -> dict[str, np.ndarray]:
    """The ``angle``, ``length_m`` and ``width_m`` of each smallest rectangle, and ``area_m2``.

    The angle is that of the long side, in degrees clockwise from true north, from 0 to 180. A
    missing or empty geometry gets NaN.
    """
    geometry = np.asarray(geometry, object)
    frames = LocalFrames(geometry, ground)
    is_quad, corners = quad_corners(geometry)
    sides = (np.roll(corners, -1, 1) - corners) @ frames.axes.transpose(0, 2, 1)
    others = np.flatnonzero(~(is_quad & _is_rectangle(sides)))
    sides = sides[:, :2]
    sides[others] = _envelope_sides(frames.to_metres(geometry[others], others))
    lengths = np.hypot(sides[..., 0], sides[..., 1])
    east, north = sides[np.arange(len(sides)), lengths.argmax(1)].T
    return {
        # Rounded first, so that due north is 0 and never 179.999...
        "angle": np.degrees(np.arctan2(east, north)).round(4) % 180,
        "length_m": lengths.max(1),
        "width_m": lengths.min(1),
        "area_m2": ground_areas(geometry, ground, frames),
    }


def ground_areas(
    geometry: np.ndarray, ground: Ground, frames: LocalFrames | None = None
) -> np.ndarray:
    """Square metres, also of polygons so large that the map's scale varies within them."""
    areas = ground.areas(geometry) if frames is None else shapely.area(geometry) * frames.area_scale
    for row in np.flatnonzero(areas > _VAST):
        if np.isfinite(area := _integrated_area(geometry[row], ground)):
            areas[row] = area
    return areas


def _integrated_area(shape: shapely.Geometry, ground: Ground) -> float:
    """Fits a polynomial to the scale, and integrates it along the outline by Green's theorem."""
    low, high = np.reshape(shape.bounds, (2, 2))
    middle, half = (low + high) / 2, (high - low) / 2
    nodes = chebyshev.chebpts1(8)
    places = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    with np.errstate(invalid="ignore"):  # A corner of the bounds may lie off the globe.
        scales = np.abs(np.linalg.det(ground.axes(middle + half * places)))
    terms = np.linalg.solve(chebyshev.chebvander2d(places[:, 0], places[:, 1], [7, 7]), scales)
    outline = shapely.orient_polygons(shapely.transform(shape, lambda xy: (xy - middle) / half))
    rings = shapely.get_rings(shapely.get_parts(shapely.segmentize(outline, 0.002)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = ((points[1:] + points[:-1]) / 2).T
    rises = np.diff(points[:, 1]) * (ring[1:] == ring[:-1])
    return float(
        chebyshev.chebval2d(x, y, chebyshev.chebint(terms.reshape(8, 8))) @ rises * half.prod()
    )


class LocalFrames:
    """For each geometry, a plane in metres east and north of its own middle."""

    def __init__(self, geometry: np.ndarray, ground: Ground) -> None:
        bounds = shapely.bounds(geometry)
        self.origins = (bounds[:, :2] + bounds[:, 2:]) / 2
        placed = np.isfinite(self.origins).all(1)
        self.axes = np.tile(np.eye(2), (len(geometry), 1, 1))
        self.axes[placed] = ground.axes(self.origins[placed])

    @property
    def area_scale(self) -> np.ndarray:
        (a, b), (c, d) = self.axes.transpose(1, 2, 0)
        return np.abs(a * d - b * c)

    def to_metres(self, geometry: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """``geometry`` has one item for each of the frames in ``rows``."""
        points, owner = shapely.get_coordinates(geometry, return_index=True)
        moved = np.einsum("nij,nj->ni", self.axes[rows][owner], points - self.origins[rows][owner])
        return shapely.set_coordinates(geometry.copy(), moved)

    def to_map(self, geometry: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        points, owner = shapely.get_coordinates(geometry, return_index=True)
        moved = np.einsum("nij,nj->ni", np.linalg.inv(self.axes[rows])[owner], points)
        return shapely.set_coordinates(geometry.copy(), moved + self.origins[rows][owner])


def quad_corners(geometry: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which geometries are one ring of four corners, and N x 4 x 2 corners, zero for the rest."""
    is_quad = (shapely.get_num_coordinates(geometry) == 5) & np.isin(
        shapely.get_type_id(geometry),
        (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON),
    )
    corners = np.zeros((len(geometry), 4, 2))
    corners[is_quad] = shapely.get_coordinates(geometry[is_quad]).reshape(-1, 5, 2)[:, :4]
    return is_quad, corners


def _is_rectangle(sides: np.ndarray) -> np.ndarray:
    first, second, third = sides[:, 0], sides[:, 1], sides[:, 2]
    one, other = np.hypot(*first.T), np.hypot(*second.T)
    parallel = np.hypot(*(first + third).T) < 1e-4 * np.minimum(one, other)
    return parallel & (np.abs(np.einsum("ni,ni->n", first, second)) < 1e-4 * one * other)


def _envelope_sides(geometry: np.ndarray) -> np.ndarray:
    """Two adjoining sides of each smallest rectangle, which may have shrunk to a line or point."""
    envelopes = shapely.oriented_envelope(geometry)
    counts = shapely.get_num_coordinates(envelopes)
    some = counts > 0
    picks = (np.cumsum(counts) - counts)[:, None] + np.minimum([0, 1, 2], counts[:, None] - 1)
    sides = np.full((len(geometry), 2, 2), np.nan)
    sides[some] = np.diff(shapely.get_coordinates(envelopes)[picks[some]], axis=1)
    return sides
