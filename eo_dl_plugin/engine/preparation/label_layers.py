"""The ``createlabels`` tool."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree  # nosec B405  # parses only the style that was just written

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ...tools import InputError
from ...tools.data import CreateLabels
from ...tools.values import split_layer
from ..answers.features import LINES, POINTS, POLYGONS, find_field, in_crs, numbers, read_features
from ..answers.legend import Label, Side
from ..classes import MapClass
from ..imagery.grid import Grid
from ..job import Job
from ..vectors.layer import Layer
from ..vectors.style import Style
from ..vectors.writer import VectorWriter, geometry_type
from .sources import open_source

_GEOMETRY = {"polygons": "MultiPolygon", "lines": "MultiLineString", "points": "Point"}


@dataclass(frozen=True)
class DrawingStyle(Style):
    """Adds a drop-down of the classes, which starts at the one that was drawn last."""

    def to_qml(self, geometry_type: str) -> str:
        add = ElementTree.SubElement
        root = ElementTree.fromstring(super().to_qml(geometry_type))  # nosec B314
        root.set("styleCategories", "Symbology|Fields|Forms")
        field = add(add(root, "fieldConfiguration"), "field", name=self.field)
        config = add(add(field, "editWidget", type="ValueMap"), "config")
        choices = add(add(config, "Option", type="Map"), "Option", name="map", type="List")
        for item in self.classes:
            choice = add(choices, "Option", type="Map")
            add(choice, "Option", name=item.name, value=item.name, type="QString")
        first = self.classes[0].name.replace("\\", "\\\\").replace("'", "''")
        add(add(root, "defaults"), "default", field=self.field, expression=f"'{first}'")
        add(add(root, "reuseLastValue"), "field", name=self.field, reuseLastValue="1")
        if len(self.classes) == 1:  # There is nothing to ask after each shape.
            add(root, "featformsuppress").text = "1"
        return ElementTree.tostring(root, encoding="unicode")


def create_labels(tool: CreateLabels, job: Job) -> dict[str, Any]:
    grid = open_source(tool.input, job).grid
    reviewed = tool.output_area or _beside(tool.output)
    for destination in (tool.output, reviewed):
        _keep_drawn_work(destination)
    names: dict[str, str] = {}
    for name in tool.classes or ():
        names.setdefault(Label.parse(name).key, name)
    labels = Layer(np.empty(0, object), {"class": np.empty(0, object)})
    if tool.predictions:
        labels = _from_predictions(tool, grid, names, job)
    if not names:
        raise InputError("CLASSES is missing. List what you will draw, such as car,truck.")
    kind = geometry_type(labels) if len(labels) else _GEOMETRY[tool.geometry]
    kind = "MultiPolygon" if kind == "Polygon" else kind  # Editing may cut a shape in two.
    classes = [MapClass.named(number, name) for number, name in enumerate(names.values(), 1)]
    fields = {name: values.dtype for name, values in labels.fields.items()}
    style = DrawingStyle(classes, fill=0.2)
    with VectorWriter(job, tool.output, grid.crs, kind, fields, style) as writer:
        writer.write(labels.geometry, labels.fields)
    outline = DrawingStyle([MapClass(1, "reviewed", "#ffd500")], "status", 0.08)
    with VectorWriter(job, reviewed, grid.crs, "MultiPolygon", {"status": object}, outline):
        pass
    return {"COUNT": len(labels), "OUTPUT_AREA": reviewed}


def _from_predictions(tool: CreateLabels, grid: Grid, names: dict[str, str], job: Job) -> Layer:
    """The predictions on the image, least confident first. Their classes are added to ``names``.

    No class id is kept, since it would go stale when a class is corrected.
    """
    layer = read_features(tool.predictions, "PREDICTIONS", job, [POLYGONS, LINES, POINTS])
    shapes = grid.wrapped(in_crs(layer.geometry, layer.crs, grid.crs, "PREDICTIONS"))
    rows = np.flatnonzero(shapely.intersects(grid.footprint, shapes))
    if len(layer) and not len(rows):
        raise InputError("PREDICTIONS does not overlap the image. Check the layers and their CRS.")
    side = Side.of_field(layer, find_field(layer, tool.class_field, ["class"], "PREDICTIONS"))
    texts = [names.setdefault(label.key, label.text) for label in side.labels]
    fields = {"class": np.array([*texts, None], object)[side.rows]}
    if field := find_field(layer, None, ["score", "confidence"], "PREDICTIONS"):
        fields["score"] = numbers(layer, field)
        rows = rows[np.argsort(fields["score"][rows], kind="stable")]
    elif len(layer):
        job.log("PREDICTIONS has no field score, so the labels keep its order.")
    return Layer(shapes, fields).take(rows)


def _beside(destination: str) -> str:
    path, layer = split_layer(destination)
    if layer:
        return f"{destination}_reviewed"
    return str(Path(path).with_stem(f"{Path(path).stem}_reviewed"))


def _keep_drawn_work(destination: str) -> None:
    """Other outputs can be made again, but these hold what somebody drew."""
    path, layer = split_layer(destination)
    if not os.path.exists(path):
        return
    try:
        info = pyogrio.read_info(path, layer or Path(path).stem, force_feature_count=True)
    except (DataSourceError, DataLayerError):
        return
    if info["features"]:
        raise InputError(
            f"{destination} already holds features, which may be drawn work. Choose another name, "
            "or delete it first."
        )
