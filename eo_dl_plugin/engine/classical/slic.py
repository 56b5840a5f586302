"""SLIC from seeds on the raster's own grid, which scikit-image's cannot be told to use."""

from __future__ import annotations

import itertools

import cv2
import numpy as np

ROUNDS = 3


def slic(
    image: np.ndarray, valid: np.ndarray, size: int, origin: tuple[int, int], compactness: float
) -> np.ndarray:
    """Args:
    origin: The block's row and column.
    compactness: The difference in colour that counts as much as the way to the next superpixel.
    """
    pads = [(at % size, -(at + side) % size) for at, side in zip(origin, valid.shape, strict=True)]
    counted = np.pad(valid, pads)
    height, width = counted.shape
    rows, cols = height // size, width // size
    # Positions are whole numbers of pixels, so their sums are exact wherever the block lies.
    places = np.indices(counted.shape)
    colors = np.pad([cv2.medianBlur(band, 3) for band in image], [(0, 0), *pads])
    colors *= size / compactness / np.sqrt(len(image))
    cells = np.arange(rows * cols).reshape(rows, cols)
    labels = cells.repeat(size, 0).repeat(size, 1)
    in_cells = (rows, size, cols, size)
    for _ in range(ROUNDS):
        members = labels[counted]
        sizes = np.bincount(members, minlength=cells.size).astype(float)
        sizes[sizes == 0] = np.nan
        centres = [
            np.bincount(members, each[counted], cells.size) / sizes for each in (*places, *colors)
        ]
        nearest = np.full(in_cells, np.inf, np.float32)
        for down, across in itertools.product(range(3), repeat=2):
            rival = np.pad(cells, 1, "edge")[down : down + rows, None, across : across + cols, None]
            y, x = places[0, :, :1].reshape(rows, size, 1, 1), places[1, 0].reshape(cols, size)
            distance = np.float32((y - centres[0][rival]) ** 2) + np.float32(
                (x - centres[1][rival]) ** 2
            )
            for band, centre in zip(colors, centres[2:], strict=True):
                distance += (band.reshape(in_cells) - centre[rival].astype(np.float32)) ** 2
            np.copyto(labels.reshape(in_cells), rival, where=distance < nearest)
            np.fmin(nearest, distance, out=nearest)
    return labels[pads[0][0] : height - pads[0][1], pads[1][0] : width - pads[1][1]]
