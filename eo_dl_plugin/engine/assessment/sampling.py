"""The ``samplepoints`` tool: a stratified random sample of a class map's pixels."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from ...tools import InputError, SamplePoints
from ..answers.codes import BLOCK, RasterCodes, pixel_areas, tally
from ..answers.legend import Legend, Side
from ..imagery.area import Area
from ..imagery.class_raster import open_classes
from ..imagery.grid import overlap
from ..imagery.ground import Ground
from ..job import Job
from ..vectors.layer import Layer
from ..vectors.writer import write_layer

#: A point's stratum, and the square metres of what it stands for, of its stratum and of them all.
DESIGN_FIELDS = ("stratum_id", "weight", "stratum_m2", "total_m2")
#: Left empty, for the true class.
REFERENCE_FIELD = "reference"


def sample_points(tool: SamplePoints, job: Job) -> dict[str, Any]:
    raster = open_classes(tool.input, job)
    grid, ground, area = raster.grid, Ground(raster.grid.crs), Area(raster.grid, tool.area)
    legend = Legend(Side.of_raster(raster), Side([]))
    source = RasterCodes(raster, legend, 0, job)
    windows = [part for block in grid.blocks(BLOCK) if (part := overlap(block, area.window))]

    def read(window: Window) -> np.ndarray:
        return source.read(window) * area.mask(window)

    tallies = np.array(
        [
            tally(read(window), pixel_areas(grid, ground, window), 256)
            for window in job.track("Counting", windows, len(windows))
        ]
    )
    pixels, areas = tallies[:, 0].astype(int), tallies[:, 1].sum(0)
    strata = legend.in_order(np.flatnonzero(areas))
    if not strata:
        raise InputError("INPUT holds only nodata there, so no points can be drawn.")
    sizes = np.zeros(256, int)
    sizes[strata] = allocate(pixels.sum(0)[strata], tool.count, tool.minimum)

    for code in strata:
        job.log(f"{legend.text(code)}: {sizes[code]:,} points for {areas[code]:,.0f} m²")

    random = np.random.default_rng(tool.seed)
    draws = _draw(pixels, sizes, random)
    found = []
    for block in job.track("Drawing", sorted(draws), len(draws)):
        window = windows[block]
        codes = read(window)
        cell_areas = np.broadcast_to(pixel_areas(grid, ground, window), codes.shape)
        for code, ranks in draws[block]:
            rows, cols = np.divmod(np.flatnonzero(codes == code)[ranks], window.width)
            x, y = grid.part(window).transform @ (cols + 0.5, rows + 0.5)
            found.append((shapely.points(x, y), codes[rows, cols], cell_areas[rows, cols]))

    # Shuffled, so that the order gives no class away and any first part is a fair sample.
    order = random.permutation(sizes.sum())
    points, codes, weight = (np.concatenate(part)[order] for part in zip(*found, strict=True))
    weight *= areas[codes] / np.bincount(codes, weight)[codes]
    ids = np.array([0, *(label.id for label in legend.labels)])[codes]
    design = ids, weight, areas[codes], np.full(len(order), areas[strata].sum())
    fields = {
        "point": np.arange(1, len(order) + 1),
        REFERENCE_FIELD: np.full(len(order), None),
        "stratum": legend.texts(codes),
        **dict(zip(DESIGN_FIELDS, design, strict=True)),
    }
    write_layer(job, tool.output, Layer(points, fields, grid.crs))
    if len(order) < tool.count:
        job.warn(f"The map has only {len(order):,} pixels, so each of them is a point.")
    return {"COUNT": len(order)}


def _draw(
    pixels: np.ndarray, sizes: np.ndarray, random: np.random.Generator
) -> dict[int, list[tuple[int, np.ndarray]]]:
    """By block, each code and which of its pixels there are drawn. ``pixels`` is blocks x codes."""
    draws: dict[int, list[tuple[int, np.ndarray]]] = {}
    for code in np.flatnonzero(sizes).tolist():
        ends = pixels[:, code].cumsum()
        ranks = np.sort(random.choice(ends[-1], sizes[code], replace=False))
        blocks, starts = np.unique(np.searchsorted(ends, ranks, "right"), return_index=True)
        for block, own in zip(blocks.tolist(), np.split(ranks, starts[1:]), strict=True):
            draws.setdefault(block, []).append((code, own - ends[block] + pixels[block, code]))
    return draws


def allocate(pixels: np.ndarray, count: int, minimum: int) -> np.ndarray:
    """Points for each stratum: by its size, but at least the minimum, and at most its pixels."""
    if count >= pixels.sum():
        return pixels
    if count < np.minimum(pixels, 2).sum():
        raise InputError(
            f"{count} points are too few for {len(pixels)} classes. Give a COUNT of at least "
            f"{2 * len(pixels)}, and better {50 * len(pixels)}."
        )
    floor = np.minimum(pixels, max(min(minimum, count // len(pixels)), 2))
    fixed = np.zeros(len(pixels), bool)
    while True:
        rate = (count - floor[fixed].sum()) / max(pixels[~fixed].sum(), 1)
        shares = np.where(fixed, floor, rate * pixels)
        if not (short := shares < floor).any():
            break
        fixed |= short
    sizes = np.floor(shares).astype(int)
    sizes[np.argsort(sizes - shares, kind="stable")[: count - sizes.sum()]] += 1
    return sizes
