"""Inputs as users bring them, at any size. Each is made once, in a folder."""

from __future__ import annotations

from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import cv2
import mosaics
import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window

_PIXEL = 0.15
_PLACE = Affine(_PIXEL, 0, 500_000, 0, -_PIXEL, 5_000_000)
_CRS = "EPSG:32633"


def _kept(ending: str):
    def decorate(make):
        @wraps(make)
        def get(self) -> Path:
            path = self.folder / f"{make.__name__}.{ending}"
            if not path.exists():
                make(self, path)
            return path

        return property(get)

    return decorate


def write_vrt(path: Path, side: int, pixel: float, parts: list[tuple[Path, int, int, int]]) -> None:
    """Each part is a square file, its side, and its column and row."""
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="0">{file}</SourceFilename>'
            f"<SourceBand>{band}</SourceBand>"
            f'<SourceProperties RasterXSize="{size}" RasterYSize="{size}" DataType="Byte"/>'
            f'<SrcRect xOff="0" yOff="0" xSize="{size}" ySize="{size}"/>'
            f'<DstRect xOff="{col}" yOff="{row}" xSize="{size}" ySize="{size}"/></SimpleSource>'
            for file, size, col, row in parts
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><SRS>{_CRS}</SRS><GeoTransform>'
        f"500000,{pixel},0,5000000,0,{-pixel}</GeoTransform>{bands}</VRTDataset>"
    )


@dataclass
class Inputs:
    shared: Path
    folder: Path
    side: int

    def _town(self) -> np.ndarray:
        with rasterio.open(self.plain) as file:
            return file.read()

    def _write(self, path: Path, data: np.ndarray, place: Affine = _PLACE, **layout) -> None:
        shape = dict(zip(("count", "height", "width"), data.shape, strict=True))
        layout = {"tiled": True, "compress": "deflate", "zlevel": 1} | layout
        with rasterio.open(
            path, "w", dtype=data.dtype, crs=_CRS, transform=place, **shape, **layout
        ) as file:
            file.write(data)

    def _write_shapes(self, path: Path, shapes: np.ndarray, **fields: np.ndarray) -> None:
        shapes = shapely.transform(shapes, lambda points: np.transpose(_PLACE @ points.T))
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapes),
            list(fields.values()),
            list(fields),
            geometry_type="Polygon",
            crs=_CRS,
        )

    @_kept("tif")
    def plain(self, path: Path) -> None:
        mosaics.town(self.shared, path, self.side, self.side)

    @_kept("tif")
    def jpeg(self, path: Path) -> None:
        self._write(path, self._town(), compress="jpeg", photometric="ycbcr")

    @_kept("tif")
    def strips(self, path: Path) -> None:
        self._write(path, self._town(), tiled=False, compress="lzw")

    @_kept("tif")
    def mostly_nodata(self, path: Path) -> None:
        """A corridor that runs from corner to corner."""
        rows, cols = np.ogrid[: self.side, : self.side]
        self._write(path, self._town().clip(1) * (abs(rows - cols) < self.side / 20), nodata=0)

    @_kept("tif")
    def thirteen_bands(self, path: Path) -> None:
        town = self._town().astype(np.uint16)
        self._write(path, np.array([town[n % 3] * (9 + n) + 300 for n in range(13)]), predictor=2)

    @_kept("vrt")
    def many_files(self, path: Path) -> None:
        (folder := path.with_suffix("")).mkdir(exist_ok=True)
        town, parts = self._town(), []
        for row, col in np.ndindex(self.side // 128, self.side // 128):
            window, file = Window(128 * col, 128 * row, 128, 128), folder / f"{row}_{col}.tif"
            place = _PLACE @ Affine.translation(window.col_off, window.row_off)
            self._write(file, town[:, *window.toslices()], place, tiled=False)
            parts.append((file, 128, window.col_off, window.row_off))
        write_vrt(path, self.side, _PIXEL, parts)

    @_kept("folder")
    def photos(self, path: Path) -> None:
        path.mkdir()
        for n, part in enumerate(np.split(self._town(), self.side // 512, axis=1)):
            self._write(path / f"{n}.tif", part, _PLACE @ Affine.translation(0, 512 * n))

    def _classes(self, blur: float) -> np.ndarray:
        smooth = cv2.GaussianBlur(self._town()[1], (0, 0), blur)
        return (cv2.equalizeHist(smooth) // 13)[None]

    @_kept("tif")
    def twenty_classes(self, path: Path) -> None:
        self._write(path, self._classes(12))

    @_kept("tif")
    def other_classes(self, path: Path) -> None:
        self._write(path, self._classes(14))

    def _boxes(self, path: Path, seed: int, step: int) -> None:
        random = np.random.default_rng(seed)
        centres = np.indices((self.side // step,) * 2).reshape(2, -1).T * step + step / 2
        turns = np.exp(1j * np.random.default_rng(0).uniform(0, np.pi, (len(centres), 1)))
        corners = turns * [-9 - 4j, 9 - 4j, 9 + 4j, -9 + 4j] + centres @ [[1], [1j]]
        points = np.stack([corners.real, corners.imag], 2) + random.normal(
            0, 0.7, (len(centres), 4, 2)
        )
        names = np.array(["car", "van"], object)[np.arange(len(centres)) % 7 // 5]
        fields = {"class": names, "score": random.random(len(centres))}
        self._write_shapes(path, shapely.polygons(points), **fields)

    @_kept("gpkg")
    def dense_objects(self, path: Path) -> None:
        self._boxes(path, 1, 18)

    @_kept("gpkg")
    def other_objects(self, path: Path) -> None:
        self._boxes(path, 2, 18)

    @_kept("gpkg")
    def examples(self, path: Path) -> None:
        self._boxes(path, 3, self.side // 4)

    @_kept("gpkg")
    def labels(self, path: Path) -> None:
        self._boxes(path, 4, 64)

    @_kept("gpkg")
    def zones(self, path: Path) -> None:
        x, y = np.indices((self.side // 128,) * 2).reshape(2, -1) * 128
        self._write_shapes(path, shapely.box(x, y, x + 128, y + 128), number=np.arange(len(x)))
