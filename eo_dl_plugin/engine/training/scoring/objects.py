"""Scores a detector."""

from __future__ import annotations

import cv2
import numpy as np
import shapely
from affine import Affine

from ...assessment.confusion import mean
from ...assessment.matching import COCO_OVERLAPS, COCO_RECALLS, Candidates, Curve
from ...imagery.filling import flat_gaps
from ...imagery.source import Pixels
from ...inference.objects.finder import distinct_objects, padding_color
from ...inference.objects.objects import Objects, box_polygons
from ...vectors.overlap import overlapping_pairs
from ..material.material import Material
from ..material.things import Things
from .runner import Runner
from .scores import MOST_EXAMPLES, Scores, as_picture
from .views import View, views

_LOWEST_SCORE = 0.05
_SURE = 0.3
_EXAMPLE_SIDE = 448
_TRUE_COLOR, _FOUND_COLOR = (86, 180, 233), (255, 170, 0)


def score_objects(runner: Runner, material: Material, part: int, most_pixels: float) -> Scores:
    classes = len(material.card.classes)
    truths = np.zeros(classes, int)
    examples: list[tuple[str, np.ndarray]] = []
    rows = [np.empty((0, 2 + len(COCO_OVERLAPS)))]
    for view in views(material, part, runner.rule, most_pixels):
        found = _find(runner, view)
        things = material.plates.things(view.plate)
        things = things.moved(Affine.translation(-view.window.col_off, -view.window.row_off))
        counted = things.centred_on(view.ground >= 0) & ~things.vague
        truths += np.bincount(things.kinds[counted], minlength=classes)
        outcomes = _outcomes(found, things, counted, view, runner.card.layout == "torchvision")
        rows.append(np.column_stack([found.scores, found.labels, outcomes]))
        if len(examples) < MOST_EXAMPLES and counted.any():
            sure = found.scores >= (runner.card.threshold or _SURE)
            shown = found.take(sure & np.isfinite(outcomes[:, 0]))
            picture = _example(as_picture(view.pixels, material.card), things.take(counted), shown)
            examples.append(("Labels in blue, the model in orange", picture))
    table = np.concatenate(rows)
    table = table[np.argsort(-table[:, 0], kind="stable")]
    precisions = np.full((classes, len(COCO_OVERLAPS)), np.nan)
    for kind in np.flatnonzero(truths):
        own = table[table[:, 1] == kind]
        curves = (_curve(own[:, 0], hits, truths[kind]) for hits in own[:, 2:].T)
        precisions[kind] = [curve.interpolated(COCO_RECALLS).mean() for curve in curves]
    threshold, f1 = _curve(table[:, 0], table[:, 2], truths.sum()).best()
    by_class = {"AP50": precisions[:, 0], "AP": precisions.mean(1)}
    figures = {name: mean(values) for name, values in by_class.items()} | {"Best F1": float(f1)}
    best = float(threshold) if np.isfinite(threshold) else None
    return Scores(figures, by_class, truths, "objects", threshold=best, examples=examples)


def _find(runner: Runner, view: View) -> Objects:
    """In order of falling score, with the labels' kinds."""
    valid = np.ones(view.ground.shape, bool)
    size = runner.rule.size_for(valid.shape)
    pixels = flat_gaps(Pixels(view.pixels, valid), size, padding_color(runner.card))
    outputs = runner.run(np.ascontiguousarray(pixels[None]))
    found = distinct_objects(runner.card, runner.model.decode(outputs, size, _LOWEST_SCORE), valid)
    found = Objects(found.geometry, found.scores, runner.kinds[found.labels], found.outlines)
    order = np.argsort(-found.scores, kind="stable")
    return found.take(order[found.labels[order] >= 0])


def _outcomes(
    found: Objects, things: Things, counted: np.ndarray, view: View, upright_model: bool
) -> np.ndarray:
    """For each object and overlap, 1 for a hit, 0 for a false alarm, and NaN if it is not scored.

    Where the label or the model knows no angle, the two are compared by their envelopes.
    """
    true = things.shapes if found.outlines else box_polygons(things.boxes)
    outer, true_outer = shapely.envelope(found.geometry), shapely.envelope(things.shapes)
    i, j, shared = overlapping_pairs(outer, true_outer)
    fit = shared / (shapely.area(outer[i]) + shapely.area(true_outer[j]) - shared)
    if found.outlines or not upright_model:
        one, other = found.geometry[i], shapely.make_valid(true[j])
        shared = shapely.area(shapely.intersection(one, other))
        exact = shared / (shapely.area(one) + shapely.area(other) - shared)
        fit = np.where(things.upright[j], np.maximum(fit, exact), exact)
    same = found.labels[i] == things.kinds[j]
    pairs = Candidates(i[same], j[same], fit[same], len(found), np.arange(len(found)))
    cols, rows = found.centres().astype(int).clip(0, np.array(view.ground.shape[::-1]) - 1).T
    alarm = np.where(view.ground[rows, cols] >= 0, 0, np.nan)
    hit = np.append(np.where(counted[pairs.true], 1, np.nan), 0)
    chosen = np.column_stack([pairs.match(least) for least in COCO_OVERLAPS])
    return np.where(chosen >= 0, hit[chosen], alarm[:, None])


def _curve(scores: np.ndarray, hits: np.ndarray, truths: int) -> Curve:
    scored = np.isfinite(hits)
    return Curve.of(scores[scored], hits[scored], truths)


def _example(picture: np.ndarray, things: Things, found: Objects) -> np.ndarray:
    for shapes, color in ((things.shapes, _TRUE_COLOR), (found.geometry, _FOUND_COLOR)):
        rings = shapely.get_rings(shapely.get_parts(shapes))
        lines = [np.rint(shapely.get_coordinates(ring) * 16 - 8).astype(np.int32) for ring in rings]
        cv2.polylines(picture, lines, True, color, 1, cv2.LINE_AA, 4)
    centre = things.boxes[len(things) // 2, 1::-1].astype(int)
    top, left = np.minimum(
        centre - _EXAMPLE_SIDE // 2, np.array(picture.shape[:2]) - _EXAMPLE_SIDE
    ).clip(0)
    return picture[top : top + _EXAMPLE_SIDE, left : left + _EXAMPLE_SIDE].copy()
