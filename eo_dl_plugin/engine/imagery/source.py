"""What a file and a mosaic have in common."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
from rasterio.windows import Window

from ..job import Job
from .bands import Band
from .gdal import CACHE_BYTES
from .grid import Grid

_MOST_SHRINK_IN_MEMORY = 4.5


@dataclass
class Pixels:
    """``data`` is bands x rows x columns, and ``valid`` is false at nodata."""

    data: np.ndarray
    valid: np.ndarray


class Source(ABC):
    name: str
    grid: Grid
    #: The bands that hold data, and so not an alpha band.
    bands: list[Band]
    has_overviews: bool = False
    #: The parts that could not be read, and why. Their ground is nodata.
    faults: Mapping[str, str] = MappingProxyType({})

    def note_fault(self, path: str, fault: str) -> None:  # noqa: B027
        """Take over a fault that an earlier run or another machine met."""

    @abstractmethod
    def identity(self) -> object:
        """Something that changes when the pixels do, or ``None`` if that cannot be told."""

    @abstractmethod
    def read(
        self, window: Window, bands: Sequence[int] = (1,), shape: tuple[int, int] | None = None
    ) -> Pixels:
        """A window inside the grid, with the nearest pixels if ``shape`` is another size."""

    def read_smooth(self, window: Window, bands: Sequence[int], shape: tuple[int, int]) -> Pixels:
        """A window, whose edges may cut pixels, blended to ``shape``."""
        if self.bands[0].palette is not None:  # A blend of two indices is some third colour.
            return self.read(window, bands, shape)
        shrink = math.sqrt(window.width * window.height / math.prod(shape))
        if shrink >= (2 if self.has_overviews else _MOST_SHRINK_IN_MEMORY):
            return self.read_shrunk(window, bands, shape)
        from .blending import blend

        return blend(lambda part: self.read(part, bands), self.grid, window, shape)

    @abstractmethod
    def read_shrunk(self, window: Window, bands: Sequence[int], shape: tuple[int, int]) -> Pixels:
        """As ``read_smooth``, through overviews and without holding the window at full size."""

    def prepare(self, job: Job, rows: int, pixels: float) -> None:  # noqa: B027
        """Get ready for ``pixels`` to be read in square windows that are ``rows`` high."""

    def sample(self, bands: Sequence[int], across: int = 16) -> np.ndarray:
        """Valid pixels from all over, as bands x pixels.

        A large source gives a grid of patches, ``across`` to a side.
        """
        width, height = self.grid.width, self.grid.height
        size = width * height * len(self.bands) * np.dtype(self.bands[0].dtype).itemsize
        # GDAL shrinks band by band, so it would decode a raster larger than its cache for each.
        if not self.has_overviews and size > CACHE_BYTES * 0.7:
            cols, rows = min(width, 32), min(height, 32)
            patches = [
                self.read(Window(int(col), int(row), cols, rows), bands)
                for row in np.linspace(0, height - rows, across)
                for col in np.linspace(0, width - cols, across)
            ]
            values = np.concatenate([patch.data[:, patch.valid] for patch in patches], axis=1)
            if values.shape[1] >= len(patches) * cols * rows / 16:
                return values
        whole = self.read(self.grid.window, bands, (min(height, 512), min(width, 512)))
        return whole.data[:, whole.valid]
