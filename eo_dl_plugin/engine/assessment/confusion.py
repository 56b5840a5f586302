"""The figures that follow from a confusion matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


def ratio(top: Any, bottom: Any) -> Any:
    """NaN where there is nothing to divide by."""
    return np.divide(top, np.where(np.equal(bottom, 0), np.nan, bottom))


def mean(values: np.ndarray) -> float:
    """The mean of those that are not NaN."""
    return float(ratio(np.nansum(values), np.isfinite(values).sum()))


@dataclass(frozen=True)
class Confusion:
    """``matrix`` has a row for each class on the map, and a column for each in the reference."""

    matrix: np.ndarray

    @property
    def mapped(self) -> np.ndarray:
        return self.matrix.sum(1)

    @property
    def true(self) -> np.ndarray:
        return self.matrix.sum(0)

    @property
    def users(self) -> np.ndarray:
        return ratio(self.matrix.diagonal(), self.mapped)

    @property
    def producers(self) -> np.ndarray:
        return ratio(self.matrix.diagonal(), self.true)

    @property
    def f1(self) -> np.ndarray:
        return ratio(2 * self.matrix.diagonal(), self.mapped + self.true)

    @property
    def iou(self) -> np.ndarray:
        return ratio(self.matrix.diagonal(), self.mapped + self.true - self.matrix.diagonal())

    @property
    def overall(self) -> float:
        return float(self.matrix.trace() / self.matrix.sum())

    @property
    def kappa(self) -> float:
        total = self.matrix.sum()
        chance = (self.mapped / total) @ (self.true / total)
        return float(ratio(self.overall - chance, 1 - chance))
