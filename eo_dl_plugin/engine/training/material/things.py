"""Labelled objects as arrays, in pixels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from affine import Affine

from ...imagery.grid import apply_affine

# A rectangle drawn upright in another CRS is turned by up to this much.
_GRID_CONVERGENCE = np.radians(3.5)
_ROUNDING = np.radians(0.3)
#: With less of it than this in view, an object cannot be told from clutter.
_LEAST_SHOWN = 0.15


@dataclass(frozen=True)
class Things:
    """Attributes:
    boxes: Rows of centre x, centre y, width, height and clockwise angle.
    upright: Whether a box was drawn along the image's axes, and so says nothing of the angle.
    vague: Whether an object is neither taught nor counted as a miss.
    """

    shapes: np.ndarray
    boxes: np.ndarray
    kinds: np.ndarray
    upright: np.ndarray
    vague: np.ndarray

    @staticmethod
    def of(shapes: Any, kinds: Any, vague: Any = False) -> Things:
        shapes = np.array(shapes, object)
        corners = shapely.get_coordinates(shapely.oriented_envelope(shapes)).reshape(-1, 5, 2)
        along, across = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
        sides = np.hypot(*along.T), np.hypot(*across.T)
        boxes = np.column_stack([corners[:, :4].mean(1), *sides, np.arctan2(*along.T[::-1])])
        # The smallest rectangle around a disc points anywhere.
        area, length = shapely.area(shapes), shapely.length(shapes)
        discs = 4 * np.pi * area > 0.95 * length**2
        low, high = np.moveaxis(shapely.bounds(shapes[discs]).reshape(-1, 2, 2), 1, 0)
        boxes[discs] = np.column_stack([(low + high) / 2, high - low, np.zeros(len(low))])
        rectangles = area > 0.98 * sides[0] * sides[1]
        upright = discs | (rectangles & (_lean(boxes) < _ROUNDING))
        return Things(shapes, boxes, np.array(kinds, int), upright, np.full(len(shapes), vague))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def leaning(self) -> np.ndarray:
        """Whether each is clearly rotated."""
        return _lean(self.boxes) > _GRID_CONVERGENCE

    def take(self, rows: Any) -> Things:
        return Things(*(column[rows] for column in vars(self).values()))

    def moved(self, transform: Affine) -> Things:
        """By a transform that keeps angles."""
        matrix = np.reshape(transform[:6], (2, 3))
        turn, angles = matrix[:, :2], self.boxes[:, 4]
        x, y = turn @ np.stack([np.cos(angles), np.sin(angles)])
        centres = self.boxes[:, :2] @ turn.T + matrix[:, 2]
        sides = self.boxes[:, 2:4] * abs(transform.determinant) ** 0.5
        boxes = np.column_stack([centres, sides, np.arctan2(y, x)])
        return replace(self, shapes=apply_affine(transform, self.shapes), boxes=boxes)

    def cut_to(self, side: int) -> Things:
        """What a square at the origin shows of each. A cut box keeps its angle."""
        bounds = shapely.bounds(self.shapes)
        near = self.take((bounds[:, 2:] > 0).all(1) & (bounds[:, :2] < side).all(1))
        shapes = shapely.clip_by_rect(near.shapes, 0, 0, side, side)
        shares = shapely.area(shapes) / shapely.area(near.shapes)
        boxes = near.boxes.copy()
        for row in np.flatnonzero((shares > 0) & (shares < 0.98)):
            cos, sin = np.cos(boxes[row, 4]), np.sin(boxes[row, 4])
            axes = np.array([[cos, sin], [-sin, cos]])
            points = shapely.get_coordinates(shapes[row]) @ axes.T
            boxes[row, :4] = *(points.min(0) + points.max(0)) / 2 @ axes, *np.ptp(points, axis=0)
        cut = replace(near, shapes=shapes, boxes=boxes, vague=near.vague | (shares < _LEAST_SHOWN))
        return cut.take(shares > 0)

    def centred_on(self, mask: np.ndarray) -> np.ndarray:
        cols, rows = np.floor(self.boxes[:, :2]).astype(int).T
        inside = (cols >= 0) & (rows >= 0) & (cols < mask.shape[1]) & (rows < mask.shape[0])
        inside[inside] = mask[rows[inside], cols[inside]]
        return inside


def _lean(boxes: np.ndarray) -> np.ndarray:
    return np.abs((boxes[:, 4] + np.pi / 4) % (np.pi / 2) - np.pi / 4)
