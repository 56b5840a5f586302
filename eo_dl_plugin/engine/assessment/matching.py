"""Pairs found objects with true ones, and ranks the outcome, as COCO and Pascal VOC do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..answers.features import best_of_each
from .confusion import ratio

COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
COCO_RECALLS = np.linspace(0, 1, 101)
VOC_RECALLS = np.arange(11) / 10
#: Map coordinates are large, so an overlap of exactly a half may come out just under it.
_ROUNDING = 1e-7


class Candidates:
    """Pairs of a found and a true object of one class. ``fit`` is higher for a better pair.

    Found objects choose in order of ``rank``. Without ranks, the best pairs go first.
    """

    def __init__(
        self,
        found: np.ndarray,
        true: np.ndarray,
        fit: np.ndarray,
        size: int,
        rank: np.ndarray | None,
    ) -> None:
        order = np.lexsort((-true, -fit) if rank is None else (-true, -fit, rank[found]))
        self.found, self.true, self.fit = found[order], true[order], fit[order]
        self._size = size

    def match(self, least: float, second_choices: bool = True) -> np.ndarray:
        """For each found object, the index of its pair, or -1.

        COCO lets an object whose best partner is taken have its next best, and VOC does not.
        """
        pairs = np.flatnonzero(self.fit >= least - _ROUNDING)
        if not second_choices:
            pairs = pairs[np.sort(best_of_each(self.found[pairs], self.fit[pairs]))]
        chosen, taken = [-1] * self._size, set()
        for pair, found, true in zip(
            pairs.tolist(), self.found[pairs].tolist(), self.true[pairs].tolist(), strict=True
        ):
            if chosen[found] < 0 and true not in taken:
                chosen[found] = pair
                taken.add(true)
        return np.array(chosen, int)


@dataclass(frozen=True)
class Curve:
    """Precision and recall as the confidence falls through each score."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @staticmethod
    def of(scores: np.ndarray, hits: np.ndarray, truths: int) -> Curve:
        """``scores`` fall, and ``hits`` says which of those objects are right."""
        right = np.cumsum(hits)
        return Curve(scores, right / np.arange(1, len(hits) + 1), right / max(truths, 1))

    def steps(self) -> Curve:
        """Only the points that a threshold can reach, which cannot part equal scores."""
        last = np.diff(self.scores, append=-np.inf) != 0
        return Curve(self.scores[last], self.precision[last], self.recall[last])

    @property
    def f1(self) -> np.ndarray:
        return np.nan_to_num(ratio(2 * self.precision * self.recall, self.precision + self.recall))

    def best(self) -> tuple[float, float]:
        """The confidence with the highest F1, and that F1."""
        steps = self.steps()
        if not steps.f1.any():
            return np.nan, np.nan
        return steps.scores[steps.f1.argmax()], steps.f1.max()

    def interpolated(self, recalls: np.ndarray) -> np.ndarray:
        """The highest precision at each recall or beyond. Its mean is the average precision."""
        envelope = np.maximum.accumulate(np.r_[self.precision, 0][::-1])[::-1]
        return envelope[np.searchsorted(self.recall, recalls)]
