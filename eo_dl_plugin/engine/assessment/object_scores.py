"""Reads found and true objects, and works out which are hits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ...tools import AssessObjects, InputError
from ..answers.features import (
    POINTS,
    POLYGONS,
    are_points,
    centres,
    feature_ids,
    find_field,
    in_crs,
    name_features,
    near_pairs,
    numbers,
    read_features,
    read_polygons,
)
from ..answers.legend import Side, listed, object_legend
from ..answers.observed import in_area, observed_ground, share_inside
from ..answers.pieces import shared_areas
from ..imagery.ground import Ground
from ..job import Job
from ..vectors.layer import Layer, read_metadata
from .matching import Candidates, Curve
from .report import Report
from .scores import training_ground


@dataclass
class Objects:
    """``inside`` says which have their centre on the ground that is scored."""

    geometry: np.ndarray
    codes: np.ndarray
    ids: np.ndarray
    inside: np.ndarray


@dataclass
class Outcome:
    """For each found object, its true one or -1, how well they fit, and whether it is scored."""

    partner: np.ndarray
    fit: np.ndarray
    counted: np.ndarray


class ObjectComparison:
    """Both layers in one CRS, with the found objects in order of falling score."""

    def __init__(self, tool: AssessObjects, job: Job, report: Report) -> None:
        found = read_features(tool.input, "INPUT", job, (POLYGONS, POINTS))
        true = read_features(tool.reference, "REFERENCE", job, (POLYGONS, POINTS))
        self.crs = found.crs if len(found) and found.crs else true.crs
        scores = _scores(found, tool, report)
        self.ranked = scores is not None
        self.scores = np.ones(len(found)) if scores is None else scores
        self.legend = object_legend(
            Side.of_layer(found, tool.input_field, "INPUT", job),
            Side.of_layer(true, tool.class_field, "REFERENCE", job),
            tool.match,
            tool.same_classes,
        )
        codes = self.legend.codes(0), self.legend.codes(1)
        if unknown := self.legend.unknown(tool.classes):
            raise InputError(
                f"CLASSES names {', '.join(unknown)}, but the layers have only "
                f"{listed(self.legend.labels) or 'no classes'}."
            )
        chosen = self.legend.chosen(tool.classes)
        order = np.argsort(-self.scores, kind="stable")
        order = order[chosen[codes[0][order]]]
        self.scores = self.scores[order]
        self._observed = observed_ground(tool.observed, tool.input, found.crs, self.crs, job)
        self._area = read_polygons(tool.area, "AREA", job) if tool.area else None
        self.found = self._objects(found, codes[0], order, "INPUT")
        self.true = self._objects(true, codes[1], chosen[codes[1]], "REFERENCE")
        if len(true) and not self.true.inside.any() and not self.found.inside.any():
            raise InputError(
                "No object lies on the ground to be scored. Check AREA, and each layer's CRS."
            )
        if len(true) and not self.true.inside.any():
            report.warn("No reference object lies on the ground that is scored. Check its CRS.")
        elif outside := np.sum(~self.true.inside):
            report.fact(f"{outside:,} reference objects lie outside the ground that is scored.")
        self.by_points = are_points(self.found.geometry) or are_points(self.true.geometry)
        self._candidates = self._pair(tool.distance)
        self.least = -np.inf if self.by_points else tool.iou
        self.training_share = self._training_share(tool.input)

    def match(self, least: float, second_choices: bool = True) -> Outcome:
        """A pair across the edge of the scored ground goes where its true object lies."""
        pairs = self._candidates.match(least, second_choices)
        partner = np.r_[self._candidates.true, -1][pairs]
        counted = np.where(pairs >= 0, np.r_[self.true.inside, False][partner], self.found.inside)
        return Outcome(partner, np.r_[self._candidates.fit, np.nan][pairs], counted)

    def curve(self, outcome: Outcome, code: int | None = None) -> Curve:
        rows, truths = outcome.counted, self.true.inside
        if code is not None:
            rows, truths = rows & (self.found.codes == code), truths & (self.true.codes == code)
        curve = Curve.of(self.scores[rows], outcome.partner[rows] >= 0, truths.sum())
        return curve if self.ranked else curve.steps()

    def _objects(self, layer: Layer, codes: np.ndarray, rows: np.ndarray, name: str) -> Objects:
        geometry = in_crs(layer.geometry[rows], layer.crs, self.crs, name)
        inside = np.ones(len(geometry), bool)
        if self._observed is not None:
            inside &= shapely.intersects(self._observed, centres(geometry))
        if self._area is not None:
            inside &= in_area(centres(geometry), self.crs, self._area)
        return Objects(geometry, codes[rows], feature_ids(layer)[rows], inside)

    def _pair(self, distance: float | None) -> Candidates:
        found, true = self.found.geometry, self.true.geometry
        if self.by_points:
            i, j, apart = near_pairs(found, true, distance, Ground(self.crs))
            fit = -apart
        else:
            i, j, shared = shared_areas(found, true)
            fit = shared / (shapely.area(found)[i] + shapely.area(true)[j] - shared)
        same = self.found.codes[i] == self.true.codes[j]
        rank = np.arange(len(found)) if self.ranked else None
        return Candidates(i[same], j[same], fit[same], len(found), rank)

    def _training_share(self, source: str) -> float | None:
        training = training_ground(read_metadata(source), self.crs)
        if training is None or not self.true.inside.any():
            return None
        return float(share_inside(centres(self.true.geometry[self.true.inside]), training).mean())


def _scores(found: Layer, tool: AssessObjects, report: Report) -> np.ndarray | None:
    field = find_field(found, tool.score_field, ["score", "confidence", "conf"], "INPUT")
    scores = numbers(found, field) if field else np.full(len(found), np.nan)
    missing = ~np.isfinite(scores)
    if len(found) and missing.all():
        if tool.confidence is not None:
            raise InputError("CONFIDENCE needs scores, and INPUT has none. Name a SCORE_FIELD.")
        report.warn("The objects have no scores, so average precision rests on a single point.")
        return None
    if missing.any():
        report.warn(f"INPUT has no {field} at {name_features(found, missing)}. These rank last.")
        scores[missing] = min(0, scores[~missing].min())
    return scores
