"""Sets blocks of ground aside: some to choose the best model on, and some to score it on."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyproj
import shapely
from rasterio.windows import Window

from ...imagery.grid import window_box
from ...imagery.ground import reproject
from ...job import Job
from ...vectors.overlap import overlapping_pairs
from ..outlines import brief_outline
from ..split import CELLS, choose_blocks
from .cells import Cells
from .plates import Plates

TRAIN, CHECK, TEST, UNUSED = range(4)

_ENOUGH_BLOCKS = 40
#: With this many photos, whole ones are set aside, in runs, since neighbours in a series are alike.
_MANY_PHOTOS = 20
_RUNS = 100
#: Each half of what is set aside needs this many objects or pictures to say anything.
_ENOUGH_TO_SCORE = 10


class Places:
    """Where the cells lie. ``footprints`` are in degrees, or ``None`` with no georeferencing."""

    def __init__(self, plates: Plates, cells: Cells) -> None:
        self._cells, grids = cells, [plates.all[number].grid for number in cells.plates]
        self._images = np.array([plates.all[number].image for number in cells.plates])
        self._pictures = plates.all[0].ground is None
        self._centres, self._sides = np.zeros((len(cells), 2)), np.zeros(len(cells))
        self._planes = -self._images  # Each photo is a world of its own.
        self.footprints = np.full(len(cells), None, object)
        systems = defaultdict(list)
        for cell, (grid, window) in enumerate(zip(grids, cells.windows, strict=True)):
            self._centres[cell] = grid.transform @ tuple(window[:2] + window[2:] / 2)
            self._sides[cell] = window[2:].max() * abs(grid.transform.determinant) ** 0.5
            systems[id(grid.crs)].append(cell)
        for plane, rows in enumerate(systems.values()):
            crs = grids[rows[0]].crs
            self._sides[rows] = np.percentile(self._sides[rows], 90)
            if crs and pyproj.CRS(crs).geodetic_crs:
                boxes = [grids[n].to_map(window_box(Window(*cells.labelled[n]))) for n in rows]
                self.footprints[rows] = reproject(np.array(boxes), crs, "EPSG:4326")
                self._planes[rows] = plane
        self.footprints[~np.isfinite(shapely.bounds(self.footprints)).all(1)] = None

    def blocks(self, rows: np.ndarray) -> dict[Any, list[int]]:
        """The largest squares of cells of which there are enough."""
        photos = np.unique(self._images[rows][self._planes[rows] < 0])
        run = 1 if self._pictures else math.ceil(len(photos) / _RUNS)
        whole = (self._planes[rows] < 0) & (len(photos) >= _MANY_PHOTOS)
        for size in (8, 4, 2, 1):
            squares = self._centres[rows] // (size * self._sides[rows, None])
            keys = np.column_stack([self._planes[rows], squares]).astype(int)
            if whole.any():
                keys[whole] = -1
                keys[whole, 1] = np.searchsorted(photos, self._images[rows][whole]) // run
            blocks = defaultdict(list)
            for key, cell in zip(keys.tolist(), rows.tolist(), strict=True):
                blocks[tuple(key)].append(cell)
            if len(blocks) >= _ENOUGH_BLOCKS:
                break
        if len(blocks) == 1:  # All claim one place, so that says nothing.
            return {(cell,): [cell] for cell in rows.tolist()}
        return blocks

    def overlaps(self, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of one of these cells and a cell of another plate on some of the same ground."""
        first, second, shared = overlapping_pairs(self.footprints[held], self.footprints)
        first, area = held[first], shapely.area(self.footprints)
        real = shared > 0.001 * np.minimum(area[first], area[second])
        real &= self._cells.plates[first] != self._cells.plates[second]
        return first[real], second[real]

    def outline(self, rows: np.ndarray, earlier: str | None) -> str | None:
        """As WKT, with what an earlier model learnt from."""
        return brief_outline([*self.footprints[rows], shapely.from_wkt(earlier)])


def hold_out(
    plates: Plates, cells: Cells, places: Places, share: float, seed: int, job: Job
) -> np.ndarray:
    """Each cell's part. A dataset's own validation part is only ever scored on."""
    own = np.array([plates.all[number].held_out for number in cells.plates])
    parts = np.where(own, TEST, TRAIN)
    blocks = places.blocks(np.flatnonzero(~own))
    amounts = {key: _amounts(cells, rows) for key, rows in blocks.items()}
    held = choose_blocks(amounts, share / 2 if own.any() else share, seed)
    for key in held:
        parts[blocks[key]] = CHECK
    if held and not own.any():
        halves = choose_blocks({key: amounts[key] for key in held}, 0.5, seed)
        tested = [cell for key in halves for cell in blocks[key]]
        total, half = cells.amounts[parts == CHECK].sum(), cells.amounts[tested].sum()
        if len(held) >= 4 and min(half, total - half) >= _ENOUGH_TO_SCORE:
            parts[tested] = TEST
    return _without_overlap(parts, cells, places, job)


def _amounts(cells: Cells, rows: list[int]) -> Counter[int]:
    table, amounts = cells.amounts, Counter({CELLS: len(rows)})
    for row in rows:
        span = slice(table.indptr[row], table.indptr[row + 1])
        amounts.update(dict(zip(table.indices[span].tolist(), table.data[span], strict=True)))
    return amounts


def _without_overlap(parts: np.ndarray, cells: Cells, places: Places, job: Job) -> np.ndarray:
    """No ground is in two parts, or twice in one that is scored."""
    kept = parts.copy()
    first, second = places.overlaps(np.flatnonzero(parts != TRAIN))
    for pair in np.lexsort((first, -parts[first])):
        if kept[first[pair]] != UNUSED and kept[second[pair]] <= kept[first[pair]]:
            kept[second[pair]] = UNUSED
    before, after = (cells.amounts[each == TRAIN].sum(0) for each in (parts, kept))
    if (after >= before / 10).all():
        return kept
    job.warn("The images overlap too much to set any ground aside, so the model is not scored.")
    return np.where(parts == TEST, UNUSED, TRAIN)
