"""Describes a raster layer to the engine, or converts one that only QGIS's GDAL opens."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCsException,
    QgsDistanceArea,
    QgsGeometry,
    QgsPointXY,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsUnitTypes,
)

from ..tools import InputError, Raster
from .reporter import Reporter
from .run import Run, crs_text

TIFF_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "BIGTIFF=IF_SAFER", "SPARSE_OK=YES"]


@dataclass(frozen=True)
class Region:
    """The ground that a run needs of a raster, in its CRS, and the pixels to read around that."""

    shape: QgsGeometry
    margin: int = 0


def describe(layer: QgsRasterLayer) -> Raster:
    """The layer's source with what QGIS keeps beside it: CRS override and nodata settings."""
    provider, bands = layer.dataProvider(), range(1, layer.bandCount() + 1)
    options = _parts(layer).get("openOptions", [])
    return Raster(
        source=layer.source().partition("|option:")[0],
        crs=crs_text(layer.crs()) if layer.crs() != provider.crs() else None,
        nodata=[[_limits(each) for each in provider.userNoDataValues(band)] for band in bands],
        use_source_nodata=all(
            provider.useSourceNoDataValue(band) or not provider.sourceHasNoDataValue(band)
            for band in bands
        ),
        open_options=dict(option.partition("=")[::2] for option in options),
    )


def is_plain_gdal(layer: QgsRasterLayer) -> bool:
    """Credentials stay with QGIS, which then does the reading."""
    secret = _parts(layer).get("authcfg") or _parts(layer).get("credentialOptions")
    return layer.providerType() == "gdal" and not secret


def translate(layer: QgsRasterLayer, region: Region | None, path: Path, reporter: Reporter) -> None:
    """Copy the part under ``region`` to a GeoTIFF, with its masks, palette and band meanings."""

    def progress(fraction: float, *_: object) -> bool:
        reporter.feedback.setProgress(100 * fraction)
        return not reporter.feedback.isCanceled()

    reporter.progress(f"Reading {layer.name()} through QGIS", 0)
    name = layer.dataProvider().dataSourceUri(True).partition("|")[0]
    try:
        options = _parts(layer).get("openOptions", [])
        source = gdal.OpenEx(name, gdal.OF_RASTER, open_options=options)
        gdal.Translate(
            str(path),
            source,
            srcWin=_window(source, region, layer),
            creationOptions=TIFF_OPTIONS,
            strict=True,
            callback=progress,
        )
    except RuntimeError as error:
        reporter.stop_if_cancelled()
        raise InputError(
            f"Cannot read all of {layer.name()} ({error}). Check that it is whole, and that the "
            "temporary folder has room."
        ) from error


def misses(layer: QgsRasterLayer) -> InputError:
    return InputError(f"The area misses {layer.name()}. Check AREA, EXTENT and their CRS.")


def metres_per_unit(run: Run, crs: QgsCoordinateReferenceSystem, at: QgsPointXY) -> float:
    """The ground length of one map unit northwards, which in Web Mercator is not a metre."""
    nominal = QgsUnitTypes.fromUnitToUnitFactor(crs.mapUnits(), Qgis.DistanceUnit.Meters)
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(crs, run.context.transformContext())
    ruler.setEllipsoid("EPSG:7030")
    try:
        return float(ruler.measureLine(at, QgsPointXY(at.x(), at.y() + 1 / nominal)) * nominal)
    except QgsCsException as error:
        raise InputError(f"The area lies outside {crs.authid()}. Check its CRS.") from error


def _window(source: Any, region: Region | None, layer: QgsRasterLayer) -> list[int] | None:
    transform = source.GetGeoTransform(can_return_null=True)
    if region is None or transform is None:
        return None
    if region.shape.isEmpty():
        raise misses(layer)
    box, margin = region.shape.boundingBox(), region.margin
    corners = [
        gdal.ApplyGeoTransform(gdal.InvGeoTransform(transform), x, y)
        for x in (box.xMinimum(), box.xMaximum())
        for y in (box.yMinimum(), box.yMaximum())
    ]
    (left, right), (top, bottom) = (
        (max(math.floor(min(places)) - margin, 0), min(math.ceil(max(places)) + margin, size))
        for places, size in zip(zip(*corners), (source.RasterXSize, source.RasterYSize))
    )
    if left >= right or top >= bottom:
        raise misses(layer)
    return [left, top, right - left, bottom - top]


def _parts(layer: QgsRasterLayer) -> dict[str, Any]:
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())


def _limits(values: Any) -> list[float]:
    """QGIS marks the open end of a range with NaN."""
    low, high, largest = values.min(), values.max(), sys.float_info.max
    return [-largest if math.isnan(low) else low, largest if math.isnan(high) else high]


def write_outline(layer: QgsRasterLayer, path: Path) -> None:
    """One blank pixel that covers the layer."""
    box, blank = layer.extent(), gdal.GetDriverByName("GTiff").Create(str(path), 1, 1)
    blank.SetGeoTransform([box.xMinimum(), box.width(), 0, box.yMaximum(), 0, -box.height()])
    blank.SetProjection(layer.crs().toWkt())
