"""A raster whose values are classes, with their names and colours."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import cached_property
from typing import Any
from xml.etree import ElementTree  # nosec B405  # parses only what GDAL itself serialised

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp
from rasterio.io import MemoryFile
from rasterio.windows import Window

from ...tools import InputError
from ...tools.values import RasterLike
from ..classes import MapClass
from ..job import Job
from .raster_file import RasterFile, open_raster
from .raster_writer import CLASS_TAG

MAX_CLASSES = 4096
_BLOCK = 2048
_PATCH = 48
# GDAL's codes for an attribute table's text columns, and for the uses of its columns.
_TEXT, _NAME, _VALUE, _RGB = "2", "2", "5", ("6", "7", "8")


class ClassRaster:
    """``names`` holds only the names that the file gives, by id."""

    def __init__(self, file: RasterFile, job: Job) -> None:
        self.file, self.name, self.grid = file, file.name, file.grid
        self._job = job
        if len(file.bands) != 1:
            raise self._refusal(f"has {len(file.bands)} bands")
        self._band = file.bands[0].index
        self.names, self._colors = _legend(file.dataset, self._band)
        if not self.names:
            self._refuse_imagery()

    @cached_property
    def classes(self) -> list[MapClass]:
        """Those that the file names. If it names none, it is read through for its values."""
        return [self.describe(class_id) for class_id in sorted(self.names or self._values())]

    def describe(self, class_id: int) -> MapClass:
        """The class of any value, whether or not the legend lists it."""
        item = MapClass.named(int(class_id), self.names.get(class_id))
        return replace(item, color=self._colors.get(class_id, item.color))

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Integer ids, and where they are not nodata, for a window inside the grid."""
        pixels = self.file.read(window, (self._band,))
        ids, valid = pixels.data[0], pixels.valid
        if ids.dtype.kind == "f":
            ids = np.where(valid, ids, 0)
            if (ids != np.rint(ids)).any() or (np.abs(ids) >= 2**31).any():
                raise self._refusal("holds values that are not whole class numbers")
            ids = ids.astype(np.int32)
        return ids, valid

    def _values(self) -> set[int]:
        found: set[int] = set()
        blocks = self.grid.blocks(_BLOCK)
        for window in self._job.track("Finding classes", blocks, self.grid.block_count(_BLOCK)):
            found.update(distinct(*self.read(window)).tolist())
            if len(found) > MAX_CLASSES:
                raise self._refusal(f"holds more than {MAX_CLASSES} different values")
        return found

    def _refuse_imagery(self) -> None:
        """A picture has many values, and few pixels that equal their neighbour."""
        width, height = min(self.grid.width, _PATCH), min(self.grid.height, _PATCH)
        patches = [
            self.read(Window(int(col), int(row), width, height))
            for row in np.linspace(0, self.grid.height - height, 3)
            for col in np.linspace(0, self.grid.width - width, 3)
        ]
        values = np.concatenate([ids[valid] for ids, valid in patches])
        if len(np.unique(values)) > 64 and np.mean(values[1:] == values[:-1]) < 0.4:
            raise self._refusal("looks like an image")

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.name} {reason}, so it is not a class map. Give a raster with one class "
            "number in each pixel, such as segment writes."
        )


def open_classes(value: RasterLike, job: Job) -> ClassRaster:
    return ClassRaster(open_raster(value, job), job)


def distinct(ids: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The sorted values of the valid pixels. Only the first of each run needs a look."""
    starts = valid.copy()
    starts[:, 1:] &= (ids[:, 1:] != ids[:, :-1]) | ~valid[:, :-1]
    return np.unique(ids[starts])


def _legend(dataset: Any, band: int) -> tuple[dict[int, str], dict[int, str]]:
    """Names and colours by id."""
    names, colors = _attribute_table(dataset, band)
    if tag := dataset.tags(band).get(CLASS_TAG):
        try:
            tagged = {int(key): str(name) for key, name in json.loads(tag).items()}
        except (AttributeError, ValueError) as error:
            raise InputError(
                f'The {CLASS_TAG} tag of {dataset.name} should read like {{"1": "water"}}.'
            ) from error
        # Users edit the table in QGIS, so it wins unless a change of format has lost its ids.
        if not tagged.keys() <= names.keys():
            names, colors = tagged, {}
    if dataset.colorinterp[band - 1] == ColorInterp.palette:
        palette = dataset.colormap(band)
        colors = {value: _hex(color[:3]) for value, color in palette.items()} | colors
    names.pop(dataset.nodatavals[band - 1], None)
    return names, colors


def _attribute_table(dataset: Any, band: int) -> tuple[dict[int, str], dict[int, str]]:
    """rasterio has no call for attribute tables or category names, but a VRT copy spells them."""
    with MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        root = ElementTree.fromstring(memory.read())  # nosec B314
    element = root.findall("VRTRasterBand")[band - 1]
    categories = enumerate(element.findall("CategoryNames/Category"))
    names = {value: category.text for value, category in categories if category.text}
    colors = {}
    columns = element.findall("GDALRasterAttributeTable/FieldDefn")
    by_use = {column.findtext("Usage"): number for number, column in enumerate(columns)}
    texts = [number for number, column in enumerate(columns) if column.findtext("Type") == _TEXT]
    name_column = by_use.get(_NAME, texts[0] if texts else None)
    for number, row in enumerate(element.findall("GDALRasterAttributeTable/Row")):
        cells = [cell.text or "" for cell in row]
        value = int(float(cells[by_use[_VALUE]])) if _VALUE in by_use else number
        if name_column is not None and cells[name_column].strip():
            names[value] = cells[name_column].strip()
        if all(use in by_use for use in _RGB):
            colors[value] = _hex([float(cells[by_use[use]]) for use in _RGB])
    return names, colors


def _hex(rgb: Any) -> str:
    return "#" + bytes(min(max(int(level), 0), 255) for level in rgb).hex()
