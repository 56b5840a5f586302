"""``detect``: one box or outline for each object."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import shapely

from ...tools import InputError
from ...tools.inference import Detect
from ..classes import name_key
from ..imagery.observed import Observed
from ..imagery.plan import Tile
from ..imagery.source import Pixels
from ..job import Job
from ..models.card import Card
from ..network.traits import SPARSE_FLOOR
from ..vectors.fields import class_fields
from ..vectors.layer import Layer
from ..vectors.measures import object_fields
from ..vectors.style import Style
from ..vectors.writer import VectorWriter
from .batch import Batch
from .ensemble import Ensemble
from .objects.aggregation import Aggregator
from .objects.finder import USUAL_CONFIDENCE, Finder, lowest_score
from .objects.objects import Objects, squared
from .objects.seams import SeamMerger
from .records import Arrays
from .scene import Scene

# Objects are measured and written this many at a time.
_BATCH = 4096


def detect(tool: Detect, job: Job) -> dict[str, Any]:
    batch = Batch(tool, job)
    ensemble = Ensemble(tool, job, ("detect",), partial(_head, tool))
    wanted = _wanted_labels(ensemble.card, tool.classes)
    results = batch.run(ensemble, partial(_detect_scene, tool, batch, wanted))
    job.log(f"Found {batch.count:,} object{'s' * (batch.count != 1)}.")
    return results | {"COUNT": batch.count}


def _confidence(tool: Detect, card: Card) -> float:
    return tool.confidence or card.threshold or USUAL_CONFIDENCE


def _head(tool: Detect, card: Card, plain: bool) -> str:
    return "sparse" if lowest_score(_confidence(tool, card), plain) >= SPARSE_FLOOR else "raw"


def _detect_scene(tool: Detect, batch: Batch, wanted: list[int], scene: Scene) -> None:
    card = scene.ensemble.card
    merger: SeamMerger | Aggregator = SeamMerger()
    outlines = tool.merge == "aggregate"
    if outlines:
        merger = Aggregator(scene.frame.ground.pixel_size(scene.grid), tool.distance)
    style = Style([card.classes[label] for label in wanted], fill=0.15)

    def write(parts: list[Objects]) -> VectorWriter:
        layer = _to_layer(tool, scene, replace(Objects.join(parts), outlines=outlines))
        kind = "Point" if tool.points else "MultiPolygon" if outlines else "Polygon"
        return batch.write(scene, tool.output, layer, kind, style)

    observed, final, waiting = Observed(scene.grid), [], 0
    # An object in the area may be seen best, or in part, by a window beside it.
    margin = max(scene.ensemble.members[0].rule.size) // 4
    overflowed = False
    for tile, valid, arrays in scene.map_tiles(partial(_detect_tile, tool), margin):
        overflowed |= bool(arrays.pop("overflowed"))
        found = Objects.from_arrays(arrays)
        outlines |= found.outlines
        observed.add(tile.core, valid)
        final.append(merger.add(tile, found.take(np.isin(found.labels, wanted))))
        waiting += len(final[-1]) + 1
        if waiting > _BATCH:
            write(final)
            final, waiting = [], 0
    writer = write([*final, merger.finish()])
    if not scene.photo:
        writer.metadata.update(observed.tag(scene.area.shape))
    if overflowed:
        scene.job.warn(
            "The model reached its cap on objects even on tiny windows. Raise CONFIDENCE."
        )


def _detect_tile(tool: Detect, scene: Scene, tile: Tile, readings: list[Pixels]) -> Arrays:
    finder = Finder(scene, _confidence(tool, scene.ensemble.card), tool.max_overlap)
    return finder.find(tile, readings).to_arrays() | {"overflowed": np.array(finder.overflowed)}


def _to_layer(tool: Detect, scene: Scene, found: Objects) -> Layer:
    centres, ground = found.centres(), scene.frame.ground
    inside = shapely.intersects_xy(scene.area.shape, *centres.T)
    found, centres = found.take(inside), centres[inside]
    shapes = found.geometry
    if not found.outlines:  # Pixels that are not square on the ground would skew a rotated box.
        shapes = squared(shapes, ground.pixel_axes(scene.grid))
    shapes = scene.grid.to_map(shapes)
    fields = {
        **class_fields(scene.ensemble.card.classes, found.labels),
        "score": found.scores.round(4),
        **object_fields(shapes, ground),
    }
    area, length = fields["area_m2"], fields["length_m"]
    fits = (area >= (tool.min_area or 0)) & (area <= (tool.max_area or np.inf))
    fits &= (length >= (tool.min_length or 0)) & (length <= (tool.max_length or np.inf))
    geometry = scene.grid.to_map(shapely.points(centres)) if tool.points else shapes
    return Layer(geometry, fields, scene.grid.crs).take(fits)


def _wanted_labels(card: Card, words: list[str] | None) -> list[int]:
    classes = {label: item for label, item in enumerate(card.classes) if not item.is_background}
    if not words:
        return list(classes)
    known = {str(item.id): label for label, item in classes.items()}
    known |= {name_key(item.name): label for label, item in classes.items()}
    for word in words:
        if name_key(word) not in known:
            names = ", ".join(item.name for item in classes.values())
            raise InputError(f"The model has no class {word!r}. CLASSES can list: {names[:400]}.")
    return sorted({known[name_key(word)] for word in words})
