"""Hands a run's inputs to the engine as QGIS shows them."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsMapLayer,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRectangle,
)

from ..tools import Extent, InputError, Raster
from ..tools import parameters as kinds
from . import features, rasters
from .client import Engine
from .definitions import folder_name, is_on_disk
from .fetch import fetch
from .run import Run, crs_text

#: The parameters that say where a tool works, with the pixels that a model sees around each.
_MARGINS = {"features": 256, "area": 64}


class Inputs:
    """Reads the parameters at once, and copies data only in ``hand_over``.

    Attributes:
        settings: The values that need no copying, by field name.
        layers: The layer behind each input that has one.
        crs: That of the tool's main input, into which QGIS brings vectors and extents.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self.settings: dict[str, Any] = {}
        self.layers: dict[str, QgsMapLayer] = {}
        self._sources: dict[str, Any] = {}
        self._lists: dict[str, list[str]] = {}
        declared = run.algorithm.tool.parameters()
        for field, parameter in declared.items():
            if isinstance(parameter, (kinds.RasterInput, kinds.VectorInput, kinds.LayerInput)):
                self._find_layer(field, parameter)
            elif isinstance(parameter, kinds.RasterList):
                self._find_rasters(field)
        main = self._sources.get("input")
        self.crs = main.sourceCrs() if main is not None else QgsCoordinateReferenceSystem()
        if self.is_raster("input"):
            self.crs = self.layers["input"].crs()
        for field, parameter in declared.items():
            found = (self.settings, self.layers, self._sources, self._lists)
            if not any(field in each for each in found) and not isinstance(parameter, kinds.Output):
                self.settings[field] = self._setting(field.upper(), parameter)

    def is_raster(self, field: str) -> bool:
        return isinstance(self.layers.get(field), QgsRasterLayer)

    def files(self) -> list[str]:
        """The files behind the layers, as ``path`` or ``path|layername=name``."""
        registry = QgsProviderRegistry.instance()
        return [
            f"{parts['path']}|layername={parts['layerName']}"
            if parts.get("layerName")
            else parts["path"]
            for layer in self.layers.values()
            if (parts := registry.decodeUri(layer.providerType(), layer.source())).get("path")
        ]

    def hand_over(self, engine: Engine) -> dict[str, Any]:
        """The tool's input values, with a copy made of whatever the engine cannot read itself."""
        values = dict(self.settings)
        for field, source in self._sources.items():
            path = self._copy_path(field, "gpkg", source.sourceName())
            features.export(self._run, source, self.layers.get(field), self.crs, path)
            values[field] = str(path)
        for field in filter(self.is_raster, self.layers):
            values[field] = self._raster(field, engine)
        for field, members in self._lists.items():
            values[field] = [values.pop(member) for member in members]
        return values

    def _find_rasters(self, field: str) -> None:
        layers = self._run.read("LayerList", field.upper())
        self._lists[field] = [f"{field} {number}" for number in range(len(layers))]
        self.layers.update(zip(self._lists[field], layers))

    def _find_layer(self, field: str, parameter: kinds.Parameter) -> None:
        run, name = self._run, field.upper()
        if isinstance(parameter, kinds.RasterInput) and parameter.folder:
            folder = run.given(folder_name(name))
            if folder and not os.path.isdir(folder):
                raise InputError(f"The folder {folder} does not exist. Check the path.")
            path = folder or run.given(name)
            # The engine also reads what is no layer to QGIS, such as a satellite product's archive.
            if is_on_disk(path) and (os.path.isdir(path) or run.read("RasterLayer", name) is None):
                self.settings[field] = path
                return
        if run.given(name) is None:
            return
        layer = None
        # As a vector first, since GDAL prints an error if it tries a GeoPackage for a raster.
        not_vector = isinstance(parameter, kinds.LayerInput) and run.read("Source", name) is None
        if not_vector or isinstance(parameter, kinds.RasterInput):
            layer = run.read("RasterLayer", name)
        if layer is None and not isinstance(parameter, kinds.RasterInput):
            if (source := run.read("Source", name)) is not None:
                self._sources[field] = source
            layer = features.layer_behind(run, name)
        if layer is not None and layer.isValid():
            self.layers[field] = layer
        elif field not in self._sources:
            raise InputError(
                f"QGIS cannot open {run.given(name)}, given as {name}. Check the path."
            )

    def _setting(self, name: str, parameter: kinds.Parameter) -> Any:
        run = self._run
        value = run.given(name)
        if value is None:
            return None
        if isinstance(parameter, kinds.Flag):
            return run.read("Boolean", name)
        if isinstance(parameter, kinds.ExtentInput):
            box = run.read("Extent", name, self.crs)
            crs = self.crs if self.crs.isValid() else run.read("ExtentCrs", name)
            edges = box.xMinimum(), box.xMaximum(), box.yMinimum(), box.yMaximum()
            value = Extent(*edges, crs_text(crs) if self.crs.isValid() or not self.layers else None)
        elif isinstance(parameter, kinds.ModelList):
            value = ";".join(run.read("FileList", name))
        try:
            return parameter.clean(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} {error}.") from None

    def _raster(self, field: str, engine: Engine) -> Raster:
        layer = self.layers[field]
        raster = rasters.describe(layer)
        if rasters.is_plain_gdal(layer) and engine.call("reads", raster=raster):
            return raster
        path = self._copy_path(field, "tif", layer.name())
        region = self._region(layer, field)
        if not getattr(self._run.algorithm.tool.parameters().get(field), "pixels", True):
            rasters.write_outline(layer, path)
        elif layer.providerType() == "gdal":
            rasters.translate(layer, region, path, self._run.reporter)
        else:
            metres = None if _has_size(layer) else self._resolution(layer, field, engine)
            fetch(self._run, layer, region, metres, path)
        return replace(raster, source=str(path), open_options={})

    def _region(self, layer: QgsRasterLayer, field: str) -> rasters.Region | None:
        """``None`` is all of the raster."""
        places = [self._sources[name] for name in _MARGINS if name in self._sources]
        shapes = [features.footprint(self._run, source, layer.crs()) for source in places]
        if extent := self.settings.get("extent"):
            box = QgsRectangle(extent.xmin, extent.ymin, extent.xmax, extent.ymax)
            shapes.append(features.box_in(self._run, box, self.crs, layer.crs()))
        if (taught_by := self._run.algorithm.tool.taught_by) in self._sources:
            near = features.footprint(self._run, self._sources[taught_by], layer.crs())
            whole = shapes and reduce(QgsGeometry.intersection, shapes).combine(near)
            return rasters.Region(whole, _MARGINS["area"]) if shapes else None
        if not shapes and "labels" in self._sources:
            near = features.footprint(self._run, self._sources["labels"], layer.crs())
            return rasters.Region(near, _MARGINS["features"])
        if not shapes and field != "input" and self.is_raster("input") and not _has_size(layer):
            box = self.layers["input"].extent()
            shapes.append(features.box_in(self._run, box, self.crs, layer.crs()))
        if not shapes:
            return None
        margin = _MARGINS["features" if "features" in self._sources else "area"]
        return rasters.Region(reduce(QgsGeometry.intersection, shapes), margin)

    def _resolution(self, layer: QgsRasterLayer, field: str, engine: Engine) -> float:
        """The pixel size in ground metres at which to read a map service."""
        metres = self.settings.get("resolution")
        if not metres and (model := self.settings.get("model") or self.settings.get("base_model")):
            found = engine.call("run", quiet=True, tool="inspectmodel", values={"input": model})
            metres = json.loads(found["CARD"]).get("resolution")
        main = self.layers.get("input")
        if not metres and field != "input" and self.is_raster("input") and main is not None:
            unit = rasters.metres_per_unit(self._run, main.crs(), main.extent().center())
            metres = main.rasterUnitsPerPixelY() * unit if _has_size(main) else None
        if metres:
            return float(metres)
        remedy = (
            "Give RESOLUTION, under Advanced"
            if "resolution" in self.settings
            else "Export the part that you need as a GeoTIFF"
        )
        raise InputError(f"{layer.name()} is a map service with no pixel size. {remedy}.")

    def _copy_path(self, field: str, extension: str, shown_as: str) -> Path:
        path = self._run.scratch / f"{field}.{extension}"
        self._run.reporter.aliases[str(path)] = shown_as
        return path


def _has_size(layer: QgsRasterLayer) -> bool:
    """A map service has no pixels of its own."""
    return bool(layer.dataProvider().xSize() > 0)
