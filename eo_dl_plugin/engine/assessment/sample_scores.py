"""Scores a map at points, and classified features one by one."""

from __future__ import annotations

from itertools import count, takewhile
from typing import Any

import numpy as np
import shapely

from ...tools import AssessMap, InputError
from ..answers.codes import RasterCodes, values_at
from ..answers.features import (
    POINTS,
    POLYGONS,
    are_points,
    best_of_each,
    centres,
    find_field,
    in_crs,
    name_features,
    near_pairs,
    numbers,
    pick,
    read_features,
    read_polygons,
)
from ..answers.legend import Legend, Side
from ..answers.observed import in_area, share_inside
from ..answers.pieces import shared_areas
from ..answers.zonal import tally_pixels, zones_of
from ..imagery.class_raster import ClassRaster, open_classes
from ..imagery.ground import Ground
from ..job import Job
from ..vectors.layer import Layer, read_metadata
from .estimates import Design
from .pixel_scores import no_overlap
from .report import Report
from .sampling import DESIGN_FIELDS, REFERENCE_FIELD
from .scores import MapScores, training_ground


def score_at_points(
    tool: AssessMap, raster: ClassRaster, points: Layer, job: Job, report: Report
) -> MapScores:
    grid = raster.grid
    side = _truth_of(points, tool, job)
    legend = Legend(Side.of_raster(raster, scan=True), side, tool.match, tool.same_classes)
    places, rows = _single_points(points, grid.crs)
    places = grid.wrapped(places)
    mapped = values_at(RasterCodes(raster, legend, 0, job), grid, places)
    training = training_ground(raster.file.dataset.tags(), grid.crs)
    sample = _Sample(tool, legend, places, grid.crs, training, job, report)
    return sample.score("points", [mapped], legend.codes(1)[rows], points.take(rows))


def score_features(tool: AssessMap, reference: Any, job: Job, report: Report) -> MapScores:
    """``reference`` is a layer, a raster's source, or ``None`` for a field of the features."""
    features = read_features(tool.input, "INPUT", job, (POLYGONS, POINTS))
    field = find_field(features, tool.input_field, ["class", "class_id"], "INPUT")
    if not len(features):
        raise InputError("INPUT is empty, so there is nothing to score.")
    if field is None:
        raise InputError("INPUT has no field class. Name its class field in INPUT_FIELD.")
    side, geometry, crs = Side.of_field(features, field), features.geometry, features.crs
    unit, rows, places, points = "features", np.arange(len(features)), centres(geometry), None
    if reference is None:
        legend = Legend(side, _own_truth(features, field, tool, job), tool.match, tool.same_classes)
        true = legend.codes(1)
    elif not isinstance(reference, Layer):
        raster = open_classes(reference, job)
        legend = Legend(side, Side.of_raster(raster, scan=True), tool.match, tool.same_classes)
        true = _from_raster(features, raster, legend, job)
    else:
        legend = Legend(side, _truth_of(reference, tool, job), tool.match, tool.same_classes)
        if are_points(reference.geometry) and not are_points(geometry):
            places, owners = _single_points(reference, crs)
            unit, points, true = "points", reference.take(owners), legend.codes(1)[owners]
            rows = _holders(places, geometry)
        else:
            shapes = in_crs(reference.geometry, reference.crs, crs, "REFERENCE")
            true = _from_shapes(geometry, shapes, legend.codes(1), Ground(crs))
    runners_up = takewhile(features.fields.__contains__, (f"{field}_{rank}" for rank in count(2)))
    ranked = [
        np.r_[legend.codes(0, Side.of_field(features, name)), 0][rows]
        for name in (field, *runners_up)
    ]
    training = training_ground(read_metadata(str(tool.input)), crs)
    return _Sample(tool, legend, places, crs, training, job, report).score(
        unit, ranked, true, points
    )


class _Sample:
    """Places with one true class each."""

    def __init__(
        self,
        tool: AssessMap,
        legend: Legend,
        places: np.ndarray,
        crs: Any,
        training: Any,
        job: Job,
        report: Report,
    ) -> None:
        self._legend, self._report = legend, report
        self._inside = np.ones(len(places), bool)
        if tool.area:
            self._inside = in_area(places, crs, read_polygons(tool.area, "AREA", job))
        self._trained = None if training is None else share_inside(places, training)

    def score(
        self, unit: str, ranked: list[np.ndarray], true: np.ndarray, points: Layer | None
    ) -> MapScores:
        """``ranked`` holds the mapped codes, then those of the runners-up."""
        mapped = ranked[0] * self._inside
        used = (mapped > 0) & (true > 0)
        if not used.any():
            raise no_overlap()
        if left_out := np.sum(self._inside & ~used):
            self._report.warn(
                f"{left_out:,} of {self._inside.sum():,} {unit} are left out, as they have no "
                "class on the map or none in the reference."
            )
        codes = self._legend.in_order(np.r_[mapped[used], true[used]])

        def matrix(weights: np.ndarray | None) -> np.ndarray:
            cells = np.bincount(mapped[used] * 256 + true[used], weights, 1 << 16)
            return cells.reshape(256, 256)[np.ix_(codes, codes)]

        share = None if self._trained is None else self._trained[used].mean()
        scores = MapScores(self._legend, codes, unit, matrix(None), share)
        weights = None
        if points is not None and _is_stratified(points):
            design = self._design(points, true > 0)
            weights = design.weight[used[true > 0]]
            scores.areas = matrix(weights)
            scores.margins = design.margins(mapped[true > 0], true[true > 0], codes)
        if len(ranked) > 1:
            right = np.logical_or.accumulate(np.array(ranked)[:, used] == true[used])
            scores.top_k = np.average(right, 1, weights).tolist()
        return scores

    def _design(self, points: Layer, labelled: np.ndarray) -> Design:
        stratum, weight, area, total = values = np.array(
            [numbers(points, f) for f in DESIGN_FIELDS]
        )
        if (broken := ~np.isfinite(values).all(0) | (weight <= 0)).any():
            raise InputError(
                f"REFERENCE has no weight or stratum at {name_features(points, broken)}. Points "
                "that were not drawn at random cannot be weighted: remove them."
            )
        stratum, weight, area = stratum[labelled], weight[labelled], area[labelled]
        design = Design(stratum, weight, area)
        if (covered := design.weight.sum() / total.max()) < 1 - 1e-6:
            self._report.warn(
                f"A stratum has no labelled point, so the estimates cover {covered:.1%} of the map."
            )
        if design.sizes.min() < 2:
            self._report.warn("A stratum has one labelled point, too few for any interval.")
        self._report.fact("The figures are weighted by the area that each point stands for.")
        return design


def _is_stratified(points: Layer) -> bool:
    return all(field in points.fields for field in DESIGN_FIELDS)


def _truth_of(reference: Layer, tool: AssessMap, job: Job) -> Side:
    usual = REFERENCE_FIELD if _is_stratified(reference) else "class"
    if find_field(reference, tool.class_field, [usual, "class_id"], "REFERENCE") is None:
        raise InputError(
            "REFERENCE has no field class. Name the field with the true class in CLASS_FIELD: "
            f"{', '.join(reference.fields) or 'it has none'}."
        )
    return Side.of_layer(reference, tool.class_field, "REFERENCE", job, usual)


def _own_truth(features: Layer, mapped_field: str, tool: AssessMap, job: Job) -> Side:
    field = find_field(features, tool.class_field, ["in_class", REFERENCE_FIELD], "INPUT")
    if field in (None, mapped_field):
        raise InputError(
            f"The features' {mapped_field} has nothing to be compared with. Give a REFERENCE, or "
            "name their field with the true class in CLASS_FIELD."
        )
    return Side.of_layer(features, field, "INPUT", job)


def _single_points(points: Layer, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each point of the layer in ``crs``, and the feature that it is part of."""
    parts, rows = shapely.get_parts(points.geometry, return_index=True)
    return in_crs(parts, points.crs, crs, "REFERENCE"), rows


def _holders(points: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """For each point the smallest polygon that holds it, or -1."""
    polygon, point = zones_of(points, polygons)
    best = best_of_each(point, -shapely.area(polygons[polygon]))
    holders = np.full(len(points), -1)
    holders[point[best]] = polygon[best]
    return holders


def _from_shapes(
    geometry: np.ndarray, shapes: np.ndarray, codes: np.ndarray, ground: Ground
) -> np.ndarray:
    if are_points(shapes):  # The same points, give or take a reprojection.
        i, j, apart = near_pairs(geometry, shapes, 0.5, ground)
        best = best_of_each(i, -apart)
        return _majority(i[best], codes[j[best]], np.ones(len(best)), len(geometry))
    if are_points(geometry):
        return np.ma.filled(pick(codes, _holders(centres(geometry), shapes)), 0)
    i, j, shared = shared_areas(geometry, shapes)
    # A neighbour's sliver says nothing about a feature.
    real = shared > 0.01 * np.minimum(shapely.area(geometry[i]), shapely.area(shapes[j]))
    return _majority(i[real], codes[j[real]], shared[real], len(geometry))


def _from_raster(features: Layer, raster: ClassRaster, legend: Legend, job: Job) -> np.ndarray:
    source, grid = RasterCodes(raster, legend, 1, job), raster.grid
    shapes = grid.wrapped(in_crs(features.geometry, features.crs, grid.crs, "INPUT"))
    true = np.zeros(len(shapes), int)
    if not are_points(shapes):
        tally = tally_pixels(source, grid, shapes, job)
        true = _majority(tally.zone, tally.code, tally.count, len(shapes))
    true[true == 0] = values_at(source, grid, centres(shapes[true == 0]))
    return true


def _majority(owner: np.ndarray, code: np.ndarray, amount: np.ndarray, size: int) -> np.ndarray:
    """For each owner the code of which it has most, or 0."""
    keys, rows = np.unique((owner * 256 + code)[code > 0], return_inverse=True)
    best = keys[best_of_each(keys // 256, np.bincount(rows, amount[code > 0]))]
    majority = np.zeros(size, int)
    majority[best // 256] = best % 256
    return majority
