"""Windows of an image with their labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from ..imagery.frame import Frame
from ..imagery.grid import Grid, apply_affine, overlap, slices, window_box
from .labelled_ground import LabelledGround
from .labels import Labels
from .outlines import outlines

#: What a chip's edge leaves of an object, if under this many pixels, cannot be recognised.
_LEAST_FRAGMENT = 4


@dataclass(frozen=True)
class Seen:
    """The part of a label that a chip shows, in the chip's pixels.

    Attributes:
        kind: The index of its class.
        share: How much of the label that is.
        whole: All of the label.
    """

    shape: shapely.Geometry
    kind: int
    share: float
    whole: shapely.Geometry

    @property
    def corners(self) -> np.ndarray:
        """Its rotated box, clockwise on screen, at the angle of the whole label."""
        first, second = shapely.get_coordinates(shapely.oriented_envelope(self.whole))[:2]
        x, y = (second - first) / np.hypot(*(second - first))
        axes = np.array([[x, y], [-y, x]])
        points = shapely.get_coordinates(self.shape) @ axes.T
        (left, top), (right, bottom) = points.min(0), points.max(0)
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) @ axes
        return np.roll(corners, -corners.sum(1).argmin(), axis=0)


@dataclass(frozen=True)
class Chip:
    """``valid`` is where the image has data, and ``known`` where it is also labelled ground."""

    window: Window
    grid: Grid
    data: np.ndarray
    valid: np.ndarray
    known: np.ndarray


class ChipReader:
    def __init__(
        self, frame: Frame, bands: Sequence[int], labels: Labels, ground: LabelledGround
    ) -> None:
        self.labels, self._frame, self._bands, self._ground = labels, frame, bands, ground

    def read(self, window: Window) -> Chip:
        """What lies past the image's edge is nodata."""
        grid = self._frame.grid
        inside = overlap(window, grid.window) or window
        pixels = self._frame.read(inside, self._bands)
        data = np.zeros((len(self._bands), window.height, window.width), pixels.data.dtype)
        valid = np.zeros(data.shape[1:], bool)
        data[slices(inside, window)], valid[slices(inside, window)] = pixels.data, pixels.valid
        return Chip(window, grid.part(window), data, valid, valid & self._ground.mask(window))

    def mask(self, chip: Chip) -> np.ndarray:
        """Each pixel's index in the classes, or -1 where it teaches nothing."""
        return np.where(chip.known, self.labels.paint(chip.window).clip(0), -1)

    def objects(self, chip: Chip) -> list[Seen]:
        """The labels, cut to the chip's valid and labelled ground, less any of background."""
        rows = self.labels.within(chip.window)
        rows = rows[self.labels.kinds[rows] > 0]
        if not len(rows):
            return []
        wholes = self.labels.shapes[rows]
        parts = shapely.intersection(wholes, self._view(chip))
        areas = shapely.area(parts)
        shares = areas / shapely.area(wholes)
        move = Affine.translation(-chip.window.col_off, -chip.window.row_off)
        parts, wholes = apply_affine(move, parts), apply_affine(move, wholes)
        return [
            Seen(_polygons(parts[n]), int(self.labels.kinds[rows[n]]), shares[n], wholes[n])
            for n in np.flatnonzero((areas >= _LEAST_FRAGMENT) | (shares >= 0.5))
        ]

    def _view(self, chip: Chip) -> shapely.Geometry:
        window = chip.window
        view = self._ground.shape(window) if self._ground.cuts_labels else window_box(window)
        if chip.valid.all():
            return view
        imaged = outlines(chip.valid, window.col_off, window.row_off)
        return shapely.intersection(view, shapely.union_all(imaged))


def _polygons(shape: shapely.Geometry) -> shapely.Geometry:
    """Without the lines that a cut leaves where outlines only touch."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.multipolygons(parts[shapely.area(parts) > 0])
