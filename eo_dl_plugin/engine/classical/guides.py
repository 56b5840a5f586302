"""The confidence raster and the image that go with a class map, read on the map's grid."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from affine import Affine
from pyproj import Transformer
from rasterio.windows import Window

from ...tools import InputError
from ...tools.values import RasterLike
from ..imagery.grid import Grid
from ..imagery.ground import reproject
from ..imagery.raster_file import RasterFile, open_raster
from ..imagery.source import Pixels
from ..job import Job
from .codes import Reader

_PART = 2048


def _same_pixels(first: Grid, second: Grid) -> bool:
    same_size = (first.width, first.height) == (second.width, second.height)
    return same_size and (~first.transform @ second.transform).almost_equals(
        Affine.identity(), 1e-3
    )


def confidence_reader(source: RasterLike, grid: Grid, job: Job) -> Reader:
    file = open_raster(source, job)
    if not _same_pixels(grid, file.grid):
        raise InputError(
            f"{file.name} is not on the class raster's grid. Give the confidence raster that was "
            "written with it."
        )
    bands = [band.index for band in file.bands]
    scale, shift = file.dataset.scales[0], file.dataset.offsets[0]

    def read(window: Window) -> np.ndarray:
        pixels = file.read(window, bands)
        # With one probability for each class, the confidence is the highest.
        values = pixels.data.max(0).astype(np.float32) * scale + shift
        return np.where(pixels.valid, values, np.float32("nan"))

    return read


def band_spreads(sample: np.ndarray) -> np.ndarray:
    """By percentiles, so that cloud or glint does not flatten all other contrast."""
    low, high = np.percentile(sample, [16, 84], axis=1)
    return np.where(high > low, (high - low) / 2, sample.std(1) + 1e-9).astype(np.float32)


def image_reader(source: RasterLike, grid: Grid, job: Job) -> Callable[[Window], Pixels]:
    """Reads an image in units of each band's spread, which is taken once for the whole image."""
    file = open_raster(source, job)
    if (
        not reproject(grid.footprint, grid.crs, file.grid.crs)
        .intersection(file.grid.footprint)
        .area
    ):
        raise InputError(f"{file.name} does not overlap the class map. Give the map's own image.")
    bands = [band.index for band in file.bands]
    sample = file.sample(bands).astype(float)
    if not sample.size:
        raise InputError(f"{file.name} holds only nodata. Give the map's own image.")
    spread = band_spreads(sample)
    same_crs = not (grid.crs and file.grid.crs) or grid.crs == file.grid.crs
    aligned = same_crs and _same_pixels(grid, file.grid)

    def read(window: Window) -> Pixels:
        pixels = file.read(window, bands) if aligned else _resampled(file, bands, grid, window)
        data = np.where(pixels.valid, pixels.data, 0).astype(np.float32) / spread[:, None, None]
        return Pixels(data, pixels.valid)

    return read


def _resampled(file: RasterFile, bands: list[int], grid: Grid, window: Window) -> Pixels:
    """The image's pixel under the centre of each of the window's."""
    rows, cols = np.mgrid[window.toslices()] + 0.5
    places = grid.transform @ (cols, rows)
    if grid.crs and file.grid.crs and grid.crs != file.grid.crs:
        places = Transformer.from_crs(grid.crs, file.grid.crs, always_xy=True).transform(*places)
    in_image = np.nan_to_num(~file.grid.transform @ places, nan=-1, posinf=-1, neginf=-1)
    cols, rows = np.floor(in_image + 1e-6).astype(int)
    inside = (cols >= 0) & (rows >= 0) & (cols < file.grid.width) & (rows < file.grid.height)
    found = Pixels(np.zeros((len(bands), *rows.shape), np.float32), np.zeros(rows.shape, bool))
    # A much finer image is read in parts, so that memory does not follow its resolution.
    parts = rows // _PART * (file.grid.width // _PART + 1) + cols // _PART
    for part in np.flatnonzero(np.bincount(parts[inside])):
        here = inside & (parts == part)
        row, col = rows[here], cols[here]
        top, left = row.min(), col.min()
        pixels = file.read(Window(left, top, col.max() - left + 1, row.max() - top + 1), bands)
        found.data[:, here] = pixels.data[:, row - top, col - left]
        found.valid[here] = pixels.valid[row - top, col - left]
    return found
