"""The 4-connected regions of a block, found from its runs of equal pixels, which are far fewer."""

from __future__ import annotations

import numpy as np

from ..vectors.graph import components


class Runs:
    """Regions are numbered from 0. The runs of code 0 are not joined to each other."""

    def __init__(self, codes: np.ndarray) -> None:
        self.pixels, self.flat = codes, codes.ravel()
        self.height, self.width = codes.shape
        #: Where a run starts.
        self.changes = np.ones(codes.shape, bool)
        np.not_equal(codes[:, 1:], codes[:, :-1], out=self.changes[:, 1:])
        self.starts = starts = np.flatnonzero(self.changes)
        self.lengths = np.diff(starts, append=codes.size)
        runs = np.flatnonzero(self.flat[starts])
        links = []
        # Of two runs that touch, one starts right above or below the other.
        for step in (-self.width, self.width):
            inside = runs[(starts[runs] + step >= 0) & (starts[runs] + step < codes.size)]
            joined = inside[self.flat[starts[inside] + step] == self.flat[starts[inside]]]
            links.append([joined, self._run_at(starts[joined] + step)])
        #: The region of each run.
        self.labels = components(len(starts), *np.concatenate(links, axis=1))
        #: The code of each region.
        self.codes = np.zeros(self.labels.max() + 1, np.int64)
        self.codes[self.labels] = self.flat[starts]

    def region_at(self, pixels: np.ndarray) -> np.ndarray:
        return self.labels[self._run_at(pixels)]

    def rim(self) -> list[np.ndarray]:
        """The regions along the top, left, bottom and right."""
        row, col = np.arange(self.width), np.arange(self.height) * self.width
        return [self.region_at(side) for side in (row, col, row + col[-1], col + row[-1])]

    def _run_at(self, pixels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, pixels, "right") - 1
