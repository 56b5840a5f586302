"""The ``stack`` tool."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from ...tools import InputError
from ...tools.data import Stack
from .. import tags
from ..imagery.area import Area
from ..imagery.bands import meaning_of
from ..imagery.frame import Frame
from ..imagery.grid import Grid
from ..imagery.raster_writer import RasterWriter
from ..job import Job
from .layers import POLARISATIONS, REFLECTANCE, Channel, Layer, plain_layer, with_names
from .products import open_layer
from .reader import LayerReader
from .sources import given_bands

#: Each is the difference of two bands over their sum.
INDICES = {
    "ndvi": ("nir", "red"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir16"),
    "ndbi": ("swir16", "nir"),
    "nbr": ("nir", "swir22"),
}
_QUANTILES = np.linspace(0, 1, 2001)


def stack(tool: Stack, job: Job) -> dict[str, Any]:
    recipe = Recipe(tool, job)
    grid, names, dtype = recipe.grid, recipe.names, recipe.dtype
    block = 1024 if len(names) <= 16 else 256
    for source in dict.fromkeys(channel.source for channel in recipe.channels):
        source.prepare(job, block, grid.width * grid.height)
    whole = dtype.kind != "f"
    observed = 0
    with RasterWriter(job, tool.output, grid, dtype.name, None if whole else np.nan, names) as out:
        out.dataset.scales = recipe.scales
        out.dataset.update_tags(**tags.made_by(tool.id(), tool.input))
        for window in job.track("Stacking", grid.blocks(block), grid.block_count(block)):
            values = recipe.read(window)
            valid = np.isfinite(values).all(0)
            observed += int(np.count_nonzero(valid))
            if whole:
                limits = np.iinfo(dtype.name)
                values = np.where(valid, np.rint(values), 0).clip(limits.min, limits.max)
            # In floats each band has its own gaps, so a small layer does not cut the others.
            out.write(window, values, valid if whole else None)
        if not observed:
            raise InputError(
                "No pixel has a value in every band. Check that the layers overlap, and whether "
                "all of it is cloud."
            )
    missing = 1 - observed / (grid.width * grid.height)
    job.log(f"Bands: {', '.join(names)}. {missing:.1%} of the pixels are nodata or cloud.")
    return {"BANDS": names}


class Recipe:
    """What each band of the stack is made from."""

    def __init__(self, tool: Stack, job: Job) -> None:
        self._tool, self._job = tool, job
        layers = [self._open(value) for value in (tool.input, *(tool.extra or ()))]
        chosen = given_bands(layers[0].bands, tool.bands)
        layers[0] = replace(layers[0], channels=[layers[0].channels[b.index - 1] for b in chosen])
        self.grid = _grid_of(layers[0], tool)
        self._readers = [LayerReader(layer, self.grid) for layer in layers]
        self.channels = self._named([each for layer in layers for each in layer.channels])
        self._changes: list[tuple[int, Callable[[np.ndarray], np.ndarray]]] = []
        self._indices = {name.lower(): self._pair(name.lower()) for name in tool.indices or ()}
        self._units = [_physical_scale(each) for each in self.channels]
        if tool.decibels != "none":
            self._to_decibels()
        if tool.reference:
            self._match(self._open(tool.reference))
        self._heights = self._height_readers()
        added = [*self._indices, *["ndsm"] * bool(self._heights)]
        self.names = [each.name for each in self.channels] + added
        dtype = np.result_type(*(each.dtype for each in self.channels))
        self.dtype = dtype if dtype.itemsize <= 2 and not added else np.dtype("float32")
        floats = self.dtype.kind == "f"
        scales = [_physical_scale(each) if floats else each.scale for each in self.channels]
        self.scales = scales + [1.0] * len(added)

    def read(self, window: Window) -> np.ndarray:
        bands = [band for reader in self._readers for band in reader.read(window)]
        for pair in self._indices.values():
            # Dark water can have a reflectance just under zero, which would flip the sign.
            one, other = (np.maximum(bands[n], 0) * self._units[n] for n in pair)
            bands.append((one - other) / np.maximum(one + other, 1e-30))
        if self._heights:
            top, ground = (r.read(window)[0] * r.layer.channels[0].scale for r in self._heights)
            bands.append(np.maximum(top - ground, 0))
        return np.stack(self._changed(bands), dtype=np.float32)

    def _changed(self, bands: list[np.ndarray]) -> list[np.ndarray]:
        for number, change in self._changes:
            if number < len(bands):
                bands[number] = change(bands[number])
        return bands

    def _open(self, value: Any) -> Layer:
        layer = open_layer(value, self._job)
        return layer if self._tool.mask_clouds else replace(layer, clouds=None)

    def _named(self, channels: list[Channel]) -> list[Channel]:
        names = self._tool.names or [each.name for each in channels]
        if len(names) != len(channels):
            raise InputError(f"NAMES lists {len(names)} names for {len(channels)} bands.")
        return with_names(channels, names)

    def _pair(self, index: str) -> list[int]:
        if index not in INDICES:
            raise InputError(f"INDICES takes {', '.join(INDICES)}, not {index!r}.")
        meanings = [meaning_of(each.name) for each in self.channels]
        if missing := [name for name in INDICES[index] if name not in meanings]:
            names = ", ".join(each.name for each in self.channels)
            raise InputError(
                f"{index} needs {' and '.join(missing)}, but the bands are {names}. Add the band "
                "in EXTRA, or say which it is in NAMES."
            )
        return [meanings.index(name) for name in INDICES[index]]

    def _height_readers(self) -> list[LayerReader]:
        models = [each for each in (self._tool.surface, self._tool.terrain) if each]
        if len(models) == 1:
            raise InputError("Height above ground needs both SURFACE and TERRAIN.")
        return [LayerReader(plain_layer(each, self._job), self.grid) for each in models]

    def _to_decibels(self) -> None:
        radar = [
            n for n, each in enumerate(self.channels) if each.name[:2].lower() in POLARISATIONS
        ]
        if not radar and any(meaning_of(each.name, False) for each in self.channels):
            raise InputError("DECIBELS needs to know the radar bands. Call them vv or vh in NAMES.")
        samples = [band for reader in self._readers for band in reader.sample()]
        factor = 20 if self._tool.decibels == "amplitude" else 10
        for number in radar or range(len(self._readers[0].layer.channels)):
            channel = self.channels[number]
            if np.median(samples[number]) < 0:
                raise InputError(f"{channel.name} is in decibels already. Set DECIBELS to none.")
            self._changes.append((number, partial(_decibels, channel.scale, factor)))
            self.channels[number] = replace(channel, dtype="float32", scale=1.0)

    def _match(self, reference: Layer) -> None:
        """Give each band of the image the values, and so the units, of its namesake."""
        own = self.channels[: len(self._readers[0].layer.channels)]
        theirs = {each.name: n for n, each in enumerate(reference.channels)}
        pairs = {n: theirs[each.name] for n, each in enumerate(own) if each.name in theirs}
        if not pairs and len(own) == len(reference.channels):
            pairs = {n: n for n in range(len(own))}
        if not pairs:
            raise InputError(
                f"REFERENCE has none of the image's bands, only {', '.join(theirs)}. Check NAMES."
            )
        sample = self._changed(list(self._readers[0].sample()))
        wanted = LayerReader(reference, reference.channels[0].source.grid).sample()
        for number, other in pairs.items():
            levels, runs = np.unique(
                np.nanquantile(sample[number], _QUANTILES), return_inverse=True
            )
            targets = np.bincount(runs, np.quantile(wanted[other], _QUANTILES)) / np.bincount(runs)
            self._changes.append((number, partial(_remap, levels, targets)))
            like = reference.channels[other]
            self.channels[number] = replace(own[number], dtype=like.dtype, scale=like.scale)
        self._job.log(f"Matched to the reference: {', '.join(own[n].name for n in pairs)}.")


def _grid_of(layer: Layer, tool: Stack) -> Grid:
    finest = max((each.source for each in layer.channels), key=lambda source: source.grid.width)
    grid = Frame(finest, tool.resolution).native
    return grid.part(Area(grid, extent=tool.extent).window)


def _physical_scale(channel: Channel) -> float:
    """Models take unscaled 16-bit counts for reflectance. In floats, that has to be stated."""
    counts = channel.dtype in ("uint16", "int16") and channel.scale == 1
    return REFLECTANCE if counts and meaning_of(channel.name, False) else channel.scale


def _decibels(scale: float, factor: int, values: np.ndarray) -> np.ndarray:
    return factor * np.log10(np.where(values > 0, values * scale, np.nan))


def _remap(levels: np.ndarray, targets: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, np.interp(values, levels, targets))
