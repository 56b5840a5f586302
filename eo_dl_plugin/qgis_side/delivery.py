"""Gets each output to where the user asked for it, and loads it named and styled."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMapLayerStyle,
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
from ..tools.values import split_layer
from . import features, tags
from .likeness import style_likeness
from .run import Run


class Styler(QgsProcessingLayerPostProcessorInterface):
    """Processing loads no stored vector style, and keeps the old data of an overwritten layer."""

    #: Processing does not keep a post-processor's Python half alive.
    alive: ClassVar[list[Styler]] = []

    def __init__(self, style: QgsMapLayerStyle | None) -> None:
        super().__init__()
        self._style = style
        self.alive.append(self)

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        if layer.providerType() in ("gdal", "ogr"):
            layer.setDataSource(layer.source(), layer.name(), layer.providerType(), True)
        if self._style is not None:
            self._style.writeToLayer(layer)
        if layer.renderer() is not None and layer.renderer().type() == "singleSymbol":
            layer.setOpacity(0.5)  # With no classes, polygons would hide the image under them.
        style_likeness(layer)
        layer.triggerRepaint()


class Destination:
    """An output that the engine writes in its final place.

    Attributes:
        path: What the engine is told to write, which is empty for a skipped output.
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

    def _load(self, address: str, style: QgsMapLayerStyle | None = None) -> None:
        project = self._request.destinationProject
        if project is None or self._kind is None:
            return
        details = QgsProcessingContext.LayerDetails(
            self._request.destinationName, project, self.name, self._kind
        )
        details.setPostProcessor(Styler(style))
        self._run.context.addLayerToLoadOnCompletion(address, details)


class TemporaryModel(Destination):
    """A trained model that was given no lasting file. QGIS would delete it unasked as it closes."""

    def deliver(self, results: dict[str, Any]) -> None:
        folder = Path(QgsApplication.qgisSettingsDirPath(), "trained_models")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            handle, kept = tempfile.mkstemp(".onnx", time.strftime("%Y-%m-%d_%H%M_"), folder)
            os.close(handle)
            results[self.name] = shutil.copyfile(self.path, kept)
            self._run.reporter.log(f"The model is kept as {kept}.")
        except OSError as error:
            self._run.reporter.warn(
                f"Cannot keep the model in {folder} ({error.strerror}). "
                f"Copy {self.path} elsewhere before you close QGIS."
            )


class Sink(Destination):
    """Features that QGIS copies out of the engine's GeoPackage: to memory, a database or a file."""

    def __init__(
        self,
        run: Run,
        name: str,
        request: QgsProcessingOutputLayerDefinition,
        target: str,
        file: str | None,
    ) -> None:
        self._target = target
        stem = Path(split_layer(file)[0]).stem if file else name
        # Outside the run's scratch folder, since the further files of a temporary layer stay here.
        path = QgsProcessingUtils.generateTempFilename(f"{stem}.gpkg", run.context)
        super().__init__(run, name, request, path, QgsProcessingUtils.LayerHint.Vector)
        self.file = file
        run.reporter.aliases[path] = file or name

    def deliver(self, results: dict[str, Any]) -> None:
        if self.file:
            self._bring_further_files(results, Path(split_layer(self.file)[0]).parent)
        if results.get(self.name) == self.path:
            layer = QgsVectorLayer(self.path, self.name, "ogr")
            whole_file = self.file == self._target and not self._request.useRemapping()
            address = self._replace_file(layer) if whole_file else self._copy(layer, self._target)
            if self._target.startswith("memory:"):
                tags.attach(tags.read(layer), self._run.context.getMapLayer(address))
            style = QgsMapLayerStyle()
            style.readFromLayer(layer)
            self._load(address, style)
            results[self.name] = address
        else:
            super().deliver(results)

    def _bring_further_files(self, results: dict[str, Any], folder: Path) -> None:
        """The engine put them beside its GeoPackage, but they belong beside the output."""
        moved = {
            str(path): str(shutil.copy(path, folder / path.name))
            for path in Path(self.path).parent.iterdir()
            if str(path) != self.path
        }
        for name, value in results.items():
            if isinstance(value, list):
                results[name] = [moved.get(str(item), item) for item in value]
            else:
                results[name] = moved.get(value, value)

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
