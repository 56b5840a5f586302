"""Reads and copies features, with selections, edits and overrides as QGIS shows them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeature,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameters,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QMetaType

from ..tools import InputError
from . import tags
from .run import Run

_PROGRESS_EVERY = 1000


def layer_behind(run: Run, name: str) -> QgsVectorLayer | None:
    value = run.given(name)
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        value = run.evaluate(value.source)
    definition = run.algorithm.parameterDefinition(name)
    return QgsProcessingParameters.parameterAsVectorLayer(definition, value, run.context)


def export(
    run: Run, source: Any, layer: Any, crs: QgsCoordinateReferenceSystem, path: Path
) -> None:
    """Write a feature source as a GeoPackage in ``crs``. ``layer`` is the one behind it, if any."""
    kept, own = fields_without(source.fields(), _row_number_fields(layer))
    # The copy keeps the feature ids, by which the engine's messages name features.
    kept.insert(0, len(source.fields()))
    fields = QgsFields()
    fields.append(QgsField("eo_dl_row", QMetaType.Type.LongLong))
    fields.extend(own)
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    # Under names of their own, these columns cannot clash with a field.
    options.layerOptions = ["FID=eo_dl_row", "GEOMETRY_NAME=eo_dl_shape", "SPATIAL_INDEX=NO"]
    writer = QgsVectorFileWriter.create(
        str(path),
        fields,
        source.wkbType(),
        crs if crs.isValid() else source.sourceCrs(),
        run.context.transformContext(),
        options,
    )
    try:
        if writer.hasError():
            raise InputError(f"Cannot copy {source.sourceName()}: {writer.errorMessage()}")
        step, total = f"Reading {source.sourceName()}", max(source.featureCount(), 1)
        copy(
            map(_with_id, _features(run, source, crs)),
            kept,
            writer,
            lambda done: run.reporter.progress(step, min(done / total, 1)),
        )
    finally:
        sip.delete(writer)  # closes the file, even while an exception still refers to it
    if layer is not None and (found := tags.read(layer)):
        tags.write(found, str(path), _transform(run, source.sourceCrs(), crs))


def _with_id(feature: QgsFeature) -> QgsFeature:
    feature.setAttributes([*feature.attributes(), feature.id()])
    return feature


def _transform(
    run: Run, source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> QgsCoordinateTransform:
    return QgsCoordinateTransform(source, target, run.context.transformContext())


def fields_without(fields: QgsFields, skipped: Sequence[int]) -> tuple[list[int], QgsFields]:
    kept, remaining = [index for index in range(len(fields)) if index not in skipped], QgsFields()
    for index in kept:
        remaining.append(fields[index])
    return kept, remaining


def copy(
    features: Iterator[QgsFeature], kept: Sequence[int], sink: Any, progress: Callable[[int], None]
) -> None:
    for done, feature in enumerate(features, 1):
        row, values = QgsFeature(), feature.attributes()
        row.setGeometry(feature.geometry())
        row.setAttributes([values[index] for index in kept])
        if not sink.addFeature(row, QgsFeatureSink.Flag.FastInsert):
            raise InputError(f"Cannot write feature {done}: {sink.lastError()}")
        if done % _PROGRESS_EVERY == 0:
            progress(done)
    if not sink.flushBuffer():
        raise InputError(f"Cannot write the features: {sink.lastError()}")


def footprint(run: Run, source: Any, crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
    shapes = [feature.geometry().makeValid() for feature in _features(run, source, crs)]
    return QgsGeometry.unaryUnion([shape for shape in shapes if not shape.isEmpty()])


def box_in(
    run: Run,
    box: QgsRectangle,
    source: QgsCoordinateReferenceSystem,
    target: QgsCoordinateReferenceSystem,
) -> QgsGeometry:
    try:
        return QgsGeometry.fromRect(_transform(run, source, target).transformBoundingBox(box))
    except QgsCsException as error:
        raise InputError(f"The extent lies outside {target.authid()}. Check its CRS.") from error


def _features(run: Run, source: Any, crs: QgsCoordinateReferenceSystem) -> Iterator[QgsFeature]:
    """Invalid shapes pass, since the engine repairs them. None may be lost in reprojecting."""
    transform = _transform(run, source.sourceCrs(), crs)
    needed = transform.isValid() and not transform.isShortCircuited()
    unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
    for feature in source.getFeatures(QgsFeatureRequest(), unchecked):
        if needed and feature.hasGeometry():
            shape = feature.geometry()
            try:
                shape.transform(transform)
            except QgsCsException as error:
                raise InputError(
                    f"Feature {feature.id()} of {source.sourceName()} cannot be brought into "
                    f"{crs.userFriendlyIdentifier()}. Check the layer's CRS."
                ) from error
            feature.setGeometry(shape)
        yield feature


def _row_number_fields(layer: Any) -> list[int]:
    """A GeoPackage's own ``fid`` is no data, and would pile up along a chain of tools."""
    keys = [] if layer is None else layer.primaryKeyAttributes()
    return [key for key in keys if re.fullmatch("fid_*", layer.fields()[key].name())]
