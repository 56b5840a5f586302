"""Reads a raster that only a QGIS provider can, such as XYZ, WMS or PostGIS, into a GeoTIFF."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsDataSourceUri,
    QgsGeometry,
    QgsProviderRegistry,
    QgsRasterBlockFeedback,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QImage

from ..tools import InputError
from .rasters import TIFF_OPTIONS, Region, metres_per_unit, misses
from .run import Run

MAX_TILES = 100_000
MAX_SIDE = 500_000
_TILE = 256
#: The side of the largest single read, whose tiles QGIS downloads side by side.
_BLOCK = 4 * _TILE
#: The engine takes imagery this much coarser than the model's as it is.
_TOLERANCE = 1.15
#: In pixels. A read that touches the next tile's edge makes QGIS download that tile too.
_INSET = 1e-4
#: QGIS stretches each tile by a pixel to hide seams. Drawn this much larger, every pixel of the
#: tile still has its middle in the right place.
_ENLARGE = 3
_PICTURES = (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)


class Block(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def halves(self) -> tuple[Block, Block]:
        """Split across the longer side, between two tiles."""
        width, height = self.size
        half = math.ceil(max(width, height) / _TILE) // 2 * _TILE
        if width >= height:
            return self._replace(right=self.left + half), self._replace(left=self.left + half)
        return self._replace(bottom=self.top + half), self._replace(top=self.top + half)


@dataclass(frozen=True)
class Lattice:
    """Pixels counted from the top left of a layer's extent, where its tiles start too."""

    extent: QgsRectangle
    width: float
    height: float

    def box(self, block: Block, grow: float = 0) -> QgsRectangle:
        x, y = self.extent.xMinimum(), self.extent.yMaximum()
        return QgsRectangle(
            x + (block.left - grow) * self.width,
            y - (block.bottom + grow) * self.height,
            x + (block.right + grow) * self.width,
            y - (block.top - grow) * self.height,
        )

    def cover(self, region: Region) -> Block:
        """The whole tiles under a region's rectangle and margin, cut to the layer."""
        box = region.shape.boundingBox().buffered(region.margin * self.width)
        x, y = self.extent.xMinimum(), self.extent.yMaximum()
        left, right = _span(box.xMinimum() - x, box.xMaximum() - x, self.extent.width(), self.width)
        top, bottom = _span(
            y - box.yMaximum(), y - box.yMinimum(), self.extent.height(), self.height
        )
        return Block(left, top, right, bottom)


def _span(start: float, end: float, length: float, pixel: float) -> tuple[int, int]:
    first = math.floor(start / pixel / _TILE) * _TILE
    last = math.ceil(end / pixel / _TILE) * _TILE
    return max(first, 0), min(last, round(length / pixel))


def fetch(
    run: Run, layer: QgsRasterLayer, region: Region | None, metres: float | None, path: Path
) -> None:
    """``metres`` is the pixel size wanted of a layer that has none of its own."""
    provider = layer.dataProvider().clone()
    if region is None and metres:
        raise InputError(f"{layer.name()} is a map service. Give AREA or EXTENT to say where.")
    region = region or Region(QgsGeometry.fromRect(provider.extent()))
    if region.shape.isEmpty() or not region.shape.intersects(provider.extent()):
        raise misses(layer)
    lattice = _lattice(run, layer, provider, region.shape, metres)
    whole = lattice.cover(region)
    if provider.dataType(1) not in _PICTURES:  # With no alpha band, a gap would read as zeros.
        region = Region(QgsGeometry.fromRect(lattice.box(whole)))
    blocks = _plan(layer, lattice, whole, region, limited=bool(metres))
    try:
        _write(run, layer, _at_one_zoom(provider, lattice.width), lattice, whole, blocks, path)
    except RuntimeError as error:
        raise InputError(f"Cannot save a copy of {layer.name()} ({error}).") from error


def _lattice(
    run: Run, layer: QgsRasterLayer, provider: Any, region: QgsGeometry, metres: float | None
) -> Lattice:
    extent = provider.extent()
    if not metres:
        return Lattice(
            extent, extent.width() / provider.xSize(), extent.height() / provider.ySize()
        )
    unit = metres_per_unit(run, layer.crs(), region.boundingBox().intersect(extent).center())
    pixel = metres / unit
    if levels := provider.nativeResolutions():
        pixel = max((size for size in levels if size <= pixel * _TOLERANCE), default=min(levels))
    run.reporter.log(f"{layer.name()} is read at {pixel * unit:.3g} m a pixel.")
    return Lattice(extent, pixel, pixel)


def _is_xyz(provider: Any) -> bool:
    return bool(provider.name() == "wms" and _uri(provider).param("type") == "xyz")


def _uri(provider: Any) -> QgsDataSourceUri:
    uri = QgsDataSourceUri()
    uri.setEncodedUri(provider.dataSourceUri())
    return uri


def _at_one_zoom(provider: Any, pixel: float) -> Any:
    """Keeps an XYZ provider to this zoom, however large it is drawn."""
    if not _is_xyz(provider):
        return provider
    uri = _uri(provider)
    zoom = int(uri.param("zmin") or 0) + sum(size > pixel for size in provider.nativeResolutions())
    for limit in ("zmin", "zmax"):
        uri.removeParam(limit)
        uri.setParam(limit, str(zoom))
    return QgsProviderRegistry.instance().createProvider("wms", bytes(uri.encodedUri()).decode())


def _plan(
    layer: QgsRasterLayer, lattice: Lattice, whole: Block, region: Region, limited: bool
) -> list[Block]:
    too_large = InputError(
        f"That is more of {layer.name()} than one run fetches: {MAX_TILES:,} tiles, or "
        f"{MAX_SIDE:,} pixels a side. Give a smaller AREA or a coarser RESOLUTION."
    )
    if limited and max(whole.size) > MAX_SIDE:
        raise too_large
    shape = QgsGeometry.createGeometryEngine(region.shape.constGet())
    shape.prepareGeometry()
    blocks, pixels = [], 0
    for block in _needed(lattice, whole, shape, region.margin):
        blocks.append(block)
        pixels += math.prod(block.size)
        if limited and pixels > MAX_TILES * _TILE**2:
            raise too_large
    return blocks


def _needed(lattice: Lattice, block: Block, shape: Any, margin: int) -> Iterator[Block]:
    """The tiles that the shape or its margin touches, joined into blocks where they all are."""
    reach = QgsGeometry.fromRect(lattice.box(block, margin))
    if not shape.intersects(reach.constGet()):
        return
    side = max(block.size)
    if side <= _TILE or (side <= _BLOCK and shape.contains(reach.constGet())):
        yield block
        return
    parts = [part for half in block.halves() for part in _needed(lattice, half, shape, margin)]
    full = sum(math.prod(part.size) for part in parts) == math.prod(block.size)
    yield from [block] if full and side <= _BLOCK else parts


def _write(
    run: Run,
    layer: QgsRasterLayer,
    provider: Any,
    lattice: Lattice,
    whole: Block,
    blocks: list[Block],
    path: Path,
) -> None:
    step, total = f"Fetching {layer.name()}", sum(math.prod(block.size) for block in blocks)
    run.reporter.progress(step, 0)
    feedback = QgsRasterBlockFeedback()
    run.reporter.feedback.canceled.connect(feedback.cancel, Qt.ConnectionType.DirectConnection)
    copy = _create(layer, provider, lattice, whole, path)
    done = missing = 0
    try:
        for block in blocks:
            place = (block.left - whole.left, block.top - whole.top, *block.size)
            missing += _copy_block(provider, lattice.box(block, -_INSET), copy, place, feedback)
            done += math.prod(block.size)
            run.reporter.progress(step, done / total)
        copy.FlushCache()
    finally:
        del copy  # closes the file
    if missing == total:
        raise InputError(
            f"No imagery came from {layer.name()}. Check the connection, and that the service "
            "covers this area at this resolution."
        )
    if missing:
        run.reporter.warn(
            f"{missing / total:.1%} of what was fetched from {layer.name()} did not load or is "
            "empty. It counts as nodata."
        )


def _create(
    layer: QgsRasterLayer, provider: Any, lattice: Lattice, whole: Block, path: Path
) -> Any:
    picture = provider.dataType(1) in _PICTURES
    count, kind = (4, "Byte") if picture else (provider.bandCount(), provider.dataType(1).name)
    options = TIFF_OPTIONS + (["PHOTOMETRIC=RGB", "ALPHA=YES"] if picture else [])
    options += [] if picture else ["PHOTOMETRIC=MINISBLACK"]
    copy = gdal.GetDriverByName("GTiff").Create(
        str(path), *whole.size, count, gdal.GetDataTypeByName(kind), options
    )
    box = lattice.box(whole)
    copy.SetGeoTransform([box.xMinimum(), lattice.width, 0, box.yMaximum(), 0, -lattice.height])
    copy.SetProjection(layer.crs().toWkt(Qgis.CrsWktVariant.PreferredGdal))
    for band in () if picture else range(1, count + 1):
        if provider.sourceHasNoDataValue(band):
            copy.GetRasterBand(band).SetNoDataValue(provider.sourceNoDataValue(band))
    return copy


def _copy_block(
    provider: Any, box: QgsRectangle, copy: Any, place: tuple[int, ...], feedback: Any
) -> int:
    """Returns how many pixels are missing. A tile that fails is transparent, not an error."""
    width, height = place[2:]
    if provider.dataType(1) not in _PICTURES:
        for band in range(1, provider.bandCount() + 1):
            values = provider.block(band, box, width, height, feedback)
            if not values.isValid() or not values.convert(provider.dataType(1)):
                raise RuntimeError(f"band {band} could not be read")
            copy.GetRasterBand(band).WriteRaster(*place, bytes(values.data()))
        return 0
    enlarge = _ENLARGE if _is_xyz(provider) else 1
    block = provider.block(1, box, width * enlarge, height * enlarge, feedback)
    image = block.image().scaled(width, height).convertToFormat(QImage.Format.Format_RGBA8888)
    if image.isNull():
        return width * height
    pixels = image.constBits().asstring(image.sizeInBytes())
    copy.WriteRaster(*place, pixels, buf_pixel_space=4, buf_line_space=4 * width, buf_band_space=1)
    return int(pixels[3::4].count(0))
