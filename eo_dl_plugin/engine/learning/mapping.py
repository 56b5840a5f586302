"""Runs a model that was just made, through the tool that would run it later."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import shapely

from ...tools import Classify, Feedback, Segment, Tool
from ...tools.learning import Learn
from .. import tags
from ..classes import MapClass
from ..imagery.area import Area
from ..imagery.frame import Frame
from ..imagery.grid import window_box
from ..imagery.painting import paint
from ..imagery.raster_writer import RasterWriter
from ..inference.classify import classify
from ..inference.segment import segment
from ..job import Job
from ..models.descriptions.sidecars import warn_of_sidecars
from ..vectors.layer import read_layer, valid_polygons
from ..vectors.style import Style
from ..vectors.writer import write_layer

T = TypeVar("T", bound=Tool)
_BLOCK = 1024


def save(proto: onnx.ModelProto, job: Job, destination: str | None = None) -> Path:
    """Returns a file to run, which lies apart from any sidecar of the destination."""
    path = job.stage(destination) if destination else job.scratch() / "learnt.onnx"
    if destination:
        warn_of_sidecars(Path(destination), job)
    path.write_bytes(proto.SerializeToString())
    return path


def as_tool(kind: type[T], tool: Tool, model: Path, **more: Any) -> T:
    """With whichever of its parameters ``tool`` has too."""
    shared = {name: getattr(tool, name) for name in kind.parameters() if name in tool.parameters()}
    return kind(**shared | {"model": model} | more)


def map_pixels(tool: Tool, model: Path, job: Job) -> None:
    segment(as_tool(Segment, tool, model), job)


def map_scenes(
    tool: Learn, model: Path, frame: Frame, classes: Sequence[MapClass], job: Job
) -> None:
    """Label cells or features, and paint them."""
    labelled = str(job.scratch() / "labelled.gpkg")
    feedback = Feedback()
    feedback.progress = job.progress  # type: ignore[method-assign]
    with Job(feedback) as part:  # A job of its own, so that its file is there to read.
        classify(as_tool(Classify, tool, model, output=labelled), part)
    layer, grid = read_layer(labelled), frame.source.grid
    if tool.output_polygons:
        write_layer(job, tool.output_polygons, layer, Style(classes), labelled)
    ids = np.ma.filled(np.ma.masked_invalid(layer.fields["class_id"]), -1).astype(int)
    shapes = grid.to_pixels(valid_polygons(layer.geometry))
    tree, area = shapely.STRtree(shapes), Area(grid, tool.area, tool.extent)
    made_by, band = tags.made_by(tool.id(), tool.input), [frame.source.bands[0].index]
    with RasterWriter.of_classes(job, tool.output, grid, classes, made_by) as writer:
        for block in job.track("Painting", grid.blocks(_BLOCK), grid.block_count(_BLOCK)):
            if len(near := np.sort(tree.query(window_box(block)))):
                values = paint(shapes[near], ids[near], block)
                valid = frame.source.read(block, band).valid & area.mask(block)
                writer.write(block, values, valid & (values >= 0))
