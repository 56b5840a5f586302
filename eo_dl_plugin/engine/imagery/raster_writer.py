"""Writes rasters window by window: tiled, compressed, with overviews and class names."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from xml.etree import ElementTree  # nosec B405  # only writes

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ...tools import InputError
from ..classes import MapClass
from ..job import Job
from .bands import RGB
from .gdal import gdal_reason
from .grid import Grid

#: The band tag that maps class ids to names, so that they travel with the file itself.
CLASS_TAG = "CLASS_NAMES"
TILE = 256
_OTHER_DRIVERS = {".img": ("HFA", {"compressed": "yes"}), ".png": ("PNG", {})}


class RasterWriter:
    """A context manager. Unwritten pixels are nodata, which is a mask if ``nodata`` is None."""

    def __init__(
        self,
        job: Job,
        destination: str,
        grid: Grid,
        dtype: str = "float32",
        nodata: float | None = np.nan,
        band_names: Sequence[str] = ("",),
        tags: Mapping[str, str] | None = None,
        classes: Sequence[MapClass] = (),
    ) -> None:
        self.grid, self.dtype, self.nodata = grid, np.dtype(dtype), nodata
        self._destination, self._classes = destination, classes
        self._staged = job.stage(destination)
        self._driver = _OTHER_DRIVERS.get(self._staged.suffix.lower())
        #: The GeoTIFF being written, which can be read once the writer has closed.
        self.path = (
            job.scratch(self._staged.parent.parent) / "a.tif" if self._driver else self._staged
        )
        with self._write_errors():
            self.dataset = rasterio.open(
                self.path,
                "w",
                driver="GTiff",
                width=grid.width,
                height=grid.height,
                count=len(band_names),
                dtype=dtype,
                nodata=nodata,
                crs=grid.crs,
                transform=grid.transform,
                tiled=True,
                blockxsize=TILE,
                blockysize=TILE,
                compress="deflate",
                zlevel=3 if classes else 1,
                predictor=1 if classes else 3 if self.dtype.kind == "f" else 2,
                photometric=self._photometric(band_names),
                interleave="band",
                bigtiff="if_safer",
            )
        self.dataset.update_tags(**(tags or {}))
        self.dataset.descriptions = tuple(band_names)
        if classes:
            names = {item.id: item.name for item in classes}
            self.dataset.update_tags(1, **{CLASS_TAG: json.dumps(names)})
            if self.dtype.itemsize <= 2:
                self.dataset.write_colormap(1, {item.id: item.rgba for item in classes})

    @classmethod
    def of_classes(
        cls,
        job: Job,
        destination: str,
        grid: Grid,
        classes: Sequence[MapClass],
        tags: Mapping[str, str] | None = None,
    ) -> Self:
        """A class raster in the smallest type that leaves its largest value free for nodata."""
        ids = [item.id for item in classes] or [0]
        dtype = next(
            name
            for name in ("uint8", "uint16", "int32", "int64")
            if np.iinfo(name).min <= min(ids) and max(ids) < np.iinfo(name).max
        )
        return cls(job, destination, grid, dtype, np.iinfo(dtype).max, ("class",), tags, classes)

    def write(self, window: Window, values: np.ndarray, valid: np.ndarray | None = None) -> None:
        """``values`` is rows x columns, or bands x rows x columns."""
        values = values.astype(self.dtype, copy=False).reshape(-1, *values.shape[-2:])
        if valid is not None and self.nodata is not None and not valid.all():
            values = np.where(valid, values, self.dtype.type(self.nodata))
        with self._write_errors():
            self.dataset.write(values, window=window)
            if valid is not None and self.nodata is None:
                self.dataset.write_mask(np.ascontiguousarray(valid), window=window)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self.dataset.close()
            self.path.unlink()  # The job may go on, as it does past a folder's bad file.
            return
        with self._write_errors():
            with self.dataset:
                self._build_overviews()
            self._check_whole()
            # An Imagine file numbers a table's rows itself, which would misplace the names.
            if self._classes and self._staged.suffix.lower() != ".img":
                _write_attribute_table(self.path, self._classes)
            if self._driver:
                rasterio.shutil.copy(self.path, self._staged, self._driver[0], **self._driver[1])

    def _photometric(self, band_names: Sequence[str]) -> str:
        if self._classes and self.dtype.itemsize <= 2:
            return "palette"
        return "rgb" if tuple(band_names) == RGB else "minisblack"

    def _build_overviews(self) -> None:
        side = max(self.grid.width, self.grid.height)
        factors = [2**level for level in range(1, 24) if side / 2**level >= TILE / 2]
        method = Resampling.nearest if self._classes else Resampling.average
        if factors and not self._driver:
            self.dataset.build_overviews(factors, method)

    def _check_whole(self) -> None:
        """GDAL writes the last tiles as it closes, and rasterio drops any error from that."""
        size = self.path.stat().st_size
        with rasterio.open(self.path) as written:
            levels = [None, *range(len(written.overviews(1)))]
            for band in written.indexes:
                for level, factor in zip(levels, [1, *written.overviews(band)], strict=True):
                    last_col = (-(-written.width // factor) - 1) // TILE
                    last_row = (-(-written.height // factor) - 1) // TILE
                    place = [
                        written.get_tag_item(
                            f"BLOCK_{item}_{last_col}_{last_row}", "TIFF", band, level
                        )
                        for item in ("OFFSET", "SIZE")
                    ]
                    if not all(place) or sum(map(int, place)) > size:
                        raise RasterioError("its last tiles are missing")

    @contextmanager
    def _write_errors(self) -> Iterator[None]:
        try:
            yield
        except (RasterioError, CPLE_BaseError) as error:
            raise InputError(
                f"Cannot write {self._destination} ({gdal_reason(error)}). "
                "The disk may be full: free some space, or write elsewhere."
            ) from error


def _write_attribute_table(path: Path, classes: Sequence[MapClass]) -> None:
    """QGIS makes its legend from this table, which rasterio has no call for."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    table = ElementTree.SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    # Each column's name, and GDAL's codes for its type and its use.
    columns = [("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8)]
    for index, column in enumerate([*columns, ("Alpha", 0, 9)]):
        definition = ElementTree.SubElement(table, "FieldDefn", index=str(index))
        for tag, value in zip(("Name", "Type", "Usage"), column, strict=True):
            ElementTree.SubElement(definition, tag).text = str(value)
    for index, item in enumerate(classes):
        row = ElementTree.SubElement(table, "Row", index=str(index))
        for cell in (item.id, item.name, *item.rgba):
            ElementTree.SubElement(row, "F").text = str(cell)
    ElementTree.ElementTree(root).write(f"{path}.aux.xml", encoding="utf-8")
