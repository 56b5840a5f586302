"""Works out, from what Processing was given, where each output goes and who writes it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsProcessing,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
)

from ..tools import InputError
from ..tools import parameters as kinds
from ..tools.training import Trainer
from ..tools.values import split_layer
from .delivery import Destination, Sink, TemporaryModel
from .inputs import Inputs
from .run import Run

#: The engine writes these itself, with the style, the other layers and safe spreadsheet text.
_ENGINE_FORMATS = (".gpkg", ".shp", ".csv")
_DATABASES = ("postgres:", "oracle:", "mssql:", "hana:", "spatialite:")


def destination_for(run: Run, field: str, parameter: kinds.Output, inputs: Inputs) -> Destination:
    name = field.upper()
    request = _request(run, name, parameter, inputs)
    target = run.evaluate(request.sink) or (parameter.required and QgsProcessing.TEMPORARY_OUTPUT)
    extensions, kind = _formats(parameter, inputs)
    if not target:
        # The engine may write it all the same, and it then loads if the main output does.
        request.destinationProject = _request(run, "OUTPUT", parameter, inputs).destinationProject
        return Destination(run, name, request, "", kind)
    if isinstance(parameter, kinds.VectorOutput):
        destination = _vector_destination(run, name, request, target, inputs)
        if destination.file and _needs_own_format(parameter):
            try:
                parameter.clean(destination.file)
            except ValueError as error:
                raise InputError(f"{name} {error}.") from None
        return destination
    path = _file_path(run, name, target, extensions)
    if issubclass(run.algorithm.tool, Trainer) and name == "OUTPUT" and _is_temporary(run, path):
        return TemporaryModel(run, name, request, path, kind)
    destination = Destination(run, name, request, path, kind)
    if isinstance(parameter, kinds.FolderOutput):
        destination.file = None
    return destination


def _needs_own_format(parameter: kinds.VectorOutput) -> bool:
    """A layer that declares fewer formats than usual needs what they carry, such as its form."""
    return parameter.geometry != "none" and parameter.extensions != kinds.VECTOR_EXTENSIONS


def _formats(parameter: kinds.Output, inputs: Inputs) -> tuple[tuple[str, ...], Any]:
    """An output's extensions, and the kind of layer that it loads as."""
    hints = QgsProcessingUtils.LayerHint
    if isinstance(parameter, kinds.LayerOutput):
        if inputs.is_raster("input"):
            return kinds.RASTER_EXTENSIONS, hints.Raster
        return kinds.VECTOR_EXTENSIONS, hints.Vector
    if isinstance(parameter, kinds.FolderOutput):
        return (), None
    if isinstance(parameter, kinds.RasterOutput):
        return parameter.extensions, hints.Raster
    return parameter.extensions, hints.Vector if isinstance(parameter, kinds.VectorOutput) else None


def _request(
    run: Run, name: str, parameter: kinds.Output, inputs: Inputs
) -> QgsProcessingOutputLayerDefinition:
    value = run.given(name)
    if not isinstance(value, QgsProcessingOutputLayerDefinition):
        value = str(value or "")
    request = QgsProcessingOutputLayerDefinition(value)
    if not request.destinationName:
        main, label = inputs.layers.get("input"), parameter.label
        request.destinationName = label if main is None else f"{main.name()} {label.lower()}"
    # The dialog has no tick box to load a file. A temporary path is a chain's middle step.
    target = str(run.evaluate(request.sink))
    if isinstance(parameter, kinds.LayerOutput) and not _is_temporary(run, target):
        request.destinationProject = run.context.project()
    return request


def _vector_destination(
    run: Run, name: str, request: QgsProcessingOutputLayerDefinition, target: str, inputs: Inputs
) -> Destination:
    if target == QgsProcessing.TEMPORARY_OUTPUT:
        return Sink(run, name, request, f"memory:{request.destinationName}", None)
    if target.startswith("postgis:"):  # QGIS writes to this older form, but cannot load from it.
        target = target.replace("postgis:", "postgres://", 1)
    file = _file_of(target)
    if file is None:
        _protect_tables(name, target, inputs)
    elif not request.useRemapping():
        if not target.startswith("ogr:"):
            target = file = os.path.abspath(file if Path(file).suffix else f"{file}.gpkg")
        if Path(split_layer(file)[0]).suffix.lower() in _ENGINE_FORMATS:
            return Destination(run, name, request, file, QgsProcessingUtils.LayerHint.Vector)
    return Sink(run, name, request, target, file)


def _file_of(target: str) -> str | None:
    """A sink's file as ``path`` or ``path|layername=name``. ``None`` for memory or a server."""
    if target.startswith("ogr://"):
        return target.removeprefix("ogr://")
    if target.startswith(("ogr:", "spatialite:")):
        uri = _table_uri(target)
        return f"{uri.database()}|layername={uri.table()}" if uri.table() else uri.database()
    return None if target.startswith(("memory:", *_DATABASES)) else target


def _table_uri(target: str) -> QgsDataSourceUri:
    return QgsDataSourceUri(target.partition(":")[2].removeprefix("//"))


def _protect_tables(name: str, target: str, inputs: Inputs) -> None:
    def table(uri: QgsDataSourceUri) -> tuple[str, ...]:
        return uri.service(), uri.host(), uri.database(), uri.schema() or "public", uri.table()

    written = _table_uri(target)
    for layer in inputs.layers.values():
        if written.table() and table(QgsDataSourceUri(layer.source())) == table(written):
            raise InputError(
                f"{name} would overwrite the input {layer.name()}. Name another table."
            )


def _file_path(run: Run, name: str, target: str, extensions: tuple[str, ...]) -> str:
    if target == QgsProcessing.TEMPORARY_OUTPUT:
        target = QgsProcessingUtils.generateTempFilename(name, run.context)
    path = Path(target).absolute()
    free_to_change = not path.suffix or _is_temporary(run, target)
    if extensions and free_to_change and path.suffix[1:] not in extensions:
        path = path.with_suffix(f".{extensions[0]}")
    return str(path)


def _is_temporary(run: Run, path: str) -> bool:
    return Path(path).is_relative_to(QgsProcessingUtils.tempFolder(run.context))
