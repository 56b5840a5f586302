"""Traces the 4-connected regions of a raster, block by block, into whole polygons.

Each block gives the corners of its outlines and the region that each belongs to. Regions that reach
a block's edge wait until their last block has been read. Only then are corners linked into rings,
so no polygon is ever cut and joined again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.windows import Window

from ..classical.codes import Reader
from ..classical.runs import Runs
from ..imagery.grid import Grid
from .graph import components, cycles
from .simplify import surviving_vertices

# A corner is a row of these. Headings count east, south, west, north; the region is on the right.
_X, _Y, _ARRIVES, _LEAVES, _KEPT, _REGION = range(6)


class Regions(NamedTuple):
    """Polygons in pixel coordinates, with their codes, pixel counts and mean weights."""

    polygons: np.ndarray
    codes: np.ndarray
    pixels: np.ndarray
    means: np.ndarray


@dataclass
class _Unfinished:
    code: int
    corners: list[np.ndarray]
    totals: np.ndarray


def trace(
    grid: Grid,
    windows: Iterable[Window],
    read: Reader,
    weights: Reader | None = None,
    tolerance: np.ndarray | None = None,
) -> Iterator[Regions]:
    """Yield, in batches, every region whose code is not 0.

    Args:
        windows: The grid's blocks, row by row.
        weights: Values to average over each region. NaN does not count.
        tolerance: To simplify, the matrix from pixels to units of the greatest allowed shift.
    """
    seams = _Seams()
    # The pixels above and to the left of the next block, and the ids of their regions.
    above, above_ids = np.zeros(grid.width + 2, np.int64), np.zeros(grid.width + 2, np.int64)
    below, below_ids = above.copy(), above_ids.copy()
    left = left_ids = np.zeros(0, np.int64)
    for window in windows:
        last_col = window.col_off + window.width == grid.width
        last_row = window.row_off + window.height == grid.height
        codes = np.pad(read(window), ((1, int(last_row)), (1, int(last_col))))
        span = slice(window.col_off, window.col_off + codes.shape[1])
        if not window.col_off:
            left = left_ids = np.zeros(len(codes), np.int64)
        codes[0], codes[:, 0] = above[span], left if window.col_off else 0
        block = _Block(codes)
        corners = block.corners(window, grid, tolerance)
        totals = block.totals(window, weights)
        rim = block.rim()
        ids = seams.add(block.codes, corners, totals, np.concatenate(rim))
        seams.join(ids[rim[0]], above_ids[span])
        seams.join(ids[rim[1]], left_ids)
        below[span], below_ids[span] = codes[-1], ids[rim[2]]
        left, left_ids = codes[:, -1], ids[rim[3]]
        whole = (ids == 0) & (block.codes != 0)
        if whole.any():
            corners = corners[whole[corners[:, _REGION]]]
            corners[:, _REGION] = (np.cumsum(whole) - 1)[corners[:, _REGION]]
            yield _regions(corners, block.codes[whole], totals[whole])
        if last_col:
            above, above_ids = below.copy(), below_ids.copy()
            yield from seams.finish(above_ids)


class _Block(Runs):
    """The regions of a block that has one more row above it and one more column to its left."""

    def totals(self, window: Window, weights: Reader | None) -> np.ndarray:
        """For each region: its pixels, their summed weights, and how many have a weight."""
        lengths = self.lengths - (self.starts % self.width == 0)
        by_run = [np.where(self.starts < self.width, 0, lengths)]
        if weights and self.codes.any():
            values = np.full(self.pixels.shape, np.nan, np.float32)
            values[1 : window.height + 1, 1 : window.width + 1] = weights(window)
            known = ~np.isnan(values).ravel()
            for each in (np.where(known, values.ravel(), 0), known):
                by_run.append(np.add.reduceat(each, self.starts, dtype=float))
        totals = np.zeros((len(self.codes), 3))
        for column, each in enumerate(by_run):
            totals[:, column] = np.bincount(self.labels, each)
        return totals

    def corners(self, window: Window, grid: Grid, tolerance: np.ndarray | None) -> np.ndarray:
        """Each passage of an outline through a vertex where any outline turns or branches."""
        upright = self.changes[:-1, 1:] | self.changes[1:, 1:]
        steps = self.pixels[1:] != self.pixels[:-1]
        vertices = np.flatnonzero(upright & (steps[:, 1:] | steps[:, :-1]))
        rows, cols = np.divmod(vertices, self.width - 1)
        # The pixel on the right of an edge that leaves the vertex, for each heading.
        around = rows * self.width + cols + np.array([[self.width + 1], [self.width], [0], [1]])
        values = self.flat[around]
        edges = values != np.roll(values, 1, 0)
        x, y = cols + window.col_off, rows + window.row_off
        kept = np.ones(len(x), bool)
        if tolerance is not None and len(x):
            kept = surviving_vertices(x, y, edges, window, grid, tolerance)
        leaves, vertex = np.nonzero(edges & (values != 0))
        # Going round the vertex through the region's pixels, the next edge is the one it came by.
        turn = np.where(
            edges[(leaves + 1) % 4, vertex], 1, np.where(edges[(leaves + 2) % 4, vertex], 2, 3)
        )
        regions = self.region_at(around[leaves, vertex])
        columns = [x[vertex], y[vertex], (leaves + turn + 2) % 4, leaves, kept[vertex], regions]
        return np.stack(columns, axis=1, dtype=np.int32, casting="unsafe")


class _Seams:
    """The regions that reach the edge of a block, by an id that is never 0."""

    def __init__(self) -> None:
        self._regions: dict[int, _Unfinished] = {}
        self._links: list[np.ndarray] = []
        self._next_id = 1

    def add(
        self, codes: np.ndarray, corners: np.ndarray, totals: np.ndarray, rim: np.ndarray
    ) -> np.ndarray:
        """Take in a block's regions that are in ``rim``. Returns each region's id, or else 0."""
        waiting = np.unique(rim[codes[rim] != 0])
        ids = np.zeros(len(codes), np.int64)
        ids[waiting] = self._next_id + np.arange(len(waiting))
        self._next_id += len(waiting)
        corners = corners[ids[corners[:, _REGION]] != 0]
        corners = corners[np.argsort(corners[:, _REGION])]
        parts = np.split(corners, np.searchsorted(corners[:, _REGION], waiting[1:]))
        for region, part in zip(waiting, parts, strict=False):
            unfinished = _Unfinished(codes[region], [part.copy()], totals[region].copy())
            self._regions[int(ids[region])] = unfinished
        return ids

    def join(self, ids: np.ndarray, earlier: np.ndarray) -> None:
        """Note the ids that two blocks gave to the same pixels."""
        fresh = (ids != 0) & (np.diff(ids, prepend=0) != 0)
        self._links.append(np.stack([ids[fresh], earlier[fresh]]))

    def finish(self, frontier: np.ndarray) -> Iterator[Regions]:
        """After a row of blocks, yield the regions not in ``frontier``, and update its ids."""
        ids = np.array([0, *self._regions])
        labels = components(len(ids), *np.searchsorted(ids, np.concatenate(self._links, axis=1)))
        oldest = ids[np.unique(labels, return_index=True)[1]][labels]
        for part_id, whole_id in zip(ids.tolist(), oldest.tolist(), strict=True):
            if part_id != whole_id:
                part, whole = self._regions.pop(part_id), self._regions[whole_id]
                whole.corners += part.corners
                whole.totals += part.totals
        self._links = []
        frontier[:] = oldest[np.searchsorted(ids, frontier)]
        finished = [self._regions.pop(each) for each in np.setdiff1d(oldest[1:], frontier).tolist()]
        for start in range(0, len(finished), 4096):
            batch = finished[start : start + 4096]
            corners = np.concatenate([part for region in batch for part in region.corners])
            counts = [sum(map(len, region.corners)) for region in batch]
            corners[:, _REGION] = np.repeat(np.arange(len(batch)), counts)
            codes = np.array([region.code for region in batch])
            yield _regions(corners, codes, np.array([region.totals for region in batch]))


def _regions(corners: np.ndarray, codes: np.ndarray, totals: np.ndarray) -> Regions:
    """Build regions, numbered from 0, from all their corners."""
    # A region's first corner is then its top left one, so its outer ring comes before its holes.
    corners = corners[np.lexsort((_place(corners[:, _Y], corners[:, _X]), corners[:, _REGION]))]
    order, lengths = cycles(_following(corners))
    owners = corners[order[np.cumsum(lengths) - 1], _REGION]
    kept = corners[order, _KEPT] != 0
    ring = np.repeat(np.arange(len(lengths)), lengths)
    rings = shapely.linearrings(corners[order[kept], :2].astype(float), indices=ring[kept])
    means = totals[:, 1] / np.where(totals[:, 2], totals[:, 2], np.nan)
    return Regions(shapely.polygons(rings, indices=owners), codes, totals[:, 0], means)


def _following(corners: np.ndarray) -> np.ndarray:
    """The next corner along each outline."""
    x, y = corners[:, _X], corners[:, _Y]
    by_row, by_column = _place(y, x), _place(x, y)

    def along_lines(headings: np.ndarray) -> np.ndarray:
        places = np.where(headings % 2, by_column, by_row)
        return np.argsort(places | headings.astype(np.int64) << 60)

    # Edges with one heading never overlap, so their starts and their ends sort alike.
    following = np.empty(len(corners), int)
    following[along_lines(corners[:, _LEAVES])] = along_lines(corners[:, _ARRIVES])
    # Where a region meets itself at a point, a valid polygon has two rings, not one that touches.
    pinch = np.flatnonzero((np.diff(by_row) == 0) & (np.diff(corners[:, _REGION]) == 0))
    following[pinch], following[pinch + 1] = following[pinch + 1], following[pinch]
    return following


def _place(line: np.ndarray, position: np.ndarray) -> np.ndarray:
    return line.astype(np.int64) << 30 | position
