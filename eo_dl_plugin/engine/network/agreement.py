"""Whether a faster way of computing gives the same answers as fp32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..models.model import Model
from .traits import SPARSE_FLOOR

Outputs = Sequence[list[np.ndarray]]

_MIN_PIXEL_AGREEMENT = 0.995
_MIN_CLASS_IOU = 0.97
# A class's IoU means nothing on a few pixels, so this many may differ whatever its size.
_PIXEL_ALLOWANCE = 30
_MAX_SCORE_CHANGE = 0.05
_MAX_VALUE_CHANGE = 0.001


@dataclass(frozen=True)
class Verdict:
    """``telling`` is false when the samples held nothing on which to disagree."""

    agrees: bool
    telling: bool = True


def compare(
    model: Model, head: str, size: tuple[int, int], expected: Outputs, actual: Outputs
) -> Verdict:
    """``size`` is that of the windows that gave the outputs."""
    if model.card.task == "detect":
        return _compare_objects(model, size, expected, actual)
    first, second = ([outputs[0] for outputs in each] for each in (expected, actual))
    if model.card.task == "segment" and head == "values":
        first, second = ([values.argmax(1) for values in each] for each in (first, second))
    one, other = (np.concatenate([values.ravel() for values in each]) for each in (first, second))
    if model.card.task == "segment":
        return _compare_classes(one, other)
    change = np.abs(np.nan_to_num(one) - np.nan_to_num(other))
    if model.card.task == "classify":
        return Verdict(bool(change.max() <= _MAX_SCORE_CHANGE))
    return Verdict(bool(change.mean() <= _MAX_VALUE_CHANGE * np.ptp(np.nan_to_num(one))))


def _compare_classes(expected: np.ndarray, actual: np.ndarray) -> Verdict:
    """By IoU for each class, so that a rare one counts."""
    classes = int(max(expected.max(), actual.max())) + 1
    both = np.bincount(expected[expected == actual], minlength=classes)
    counts = np.bincount(expected, minlength=classes)
    either = counts + np.bincount(actual, minlength=classes) - both
    each_class = either - both <= np.maximum((1 - _MIN_CLASS_IOU) * either, _PIXEL_ALLOWANCE)
    agrees = each_class.all() and both.sum() >= _MIN_PIXEL_AGREEMENT * expected.size
    return Verdict(bool(agrees), telling=bool((counts > 1000).sum() > 1))


def _compare_objects(
    model: Model, size: tuple[int, int], expected: Outputs, actual: Outputs
) -> Verdict:
    """Each side's best boxes must have a twin on the other."""
    matches, best_score = [np.ones(0, bool)], 0.0
    for pair in zip(expected, actual, strict=True):
        found = [model.decode(outputs, size, SPARSE_FLOOR) for outputs in pair]
        for one, other in (found, found[::-1]):
            best = np.argsort(-one.scores)[:100]
            best = best[one.scores[best] > SPARSE_FLOOR + _MAX_SCORE_CHANGE]
            boxes = one.boxes[best, None, :4]
            allowed = np.maximum(0.05 * boxes[..., 2:].max(-1), 1)
            twins = np.abs(boxes - other.boxes[:, :4]).max(-1) <= allowed
            twins &= np.abs(one.scores[best, None] - other.scores) <= _MAX_SCORE_CHANGE
            twins &= one.labels[best, None] == other.labels
            matches.append(twins.any(1))
        best_score = max(best_score, float(found[0].scores.max(initial=0)))
    matched = np.concatenate(matches)
    return Verdict(bool((~matched).sum() <= 0.05 * matched.size), telling=best_score > 0.25)
