"""Areas and accuracies, with 95% intervals, from a stratified random sample.

These are the stratified and ratio estimators. Where the strata are the map's classes they equal
those of Olofsson et al. (2014), and they also hold for another map of the same ground, or part of
it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .confusion import ratio

_Z95 = 1.96


@dataclass(frozen=True)
class Margins:
    """Half of each 95% interval. All but ``overall`` have an item for each class."""

    overall: float
    users: np.ndarray
    producers: np.ndarray
    area: np.ndarray


class Design:
    """The points' strata, and the square metres that each point stands for.

    Args:
        stratum: Any value for each point that is the same within a stratum.
        weight: As drawn. It is scaled up here for the points of a stratum that are missing.
        stratum_area: For each point, the area of its whole stratum.
    """

    def __init__(self, stratum: np.ndarray, weight: np.ndarray, stratum_area: np.ndarray) -> None:
        self._stratum = np.unique(stratum, return_inverse=True)[1]
        self.sizes = np.bincount(self._stratum)
        self.weight = weight * stratum_area / self._sums(weight)[self._stratum]

    def margins(self, mapped: np.ndarray, true: np.ndarray, codes: list[int]) -> Margins:
        """Points whose mapped code is 0 are outside what is scored, but stay in the design."""
        inside, right = mapped > 0, mapped == true
        true = true * inside
        return Margins(
            self._ratio_margin(right, inside),
            np.array([self._ratio_margin(right & (mapped == c), mapped == c) for c in codes]),
            np.array([self._ratio_margin(right & (true == c), true == c) for c in codes]),
            np.array([self._total_margin(true == code) for code in codes]),
        )

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._stratum, values)

    def _total_margin(self, values: np.ndarray) -> float:
        means = self._sums(self.weight * values) / self._sums(self.weight)
        squares = self._sums((self.weight * (values - means[self._stratum])) ** 2)
        return _Z95 * float(np.sqrt(ratio(self.sizes * squares, self.sizes - 1).sum()))

    def _ratio_margin(self, top: np.ndarray, bottom: np.ndarray) -> float:
        total = self.weight @ bottom
        return self._total_margin(top - ratio(self.weight @ top, total) * bottom) / (
            total or np.nan
        )
