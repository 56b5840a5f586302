"""Boundary F1: how much of each class's outline lies near its outline in the other map."""

from __future__ import annotations

from typing import Any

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
    # Masks are packed 64 pixels to a word, with a gap after each row for outlines to spread into.
    words = (first.shape[1] + reach[1]) // 64 + 1
    in_core = np.zeros(first.shape, bool)
    in_core[core] = True
    valid, in_core = _pack(first > 0, words), _pack(in_core, words)
    for code in codes.tolist():
        outlines = [_outline(_pack(side == code, words), valid) for side in (first, second)]
        for side in (0, 1):
            own = outlines[side] & in_core
            matched = own & _spread(outlines[1 - side], reach)
            counts[side, :, code] = np.bitwise_count(own).sum(), np.bitwise_count(matched).sum()
    return counts


def boundary_f1(counts: np.ndarray) -> np.ndarray:
    """By code. It is NaN for a class that has no outline on either side."""
    precision, recall = counts[:, 1] / np.maximum(counts[:, 0], 1)
    f1 = np.nan_to_num(ratio(2 * precision * recall, precision + recall))
    return np.where(counts[:, 0].any(0), f1, np.nan)


def _pack(mask: np.ndarray, words: int) -> np.ndarray:
    packed = np.zeros((len(mask), words * 8), np.uint8)
    packed[:, : -(-mask.shape[1] // 8)] = np.packbits(mask, axis=1, bitorder="little")
    return packed.view("<u8")


def _outline(mask: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The pixels that have another class above, below or beside them."""
    others = valid ^ mask
    return mask & (_up_and_down(others, 1) | _left_and_right(others, 1))


def _spread(mask: np.ndarray, reach: tuple[int, int]) -> np.ndarray:
    for widen, distance in zip((_up_and_down, _left_and_right), reach, strict=True):
        done = 0
        while done < distance:
            step = min(done + 1, distance - done, 32)
            mask = widen(mask, step)
            done += step
    return mask


def _up_and_down(mask: np.ndarray, step: int) -> np.ndarray:
    wider = mask.copy()
    wider[step:] |= mask[:-step]
    wider[:-step] |= mask[step:]
    return wider


def _left_and_right(mask: np.ndarray, step: int) -> np.ndarray:
    words = mask.ravel()
    wider = words | words << step | words >> step
    wider[1:] |= words[:-1] >> (64 - step)
    wider[:-1] |= words[1:] << (64 - step)
    return wider.reshape(mask.shape)
