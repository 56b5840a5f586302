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
from affine import Affine
from rasterio.windows import Window

from ..classical.codes import Reader
from ..classical.runs import Runs
from ..imagery.grid import Grid
from .graph import components, cycles
from .simplify import surviving_vertices

# A corner is a column of these. Headings run east, south, west, north. Its region is on the right.
_X, _Y, _ARRIVES, _LEAVES, _KEPT, _REGION = range(6)


class Regions(NamedTuple):
    """Whole regions, numbered from 0, with all their corners and ``_Block.totals``."""

    codes: np.ndarray
    corners: np.ndarray
    totals: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        return self.totals[:, 0]

    @property
    def means(self) -> np.ndarray:
        return self.totals[:, 1] / np.where(self.totals[:, 2], self.totals[:, 2], np.nan)

    def polygons(self, to_map: Affine) -> np.ndarray:
        return _polygons(self.corners, to_map)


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
            corners = corners.compress(whole[corners[_REGION]], 1)
            corners[_REGION] = (np.cumsum(whole) - 1)[corners[_REGION]]
            yield Regions(block.codes[whole], corners, totals[whole])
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
        values = self.flat.take(around)
        edges = values != values[[3, 0, 1, 2]]
        x, y = (cols + window.col_off).astype(np.int32), (rows + window.row_off).astype(np.int32)
        kept = np.ones(len(x), bool)
        if tolerance is not None and len(x):
            kept = surviving_vertices(x, y, edges, window, grid, tolerance)
        passages = np.flatnonzero((edges & (values != 0)).T)
        vertex, leaves = passages >> 2, passages & 3
        # Going round the vertex through the region's pixels, the next edge is the one it came by.
        turns = np.int8(1) + ~edges[[1, 2, 3, 0]] * (np.int8(1) + ~edges[[2, 3, 0, 1]])
        at = leaves * len(x) + vertex
        arrives = (leaves + turns.take(at) + 2) & 3
        found = [
            x[vertex],
            y[vertex],
            arrives,
            leaves,
            kept[vertex],
            self.region_at(around.take(at)),
        ]
        return np.array(found, np.int32)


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
        corners = corners.compress((ids != 0)[corners[_REGION]], 1)
        corners = corners.take(np.argsort(corners[_REGION], kind="stable"), 1)
        parts = np.split(corners, np.searchsorted(corners[_REGION], waiting[1:]), axis=1)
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
            corners = np.concatenate([part for region in batch for part in region.corners], 1)
            counts = [sum(part.shape[1] for part in region.corners) for region in batch]
            corners[_REGION] = np.repeat(np.arange(len(batch)), counts)
            codes = np.array([region.code for region in batch])
            yield Regions(codes, corners, np.array([region.totals for region in batch]))


def _polygons(corners: np.ndarray, to_map: Affine) -> np.ndarray:
    # A region's first corner is then its top left one, so its outer ring comes before its holes.
    places = corners[_Y].astype(np.int64) << 32 | corners[_X]
    if (places[1:] < places[:-1]).any():
        corners = corners.take(np.argsort(places, kind="stable"), 1)
    order, lengths = cycles(_following(corners))
    owners = corners[_REGION, order[np.cumsum(lengths) - 1]]
    ring = np.repeat(np.arange(len(lengths)), lengths)
    if not corners[_KEPT].all():
        kept = corners[_KEPT, order] != 0
        order, ring = order[kept], ring[kept]
    points = np.column_stack(to_map @ (corners[_X].take(order), corners[_Y].take(order)))
    by_owner = np.argsort(owners, kind="stable")
    rings = shapely.linearrings(points, indices=ring)[by_owner]
    return shapely.polygons(rings, indices=owners[by_owner])


def _following(corners: np.ndarray) -> np.ndarray:
    """The next corner along each outline, for corners that come row by row."""
    x, y, arrives, leaves, _, regions = corners
    # Small keys make the sorts below radix sorts. Those for east and west keep the order as it is.
    columns = x - x.min() + 1
    key_type = np.min_scalar_type(4 * int(columns.max()) + 3)

    def along_lines(headings: np.ndarray) -> np.ndarray:
        return np.argsort(((headings & 1) * columns * 4 + headings).astype(key_type), kind="stable")

    # Edges with one heading never overlap, so their starts and their ends sort alike.
    following = np.empty(len(x), np.int32)
    following[along_lines(leaves)] = along_lines(arrives)
    # Where a region meets itself at a point, a valid polygon has two rings, not one that touches.
    for gap in (1, 2):  # Another region's corner at that point may come between the two.
        same = (x[gap:] == x[:-gap]) & (y[gap:] == y[:-gap]) & (regions[gap:] == regions[:-gap])
        pinch = np.flatnonzero(same)
        following[pinch], following[pinch + gap] = following[pinch + gap], following[pinch]
    return following
