"""The bands and units that a new model takes, from the imagery that it learns on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..imagery.bands import RGB, Band
from ..imagery.source import Source
from ..models.card import Card
from ..preparation.sources import given_bands


def with_bands_of(card: Card, sources: Sequence[Source], words: Sequence[str] | None) -> Card:
    """``words`` are the user's ``BANDS``."""
    bands = _usual_bands([given_bands(source.bands, words) for source in sources])
    names = _band_names(bands)
    if set(RGB) <= set(names) and not words:  # where pretrained weights expect them
        names = [*RGB, *(name for name in names if name not in RGB)]
    scaled = any(band.scale != 1 or band.offset for band in bands)
    picture = all(band.dtype == "uint8" for band in bands)
    values = "8bit" if picture else "physical" if scaled else "raw"
    return replace(card, bands=tuple(names), values=values)


def _usual_bands(each: list[list[Band]]) -> list[Band]:
    """Those of most images. Grey pictures among colour ones do not count, as they can be shown."""
    colour = [bands for bands in each if len(bands) > 1] or each
    count = Counter(map(len, colour)).most_common(1)[0][0]
    return next(bands for bands in colour if len(bands) == count)


def _band_names(bands: list[Band]) -> list[str]:
    if bands[0].palette is not None:
        return list(RGB)
    names = [band.meaning or band.name or f"band {band.index}" for band in bands]
    if names == ["band 1", "band 2", "band 3"]:
        return list(RGB)
    return names if len(set(names)) == len(names) else [f"band {band.index}" for band in bands]
