"""The eight ways to mirror and quarter-turn a picture without resampling it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from affine import Affine
from rasterio.windows import Window

from .grid import Grid


@dataclass(frozen=True)
class Turn:
    """Swaps rows and columns first, and then mirrors."""

    transpose: bool = False
    flip_y: bool = False
    flip_x: bool = False

    @staticmethod
    def to_north_up(grid: Grid) -> Turn:
        """The turn after which columns run most nearly east, and rows south."""
        a, b, _, d, e, _ = grid.transform[:6]
        transpose = abs(b * d) > abs(a * e)
        east, north = (b, d) if transpose else (a, e)
        return Turn(transpose, flip_y=north > 0, flip_x=east < 0)

    def apply(self, array: np.ndarray) -> np.ndarray:
        return self._mirror(array.swapaxes(-1, -2) if self.transpose else array)

    def undo(self, array: np.ndarray) -> np.ndarray:
        array = self._mirror(array)
        return array.swapaxes(-1, -2) if self.transpose else array

    def back(self, width: int, height: int) -> Affine:
        """From pixel coordinates in a turned picture of this size to those before the turn."""
        x_scale, x_shift = (-1, width) if self.flip_x else (1, 0)
        y_scale, y_shift = (-1, height) if self.flip_y else (1, 0)
        mirror = Affine(x_scale, 0, x_shift, 0, y_scale, y_shift)
        return Affine.permutation() @ mirror if self.transpose else mirror

    def grid(self, grid: Grid) -> Grid:
        size = (grid.height, grid.width) if self.transpose else (grid.width, grid.height)
        return Grid(*size, grid.transform @ self.back(*size), grid.crs)

    def undo_window(self, window: Window, turned: Grid) -> Window:
        col, row, width, height = window.flatten()
        col = turned.width - col - width if self.flip_x else col
        row = turned.height - row - height if self.flip_y else row
        return (
            Window(row, col, height, width) if self.transpose else Window(col, row, width, height)
        )

    def _mirror(self, array: np.ndarray) -> np.ndarray:
        return array[..., :: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


#: The four mirrorings, starting with none, and then the four that swap the axes.
TURNS = [Turn(*flags) for flags in product((False, True), repeat=3)]
