"""Boundary F1: how much of each class's outline lies near its outline in the other map."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from .confusion import ratio


def count_boundaries(
    first: np.ndarray, second: np.ndarray, core: Any, reach: tuple[int, int], codes: np.ndarray
) -> np.ndarray:
    """For each side, by code, the outline pixels within ``core`` and those of them that match.

    Args:
        first, second: Codes with 0 at the same pixels, and a margin of ``reach`` + 1 around the
            core. An edge of nodata is not an outline.
        reach: The rows and columns by which an outline may be off.
        codes: The codes to count.

    Returns:
        Counts as side x (all, matched) x 256.
    """
    counts = np.zeros((2, 2, 256), np.int64)
    outlines = [_outlines(first), _outlines(second)]
    # Each class gets one bit, so that eight of them are spread in one pass.
    for start in range(0, len(codes), 8):
        group = codes[start : start + 8]
        table = np.zeros(256, np.uint8)
        table[group] = 1 << np.arange(len(group))
        bits = [cv2.LUT(outline, table) for outline in outlines]
        for side in (0, 1):
            own = np.ascontiguousarray(bits[side][core])
            matched = own & _spread(bits[1 - side], reach)[core]
            for code in group:
                counts[side, :, code] = [np.count_nonzero(x & table[code]) for x in (own, matched)]
    return counts


def boundary_f1(counts: np.ndarray) -> np.ndarray:
    """By code. It is NaN for a class that has no outline on either side."""
    precision, recall = counts[:, 1] / np.maximum(counts[:, 0], 1)
    f1 = np.nan_to_num(ratio(2 * precision * recall, precision + recall))
    return np.where(counts[:, 0].any(0), f1, np.nan)


def _outlines(codes: np.ndarray) -> np.ndarray:
    """The codes of the pixels that have another class above, below or beside them."""
    differs, valid = np.zeros(codes.shape, bool), codes > 0
    for one, other in (np.s_[1:, :-1], (np.s_[:, 1:], np.s_[:, :-1])):
        step = (codes[one] != codes[other]) & valid[one] & valid[other]
        differs[one] |= step
        differs[other] |= step
    return codes * differs.view(np.uint8)


def _spread(bits: np.ndarray, reach: tuple[int, int]) -> np.ndarray:
    """The bitwise or of each pixel's neighbourhood."""
    for axis, distance in enumerate(reach):
        done = 0
        while done < distance:
            step = min(done + 1, distance - done)
            source = bits.swapaxes(0, axis)
            bits = bits.copy()
            target = bits.swapaxes(0, axis)
            target[step:] |= source[:-step]
            target[:-step] |= source[step:]
            done += step
    return bits
