"""Turns a tool's declared parameters and results into Processing's."""

from __future__ import annotations

import html
import math
import os
from collections.abc import Sequence
from typing import Any

from qgis import core
from qgis.core import Qgis

from ..tools import Stack, Tool
from ..tools import parameters as kinds
from ..tools.tool import Result

_SOURCE = Qgis.ProcessingSourceType
_GEOMETRY = {
    "any": _SOURCE.VectorAnyGeometry,
    "point": _SOURCE.VectorPoint,
    "line": _SOURCE.VectorLine,
    "polygon": _SOURCE.VectorPolygon,
    "none": _SOURCE.Vector,
}
#: By name, so that qgis_process loads no widgets.
_PICKER = f"{__package__}.picker.PickerWrapper"
_BEHAVIOR = Qgis.ProcessingFileParameterBehavior


class RasterOrFolder(core.QgsProcessingParameterRasterLayer):
    """Also takes a folder or archive, or nothing when the folder is in the parameter beside it.

    It is not marked optional, since the dialog would then start with no layer chosen.
    """

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return not value or is_on_disk(value) or super().checkValueIsAcceptable(value, context)

    def clone(self) -> RasterOrFolder:
        return RasterOrFolder(self)


def is_on_disk(value: object) -> bool:
    return isinstance(value, str) and os.path.exists(value)


def folder_name(name: str) -> str:
    """The parameter through which the dialog, which has no box for both, gives a folder."""
    return f"{name}_FOLDER"


def define(algorithm: core.QgsProcessingAlgorithm, tool: type[Tool]) -> None:
    for field, parameter in tool.parameters().items():
        name = field.upper()
        _add(algorithm, name, parameter, tool)
        if isinstance(parameter, kinds.RasterInput) and parameter.folder:
            folder = kinds.FileInput(
                "Or a folder of images",
                "Used in place of the layer above.",
                optional=True,
                advanced=tool is not Stack,  # whose usual input, a satellite product, is one
                folder=True,
            )
            _add(algorithm, folder_name(name), folder, tool)
    for result in tool.results:
        algorithm.addOutput(_output(result))


def _add(
    algorithm: core.QgsProcessingAlgorithm, name: str, parameter: kinds.Parameter, tool: type[Tool]
) -> None:
    if isinstance(parameter, kinds.Output):
        definition = _destination(name, parameter)
        definition.setCreateByDefault(parameter.required or "html" in parameter.extensions)
    else:
        definition = _layer(name, parameter) or _file(name, parameter)
        definition = definition or _setting(name, parameter, tool)
    definition.setDescription(parameter.label)
    definition.setHelp(html.escape(parameter.help, quote=False))
    default = parameter.default
    definition.setDefaultValue(",".join(default) if isinstance(default, (list, tuple)) else default)
    # qgis_process asks for a file that is not optional, even though it has a default.
    if parameter.optional or (isinstance(parameter, kinds.Input) and not parameter.required):
        definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Optional)
    if parameter.advanced:
        definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Advanced)
    either = isinstance(parameter, kinds.LayerOutput)
    algorithm.addParameter(definition, createOutput=not either)
    if either:  # so that the modeler offers it to raster and vector inputs alike
        algorithm.addOutput(core.QgsProcessingOutputMapLayer(name, parameter.label))


def _layer(name: str, parameter: kinds.Parameter) -> Any:
    if isinstance(parameter, kinds.RasterInput):
        return (RasterOrFolder if parameter.folder else core.QgsProcessingParameterRasterLayer)(
            name
        )
    if isinstance(parameter, kinds.RasterList):
        return core.QgsProcessingParameterMultipleLayers(name, layerType=_SOURCE.Raster)
    if isinstance(parameter, kinds.VectorInput):
        return core.QgsProcessingParameterFeatureSource(name, types=[_GEOMETRY[parameter.geometry]])
    if isinstance(parameter, kinds.LayerInput):
        types = [_SOURCE.Raster, _SOURCE.VectorAnyGeometry]
        return core.QgsProcessingParameterMapLayer(name, types=types)
    return None


def show_picker(definition: Any, tasks: Sequence[str], optional: bool) -> None:
    settings = {"class": _PICKER, "tasks": list(tasks), "optional": optional}
    definition.setMetadata({"widget_wrapper": settings})


def _file(name: str, parameter: kinds.Parameter) -> Any:
    if isinstance(parameter, kinds.ModelList):
        return core.QgsProcessingParameterMultipleLayers(name, layerType=_SOURCE.File)
    if isinstance(parameter, kinds.ModelInput):
        definition = core.QgsProcessingParameterFile(name, fileFilter=_filter(("onnx",)))
        show_picker(definition, parameter.tasks, parameter.optional)
        return definition
    if isinstance(parameter, kinds.FolderList):
        return core.QgsProcessingParameterFile(name, behavior=_BEHAVIOR.Folder)
    if not isinstance(parameter, kinds.FileInput):
        return None
    if parameter.folder and not parameter.extensions:
        return core.QgsProcessingParameterFile(name, behavior=_BEHAVIOR.Folder)
    return core.QgsProcessingParameterFile(name, fileFilter=_filter(parameter.extensions))


def _setting(name: str, parameter: kinds.Parameter, tool: type[Tool]) -> Any:
    if isinstance(parameter, kinds.Flag):
        return core.QgsProcessingParameterBoolean(name)
    if isinstance(parameter, kinds.Number):
        return _number(name, parameter)
    if isinstance(parameter, kinds.Choice):
        options = list(parameter.options)
        return core.QgsProcessingParameterEnum(name, options=options, usesStaticStrings=True)
    if isinstance(parameter, kinds.ExtentInput):
        return core.QgsProcessingParameterExtent(name)
    # QGIS's list of fields crashes the desktop when its layer is a raster, so that case is text.
    if isinstance(parameter, kinds.FieldName) and isinstance(
        tool.parameters().get(parameter.parent), kinds.VectorInput
    ):
        types = Qgis.ProcessingFieldParameterDataType
        return core.QgsProcessingParameterField(
            name,
            parentLayerParameterName=parameter.parent.upper(),
            type=types.Numeric if parameter.numeric else types.Any,
        )
    return core.QgsProcessingParameterString(name)


def _number(name: str, parameter: kinds.Number) -> Any:
    types = Qgis.ProcessingNumberParameterType
    definition = core.QgsProcessingParameterNumber(
        name, type=types.Integer if parameter.integer else types.Double
    )
    if math.isfinite(parameter.minimum):
        definition.setMinimum(parameter.minimum)
    if math.isfinite(parameter.maximum):
        definition.setMaximum(parameter.maximum)
    definition.setMetadata(
        {"widget_wrapper": {"decimals": 4 if 0 < parameter.minimum < 0.01 else 2}}
    )
    return definition


def _destination(name: str, parameter: kinds.Output) -> Any:
    if isinstance(parameter, kinds.RasterOutput):
        return core.QgsProcessingParameterRasterDestination(name)
    if isinstance(parameter, kinds.VectorOutput):
        return core.QgsProcessingParameterFeatureSink(
            name, type=_GEOMETRY[parameter.geometry], supportsAppend=True
        )
    if isinstance(parameter, kinds.FolderOutput):
        return core.QgsProcessingParameterFolderDestination(name)
    endings = ";;".join(f"{end.upper()} files (*.{end})" for end in parameter.extensions)
    return core.QgsProcessingParameterFileDestination(name, parameter.label, fileFilter=endings)


def _filter(extensions: tuple[str, ...]) -> str:
    patterns = " ".join(f"*.{ending}" for ending in extensions)
    return f"Supported files ({patterns});;All files (*)" if patterns else "All files (*)"


def _output(result: Result) -> Any:
    if result.name == "FILES":
        return core.QgsProcessingOutputMultipleLayers(result.name, result.label)
    kind: dict[type, Any] = {
        str: core.QgsProcessingOutputString,
        list: core.QgsProcessingOutputVariant,
    }
    return kind.get(result.kind, core.QgsProcessingOutputNumber)(result.name, result.label)
