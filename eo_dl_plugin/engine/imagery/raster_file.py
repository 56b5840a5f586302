"""One raster dataset, with its true place and its true mask."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ...tools import InputError, Raster
from ...tools.values import RasterLike
from ..cache import file_identity
from ..job import Job
from .bands import Band, describe_bands
from .gdal import CACHE_BYTES, gdal_reason
from .grid import PHOTO_TRANSFORM, Grid, parse_crs
from .source import Pixels, Source
from .vrt import VrtCoverage, gaps_read_as_black, source_files


class RasterFile(Source):
    """Anything that GDAL opens. ``open_raster`` makes one that closes with the job."""

    def __init__(self, raster: Raster) -> None:
        self.name = raster.source
        self._raster = raster
        self.dataset = self._file = _open(raster)
        has_control_points = self._file.transform.is_identity and bool(
            self._file.gcps[0] or self._file.rpcs
        )
        self._coverage = VrtCoverage.of_bands(self._file)
        self._warp_alpha: int | None = None
        if has_control_points:
            self.warp()
        else:
            transform = (
                PHOTO_TRANSFORM if self._file.transform.is_identity else self._file.transform
            )
            self.grid = Grid(self._file.width, self._file.height, transform, self._crs)

    def close(self) -> None:
        self.dataset.close()
        self._file.close()

    def identity(self) -> object:
        # QGIS rewrites the .aux.xml with its statistics, and all else there is in the bands.
        paths = [path for path in source_files(self._file) if not path.endswith(".aux.xml")]
        if not paths or not all(map(os.path.exists, paths)):
            return None
        return self._raster, self.grid, self.bands, [file_identity(Path(path)) for path in paths]

    def warp(self, crs: CRS | None = None) -> None:
        """From now on, show the raster north-up in ``crs`` or else in its own CRS."""
        alpha = self._alpha is not None
        mistagged = ColorInterp.alpha in self._file.colorinterp and not alpha
        indexed = ColorInterp.palette in self._file.colorinterp
        try:
            self.dataset = WarpedVRT(
                _without_alpha_tag(self._file) if mistagged else self._file,
                src_crs=self._crs or self._file.gcps[1],
                crs=crs or self._crs or self._file.gcps[1] or (self._file.rpcs and "EPSG:4326"),
                add_alpha=not alpha,
                resampling=Resampling.nearest if indexed else Resampling.bilinear,
            )
        except (RasterioError, CPLE_BaseError) as error:
            self._file.close()
            raise InputError(
                f"Cannot place {self.name} on the map. Check its CRS and its control points."
            ) from error
        self._warp_alpha = None if alpha else self.dataset.count
        self._coverage = {}
        warped = self.dataset
        self.grid = Grid(warped.width, warped.height, warped.transform, warped.crs or None)

    @cached_property
    def _crs(self) -> CRS | None:
        return parse_crs(self._raster.crs) or self._file.crs or None

    @cached_property
    def bands(self) -> list[Band]:  # type: ignore[override]
        return [band for band in describe_bands(self._file) if band.index != self._alpha]

    @cached_property
    def has_overviews(self) -> bool:  # type: ignore[override]
        return bool(self._file.overviews(1))

    @cached_property
    def _alpha(self) -> int | None:
        """The band that is truly a mask. Near-infrared is often tagged as one, but is not flat."""
        if ColorInterp.alpha not in self._file.colorinterp or self._file.count == 1:
            return None
        index = int(self._file.colorinterp.index(ColorInterp.alpha)) + 1
        patches = [self._read(index, *patch, self._file) for patch in self._alpha_patches()]
        values = np.concatenate([patch[patch > 0] for patch in patches])
        return index if not values.size or np.mean(values == values.max()) > 0.5 else None

    def _alpha_patches(self) -> list[tuple[Window, tuple[int, int]]]:
        height, width = self._file.shape
        rows, cols = min(height, 64), min(width, 64)
        return [
            (Window(int(col), int(row), cols, rows), (rows, cols))
            for row in np.linspace(0, height - rows, 5)
            for col in np.linspace(0, width - cols, 5)
        ]

    @cached_property
    def _nodata(self) -> dict[int, list[Sequence[float]]]:
        """For each band, the inclusive ranges of values that mean nodata."""
        ranges: dict[int, list[Sequence[float]]] = {}
        # With fewer bands than a picture has, 0 is too likely to be a real value or a class.
        unmarked = self._file.count >= 3 and self._file.mask_flag_enums[0] == [MaskFlags.all_valid]
        black = [(0, 0)] if unmarked and gaps_read_as_black(self._file) else []
        for band in self.bands:
            given = self._raster.nodata[band.index - 1 : band.index]
            ranges[band.index] = [*black, *(given[0] if given else ())]
            if self._raster.use_source_nodata and band.nodata is not None:
                ranges[band.index].append((band.nodata, band.nodata))
        return ranges

    def read(
        self, window: Window, bands: Sequence[int] = (1,), shape: tuple[int, int] | None = None
    ) -> Pixels:
        shape = shape or (window.height, window.width)
        data = self._read(list(bands), window, shape)
        valid = self._valid_values(data, bands)
        if mask_band := self._alpha or self._warp_alpha:
            valid &= self._read(mask_band, window, shape) > 0
        elif self.dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            valid &= self._read(1, window, shape, masks=True) > 0
        for coverage in {self._coverage[band] for band in bands if band in self._coverage}:
            valid &= coverage.mask(window, shape)
        return Pixels(data, valid)

    def read_shrunk(self, window: Window, bands: Sequence[int], shape: tuple[int, int]) -> Pixels:
        if self._has_gaps or self.dataset.dtypes[0].startswith("float"):
            nearest = self.read(window, bands, shape)
            if not nearest.valid.any():
                return nearest
        else:
            nearest = None
        data = self._read(list(bands), window, shape, resampling=Resampling.bilinear)
        if nearest is None:
            return Pixels(data, np.ones(shape, bool))
        if not nearest.valid.all():
            import cv2

            # Blending would carry the nodata value into the pixels beside it.
            rim = cv2.erode(nearest.valid.view(np.uint8), np.ones((3, 3), np.uint8)) == 0
            np.copyto(data, nearest.data, where=rim)
        if data.dtype.kind == "f":
            np.copyto(data, nearest.data, where=~np.isfinite(data))
        return Pixels(data, nearest.valid)

    @property
    def _has_gaps(self) -> bool:
        masked = self.dataset.mask_flag_enums[0] != [MaskFlags.all_valid]
        return masked or bool(self._alpha or self._coverage) or any(self._nodata.values())

    def _valid_values(self, data: np.ndarray, bands: Sequence[int]) -> np.ndarray:
        """Nodata needs every band to say so, where a single band's value could be real."""
        valid = (
            np.isfinite(data).all(0) if data.dtype.kind == "f" else np.ones(data.shape[1:], bool)
        )
        votes = []
        for values, index in zip(data, bands, strict=True):
            ranges = self._nodata.get(index)
            if not ranges:
                continue
            missing = reduce(np.logical_or, (_within(values, *each) for each in ranges))
            if all(high < 0 or low > 255 for low, high in ranges):
                valid &= ~missing
            votes.append(missing)
        return valid & ~reduce(np.logical_and, votes) if votes else valid

    def _read(
        self,
        indexes: int | list[int],
        window: Window,
        shape: tuple[int, int],
        dataset: Any = None,
        masks: bool = False,
        resampling: Resampling = Resampling.nearest,
    ) -> np.ndarray:
        dataset = dataset or self.dataset
        read = dataset.read_masks if masks else dataset.read
        try:
            if isinstance(indexes, list) and len({dataset.dtypes[i - 1] for i in indexes}) > 1:
                return np.stack(
                    [
                        read(i, window=window, out_shape=shape, resampling=resampling)
                        for i in indexes
                    ]
                )
            return read(indexes, window=window, out_shape=shape, resampling=resampling)
        except RasterioError as error:
            raise InputError(
                f"Cannot read all of {self.name}, which may be cut off or damaged "
                f"({gdal_reason(error)}). Copy or download it again."
            ) from error

    def prepare(self, job: Job, rows: int, pixels: float) -> None:
        """Copy a wide raster in strips to tiles, or each window would decode its whole rows."""
        file = self._file
        row_bytes = file.width * file.count * np.dtype(file.dtypes[0]).itemsize
        in_strips = file.block_shapes[0][1] == file.width and self.dataset is file
        decoded = pixels / rows * file.width
        if in_strips and row_bytes * rows > CACHE_BYTES * 0.7 and decoded > 2 * np.prod(file.shape):
            job.log("The image is stored in wide strips, so a tiled copy is made first.")
            copy = job.scratch() / "tiled.tif"
            try:
                rasterio.shutil.copy(
                    file, copy, tiled=True, compress="zstd", zstd_level=1, bigtiff="yes"
                )
            except (RasterioError, CPLE_BaseError) as error:
                raise InputError(
                    f"Cannot make a tiled copy of {self.name} ({gdal_reason(error)}). Check that "
                    "the file is whole and that the temporary folder has room."
                ) from error
            self.dataset = rasterio.open(copy)


def open_raster(value: RasterLike, job: Job) -> RasterFile:
    """Open a raster for the length of the job, and keep the job from overwriting any part of it."""
    file = RasterFile(Raster.of(value))
    job.resources.callback(file.close)
    for path in source_files(file.dataset):
        job.protect(path)
    return file


def _without_alpha_tag(dataset: Any) -> Any:
    """The warper would take near-infrared that is tagged as alpha for the mask."""
    with rasterio.MemoryFile(ext="vrt") as copy:
        rasterio.shutil.copy(dataset, copy.name, driver="VRT")
        text = copy.read().decode()
    return rasterio.open(text.replace("<ColorInterp>Alpha</ColorInterp>", ""))


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    if low != high:
        return (values >= low) & (values <= high)
    # Against a float, every integer pixel would first be converted to one.
    return values == (int(low) if values.dtype.kind != "f" and float(low).is_integer() else low)


def _open(raster: Raster) -> Any:
    name = raster.source
    remote = "://" in name
    try:
        # A server answers a search for sidecars with one request for each guess.
        with rasterio.Env(**({"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if remote else {})):
            dataset = rasterio.open(name, **raster.open_options)
    except UnicodeEncodeError as error:
        raise InputError(f"The name {name!a} is not UTF-8. Rename the file.") from error
    except RasterioError as error:
        if remote:
            raise InputError(
                f"Cannot open {name} ({gdal_reason(error)}). Check the address and the connection."
            ) from error
        if not os.path.exists(name):
            raise InputError(f"The raster {name} does not exist. Check the path.") from error
        raise InputError(
            f"{name} is not a raster, or is cut off. Give an image such as a GeoTIFF."
        ) from error
    if not dataset.count:
        parts = ", ".join(dataset.subdatasets[:4]) or "none"
        raise InputError(f"{name} has no bands of its own. Give one of its parts: {parts}.")
    if dataset.dtypes[0].startswith("complex"):
        raise InputError(f"{name} holds complex numbers. Convert it to amplitude first.")
    if dataset.transform.is_degenerate:
        raise InputError(f"The pixels of {name} have no size. Georeference it again.")
    return dataset
