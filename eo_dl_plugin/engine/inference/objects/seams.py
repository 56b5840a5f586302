"""Makes one object of the views that neighbouring windows have of it.

An object is left to the window that sees it with the most room around it, so a whole view beats a
fragment whatever their scores. What no window sees whole is joined from its parts. Only objects on
a seam are held, and only until the row of windows below them is done.
"""

from __future__ import annotations

import numpy as np
import shapely

from ...imagery.plan import Span, Tile
from ...vectors.graph import components
from .objects import Objects, is_upright

#: A shape this close to a window's edge may go on past it.
_EDGE = 2.0
#: Two windows place one object this differently, so near the middle of a seam both keep theirs.
_JITTER = 8.0
#: Views are of one object if they overlap this much on the ground that both windows see.
_SAME_OBJECT = 0.4


class SeamMerger:
    """Give it a plan's tiles in order. Each call returns the objects that are now final."""

    def __init__(self) -> None:
        self._held: list[Objects] = []
        #: For each held object, the edges of its window that have a neighbour; others are infinite.
        self._windows: list[np.ndarray] = []
        self._row: Span | None = None

    def add(self, tile: Tile, found: Objects) -> Objects:
        final = [] if tile.rows == self._row else [self._resolve(tile.rows.start)]
        self._row = tile.rows
        left, top, right, bottom = found.bounds.T
        (beaten_x, shared_x), (beaten_y, shared_y) = (
            _on_axis(tile.cols, left, right),
            _on_axis(tile.rows, top, bottom),
        )
        kept, on_seam = ~(beaten_x | beaten_y), shared_x | shared_y
        (x0, x1), (y0, y1) = _edges(tile.cols), _edges(tile.rows)
        self._held.append(found.take(kept & on_seam))
        self._windows.append(np.tile([x0, y0, x1, y1], (len(self._held[-1]), 1)))
        return Objects.join([*final, found.take(kept & ~on_seam)])

    def finish(self) -> Objects:
        return self._resolve(np.inf)

    def _resolve(self, next_row: float) -> Objects:
        """Merge the groups that lie wholly above the next row of windows."""
        held, windows = Objects.join(self._held), np.concatenate([np.empty((0, 4)), *self._windows])
        groups = components(len(held), *_links(held, windows))
        waiting = np.isin(groups, groups[held.bounds[:, 3] > next_row])
        self._held, self._windows = [held.take(waiting)], [windows[waiting]]
        return _merge(held.take(~waiting), windows[~waiting], groups[~waiting])


def _edges(span: Span) -> tuple[float, float]:
    return (
        -np.inf if span.before is None else span.start,
        np.inf if span.after is None else span.stop,
    )


def _on_axis(span: Span, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which objects a neighbour sees better, and which it sees at all."""
    beaten, shared = np.zeros((2, len(low)), bool)
    rooms = []
    if span.after is not None:
        rooms.append((span.stop - high, low - span.after, high > span.after))
    if span.before is not None:
        rooms.append((low - span.start, span.before - high, low < span.before))
    for own, neighbours, seen in rooms:
        beaten |= neighbours > np.maximum(own, 0) + _JITTER
        shared |= seen
    return beaten, shared


def _links(held: Objects, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that are each other's best match between two windows."""
    window = np.unique(windows, axis=0, return_inverse=True)[1].ravel()
    i, j = shapely.STRtree(held.geometry).query(held.geometry)
    rivals = (window[i] < window[j]) & (held.labels[i] == held.labels[j])
    i, j = i[rivals], j[rivals]
    one, other = held.geometry[i], held.geometry[j]
    shared = shapely.area(shapely.intersection(one, other))
    i, j, one, other, shared = (each[shared > 0] for each in (i, j, one, other, shared))
    low = np.maximum(windows[i, :2], windows[j, :2])
    high = np.minimum(windows[i, 2:], windows[j, 2:])
    zone = shapely.box(*np.hstack([low, high]).clip(-1e9, 1e9).T)
    one, other = shapely.intersection(one, zone), shapely.intersection(other, zone)
    shared = shapely.area(shapely.intersection(one, other))
    match = shared / np.maximum(shapely.area(one) + shapely.area(other) - shared, 1e-9)
    links = []
    taken: set[tuple[int, int]] = set()
    for pair in np.argsort(-match, kind="stable")[: np.count_nonzero(match > _SAME_OBJECT)]:
        ends = {(i[pair], window[j[pair]]), (j[pair], window[i[pair]])}
        if not ends & taken:
            taken |= ends
            links.append(pair)
    return i[links], j[links]


def _merge(held: Objects, windows: np.ndarray, groups: np.ndarray) -> Objects:
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    bounds = held.bounds
    outward = np.array([-1, -1, 1, 1])
    reach = np.full((len(sizes), 4), -np.inf)
    np.maximum.at(reach, groups, bounds * outward)
    # A view is whole if it stops short of its window's edges, and no other goes well past them.
    room = ((windows - bounds) * outward).min(1, initial=np.inf)
    whole = (room > _EDGE) & (reach[groups] <= windows * outward + _JITTER).all(1)
    order = np.lexsort((-held.scores, ~whole, groups))
    starts = np.cumsum(sizes) - sizes
    merged = held.take(order[starts])
    for group in np.flatnonzero((sizes > 1) & ~whole[order[starts]]):
        parts = held.geometry[order[starts[group] : starts[group] + sizes[group]]]
        merged.geometry[group] = _join(parts, held.outlines)
    return merged


def _join(parts: np.ndarray, outlines: bool) -> shapely.Geometry:
    union = shapely.union_all(parts)
    if outlines:
        return union
    return shapely.envelope(union) if is_upright(parts).all() else shapely.oriented_envelope(union)
