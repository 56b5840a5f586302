"""A dataset's mask, as the kinds of an image's pixels."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from affine import Affine
from rasterio.windows import Window

from ....tools import InputError, Raster
from ...answers.legend import Label
from ...classes import BACKGROUND
from ...imagery.frame import Frame
from ...imagery.grid import apply_affine, grown, overlap, window_box
from ...imagery.raster_file import RasterFile
from ..datasets.description import Description
from .catalogue import BRIGHT, Catalogue
from .plates import UNKNOWN


class Mask:
    """Holds class ids, palette indices or colours, pixel for pixel with the frame's source."""

    def __init__(
        self, path: Path, frame: Frame, description: Description, catalogue: Catalogue
    ) -> None:
        self._description, self._catalogue = description, catalogue
        # Nodata is weighed here, since rasterising often leaves the background marked as that.
        self._file = RasterFile(Raster(str(path), use_source_nodata=False))
        own, grid = self._file.grid, frame.source.grid
        if (own.width, own.height) != (grid.width, grid.height):
            self.close()
            raise InputError(
                f"The mask {path} is {own.width} x {own.height} px, and its image {grid.width} x "
                f"{grid.height}. Make them the same size."
            )
        self._to_source = ~grid.transform @ frame.grid.transform

    def close(self) -> None:
        self._file.close()

    def read(self, window: Window) -> np.ndarray:
        left, top, right, bottom = map(
            int, apply_affine(self._to_source, window_box(window)).bounds
        )
        whole = self._file.grid.window
        part = overlap(grown(Window(left, top, right - left, bottom - top), 1), whole) or whole
        kinds = self._kinds(part)
        # OpenCV puts a pixel's centre on whole numbers.
        into = Affine.translation(-part.col_off - 0.5, -part.row_off - 0.5) @ self._to_source
        into @= Affine.translation(window.col_off + 0.5, window.row_off + 0.5)
        return cv2.warpAffine(
            kinds,
            np.reshape(into[:6], (2, 3)),
            (window.width, window.height),
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def _kinds(self, window: Window) -> np.ndarray:
        bands = self._file.bands[:3]
        pixels = self._file.read(window, [band.index for band in bands])
        data = np.where(pixels.valid, pixels.data, 0)
        coloured = len(data) == 3 and bool((data != data[0]).any())
        codes = np.tensordot([1 << 16, 1 << 8, 1], data, 1) if coloured else data[0]
        if codes.dtype == np.uint8:
            values = np.flatnonzero(np.bincount(codes.ravel()))
        else:
            values = np.unique(codes)
        labels = (self._label(value, coloured) for value in values.tolist())
        kinds = [UNKNOWN if label is None else self._catalogue.kind(label) for label in labels]
        self._catalogue.from_masks.update(kinds)
        found = np.array(kinds, np.int16)[np.searchsorted(values, codes)]
        return np.where(pixels.valid, found, np.int16(UNKNOWN))

    def _label(self, value: float, coloured: bool) -> Label | None:
        band, names = self._file.bands[0], self._description.names
        if coloured:
            return Label(None, f"#{int(value):06x}") if value else Label(0, BACKGROUND)
        if value == self._description.ignore or (value and value == band.nodata):
            return None
        if value != int(value):
            raise InputError(f"The mask {self._file.name} holds {value:g}. Classes are whole.")
        if value == 255 and band.dtype == "uint8" and value not in names:
            return BRIGHT
        return None if value < 0 else Label(int(value), Label.parse(names.get(int(value), 0)).name)
