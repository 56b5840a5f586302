"""Filters for a block of codes, in which 0 is nodata and neither votes nor changes."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np


def disc(radii: np.ndarray) -> np.ndarray:
    """A kernel for radii in columns and rows, which differ where pixels are not square."""
    across, down = np.maximum(radii, 1)
    rows, cols = np.ogrid[-round(down) : round(down) + 1, -round(across) : round(across) + 1]
    return ((cols / (across + 0.45)) ** 2 + (rows / (down + 0.45)) ** 2 <= 1).astype(np.uint8)


def classes_in(codes: np.ndarray) -> np.ndarray:
    changes = np.diff(codes.ravel(), prepend=0) != 0
    return np.setdiff1d(codes.ravel()[changes], 0)


def elect(
    codes: np.ndarray, voters: np.ndarray, votes: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The class with most ``votes`` from its mask in ``voters``. A tie keeps the pixel's own."""
    winners, most = codes.copy(), np.zeros(codes.shape, np.float32)
    for code in classes_in(voters):
        count = votes(voters == code)
        wins = (count > most) | ((count == most) & (codes == code))
        np.copyto(winners, code, where=wins & (codes != 0), casting="unsafe")
        np.maximum(most, count, out=most)
    return winners


def majority(codes: np.ndarray, kernel: np.ndarray, voters: np.ndarray | None = None) -> np.ndarray:
    def votes(mask: np.ndarray) -> np.ndarray:
        return cv2.filter2D(mask.view(np.uint8), cv2.CV_16S, kernel, borderType=cv2.BORDER_CONSTANT)

    return elect(codes, codes if voters is None else voters, votes)


def without_thin_parts(codes: np.ndarray, kernel: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Open the classes. Where the kernel does not fit goes to the commonest class left."""
    solid = codes.copy()
    for code in classes:
        # An object may go on under nodata, so nodata does not wear it away.
        inner = cv2.erode(((codes == code) | (codes == 0)).view(np.uint8), kernel) & (codes == code)
        solid[(codes == code) & (cv2.dilate(inner, kernel) == 0)] = 0
    return np.where(solid != 0, codes, majority(codes, kernel, solid))
