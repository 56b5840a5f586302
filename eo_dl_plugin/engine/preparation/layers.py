"""The rasters that go into a stack, with a name and a unit for each band."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from ...tools import Raster
from ...tools.values import RasterLike
from ..imagery.bands import RGB, Band, meaning_of
from ..imagery.source import Source
from ..job import Job
from .sources import open_source

POLARISATIONS = ("vv", "vh", "hh", "hv")
#: The scale at which reflectance is written, so that models of counts and of fractions both fit.
REFLECTANCE = 1e-4
_EARLY_LANDSAT = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir16", 7: "swir22"}
_LATE_LANDSAT = dict(enumerate(("coastal", "blue", "green", "red", "nir", "swir16", "swir22"), 1))


@dataclass(frozen=True)
class Channel:
    """A band of a stack. It is written as ``raw * gain + bias``, which ``scale`` makes physical."""

    source: Source
    index: int
    name: str
    dtype: str
    scale: float = 1.0
    gain: float = 1.0
    bias: float = 0.0
    #: What else ``BANDS`` may call it, such as ``B04``.
    alias: str = ""


@dataclass(frozen=True)
class CloudMask:
    """``hides`` takes the values of ``bands``, and says where the ground cannot be seen."""

    source: Source
    bands: Sequence[int]
    hides: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Layer:
    channels: list[Channel]
    clouds: CloudMask | None = None

    @property
    def bands(self) -> list[Band]:
        """The channels, numbered from 1, as band matching takes them."""
        return [
            Band(number, each.dtype, each.alias or each.name, meaning_of(each.name))
            for number, each in enumerate(self.channels, 1)
        ]


def landsat_bands(mission: int) -> dict[int, str]:
    return _LATE_LANDSAT if mission >= 8 else _EARLY_LANDSAT


def plain_layer(value: RasterLike, job: Job) -> Layer:
    source = open_source(value, job)
    stem = PurePath(Raster.of(value).source.partition("?")[0]).stem
    return Layer(
        [
            _channel(source, band, name)
            for band, name in zip(source.bands, _names(source.bands, stem, job), strict=True)
        ]
    )


def with_names(channels: Sequence[Channel], names: Sequence[str]) -> list[Channel]:
    """A repeated name gets a number, joined on so that it no longer reads as the first's colour."""
    taken: list[str] = []
    for name in names:
        numbered = (f"{name}{n}" if n > 1 else name for n in range(1, len(names) + 2))
        taken.append(next(each for each in numbered if each not in taken))
    return [replace(each, name=name) for each, name in zip(channels, taken, strict=True)]


def _channel(source: Source, band: Band, name: str) -> Channel:
    scale = band.scale or 1.0
    bias = band.offset / scale - band.shift
    dtype = "float32" if band.offset else "int16" if band.shift else band.dtype
    return Channel(source, band.index, name, dtype, scale, bias=bias, alias=band.name)


def _names(bands: Sequence[Band], stem: str, job: Job) -> list[str]:
    if len(bands) == 1:
        return [_name_from(bands[0].name or stem)]
    if len(bands) in (3, 4) and not any(band.meaning or band.name for band in bands):
        names = [*RGB, "nir"][: len(bands)]
        job.log(f"{stem} does not name its bands, so {', '.join(names)} are assumed. See NAMES.")
        return names
    return [_band_name(band) for band in bands]


def _band_name(band: Band) -> str:
    """GDAL tags most first bands as grey, and three of 8 bits as colours, whatever they hold."""
    named = _name_from(band.name)
    meaning = None if band.meaning == "gray" or named in POLARISATIONS else band.meaning
    return meaning or named or f"band{band.index}"


def _name_from(text: str) -> str:
    """What the name of a band, or of its file, says that it is."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    if landsat := re.match(r"l[cote]0(\d)_.*_b(\d)$", text.lower()):
        return landsat_bands(int(landsat[1])).get(int(landsat[2]), text)
    sentinel2 = any(re.fullmatch(r"b(0\d|8a|1[12])", word) for word in words)
    sentinel2 &= not re.match(r"l[cote]0\d_", text.lower())
    radar = (word for word in words if word in POLARISATIONS)
    return next(radar, None) or meaning_of(text, sentinel2) or text
