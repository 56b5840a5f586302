"""A class map as positive codes with 0 for nodata, in which form it is cleaned and traced."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from ...tools import InputError
from ..imagery.class_raster import ClassRaster
from ..imagery.grid import Grid, grown, overlap, slices
from ..imagery.ground import Ground
from ..job import Job

#: Gives a window's values.
Reader = Callable[[Window], np.ndarray]

_LARGEST_CODE = 2**31 - 1


class Codes:
    """A code is a class id plus ``shift``."""

    def __init__(self, raster: ClassRaster, job: Job, block: int) -> None:
        self.raster, self.grid, self.block = raster, raster.grid, block
        self._job = job
        #: The matrix from columns and rows to metres, at the centre.
        self.axes = Ground(self.grid.crs).pixel_axes(self.grid)
        self.pixel_area = abs(float(np.linalg.det(self.axes)))
        stored = raster.read(Window(0, 0, 1, 1))[0].dtype
        self.shift = 1 if stored.kind == "u" else 2**15 + 1
        self.dtype = np.dtype("int16" if stored == np.uint8 else "int32")
        self._scratch: Any = None
        raster.file.prepare(job, block, self.grid.width * self.grid.height)

    def windows(self, step: str) -> Iterator[Window]:
        blocks = self.grid.blocks(self.block)
        return self._job.track(step, blocks, self.grid.block_count(self.block))

    def pixels_in(self, area: float) -> int:
        """The fewest pixels that cover ``area`` square metres, give or take the map's scale."""
        return math.ceil(min(area / self.pixel_area * (1 - 1e-3), 2.0**62))

    def read(self, window: Window) -> np.ndarray:
        if self._scratch is not None:
            return self._scratch.read(1, window=window)
        ids, valid = self.raster.read(window)
        whole = valid.all()
        ids = ids if whole else ids * valid
        if ids.dtype.itemsize > 2 and not (
            -self.shift < int(ids.min()) <= int(ids.max()) <= _LARGEST_CODE - self.shift
        ):
            raise InputError(
                f"{self.raster.name} holds values from {ids.min()} to {ids.max()}, too far apart "
                "for class numbers. If one of them marks missing data, set it as nodata."
            )
        codes = np.add(ids, self.shift, dtype=self.dtype, casting="unsafe")
        return codes if whole else codes * valid

    def write(self, window: Window, codes: np.ndarray) -> None:
        """Change what ``read`` gives from now on."""
        if self._scratch is None:
            self.rewrite("Copying", self.read)
        self._scratch.write(codes.astype(self.dtype), 1, window=window)

    def rewrite(self, step: str, compute: Reader) -> None:
        """Replace every block. Until all are done, ``read`` gives the old codes."""
        copy = rasterio.open(
            self._job.scratch() / "codes.tif",
            "w+",
            driver="GTiff",
            width=self.grid.width,
            height=self.grid.height,
            count=1,
            dtype=self.dtype,
            tiled=True,
            compress="zstd",
            zstd_level=1,
            bigtiff="yes",
        )
        self._job.resources.callback(copy.close)
        for window in self.windows(step):
            copy.write(compute(window).astype(self.dtype, copy=False), 1, window=window)
        if self._scratch is not None:
            self._scratch.close()
            os.remove(self._scratch.name)
        self._scratch = copy


def with_margin(grid: Grid, window: Window, margin: int) -> tuple[Window, Any]:
    """The window grown as far as the grid allows, and the index of the original in it."""
    outer = overlap(grown(window, margin), grid.window) or window
    return outer, slices(window, outer)
