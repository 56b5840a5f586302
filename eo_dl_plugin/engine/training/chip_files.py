"""Writes a chip's pixels and its mask."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from ..classes import MapClass
from ..imagery.bands import RGB, choose_bands
from ..imagery.grid import Grid
from ..imagery.raster_writer import CLASS_TAG
from ..imagery.source import Source
from ..imagery.stretch import stretch_limits
from ..job import Job
from ..preparation.sources import given_bands
from .chips import Chip


class ImageFiles:
    """GeoTIFF at the source's depth, or 8-bit RGB PNG with one stretch for all chips."""

    def __init__(self, source: Source, bands: Sequence[str] | None, png: bool, job: Job) -> None:
        self.extension = "png" if png else "tif"
        self._bands = given_bands(source.bands, bands)
        self._palette = self._bands[0].palette
        if png and self._palette is None:
            self._bands = choose_bands(source.bands, RGB, bands)[0]
        self.indexes = [band.index for band in self._bands]
        self.names = [band.meaning or band.name or f"band{band.index}" for band in self._bands]
        if png or self._palette is not None:
            self.names = list(RGB)
        self.stretch: tuple[float, float] | None = None
        if png and self._palette is None and self._bands[0].dtype != "uint8":
            self.stretch = low, high = stretch_limits(source.sample(self.indexes))
            job.log(f"One stretch to 8 bits for all chips: {low:.5g} to {high:.5g}.")

    def write(self, path: Path, chip: Chip, shown: np.ndarray) -> None:
        """Pixels that are not ``shown`` become nodata, which is black."""
        data = self._values(np.where(chip.valid, chip.data, 0))
        fill = np.nan if data.dtype.kind == "f" else 0
        data = np.where(shown, data, data.dtype.type(fill))
        if self.extension == "png":
            _write(path, data, {"driver": "PNG", "zlevel": 2})
            return
        picture = self.names == list(RGB) and data.dtype == np.uint8
        profile = _geotiff(chip.grid, None if shown.all() else fill)
        profile["photometric"] = "rgb" if picture else "minisblack"
        settings: dict[str, Any] = {"descriptions": self.names}
        if self._palette is None:
            settings["scales"] = [band.scale for band in self._bands]
            settings["offsets"] = [band.offset for band in self._bands]
        _write(path, data, profile, settings)

    def _values(self, data: np.ndarray) -> np.ndarray:
        if self._palette is not None:
            return self._palette[:, :3].T.take(data[0], axis=1, mode="clip")
        if self.stretch is not None:
            low, high = map(float, self.stretch)
            return ((data - low) * (255 / (high - low)) + 0.5).clip(0, 255).astype(np.uint8)
        # A chip cannot be traced to its product, so the product's offset has to go now.
        shifts = np.array([band.shift for band in self._bands], data.dtype)[:, None, None]
        return np.maximum(data, shifts) - shifts if shifts.any() else data


class MaskFiles:
    """Class ids, in the smallest type whose largest value is free to mean "ignore"."""

    def __init__(self, classes: Sequence[MapClass]) -> None:
        self._classes = classes
        ids = [item.id for item in classes]
        dtype = np.result_type(np.min_scalar_type(min(ids)), np.min_scalar_type(max(ids) + 1))
        self.ignore = int(np.iinfo(dtype).max)
        self._values = np.array([*ids, self.ignore], dtype)

    def write(self, path: Path, grid: Grid, kinds: np.ndarray) -> None:
        names = json.dumps({item.id: item.name for item in self._classes})
        _write(path, self._values[kinds][None], _geotiff(grid, self.ignore), {}, {CLASS_TAG: names})


def _geotiff(grid: Grid, nodata: float | None) -> dict[str, Any]:
    place = {"crs": grid.crs, "transform": grid.transform}
    return {"driver": "GTiff", "compress": "deflate", "zlevel": 1, "nodata": nodata, **place}


def _write(
    path: Path,
    data: np.ndarray,
    profile: dict[str, Any],
    settings: dict[str, Any] | None = None,
    band_tags: dict[str, str] | None = None,
) -> None:
    """Through memory, since GDAL reports no full disk for what it writes as it closes."""
    count, height, width = data.shape
    with MemoryFile() as memory:
        with memory.open(width=width, height=height, count=count, dtype=data.dtype, **profile) as f:
            for name, value in (settings or {}).items():
                setattr(f, name, value)
            if band_tags:
                f.update_tags(1, **band_tags)
            f.write(data)
        path.write_bytes(memory.read())
