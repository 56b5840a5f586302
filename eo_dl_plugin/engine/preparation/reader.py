"""Reads a layer's channels on a grid, with its cloud as nodata."""

from __future__ import annotations

from itertools import groupby

import numpy as np
from rasterio.windows import Window

from ...tools import InputError
from ..imagery.grid import Grid
from ..imagery.raster_file import RasterFile
from ..imagery.raster_writer import CLASS_TAG
from ..imagery.source import Source
from .aligned import Aligned
from .layers import Layer

_PATCH, _PATCHES = 128, 10


class LayerReader:
    def __init__(self, layer: Layer, grid: Grid) -> None:
        self.layer, self._grid = layer, grid
        self._parts = [
            (Aligned(source, grid, _holds_codes(source)), [each.index for each in channels])
            for source, channels in groupby(layer.channels, lambda each: each.source)
        ]
        self._clouds = layer.clouds and Aligned(layer.clouds.source, grid, nearest=True)
        if not self._parts[0][0].overlaps:
            raise InputError(
                f"{layer.channels[0].source.name} does not overlap the image. Check that both "
                "have the right CRS."
            )

    def read(self, window: Window) -> np.ndarray:
        values = np.concatenate([part.read(window, indexes) for part, indexes in self._parts])
        for band, channel in zip(values, self.layer.channels, strict=True):
            band *= channel.gain
            band += channel.bias
        if self._clouds and (clouds := self.layer.clouds):
            codes = np.nan_to_num(self._clouds.read(window, clouds.bands))
            values[:, clouds.hides(codes)] = np.nan
        return values

    def sample(self) -> np.ndarray:
        """Valid pixels from all over the grid, as bands x pixels."""
        width, height = self._grid.width, self._grid.height
        windows = [
            Window(col, row, min(_PATCH, width - col), min(_PATCH, height - row))
            for row in _starts(height)
            for col in _starts(width)
        ]
        step = 1 + len(self.layer.channels) // 16
        patches = (self.read(window)[:, ::step] for window in windows)
        values = np.concatenate([patch[:, np.isfinite(patch).all(0)] for patch in patches], axis=1)
        if not values.size:
            name = self.layer.channels[0].source.name
            raise InputError(f"{name} has too few valid pixels. Check its nodata, or set EXTENT.")
        return values


def _starts(length: int) -> list[int]:
    if length <= _PATCH * _PATCHES:
        return list(range(0, length, _PATCH))
    return [int(start) for start in np.linspace(0, length - _PATCH, _PATCHES)]


def _holds_codes(source: Source) -> bool:
    named = isinstance(source, RasterFile) and CLASS_TAG in source.dataset.tags(1)
    return named or source.bands[0].palette is not None
