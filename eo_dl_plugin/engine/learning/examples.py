"""Reads the numbers that describe what was drawn, and a sample of all the rest."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.windows import Window

from ..imagery.area import Area
from ..imagery.grid import window_box
from ..inference.chips import Cutter
from ..job import Job
from ..training.labels import Labels
from .description import Description

#: Of each class, so that reading takes seconds however much was drawn.
_MOST_LABELS, _ENOUGH_BLOCKS = 1000, 48
_MOST_TRIED_BLOCKS = 100_000
_SAMPLE_PIXELS = 1_500_000


@dataclass(frozen=True)
class Examples:
    """``owners`` holds the index of the shape that each row comes from."""

    rows: np.ndarray
    owners: np.ndarray


def read_cells(
    description: Description, shapes: np.ndarray, kinds: np.ndarray, most: int, job: Job
) -> Examples:
    """About ``most`` rows, shared evenly among the classes and then among their shapes."""
    random = np.random.default_rng(0)
    read = _thinned(kinds, most, random)
    sizes = np.bincount(kinds[read])
    quotas = np.ceil(most / np.count_nonzero(sizes) / sizes.clip(1))[kinds]
    wanted: defaultdict[Window, dict[int, int]] = defaultdict(dict)
    for owner in read:
        count = -(-_ENOUGH_BLOCKS // sizes[kinds[owner]])
        blocks, shares = _blocks_on(shapes[owner], description, count, random)
        for block, share in zip(blocks, shares, strict=True):
            wanted[block][owner] = int(np.ceil(quotas[owner] * share))
    rows, owners = [np.empty((0, description.depth), np.float32)], [np.empty(0, int)]
    numbered = Labels(shapes, np.arange(len(shapes)), [])
    blocks = sorted(wanted, key=lambda block: (block.row_off, block.col_off))
    for block in job.track("Reading the examples", blocks, len(blocks)):
        cells, valid = description.read(block)
        painted = numbered.paint(block)
        for owner, quota in wanted[block].items():
            down, across = _pixels_of(painted == owner, shapes[owner], block)
            seen = valid[down, across]
            places = (down[seen] // description.cell, across[seen] // description.cell)
            chosen = random.permutation(np.unique(np.ravel_multi_index(places, cells.shape[:2])))
            rows.append(cells[np.unravel_index(chosen[:quota], cells.shape[:2])])
            owners.append(np.full(len(rows[-1]), owner))
    return Examples(np.concatenate(rows), np.concatenate(owners))


def read_pictures(
    description: Description, shapes: np.ndarray, kinds: np.ndarray, side: int, most: int, job: Job
) -> Examples:
    """Each shape as ``classify`` will see it."""
    size, chosen = (side, side), _thinned(kinds, most, np.random.default_rng(0))
    cutter = Cutter([description.image], size, size, to_scale=False)
    pictures, owners = [], []
    for owner in job.track("Reading the examples", chosen, len(chosen)):
        shape = shapes[owner]
        for chip in cutter.of_feature(owner, shape, list(shape.bounds), shape.area):
            pictures.append(chip.picture(0, size))
            owners.append(owner)
    rows = description.of_pictures(np.array(pictures)) if pictures else np.empty((0, 0))
    return Examples(rows, np.array(owners, int))


def sample_cells(description: Description, area: Area, count: int, job: Job) -> np.ndarray:
    """Rows from all over an area. Blocks are drawn until enough had valid pixels."""
    random, side, cell = np.random.default_rng(0), description.block, description.cell
    blocks, _ = _blocks_on(area.shape, description, _MOST_TRIED_BLOCKS, random)
    rows, pixels = [np.empty((0, description.depth), np.float32)], 0
    share = count * cell**2 / min(_SAMPLE_PIXELS, area.shape.area)
    for block in blocks:
        job.progress("Sampling the image", pixels / _SAMPLE_PIXELS)
        cells, valid = description.read(block)
        valid &= area.mask(Window(block.col_off, block.row_off, side, side))
        found = cells[valid.reshape(-1, cell, side // cell, cell).any((1, 3))]
        rows.append(random.permutation(found)[: int(np.ceil(len(found) * share))])
        if (pixels := pixels + int(valid.sum())) >= _SAMPLE_PIXELS:
            break
    return np.concatenate(rows)


def _thinned(kinds: np.ndarray, most: int, random: np.random.Generator) -> list[int]:
    """Each shape gives a row at least, so there may not be many more than ``most`` of them."""
    members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    count = min(2 * most // len(members) + 1, _MOST_LABELS)
    return [int(owner) for each in members for owner in random.permutation(each)[:count]]


def _blocks_on(
    shape: shapely.Geometry, description: Description, count: int, random: np.random.Generator
) -> tuple[list[Window], np.ndarray]:
    """Up to ``count`` blocks that hold some of a shape, in any order, and the share of each."""
    side, grid = description.block, description.frame.grid
    shape = shapely.intersection(shape, window_box(grid.window))
    if not shape.area:
        return [], np.empty(0)
    left, top, right, bottom = (np.array(shape.bounds) // side).astype(int)
    size = (bottom - top + 1, right - left + 1)
    tried = random.choice(np.prod(size), min(np.prod(size), _MOST_TRIED_BLOCKS), replace=False)
    down, across = np.unravel_index(tried, size)
    x, y = (left + across) * side, (top + down) * side
    boxes = shapely.box(x, y, x + side, y + side)
    shapely.prepare(shape)
    kept = np.flatnonzero(shapely.intersects(shape, boxes) & ~shapely.touches(shape, boxes))[:count]
    areas = shapely.area(shapely.intersection(shape, boxes[kept[: _ENOUGH_BLOCKS + 1]]))
    return [Window(int(x[n]), int(y[n]), side, side) for n in kept], areas / areas.sum()


def _pixels_of(mask: np.ndarray, shape: shapely.Geometry, block: Window) -> tuple[np.ndarray, ...]:
    """A shape too small to hold a pixel's centre still has the pixel that it lies on."""
    if not mask.any() and shape.area < 4:
        x, y = np.floor(shape.representative_point().coords[0]).astype(int) - block.flatten()[:2]
        if min(x, y) >= 0 and max(x, y) < len(mask):
            mask[y, x] = True
    return np.nonzero(mask)
