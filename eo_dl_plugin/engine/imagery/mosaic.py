"""Many georeferenced files as one source."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from ...tools import InputError, Raster
from ..cache import file_identity
from .bands import Band
from .grid import Grid, overlap, slices, window_box
from .raster_file import RasterFile
from .source import Pixels, Source

_MAX_OPEN = 128


class Mosaic(Source):
    """Where files overlap, the first with a valid pixel gives it.

    Args:
        files: Each file and its grid.
        skip: Told of a file that cannot be read. Its ground is nodata from then on.
    """

    def __init__(
        self,
        name: str,
        files: Sequence[tuple[Raster, Grid]],
        bands: list[Band],
        skip: Callable[[str, InputError], None],
    ) -> None:
        self.name, self.bands, self._skip = name, bands, skip
        self._rasters: list[Raster] = []
        self._open: OrderedDict[int, RasterFile] = OrderedDict()
        self._failed: set[int] = set()
        self._crs = Counter(grid.crs for _, grid in files).most_common(1)[0][0]
        grids: list[Grid] = []
        for raster, grid in files:
            self._rasters.append(raster)
            try:
                grids.append(self._file(len(grids)).grid if self._askew(grid) else grid)
            except InputError as error:
                skip(self._rasters.pop().source, error)
        if not grids:
            raise InputError(f"No image in {name} could be placed. The log says why for each.")
        self.grid = _common_grid(grids)
        self._boxes = self.grid.to_pixels(np.array([grid.footprint for grid in grids]))
        # Sums of floats leave aligned tiles a hair off the grid.
        self._bounds = np.round(shapely.bounds(self._boxes), 3)
        self._index = shapely.STRtree(self._boxes)
        self.coverage = shapely.union_all(shapely.box(*np.rint(self._bounds).T))

    def close(self) -> None:
        for file in self._open.values():
            file.close()

    def read(
        self, window: Window, bands: Sequence[int] = (1,), shape: tuple[int, int] | None = None
    ) -> Pixels:
        return self._paste(window, bands, shape or (window.height, window.width), smooth=False)

    def read_shrunk(self, window: Window, bands: Sequence[int], shape: tuple[int, int]) -> Pixels:
        return self._paste(window, bands, shape, smooth=True)

    def sample(self, bands: Sequence[int], across: int = 16) -> np.ndarray:
        """A like share of up to 64 files, since the ground between files may be most of it."""
        chosen = np.unique(np.linspace(0, len(self._rasters) - 1, 64).astype(int))
        share = math.ceil(len(chosen) ** 0.5)
        samples = [np.empty((len(bands), 0), self.bands[0].dtype)]
        for number in chosen:
            try:
                samples.append(self._file(number).sample(bands, across)[:, ::share])
            except InputError as error:
                self._fail(number, error)
        return np.concatenate(samples, axis=1)

    def _paste(
        self, window: Window, bands: Sequence[int], shape: tuple[int, int], smooth: bool
    ) -> Pixels:
        whole = Window(0, 0, shape[1], shape[0])
        pixels = Pixels(np.zeros((len(bands), *shape), self.bands[0].dtype), np.zeros(shape, bool))
        origin = np.tile([window.col_off, window.row_off], 2)
        scale = np.tile([shape[1] / window.width, shape[0] / window.height], 2)
        for number in sorted(set(self._index.query(window_box(window))) - self._failed):
            edges = (self._bounds[number] - origin) * scale
            left, top, right, bottom = np.floor(edges + 0.5).astype(int).tolist()
            target = overlap(Window(left, top, right - left, bottom - top), whole)
            if target is None or pixels.valid[slices(target, whole)].all():
                continue
            try:
                part = self._read_part(number, edges, target, bands, smooth)
            except InputError as error:
                self._fail(number, error)
                continue
            place = slices(target, whole)
            fresh = part.valid & ~pixels.valid[place]
            np.copyto(pixels.data[place], part.data, where=fresh)
            pixels.valid[place] |= fresh
        return pixels

    def _read_part(
        self, number: int, edges: np.ndarray, target: Window, bands: Sequence[int], smooth: bool
    ) -> Pixels:
        """The part of a file, whose ``edges`` are given in the same pixels, under ``target``."""
        file = self._file(number)
        size = np.tile([file.grid.width, file.grid.height], 2)
        scale = size / np.tile(edges[2:] - edges[:2], 2)
        wanted = (np.array(window_box(target).bounds) - np.tile(edges[:2], 2)) * scale
        left, top, right, bottom = wanted.round(6).clip(0, size).tolist()
        window, shape = Window(left, top, right - left, bottom - top), (target.height, target.width)
        read = file.read_smooth if smooth or not np.allclose(scale, 1) else file.read
        return read(window, bands, shape)

    def _fail(self, number: int, error: InputError) -> None:
        self._failed.add(number)
        self.note_fault(self._rasters[number].source, str(error))

    def note_fault(self, path: str, fault: str) -> None:
        if path not in self.faults:
            self.faults = {**self.faults, path: fault}
            self._skip(path, InputError(fault))

    def identity(self) -> object:
        paths = (Path(each.source + end) for each in self._rasters for end in ("", ".msk", ".ovr"))
        stamps = [file_identity(path) for path in paths if path.exists()]
        return self._rasters, self._bounds.tobytes(), self.grid, self.bands, stamps

    def _askew(self, grid: Grid) -> bool:
        a, b, _, d, e, _ = grid.transform[:6]
        return bool(grid.crs != self._crs or b or d or a < 0 or e > 0)

    def _file(self, number: int) -> RasterFile:
        if number not in self._open:
            file = RasterFile(self._rasters[number])
            if self._askew(file.grid):
                file.warp(self._crs)
            self._open[number] = file
            if len(self._open) > _MAX_OPEN:
                self._open.popitem(last=False)[1].close()
        self._open.move_to_end(number)
        return self._open[number]


def _common_grid(grids: Sequence[Grid]) -> Grid:
    """The grid of the commonest pixel size, or the finest of those, grown to hold every file."""
    sizes = [(f"{grid.transform.a:.6g}", f"{grid.transform.e:.6g}") for grid in grids]
    counts = Counter(sizes)
    usual = min(range(len(grids)), key=lambda i: (-counts[sizes[i]], grids[i].transform.a))
    grid = grids[usual]
    bounds = shapely.total_bounds(grid.to_pixels(np.array([each.footprint for each in grids])))
    left, top, right, bottom = np.rint(bounds).astype(int).tolist()
    transform = grid.transform @ Affine.translation(left, top)
    return replace(grid, width=right - left, height=bottom - top, transform=transform)
