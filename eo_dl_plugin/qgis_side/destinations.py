"""Gets each output to where the user asked for it, and loads it named and styled."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    Qgis,
    QgsDataSourceUri,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsProviderRegistry,
    QgsVectorLayer,
)
from qgis.PyQt import sip

from ..tools import InputError
from ..tools import parameters as kinds
from ..tools.values import split_layer
from . import features, tags
from .inputs import Inputs
from .run import Run

#: The engine writes these itself, with the style, the other layers and safe spreadsheet text.
_ENGINE_FORMATS = (".gpkg", ".shp", ".csv")
_DATABASES = ("postgres:", "oracle:", "mssql:", "hana:", "spatialite:")


class Styler(QgsProcessingLayerPostProcessorInterface):
    """Processing loads no stored vector style, and keeps the old data of an overwritten layer."""

    #: Processing does not keep a post-processor's Python half alive.
    alive: ClassVar[list[Styler]] = []

    def __init__(self, renderer: Any) -> None:
        super().__init__()
        self._renderer = renderer
        self.alive.append(self)

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        if layer.providerType() in ("gdal", "ogr"):
            layer.setDataSource(layer.source(), layer.name(), layer.providerType(), True)
        if self._renderer is not None:
            layer.setRenderer(self._renderer.clone())
        layer.triggerRepaint()


class Destination:
    """An output that the engine writes in its final place.

    Attributes:
        path: What the engine is told to write.
        file: The user's own file that this replaces, if it is one.
    """

    def __init__(
        self, run: Run, name: str, request: QgsProcessingOutputLayerDefinition, path: str, kind: Any
    ) -> None:
        self.name, self.path = name, path
        self.file: str | None = path
        self._run, self._request, self._kind = run, request, kind

    def deliver(self, results: dict[str, Any]) -> None:
        """Finish the output once the engine has succeeded, and put its address in the results."""
        if written := results.get(self.name):
            if self._kind == QgsProcessingUtils.LayerHint.Vector:
                results[self.name] = _with_layer_name(written)
            self._load(results[self.name])

    def _load(self, address: str, renderer: Any = None) -> None:
        project = self._request.destinationProject
        if project is None or self._kind is None:
            return
        details = QgsProcessingContext.LayerDetails(
            self._request.destinationName, project, self.name, self._kind
        )
        details.setPostProcessor(Styler(renderer))
        self._run.context.addLayerToLoadOnCompletion(address, details)


class Sink(Destination):
    """Features that QGIS copies out of the engine's GeoPackage: to memory, a database or a file."""

    def __init__(
        self, run: Run, name: str, request: QgsProcessingOutputLayerDefinition, target: str
    ) -> None:
        self._target = target
        file = _file_of(target)
        stem = Path(split_layer(file)[0]).stem if file else name
        # Outside the run's scratch folder, since further files for a folder of images stay here.
        path = QgsProcessingUtils.generateTempFilename(f"{stem}.gpkg", run.context)
        super().__init__(run, name, request, path, QgsProcessingUtils.LayerHint.Vector)
        self.file = file
        run.reporter.aliases[path] = file or name

    def deliver(self, results: dict[str, Any]) -> None:
        if results.get(self.name) == self.path:
            layer = QgsVectorLayer(self.path, self.name, "ogr")
            whole_file = self.file == self._target and not self._request.useRemapping()
            address = self._replace_file(layer) if whole_file else self._copy(layer, self._target)
            if self._target.startswith("memory:"):
                tags.attach(tags.read(layer), self._run.context.getMapLayer(address))
            styled = layer.renderer() is not None and layer.renderer().type() != "singleSymbol"
            self._load(address, layer.renderer().clone() if styled else None)
            results[self.name] = address
        else:
            super().deliver(results)
        if self.file and results.get("FILES"):
            moved = {path: self._move_beside(path, self.file) for path in results["FILES"]}
            results["FILES"] = list(moved.values())
            results[self.name] = moved.get(results[self.name], results[self.name])

    def _move_beside(self, path: str, file: str) -> str:
        if Path(path).parent != Path(self.path).parent or path == self.path:
            return path
        return str(shutil.copy(path, Path(split_layer(file)[0]).with_name(Path(path).name)))

    def _replace_file(self, layer: QgsVectorLayer) -> str:
        target = Path(self._target)
        try:
            with tempfile.TemporaryDirectory(prefix=".eo-dl-", dir=target.parent) as folder:
                self._copy(layer, str(Path(folder, target.name)))
                for part in Path(folder).iterdir():
                    part.replace(target.with_name(part.name))
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}.") from error
        return str(target)

    def _copy(self, layer: QgsVectorLayer, target: str) -> str:
        run, request = self._run, QgsProcessingOutputLayerDefinition(self._request)
        request.sink, request.destinationProject = QgsProperty.fromValue(target), None
        kept, fields = features.fields_without(layer.fields(), layer.primaryKeyAttributes())
        step, total = f"Writing {request.destinationName}", max(layer.featureCount(), 1)
        run.reporter.progress(step, 0)
        # Stopping half way through a table would leave neither the old rows nor the new.
        in_place = target == self._target and not target.startswith("memory:")
        sink, address = run.algorithm.parameterAsSink(
            {self.name: request}, self.name, run.context, fields, layer.wkbType(), layer.crs()
        )
        try:
            features.copy(
                layer.getFeatures(),
                kept,
                sink,
                lambda done: (
                    run.reporter.feedback.setProgress(100 * done / total)
                    if in_place
                    else run.reporter.progress(step, done / total)
                ),
            )
        finally:
            sip.delete(sink)  # closes the file
        return str(address)


def destination_for(
    run: Run, field: str, parameter: kinds.Output, inputs: Inputs
) -> Destination | None:
    """``None`` for an optional output that was skipped."""
    name = field.upper()
    request = _request(run, name, parameter, inputs)
    target = run.evaluate(request.sink) or (parameter.required and QgsProcessing.TEMPORARY_OUTPUT)
    if not target:
        return None
    hints = QgsProcessingUtils.LayerHint
    vector = isinstance(parameter, kinds.VectorOutput)
    extensions, kind = parameter.extensions, hints.Vector if vector else None
    if isinstance(parameter, kinds.RasterOutput):
        kind = hints.Raster
    elif isinstance(parameter, kinds.LayerOutput):
        raster = inputs.is_raster("input")
        extensions = kinds.RASTER_EXTENSIONS if raster else kinds.VECTOR_EXTENSIONS
        kind = hints.Raster if raster else hints.Vector
    if vector:
        return _vector_destination(run, name, request, target, inputs)
    return Destination(run, name, request, _file_path(run, name, target, extensions), kind)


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
        return Sink(run, name, request, f"memory:{request.destinationName}")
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
    return Sink(run, name, request, target)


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
        return str(QgsProcessingUtils.generateTempFilename(f"{name}.{extensions[0]}", run.context))
    path = Path(target).absolute()
    if not path.suffix or (_is_temporary(run, target) and path.suffix[1:] not in extensions):
        path = path.with_suffix(f".{extensions[0]}")
    return str(path)


def _is_temporary(run: Run, path: str) -> bool:
    return Path(path).is_relative_to(QgsProcessingUtils.tempFolder(run.context))


def _with_layer_name(written: str) -> str:
    """A bare path opens a GeoPackage's first layer, which may be one of the user's others."""
    path, layer = split_layer(written)
    if layer or not path.lower().endswith(".gpkg"):
        return written
    found = QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(path)
    names = {each.name() for each in found if each.type() == Qgis.LayerType.Vector}
    return (
        path
        if names <= {Path(path).stem, "layer_styles"}
        else f"{path}|layername={Path(path).stem}"
    )
