"""What a detector found in one window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from shapely import Geometry


@dataclass(frozen=True)
class Detections:
    """Rows above the confidence, not yet suppressed.

    Attributes:
        boxes: (N, 5): centre x, centre y, width and height in input pixels, and the angle in
            radians, clockwise on screen.
        labels: Indices into the card's classes.
        capped: Whether the model gave as many rows as it can, all above the confidence.
        outline: For an instance model, gives a row's mask as a valid, possibly empty, polygon or
            multipolygon in input pixels. It reads the model's outputs when it is called.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    capped: bool = False
    outline: Callable[[int], Geometry] | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def straightened(self, rows: np.ndarray) -> Detections:
        """With these boxes turned to the nearest axis."""
        boxes = self.boxes.copy()
        lying = rows & (np.rint(boxes[:, 4] / (np.pi / 2)) % 2 == 1)
        boxes[lying, 2:4], boxes[rows, 4] = boxes[lying, 3:1:-1], 0
        return replace(self, boxes=boxes)

    def take(self, rows: np.ndarray) -> Detections:
        """The rows at these indices."""
        outline = self.outline
        return Detections(
            self.boxes[rows],
            self.scores[rows],
            self.labels[rows],
            self.capped,
            outline and (lambda row: outline(rows[row])),
        )
