"""The ground on which the labels are complete, and so the only ground that may teach."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import shapely
from rasterio.windows import Window

from ..imagery.area import Area
from ..imagery.grid import Grid, window_box
from ..imagery.painting import paint
from ..job import Job
from .labels import Labels, OffImageError

#: The least and the most pixels around a label that count as background by default.
_MARGINS = (4, 32)


def usual_margin(metres: float | None, pixel: float, cover: bool, job: Job) -> float | None:
    """In pixels, for labels with no area. Beside a sample of land ``cover`` lies more of it."""
    margin = metres / pixel if metres is not None else 0 if cover else None
    used = "the labels themselves are" if margin == 0 else "the ground near the labels is"
    job.warn(f"With no AREA, only {used} used. Where the labels are complete, give that as AREA.")
    return margin


class LabelledGround:
    """Inside ``area``, or else within ``margin`` pixels of a label.

    With no margin either, each label gets one that is about as wide as itself.
    """

    def __init__(
        self, labels: Labels, grid: Grid, area: str | None = None, margin: float | None = None
    ) -> None:
        self._grid = grid
        if area:
            inside = Area(grid, area).shape
            if not shapely.intersects(inside, labels.shapes).any():
                raise OffImageError("No label lies inside AREA. Check both layers.")
            self._parts = shapely.get_parts(inside)
        elif margin == 0:
            self._parts = labels.shapes
        else:
            # A square's side, or twice the width of a road.
            sizes = 4 * shapely.area(labels.shapes) / shapely.length(labels.shapes)
            margins = sizes.clip(*_MARGINS) if margin is None else margin
            self._parts = shapely.buffer(labels.shapes, margins, quad_segs=4)
        self._tree = shapely.STRtree(self._parts)
        #: Whether labels reach past it, and so have to be cut to it.
        self.cuts_labels = bool(area)

    def mask(self, window: Window) -> np.ndarray:
        parts = self._parts[self._tree.query(window_box(window))]
        return paint(parts, np.zeros(len(parts)), window) == 0

    def shape(self, window: Window) -> shapely.Geometry:
        box = window_box(window)
        return shapely.union_all(shapely.intersection(self._parts[self._tree.query(box)], box))

    def windows(self, size: int, stride: int) -> Iterator[Window]:
        """Those windows of a lattice that touch it, row by row. The last may pass the edge."""
        cols, rows = (
            np.arange(0, max(length - size, 0) + stride, stride)
            for length in (self._grid.width, self._grid.height)
        )
        for row in rows.tolist():
            if not len(self._tree.query(shapely.box(0, row, self._grid.width, row + size))):
                continue
            centres = shapely.box(cols + 0.5, row + 0.5, cols + size - 0.5, row + size - 0.5)
            for col in cols[np.unique(self._tree.query(centres, "intersects")[0])].tolist():
                yield Window(col, row, size, size)
