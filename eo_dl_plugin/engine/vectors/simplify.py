"""Simplifies the borders in a block, once for the polygons on both sides of each."""

from __future__ import annotations

import numpy as np
import shapely
from rasterio.windows import Window

from ..imagery.grid import Grid


def surviving_vertices(
    x: np.ndarray,
    y: np.ndarray,
    edges: np.ndarray,
    window: Window,
    grid: Grid,
    tolerance: np.ndarray,
) -> np.ndarray:
    """Which of a block's vertices Douglas-Peucker keeps, with no border crossing another.

    A border that leaves the block or follows the raster's edge stays where it is, so blocks need
    know nothing of each other.

    Args:
        x, y: The vertices, row by row.
        edges: Whether a border leaves each vertex to the east, south, west and north.
        tolerance: The matrix from pixels to units of the greatest allowed shift.
    """
    points = (x - window.col_off) + 1j * (y - window.row_off)
    free, fixed = [], []
    for order, heading, step in ((np.arange(len(x)), 0, 1), (np.lexsort((y, x)), 1, 1j)):
        line = (x if heading else y)[order]
        has_next = np.append(line[1:] == line[:-1], False)
        onward, back = edges[heading, order], edges[heading + 2, order]
        linked = np.flatnonzero(onward & has_next)
        start, end = order[linked], order[linked + 1]
        segments = np.stack([points[start], points[end]], axis=1)
        framing = np.isin(line[linked], (0, grid.width if heading else grid.height))
        free.append(segments[~framing])
        fixed.append(segments[framing])
        beyond = step * (max(window.width, window.height) + 1)
        for leaving, away in (
            (onward & ~has_next, beyond),
            (back & ~np.roll(has_next, 1), -beyond),
        ):
            fixed.append(points[order[leaving], None] + [0, away])
    # Merging stops where more than two lines meet, so copies keep the fixed ones apart.
    borders = shapely.line_merge(shapely.multilinestrings(_lines(free + 3 * fixed)))
    stretch, distance = _stretch(tolerance)
    borders = shapely.simplify(shapely.transform(borders, lambda xy: xy @ stretch), distance)
    left = shapely.get_coordinates(borders) @ np.linalg.inv(stretch)
    return np.isin(points, left.round() @ [1, 1j])


def _lines(segments: list[np.ndarray]) -> np.ndarray:
    return shapely.linestrings(np.concatenate(segments).view(float).reshape(-1, 2, 2))


def _stretch(tolerance: np.ndarray) -> tuple[np.ndarray, float]:
    """A matrix that makes distances true to the ground, and the allowed shift after it.

    Its entries are whole numbers, so that vertices that are in line stay exactly in line.
    """
    distance = 1024 / np.abs(tolerance).max()
    return np.round(tolerance.T * distance), float(distance)
