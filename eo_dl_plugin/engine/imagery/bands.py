"""What each band of a raster means, and which of them a model needs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from ...tools import InputError
from .sentinel2 import BAND_ORDERS, MEANINGS, product_offset

RGB = ("red", "green", "blue")
_SYNONYMS = {
    "r": "red",
    "g": "green",
    "b": "blue",
    "grey": "gray",
    "pan": "gray",
    "panchromatic": "gray",
    "nearinfrared": "nir",
    "nearir": "nir",
    "infrared": "nir",
    "swir1": "swir16",
    "swir2": "swir22",
}
_KNOWN = {*MEANINGS.values(), "gray"}


@dataclass(frozen=True)
class Band:
    """``index`` counts from 1. The value that a pixel stands for is ``raw * scale + offset``."""

    index: int
    dtype: str
    name: str = ""
    meaning: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None
    #: What the product added to its raw numbers, which a model trained on them has not seen.
    shift: float = 0.0
    palette: np.ndarray | None = field(default=None, compare=False)


def meaning_of(name: str, sentinel2: bool = True) -> str | None:
    """The common name of a band called ``Red``, ``B04`` or ``Band 3 (near infrared)``."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    joined = "".join(words)
    if "rededge" in joined:
        return joined if joined in _KNOWN else None
    if "nearinfrared" in joined:
        return "nir"
    for word in (joined, *(word for word in words if len(word) > 1)):
        if (meaning := _SYNONYMS.get(word, word)) in _KNOWN:
            return meaning
    codes = (re.sub(r"^b0", "b", word) for word in words if sentinel2)
    return next((MEANINGS[code] for code in codes if code in MEANINGS), None)


def describe_bands(dataset: Any) -> list[Band]:
    names = [description or "" for description in dataset.descriptions]
    shift = product_offset(dataset)
    bands = []
    for i, meaning in enumerate(_meanings(dataset, names, shift is not None)):
        palette = None
        if dataset.colorinterp[i] == ColorInterp.palette:
            colors = dataset.colormap(i + 1)
            palette = np.array([colors[value] for value in range(len(colors))], np.uint8)
        nodata = dataset.nodatavals[i]
        counts = shift is not None and dataset.dtypes[i] == "uint16"
        bands.append(
            Band(
                index=i + 1,
                dtype=dataset.dtypes[i],
                name=names[i],
                meaning=meaning,
                scale=dataset.scales[i],
                offset=dataset.offsets[i],
                nodata=0 if nodata is None and counts else nodata,
                shift=(shift or 0) if counts and not dataset.offsets[i] else 0,
                palette=palette,
            )
        )
    return bands


def _meanings(dataset: Any, names: list[str], product: bool) -> list[str | None]:
    """From the names, or else the colour tags, or else the number of bands."""
    codes = set(re.findall(r"[a-z0-9]+", " ".join(names).lower()))
    # Landsat numbers its bands too, and its B5 is near-infrared; only B2 to B4 mean the same.
    sentinel2 = product or bool(codes & {"b8a", "b12", "b02", "b03", "b04", "b08"})
    sentinel2 |= "b8" in codes and not codes & {"b5", "b6", "b7"}
    named = [meaning_of(name, sentinel2) for name in names]
    if {"b2", "b3", "b4"} <= codes and not sentinel2 and not any(named):
        named = _landsat_meanings(names, codes)
    if any(named):
        return named
    if dataset.count in BAND_ORDERS:
        return [MEANINGS[code] for code in BAND_ORDERS[dataset.count]]
    tags = [meaning_of(tag.name) for tag in dataset.colorinterp]
    tagged = [tag if tag != "gray" or dataset.count <= 2 else None for tag in tags]
    if dataset.count == 4 and set(tagged[:3]) == set(RGB) and tagged[3] is None:
        tagged[3] = "nir"
    return tagged


def _landsat_meanings(names: list[str], codes: set[str]) -> list[str | None]:
    # Landsat 4 to 7 have no reflective band 6, and start at blue instead of coastal.
    early = {"b1", "b5", "b7"} <= codes and "b6" not in codes
    order = ["blue", "green", "red", "nir", "swir16"]
    meanings = {f"b{number}": name for number, name in enumerate(order, 1 if early else 2)}
    meanings["b7"] = "swir22"
    words = (re.findall(r"[a-z0-9]+", name.lower()) for name in names)
    return [next((meanings[word] for word in each if word in meanings), None) for each in words]


def choose_bands(
    bands: Sequence[Band], wanted: Sequence[str], given: Sequence[str] | None
) -> tuple[list[Band], bool]:
    """The band for each of a model's channels, and whether their order had to be assumed."""
    if given:
        chosen = [_find(bands, word) for word in given]
        if len(chosen) not in (1, len(wanted)):
            raise InputError(
                f"BANDS lists {len(chosen)} bands, but the model takes {len(wanted)}: "
                f"{', '.join(wanted)}."
            )
        return chosen * (len(wanted) // len(chosen)), False
    meanings = [meaning_of(name) for name in wanted]
    by_name = {band.name.lower(): band for band in reversed(bands) if band.name}
    by_meaning = {band.meaning: band for band in reversed(bands) if band.meaning}
    # A model that only counts its bands from 1 does not say which of a larger image's it means.
    counted = list(wanted) == [f"band {number + 1}" for number in range(len(wanted))]
    by_number = {} if counted else {f"band {band.index}": band for band in bands}
    matched = [
        by_name.get(name.lower()) or by_meaning.get(meaning or "") or by_number.get(name)
        for name, meaning in zip(wanted, meanings, strict=True)
    ]
    if all(matched):
        return [band for band in matched if band], False
    visible = set(meanings) == set(RGB)
    if len(bands) == 1 and (visible or len(wanted) == 1):
        return list(bands) * len(wanted), False
    if not by_meaning and len(bands) in (3, 4) and set(meanings) <= {*RGB, "nir"}:
        usual = dict(zip((*RGB, "nir"), bands, strict=False))
        if set(meanings) <= set(usual):
            return [usual[meaning] for meaning in meanings if meaning], True
    if len(bands) == len(wanted) and not (by_meaning and any(meanings)):
        return list(bands), True
    if len(bands) < len(wanted) and not visible:
        raise InputError(
            f"The model takes {len(wanted)} bands ({', '.join(wanted)}), and the image has "
            f"{len(bands)}. Use imagery that has them all, or repeat some in BANDS."
        )
    listed = ", ".join(f"{band.index} {band.name or band.meaning or ''}".strip() for band in bands)
    raise InputError(
        f"The model takes {len(wanted)} band{'s' * (len(wanted) > 1)} ({', '.join(wanted)}), and "
        f"the image's bands ({listed}) do not say which to use. Set BANDS, such as "
        f"{','.join(str(min(i + 1, len(bands))) for i in range(len(wanted)))}."
    )


def _find(bands: Sequence[Band], word: str) -> Band:
    for band in bands:
        if word.lower() in (str(band.index), band.name.lower()):
            return band
    for band in bands:
        if band.meaning and band.meaning == meaning_of(word):
            return band
    raise InputError(
        f"BANDS names {word!r}, which the image lacks. Use numbers from 1 to {bands[-1].index}."
    )
