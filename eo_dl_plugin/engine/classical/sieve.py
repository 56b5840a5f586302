"""Gives small regions to their neighbours, block by block, with sizes counted across blocks."""

from __future__ import annotations

import numpy as np
from rasterio.windows import Window

from ..vectors.graph import components
from .codes import Codes, with_margin
from .runs import Runs

#: How many pixels the large regions grow in one pass over the raster.
_GROWTH = 48


def sieve(codes: Codes, area: float) -> None:
    """Share each region under ``area`` square metres out among the nearest larger ones.

    One that nodata cuts off from them all stays as it is.
    """
    fewest = codes.pixels_in(area)
    if fewest <= 1:
        return
    rim_sizes, unfinished = _rim_sizes(codes), True

    def marked(window: Window) -> np.ndarray:
        runs = Runs(codes.read(window))
        sizes = np.bincount(runs.labels, runs.lengths)
        sizes[_on_rim(runs)] = rim_sizes.pop(window)
        signs = np.where(sizes < fewest, -1, 1).astype(np.int8)
        return runs.pixels * signs[runs.labels].repeat(runs.lengths).reshape(runs.pixels.shape)

    def grown(window: Window) -> np.ndarray:
        nonlocal unfinished
        outer, core = with_margin(codes.grid, window, _GROWTH)
        values, latest = _grow(codes.read(outer))
        unfinished |= bool(latest[core].any())
        return values[core]

    # While it waits for a new class, a small region's code is negative.
    codes.rewrite("Finding small regions", marked)
    while unfinished:
        unfinished = False
        codes.rewrite("Sieving", grown)
    codes.rewrite("Sieving", lambda window: np.abs(codes.read(window)))


def _on_rim(runs: Runs) -> np.ndarray:
    regions = np.unique(np.concatenate(runs.rim()))
    return regions[runs.codes[regions] != 0]


def _rim_sizes(codes: Codes) -> dict[Window, np.ndarray]:
    """For each block, the whole size of each region that reaches its edge."""
    windows, sizes, links = [], [], [np.empty((2, 0), int)]
    # The ids and codes along the edges that the next blocks will meet, by where those start.
    waiting: dict[tuple[str, int, int], np.ndarray] = {}
    count = 0
    for window in codes.windows("Measuring regions"):
        runs = Runs(codes.read(window))
        regions = _on_rim(runs)
        top, left, bottom, right = (
            np.stack([count + np.searchsorted(regions, side), runs.codes[side]])
            for side in runs.rim()
        )
        col, row, width, height = window.flatten()
        for edge, mine in (("top", top), ("left", left)):
            if (theirs := waiting.pop((edge, col, row), None)) is not None:
                pairs = np.stack([mine[0], theirs[0]])[:, (mine[1] == theirs[1]) & (mine[1] != 0)]
                links.append(pairs[:, np.diff(pairs, prepend=-1).any(0)])
        if row + height < codes.grid.height:
            waiting["top", col, row + height] = bottom
        if col + width < codes.grid.width:
            waiting["left", col + width, row] = right
        windows.append(window)
        sizes.append(np.bincount(runs.labels, runs.lengths)[regions])
        count += len(regions)
    wholes = components(count, *np.concatenate(links, axis=1))
    totals = np.bincount(wholes, np.concatenate(sizes))[wholes]
    return dict(zip(windows, np.split(totals, np.cumsum([*map(len, sizes)])[:-1]), strict=True))


def _grow(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grow positive codes into negative ones. Also gives the pixels that the last step took."""
    padded = np.pad(codes, 1)
    flat, width = padded.ravel(), padded.shape[1]
    around = np.array([-width, -1, 1, width, -width - 1, -width + 1, width - 1, width + 1])[:, None]
    front = np.flatnonzero(flat < 0)
    taken = front[:0]
    for _ in range(_GROWTH):
        taken = front[(flat[front + around[:4]] > 0).any(0)]
        if not len(taken):
            break
        neighbours = flat[taken + around]
        # Of the classes that share an edge with the pixel, the commonest all round it.
        votes = (neighbours[:4, None] == neighbours).sum(1, np.int8) * (neighbours[:4] > 0)
        flat[taken] = neighbours[votes.argmax(0), np.arange(len(taken))]
        front = (taken + around[:4]).ravel()
        front = np.unique(front[flat[front] < 0])
    latest = np.zeros(padded.shape, bool)
    latest.ravel()[taken] = True
    return padded[1:-1, 1:-1], latest[1:-1, 1:-1]
