"""Refinement that follows an image: superpixel voting and a conditional random field.

Both look only a known distance around each pixel, so that blocks with a margin leave no seams.
Images are bands x rows x columns, in units of each band's spread, and 0 at nodata.
"""

from __future__ import annotations

import cv2
import numpy as np

from . import slic
from .filters import classes_in, elect

#: The margin, in superpixels. Each round and the vote reach two, and a cut one is the last.
SLIC_REACH = 2 * slic.ROUNDS + 4
#: The difference in colour that counts as much as the distance from one superpixel to the next.
COMPACTNESS = 0.5

CRF_ROUNDS = 5
#: The difference in colour at which neighbours stop pulling together, and the pull's strength.
COLOR_SCALE, STRENGTH = 0.5, 12.0
#: The probability of a pixel's own class where no confidence is given.
ASSUMED_CONFIDENCE = 0.8
_PAIRS = 20


def superpixel_vote(
    codes: np.ndarray, image: np.ndarray, weights: np.ndarray, size: int, origin: tuple[int, int]
) -> np.ndarray:
    """Give each superpixel its commonest class. ``origin`` is the block's row and column."""
    labels = slic.slic(image, codes != 0, size, origin, COMPACTNESS)

    def votes(mask: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), (weights * mask).ravel()).astype(np.float32)[labels]

    return elect(codes, codes, votes)


def crf(
    codes: np.ndarray,
    image: np.ndarray,
    confidence: np.ndarray,
    radii: np.ndarray,
    class_count: int,
) -> np.ndarray:
    """Mean-field inference, in which near pixels of like colour pull each other to one class."""
    classes = classes_in(codes)
    if len(classes) < 2:
        return codes
    own = codes == classes[:, None, None]
    sure = np.clip(confidence, 1 / class_count + 0.01, 0.999)
    evidence = own * np.log(sure * (class_count - 1) / (1 - sure))
    links = _links(image, codes != 0, radii)
    total = np.full(codes.shape, 1e-3, np.float32)
    for here, there, weight in links:
        total[here] += weight
        total[there] += weight
    beliefs = scores = own.astype(np.float32)
    for _ in range(CRF_ROUNDS):
        support = np.zeros_like(beliefs)
        for belief, gathered in zip(beliefs, support, strict=True):
            for here, there, weight in links:
                cv2.accumulateProduct(belief[there], weight, gathered[here])
                cv2.accumulateProduct(belief[here], weight, gathered[there])
        scores = evidence + support * (np.float32(STRENGTH) / total)
        # A class that no neighbour holds gets no belief, so it matters not which are in the block.
        beliefs = np.expm1(scores)
        beliefs /= beliefs.sum(0) + class_count
    return classes[scores.argmax(0)] * (codes != 0)


def _links(
    image: np.ndarray, valid: np.ndarray, radii: np.ndarray
) -> list[tuple[tuple[slice, slice], tuple[slice, slice], np.ndarray]]:
    """For each of a spiral of offsets, the pixels at both ends and how alike they are."""
    turns = np.arange(1, _PAIRS + 1)
    spiral = (turns / _PAIRS) ** 0.75 * np.exp(2.399963j * turns)
    offsets = np.round([spiral.imag * radii[1], spiral.real * radii[0]]).astype(int).T.tolist()
    links = []
    for offset in dict.fromkeys(map(tuple, [[0, 1], [1, 0], *offsets])):
        if any(offset) and (np.abs(offset) < valid.shape).all():
            here, there = (
                (_shifted(sign * offset[0]), _shifted(sign * offset[1])) for sign in (1, -1)
            )
            unlike = sum((band[here] - band[there]) ** 2 for band in image)
            weight = np.exp(unlike * np.float32(-0.5 / COLOR_SCALE**2 / len(image)))
            links.append((here, there, weight * (valid[here] & valid[there])))
    return links


def _shifted(offset: int) -> slice:
    return slice(offset, None) if offset >= 0 else slice(None, offset)
