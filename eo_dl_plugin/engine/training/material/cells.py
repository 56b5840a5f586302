"""The labelled ground as squares, each with how much of every class it holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.windows import Window
from scipy import sparse

from ...imagery.grid import slices
from .plates import Plate, Plates

_SIDES = (256, 128, 64, 32)
# Cells shrink until there are enough, in all and of each class, or else plenty.
_ENOUGH, _ENOUGH_FOR_A_CLASS, _PLENTY = 40, 12, 500


@dataclass
class Cells:
    """In the order of their plates.

    Attributes:
        windows: Rows of column, row, width and height in the plate.
        labelled: The same for the bounds of each cell's labelled ground.
        amounts: Cells x classes, in pixels, objects or pictures.
    """

    plates: np.ndarray
    windows: np.ndarray
    labelled: np.ndarray
    amounts: sparse.csr_array

    def __len__(self) -> int:
        return len(self.plates)

    def window(self, cell: int) -> Window:
        return Window(*self.windows[cell].tolist())

    def of_plate(self, plate: int) -> np.ndarray:
        return np.arange(*np.searchsorted(self.plates, [plate, plate + 1]))


def survey(plates: Plates, classes: int) -> Cells:
    for side in _SIDES:
        places, kinds, amounts = [], [], []
        for number, plate in enumerate(plates.all):
            for window, labelled, counts in _cells(plates, plate, side):
                places.append((number, *window.flatten(), *labelled.flatten()))
                kinds.append(np.flatnonzero(counts))
                amounts.append(counts[kinds[-1]])
        table = np.array(places, np.int32).reshape(-1, 9)
        starts = np.cumsum([0, *map(len, kinds)])
        parts = np.concatenate([[], *amounts]), np.concatenate([[], *kinds]).astype(int), starts
        held = sparse.csr_array(parts, (len(table), classes))
        rarest = np.bincount(parts[1], minlength=classes).min()
        enough = rarest >= _ENOUGH_FOR_A_CLASS and len(table) >= _ENOUGH
        if enough or len(table) > _PLENTY or not plates.all[0].ground:
            break
    return Cells(table[:, 0], table[:, 1:5], table[:, 5:], held)


def _cells(plates: Plates, plate: Plate, side: int) -> Iterator[tuple[Window, Window, np.ndarray]]:
    whole = plate.grid.window
    if plate.ground is None:
        yield whole, whole, np.bincount(plates.tags(plate), minlength=1)
        return
    ground = plates.ground(plate)
    if plate.things:
        things = plates.things(plate)
        things = things.take(things.centred_on(ground >= 0) & ~things.vague)
        cols, rows = things.boxes[:, :2].T // side * side
    for window in plate.grid.blocks(side):
        kinds = ground[slices(window, whole)]
        known = kinds >= 0
        left, top, width, height = cv2.boundingRect(known.view(np.uint8))
        if width:
            if plate.things:
                here = things.kinds[(cols == window.col_off) & (rows == window.row_off)]
            counts = np.bincount(here if plate.things else kinds[known])
            yield window, Window(window.col_off + left, window.row_off + top, width, height), counts
