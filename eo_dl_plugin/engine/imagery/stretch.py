"""Brings 16-bit and float imagery to the 0 to 255 that most models were trained on."""

from __future__ import annotations

import numpy as np

# Multipliers with which programs save an 8-bit picture in a wider type.
_PICTURE_STEPS = (1, 1 / 255, 256, 257)
_PERCENTILES = (0.5, 99.5)
_FLAT_SHARE = 0.02


def stretch_limits(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values in each band that become 0 and 255, from a sample of bands x pixels."""
    sample = sample.astype(float)
    zeros = np.zeros(len(sample))
    if not sample.size:
        return zeros, zeros + 255
    for step in _PICTURE_STEPS:
        levels = sample / step
        whole = np.abs(levels - np.rint(levels)).max() < 1e-3
        if whole and levels.min() >= 0 and 64 < levels.max() < 255.5:
            return zeros, zeros + 255 * step
    low, high = np.percentile(_ground_only(sample), _PERCENTILES, axis=1)
    if (high - low).min() <= 0:
        low, high = zeros + min(sample.min(), 0), zeros + sample.max()
    return low, np.where(high > low, high, low + 1)


def _ground_only(sample: np.ndarray) -> np.ndarray:
    """Leave out collars, which are flat and extreme, and cloud, which is far brighter."""
    for extreme in (sample.min(), sample.max()):
        flat = (sample == extreme).all(0)
        if _FLAT_SHARE < flat.mean() < 1:
            sample = sample[:, ~flat]
    # Cloud is bright in every band, which vegetation and coloured roofs are not.
    brightness = sample.min(0)
    lower, upper = np.percentile(brightness, (25, 75))
    clear = brightness <= upper + 2 * (upper - lower)
    return sample[:, clear] if upper > lower else sample
