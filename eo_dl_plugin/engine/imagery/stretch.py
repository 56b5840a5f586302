"""Brings 16-bit and float imagery to the 0 to 255 that most models were trained on."""

from __future__ import annotations

import numpy as np

# Multipliers with which programs save an 8-bit picture in a wider type.
_PICTURE_STEPS = (1, 1 / 255, 256, 257)
_PERCENTILES = (0.5, 99.5)
_COLLAR_SHARE = 0.02
# More bright pixels than this are cloud only if they are all of one colour. Else they are land.
_CLOUD_SHARE = 0.1
_CLOUD_COLOR_SPREAD = 0.05


def stretch_limits(sample: np.ndarray) -> tuple[float, float]:
    """The values that become 0 and 255, from a sample of bands x pixels.

    All bands share them. A stretch for each band would turn a green forest grey.
    """
    sample = sample.astype(float)
    if not sample.size:
        return 0, 255
    for step in _PICTURE_STEPS:
        levels = sample / step
        whole = np.abs(levels - np.rint(levels)).max() < 1e-3
        if whole and levels.min() >= 0 and 64 < levels.max() < 255.5:
            return 0, 255 * step
    lows, highs = np.percentile(_without_cloud(_without_collars(sample)), _PERCENTILES, axis=1)
    low, high = lows.min(), highs.max()
    if high <= low:
        low, high = min(sample.min(), 0), sample.max()
    return low, high if high > low else low + 1


def _without_collars(sample: np.ndarray) -> np.ndarray:
    for extreme in (sample.min(), sample.max()):
        flat = (sample == extreme).all(0)
        if _COLLAR_SHARE < flat.mean() < 1:
            sample = sample[:, ~flat]
    return sample


def _without_cloud(sample: np.ndarray) -> np.ndarray:
    """Cloud is far brighter in every band, which vegetation and coloured roofs are not."""
    brightness = sample.min(0)
    lower, upper = np.percentile(brightness, (25, 75))
    bright = brightness > upper + 2 * (upper - lower)
    if bright.mean() > _CLOUD_SHARE:
        colors = sample[:, bright] / np.maximum(np.abs(sample[:, bright]).mean(0), 1e-12)
        if len(sample) == 1 or colors.std(1).max() > _CLOUD_COLOR_SPREAD:
            return sample
    return sample[:, ~bright]
