"""How far an int8 model gives the float model's answers, in all and for each class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ..assessment.confusion import Confusion, ratio
from ..inference.objects.finder import USUAL_CONFIDENCE, distinct_objects
from ..models.model import Model
from ..vectors.overlap import overlapping_pairs

Outputs = Sequence[list[np.ndarray]]

#: An object this near the confidence may fall on either side of it.
_SCORE_SLACK = 0.08
#: A class may be this many times further from agreeing than the whole, as its edges weigh more.
_CLASS_ALLOWANCE = 8
# With fewer pixels, pictures or objects than this, a class's agreement means nothing.
_ENOUGH = {"segment": 3000, "classify": 30, "detect": 30}


@dataclass(frozen=True)
class Agreement:
    """``by_class`` is NaN for a class that hardly occurs."""

    whole: float
    by_class: np.ndarray

    def reaches(self, wanted: float) -> bool:
        lowest = 1 - _CLASS_ALLOWANCE * (1 - wanted)
        return self.whole >= wanted and not (self.by_class < lowest).any()


def agreement(model: Model, size: tuple[int, int], expected: Outputs, actual: Outputs) -> Agreement:
    """Pixels or pictures with the same class, objects with a twin, or 1 less the relative error."""
    task, classes = model.card.task, len(model.card.classes)
    if task == "detect":
        return _of_objects(model, size, expected, actual)
    one, other = (np.concatenate([each[0] for each in side]) for side in (expected, actual))
    if task not in _ENOUGH:
        spread = np.ptp(np.percentile(one, (1, 99))) or 1
        return Agreement(float(1 - np.abs(one - other).mean() / spread), np.zeros(0))
    pairs = (one.argmax(1) * classes + other.argmax(1)).ravel()
    confusion = Confusion(np.bincount(pairs, minlength=classes**2).reshape(classes, classes))
    enough = np.maximum(confusion.mapped, confusion.true) >= _ENOUGH[task]
    return Agreement(confusion.overall, np.where(enough, confusion.iou, np.nan))


def _of_objects(
    model: Model, size: tuple[int, int], expected: Outputs, actual: Outputs
) -> Agreement:
    cut, valid = model.card.threshold or USUAL_CONFIDENCE, np.ones(size, bool)
    sure, twinned = np.zeros((2, len(model.card.classes)))
    for pair in zip(expected, actual, strict=True):
        decoded = (model.decode(outputs, size, max(cut - _SCORE_SLACK, 0.01)) for outputs in pair)
        one, other = (distinct_objects(model.card, each, valid) for each in decoded)
        i, j, shared = overlapping_pairs(one.geometry, other.geometry)
        both = shapely.area(one.geometry[i]) + shapely.area(other.geometry[j])
        twins = (shared > 0.5 * (both - shared)) & (one.labels[i] == other.labels[j])
        for side, rows in ((one, i[twins]), (other, j[twins])):
            counted = np.flatnonzero(side.scores >= cut + _SCORE_SLACK)
            np.add.at(sure, side.labels[counted], 1)
            np.add.at(twinned, side.labels[np.intersect1d(counted, rows)], 1)
    by_class = np.where(sure >= _ENOUGH["detect"], ratio(twinned, sure), np.nan)
    return Agreement(float(ratio(twinned.sum(), sure.sum())), by_class)
