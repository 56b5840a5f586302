"""Polygon aggregation as windows arrive: overlapping or close objects of a class become one."""

from __future__ import annotations

import numpy as np
from affine import Affine

from ...imagery.plan import Span, Tile
from ...vectors.aggregate import group_objects, merge_groups
from .objects import Objects


class Aggregator:
    """Takes the place of a ``SeamMerger``. ``pixel`` is a pixel's width and height in metres."""

    def __init__(self, pixel: tuple[float, float], distance: float) -> None:
        self._to_metres, self._distance = Affine.scale(*pixel), distance
        self._held: list[Objects] = []
        self._row: Span | None = None

    def add(self, tile: Tile, found: Objects) -> Objects:
        # A box may reach a little way out of its window.
        above = tile.rows.start - (tile.rows.stop - tile.rows.start) / 2
        final = Objects.join([]) if tile.rows == self._row else self._resolve(above)
        self._row = tile.rows
        self._held.append(found.moved(self._to_metres))
        return final

    def finish(self) -> Objects:
        return self._resolve(np.inf)

    def _resolve(self, next_row: float) -> Objects:
        held = Objects.join(self._held)
        groups = group_objects(held.geometry, held.labels, self._distance)
        reach = (held.bounds[:, 3] + self._distance) / self._to_metres.e
        waiting = np.isin(groups, groups[reach > next_row])
        self._held = [held.take(waiting)]
        done, groups = held.take(~waiting), groups[~waiting]
        order = np.lexsort((-done.scores, groups))
        best = done.take(order[np.unique(groups[order], return_index=True)[1]])
        merged = Objects(merge_groups(done.geometry, groups), best.scores, best.labels, True)
        return merged.moved(~self._to_metres)
