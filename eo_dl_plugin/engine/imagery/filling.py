"""Gives a network something harmless to see where there are no pixels."""

from __future__ import annotations

import numpy as np
from rasterio.windows import Window

from .grid import overlap, slices
from .source import Pixels


def mirror_gaps(pixels: Pixels) -> np.ndarray:
    """Mirror the picture into its nodata, as a flat colour there would look like an edge."""
    if pixels.valid.all():
        return pixels.data
    if not pixels.valid.any():
        return np.zeros_like(pixels.data)
    import cv2

    valid = np.ascontiguousarray(pixels.valid)
    height, width = valid.shape
    _, labels = cv2.distanceTransformWithLabels(
        (~valid).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    gaps = np.flatnonzero(~valid)
    nearest = np.flatnonzero(valid)[labels.ravel()[gaps].astype(int) - 1]
    near_rows, gap_rows = nearest // width, gaps // width
    rows = (2 * near_rows - gap_rows).clip(0, height - 1)
    cols = (2 * (nearest - near_rows * width) - (gaps - gap_rows * width)).clip(0, width - 1)
    mirrored = rows * width + cols
    data = pixels.data.copy().reshape(len(pixels.data), -1)
    sources = np.where(valid.ravel()[mirrored], mirrored, nearest)
    for band in data:
        band[gaps] = band[sources]
    return data.reshape(pixels.data.shape)


def cut_mirrored(data: np.ndarray, place: Window, window: Window) -> np.ndarray:
    """Cut a window from data that covers ``place``, mirroring it past its edges."""
    inside = overlap(window, place) or place
    part = data[slices(inside, place)]
    _, rows, cols = slices(inside, window)
    padding = (
        (0, 0),
        (rows.start, window.height - rows.stop),
        (cols.start, window.width - cols.stop),
    )
    return part if inside == window else np.pad(part, padding, "symmetric")


def flat_gaps(pixels: Pixels, shape: tuple[int, int], color: np.ndarray) -> np.ndarray:
    """Pad to ``shape`` and fill nodata with one colour, as a mirror would copy objects."""
    height, width = pixels.valid.shape
    if (height, width) == shape and pixels.valid.all():
        return pixels.data
    data = np.empty((len(pixels.data), *shape), pixels.data.dtype)
    data[:] = color[:, None, None]
    np.copyto(data[:, :height, :width], pixels.data, where=pixels.valid)
    return data


def resize(data: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Blend bands x rows x columns to another size."""
    if data.shape[1:] == shape:
        return data
    import cv2

    shrinking = shape[0] < data.shape[1] and shape[1] < data.shape[2]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return np.stack([cv2.resize(band, shape[::-1], interpolation=method) for band in data])
