"""Scores a class map pixel by pixel, against a raster or polygons."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from ...tools import AssessMap, InputError
from ..answers.codes import BLOCK, Codes, PolygonCodes, RasterCodes, cross_count
from ..answers.features import in_crs
from ..answers.legend import Label, Legend, Side, raster_legend
from ..imagery.area import Area
from ..imagery.class_raster import ClassRaster, open_classes
from ..imagery.grid import Grid, grown, overlap, slices, window_box
from ..imagery.ground import Ground
from ..imagery.painting import burn
from ..job import Job
from ..pipeline import overlapped
from ..vectors.layer import Layer
from .boundaries import boundary_f1, count_boundaries
from .report import Report
from .scores import MapScores, training_ground

_USUAL_REACH, _LONGEST_REACH = 2, 256


def score_against_raster(
    tool: AssessMap, raster: ClassRaster, job: Job, report: Report
) -> MapScores:
    reference = open_classes(tool.reference or "", job)
    legend = raster_legend(raster, reference, tool.match, tool.same_classes)
    truth = RasterCodes(reference, legend, 1, job, raster.grid)
    return _score(tool, raster, truth, legend, job, report)


def score_against_polygons(
    tool: AssessMap, raster: ClassRaster, polygons: Layer, job: Job, report: Report
) -> MapScores:
    grid = raster.grid
    side = Side.of_layer(polygons, tool.class_field, "REFERENCE", job)
    legend = Legend(Side.of_raster(raster, scan=True), side, tool.match, tool.same_classes)
    shapes = grid.wrapped(in_crs(polygons.geometry, polygons.crs, grid.crs, "REFERENCE"))
    on_map, codes = shapely.intersects(shapes, grid.footprint), legend.codes(1)
    if not on_map.any():
        raise no_overlap()
    background = legend.background()
    fill = background if tool.unlabelled == "auto" and background not in codes else None
    if tool.unlabelled == "background":
        fill = background or legend.code(0, Label(0))
    if not fill:
        report.fact("Ground outside the reference polygons is not scored.")
    else:
        report.fact(f"Ground outside the reference polygons counts as {legend.text(fill)}.")
        hull = shapely.convex_hull(shapely.geometrycollections(shapes[on_map]))
        if not tool.area and (share := hull.area / grid.footprint.area) < 0.5:
            report.warn(
                f"The reference spans {share:.0%} of the map. If the rest was never labelled, "
                "what is mapped there counts as wrong: give the labelled ground as AREA."
            )
    truth = PolygonCodes(shapes[on_map], codes[on_map], grid, fill or 0)
    return _score(tool, raster, truth, legend, job, report)


def _score(
    tool: AssessMap, raster: ClassRaster, truth: Codes, legend: Legend, job: Job, report: Report
) -> MapScores:
    grid, area = raster.grid, Area(raster.grid, tool.area)
    reach = _reach(tool.tolerance, grid)
    report.fact(f"An outline counts as right within {max(reach)} pixels.")
    mapped = RasterCodes(raster, legend, 0, job)
    training = training_ground(raster.file.dataset.tags(), grid.crs)
    trained = grid.to_pixels(training) if training is not None else None
    totals: list[Any] = [np.zeros((256, 256), int), np.zeros((2, 2, 256), int), 0]

    def blocks() -> Iterator[tuple]:
        for block in job.track("Scoring", grid.blocks(BLOCK), grid.block_count(BLOCK)):
            window = overlap(grown(block, max(reach) + 1), grid.window)
            if not window or not area.shape.intersects(window_box(block)):
                continue
            second = truth.read(window)
            if area.limited:
                second *= area.mask(window)
            if second.any():
                known = None if trained is None else burn(trained, block)
                yield mapped.read(window), second, slices(block, window), reach, known

    # Counting takes about twice as long as reading, which this thread does.
    for counted in overlapped(blocks(), lambda block: _count(*block), 1):
        totals = [total + more for total, more in zip(totals, counted, strict=True)]
    counts, outlines, on_training = totals
    counts[0, 0] = 0
    if not counts.any():
        raise no_overlap()
    codes = legend.in_order(np.flatnonzero(counts.sum(0) + counts.sum(1)))
    share = None if training is None else on_training / counts.sum()
    matrix = counts[np.ix_(codes, codes)]
    return MapScores(legend, codes, "pixels", matrix, share, boundary_f1(outlines)[codes])


def _count(
    first: np.ndarray, second: np.ndarray, core: Any, reach: tuple[int, int], known: Any
) -> tuple[np.ndarray, np.ndarray, int]:
    first, second = first * (second > 0).view(np.uint8), second * (first > 0).view(np.uint8)
    counts = cross_count(first[core], second[core])
    codes = np.flatnonzero((counts.sum(0) + counts.sum(1))[1:]) + 1
    on_training = 0 if known is None else int(np.count_nonzero(first[core] * known))
    return counts, count_boundaries(first, second, core, reach, codes), on_training


def _reach(tolerance: float | None, grid: Grid) -> tuple[int, int]:
    if tolerance is None:
        return _USUAL_REACH, _USUAL_REACH
    width, height = Ground(grid.crs).pixel_size(grid)
    reach = round(tolerance / height), round(tolerance / width)
    if max(reach) > _LONGEST_REACH:
        raise InputError(
            f"TOLERANCE is more than {_LONGEST_REACH} pixels. Give at most "
            f"{_LONGEST_REACH * min(width, height):.3g} m."
        )
    return reach


def no_overlap() -> InputError:
    return InputError(
        "INPUT and REFERENCE share no classified ground. Check that both have the right CRS, and "
        "that AREA, if given, covers some of both."
    )
