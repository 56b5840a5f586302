"""Carries what the engine notes on a layer, such as the ground it searched, through QGIS's copies.

A GeoPackage holds these tags as layer metadata, and a memory layer as a custom property.
"""

from __future__ import annotations

import json
from typing import Any

from osgeo import gdal
from qgis.core import QgsCoordinateTransform, QgsCsException, QgsGeometry, QgsProviderRegistry

from ..tools import InputError

_PREFIX = "EO_DL_"
#: The tag that is WKT in the layer's CRS.
_OBSERVED = "EO_DL_OBSERVED"
_PROPERTY = "eo_dl/tags"


def read(layer: Any) -> dict[str, str]:
    if layer.providerType() != "ogr" or layer.storageType() != "GPKG":
        return dict(json.loads(layer.customProperty(_PROPERTY, "{}")))
    parts = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
    package = gdal.OpenEx(parts["path"], gdal.OF_VECTOR)
    found = package.GetLayer(parts.get("layerName") or parts.get("layerId") or 0).GetMetadata()
    return {name: text for name, text in found.items() if name.startswith(_PREFIX)}


def attach(tags: dict[str, str], layer: Any) -> None:
    layer.setCustomProperty(_PROPERTY, json.dumps(tags))


def write(tags: dict[str, str], path: str, transform: QgsCoordinateTransform) -> None:
    """Put the tags on the only layer of a GeoPackage whose shapes went through ``transform``."""
    if _OBSERVED in tags and transform.isValid():
        ground = QgsGeometry.fromWkt(tags[_OBSERVED])
        try:
            ground.transform(transform)
        except QgsCsException as error:
            raise InputError("A layer lies outside the input's CRS. Check both.") from error
        tags = tags | {_OBSERVED: ground.asWkt()}
    package = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_UPDATE)
    package.GetLayer(0).SetMetadata(tags)
