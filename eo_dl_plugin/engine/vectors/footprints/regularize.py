"""``regularize``: squared footprints that keep clear of each other."""

from __future__ import annotations

import numpy as np
import shapely

from ....tools import Regularize
from ...imagery.ground import Ground
from ...job import Job
from ..layer import valid_polygons
from ..measures import LocalFrames, ground_areas
from ..object_layers import choose_field, class_numbers, read_objects, style_by
from ..writer import write_layer
from .neighbours import keep_apart
from .rectangles import plain_rectangles
from .squaring import square

_BATCH = 500


def regularize(tool: Regularize, job: Job) -> dict[str, int]:
    layer = read_objects(tool.input, job)
    ground, repaired = Ground(layer.crs), valid_polygons(layer.geometry)
    frames = LocalFrames(repaired, ground)
    outlines = frames.to_metres(repaired)
    fitted = np.full(len(layer), None)
    for first in job.track("Squaring", range(0, len(layer), _BATCH), -(-len(layer) // _BATCH)):
        part = slice(first, first + _BATCH)
        fitted[part] = plain_rectangles(outlines[part], tool.tolerance)
        for row in first + np.flatnonzero(shapely.is_missing(fitted[part])):
            fitted[row] = square(outlines[row], tool.tolerance)
    fitted = frames.to_map(fitted)
    fitted[~shapely.is_valid(fitted)] = None
    field = choose_field(layer, None, ("class",))
    classes = class_numbers(layer.fields[field]) if field else np.zeros(len(layer))
    fitted = keep_apart(fitted, repaired, classes, frames, tool.tolerance)
    squared = ~shapely.is_missing(fitted)
    layer.geometry = np.where(squared, fitted, layer.geometry)
    if "area_m2" in layer.fields:
        layer.fields["area_m2"] = ground_areas(np.where(squared, fitted, repaired), ground)
    layer = layer.with_fields({"squared": squared.astype(np.int32)})
    write_layer(job, tool.output, layer, style_by(layer, field), made_from=tool.input)
    job.log(f"{squared.sum():,} of {len(layer):,} footprints were squared.")
    return {"SQUARED": squared.sum(), "UNCHANGED": (~squared).sum()}
