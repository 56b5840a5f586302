"""A frame in the bands and units that one model takes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from ..job import Job
from ..models.card import Card
from .bands import RGB, choose_bands, meaning_of
from .frame import Frame
from .source import Pixels
from .stretch import stretch_limits

_REFLECTANCE_COUNTS = 10_000


class Image:
    """Reads uint8 for a model of 8-bit pictures, and float32 for any other."""

    def __init__(self, frame: Frame, card: Card, bands: Sequence[str] | None = None) -> None:
        self.frame, self._card = frame, card
        self._bands, self._assumed = choose_bands(frame.source.bands, card.bands, bands)
        self._indexes = sorted({band.index for band in self._bands})
        self._order = [self._indexes.index(band.index) for band in self._bands]
        self._meanings = [meaning_of(name) for name in card.bands]
        self._palette = self._bands[0].palette if len(self._indexes) == 1 else None
        self._picture = card.values == "8bit"
        self._gain, self._offset, self._scaling = self._choose_scaling()

    def read(self, window: Window, shape: tuple[int, int] | None = None) -> Pixels:
        pixels = self.frame.read(window, self._indexes, shape)
        return Pixels(self._convert(pixels.data), pixels.valid)

    def report(self, job: Job) -> None:
        numbers = ", ".join(str(band.index) for band in self._bands)
        assumed = " (assumed: the image does not name them)" * self._assumed
        job.log(f"Bands: {numbers} as {', '.join(self._card.bands)}{assumed}. {self._scaling}")
        if doubt := self._doubt():
            job.warn(doubt)

    def sample(self) -> np.ndarray:
        """Valid pixels from all over, as bands x pixels."""
        return self._convert(self._sample)

    @cached_property
    def _sample(self) -> np.ndarray:
        return self.frame.source.sample(self._indexes)

    def _choose_scaling(self) -> tuple[np.ndarray | None, np.ndarray | None, str]:
        bands = self._bands
        if self._palette is not None:
            return None, None, "The palette is expanded."
        if self._picture and all(band.dtype == "uint8" for band in bands):
            return None, None, "Values are used as they are."
        if self._picture:
            low, high = stretch_limits(self._sample)
            gain = np.full(len(bands), 255 / (high - low))
            return (
                gain,
                -low * gain,
                f"One stretch to 8 bits for all of it: {low:.5g} to {high:.5g}.",
            )
        scale, offset, shift = np.array([(b.scale, b.offset, b.shift) for b in bands]).T
        text = f"The product's offset of {shift.max():g} is removed. " * bool(shift.any())
        if self._card.values == "raw":
            return np.ones(len(bands)), -shift, text + "Values keep their depth."
        if (scale == 1).all() and not offset.any() and bands[0].dtype in ("uint16", "int16"):
            scale = scale / _REFLECTANCE_COUNTS
            text += "The image gives no scale, so reflectance is assumed. "
        return scale, offset - shift * scale, f"{text}Values are scaled by {scale[0]:g}."

    def _convert(self, data: np.ndarray) -> np.ndarray:
        if self._palette is not None:
            channels = [RGB.index(name) if name in RGB else 1 for name in self._meanings]
            data = self._palette[:, channels].T.take(data[0], axis=1, mode="clip")
        elif self._order != list(range(len(data))):
            data = data[self._order]
        if self._gain is not None and self._offset is not None:
            shape = (-1,) + (1,) * (data.ndim - 1)
            with np.errstate(over="ignore", invalid="ignore"):  # from huge nodata values
                data = np.multiply(data, self._gain.reshape(shape), dtype=np.float32)
                data += (self._offset.reshape(shape) + 0.5 * self._picture).astype(np.float32)
                if self._picture:
                    return np.clip(data, 0, 255, out=data).astype(np.uint8)
        return data if self._picture else data.astype(np.float32, copy=False)

    def _doubt(self) -> str | None:
        """Say so when the imagery is unlike what the card says the model was trained on."""
        card = self._card
        if not card.band_means or not card.band_stds:
            return None
        # Unless a stretch has taken the full sample, a few patches do for a mean.
        taken = "_sample" in vars(self)
        sample = self._sample if taken else self.frame.source.sample(self._indexes, across=6)
        if not sample.size:
            return None
        means = self._convert(sample).mean(1)
        away = (means - card.band_means) / np.maximum(card.band_stds, 1e-9)
        by_color = dict(zip(self._meanings, away, strict=True))
        red, green, blue = (by_color.get(name, np.nan) for name in RGB)
        if red - max(green, blue) > 0.75:
            cause = "The image may be colour-infrared tagged as RGB. Check BANDS."
        elif np.ptp(away) > 1.5:
            cause = "The bands may be in another order. Check BANDS."
        elif np.abs(away).max() > 2:
            cause = "The values may be in other units, or the scene much darker or brighter."
        else:
            return None
        seen, known = (", ".join(f"{v:.4g}" for v in each) for each in (means, card.band_means))
        return f"The bands average {seen}, but the model was trained on {known}. {cause}"
