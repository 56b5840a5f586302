"""Our own detector: a map of how near each cell is to an object's centre, with that object's box.

After the class scores come, in cells: the centre's offset; the logarithm of the box's mean side
over ``USUAL_SIDE``; the logarithm of its elongation, as a vector at twice its angle; and a unit
vector at four times its angle. No value jumps as a box turns, and a square still has an angle.
"""

from __future__ import annotations

import numpy as np

from ..detections import Detections
from ..evidence import Evidence
from .layout import Fit, Layout, Outputs, Size

BOX_CHANNELS = 7
USUAL_SIDE = 4
# From an elongation of about 1.6, the long side says more of the angle than the corners do.
_LONG_SIDE_WEIGHT = 4


def encode_shapes(width: np.ndarray, height: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """The last five channels, as rows."""
    long, square = np.log(width / height) * np.exp(2j * angle), np.exp(4j * angle)
    side = np.log(np.sqrt(width * height) / USUAL_SIDE)
    return np.stack([side, long.real, long.imag, square.real, square.imag])


def decode_shapes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    side, long, square = values[0], values[1] + 1j * values[2], values[3] + 1j * values[4]
    angle = np.angle(square + _LONG_SIDE_WEIGHT * long**2) / 4
    stretch = (long * np.exp(-2j * angle)).real / 2
    return USUAL_SIDE * np.exp(side + stretch), USUAL_SIDE * np.exp(side - stretch), angle


def _fit(evidence: Evidence) -> Fit | None:
    first, *others = evidence.outputs
    if others or first.rank != 4 or first.is_integer or first.shape[1] <= BOX_CHANNELS:
        return None
    return Fit(first.shape[1] - BOX_CHANNELS)


def _decode(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, C + 7, H / stride, W / stride]"""
    import cv2

    scores, boxes = outputs[0][0, :-BOX_CHANNELS], outputs[0][0, -BOX_CHANNELS:]
    best = scores.max(0)
    peaks = best >= np.maximum(cv2.dilate(best, np.ones((3, 3), np.uint8)), confidence)
    rows, cols = np.divmod(np.flatnonzero(peaks), best.shape[1])
    values = boxes[:, rows, cols].astype(float)
    width, height, angle = decode_shapes(values[2:])
    cells = np.column_stack([cols + 0.5 + values[0], rows + 0.5 + values[1], width, height])
    found = np.column_stack([cells * size[0] / len(best), angle])
    return Detections(found, best[rows, cols], scores[:, rows, cols].argmax(0))


# Its shape is that of any map of classes, so only a card can name it.
LAYOUTS = (Layout("centres", _fit, _decode, lambda _: False),)
