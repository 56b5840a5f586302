"""What a decoder provides, and the arithmetic that decoders share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..card import Fields
from ..detections import Detections
from ..evidence import Evidence

Size = tuple[int, int]
Outputs = list[np.ndarray]

UNIT: Fields = {"mean": (0.0,), "std": (255.0,)}
IMAGENET: Fields = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}


@dataclass(frozen=True)
class Fit:
    """What a model's shapes say, if it has a layout.

    Attributes:
        classes: How many labels there are, if that shows.
        cap: The most rows that a window can give.
        background: Whether label 0 stands for no object.
        usual: Card fields that the family's models usually have.
    """

    classes: int | None = None
    cap: int | None = None
    background: bool = False
    usual: Fields = field(default_factory=lambda: UNIT)


@dataclass(frozen=True)
class Layout:
    """A way to write detections.

    Attributes:
        fit: ``None`` when the shapes and types rule the layout out.
        decode: Takes one window's outputs, its (height, width), and the lowest score to keep.
        confirm: Whether operators or a probe run bear the layout out. It is asked only when no
            metadata does.
    """

    name: str
    fit: Callable[[Evidence], Fit | None]
    decode: Callable[[Outputs, Size, float], Detections]
    confirm: Callable[[Evidence], bool] = lambda _: True


def centred(xywh: np.ndarray, angles: np.ndarray | float = 0.0) -> np.ndarray:
    boxes = np.empty((len(xywh), 5), np.float64)
    boxes[:, :4], boxes[:, 4] = xywh, angles
    return boxes


def from_corners(xyxy: np.ndarray) -> np.ndarray:
    low, high = xyxy[:, :2].astype(np.float64), xyxy[:, 2:4].astype(np.float64)
    return centred(np.hstack([(low + high) / 2, high - low]))


def from_fractions(xywh: np.ndarray, size: Size) -> np.ndarray:
    return centred(xywh * np.array([size[1], size[0]] * 2, np.float64))


def above(scores: np.ndarray, confidence: float) -> np.ndarray:
    """The indices of the scores to keep. A score of 0 is padding."""
    return np.flatnonzero((scores >= confidence) & (scores > 0))


def best_class(scores: np.ndarray, confidence: float) -> tuple[np.ndarray, ...]:
    """From (classes, rows) scores: the rows to keep, their scores and their labels."""
    best = scores.max(axis=0)
    rows = above(best, confidence)
    return rows, best[rows], scores[:, rows].argmax(axis=0)


def in_pixels(coordinates: np.ndarray) -> bool:
    """Whether coordinates are pixels, and not fractions of the window."""
    return bool(np.abs(coordinates).max(initial=0) > 2)


def are_scores(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 1.001)).all())


def are_labels(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())
