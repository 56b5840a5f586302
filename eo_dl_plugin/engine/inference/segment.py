"""``segment``: a class for every pixel."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from ...tools import Feedback
from ...tools.inference import Segment
from ..imagery.plan import Tile
from ..imagery.raster_writer import RasterWriter
from ..imagery.source import Pixels
from ..job import Job
from ..models.card import Card
from .batch import Batch
from .dense import Canvas, core_of, predict_window
from .ensemble import Ensemble
from .scene import Scene


def segment(tool: Segment, job: Job) -> dict[str, Any]:
    batch = Batch(tool, job)
    ensemble = Ensemble(tool, job, ("segment",), partial(_head, tool))
    if tool.split and not tool.output_polygons:
        job.warn("SPLIT changes only the polygons, and OUTPUT_POLYGONS is not set.")
    return batch.run(ensemble, partial(_segment_scene, tool, batch))


def _head(tool: Segment, card: Card, plain: bool) -> str:
    """The one that gives no more than is needed."""
    if tool.output_probabilities or not plain:
        return "values"
    sure = tool.output_confidence or tool.split or _threshold(tool, card) is not None
    return "best" if sure else "class"


def _threshold(tool: Segment, card: Card) -> float | None:
    return card.threshold if tool.threshold is None else tool.threshold


def _segment_scene(tool: Segment, batch: Batch, scene: Scene) -> None:
    job, classes, canvas = scene.job, scene.ensemble.card.classes, Canvas(scene)
    paths = {
        name: batch.raster_path(scene, name)
        for name in ("output", "output_confidence", "output_probabilities")
    }
    if tool.split and tool.output_polygons and not paths["output_confidence"]:
        paths["output_confidence"] = str(job.scratch() / "confidence.tif")
    band_names = {
        "output_confidence": ["confidence"],
        "output_probabilities": [item.name for item in classes],
    }
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(
                RasterWriter(job, path, canvas.grid, band_names=band_names[name], tags=scene.tags())
                if name in band_names
                else RasterWriter.of_classes(job, path, canvas.grid, classes, scene.tags())
            )
            for name, path in paths.items()
            if path
        }
        for tile, valid, layers in scene.map_tiles(partial(_segment_tile, tool, tuple(writers))):
            for name, writer in writers.items():
                canvas.write(writer, tile, layers[name], valid)
    if tool.output_polygons:
        _write_polygons(tool, batch, scene, writers)


def _segment_tile(
    tool: Segment, wanted: tuple[str, ...], scene: Scene, tile: Tile, readings: list[Pixels]
) -> dict[str, np.ndarray]:
    card, outputs = scene.ensemble.card, predict_window(scene, tile, readings)
    layers = {}
    if scene.ensemble.head != "values":
        best, confidence = outputs[0][0], outputs[-1][0]  # The class head's is never used.
    else:
        layers["output_probabilities"] = outputs[0]
        best, confidence = outputs[0].argmax(0), outputs[0].max(0)
    if (threshold := _threshold(tool, card)) is not None:
        best, confidence = _apply_threshold(best, confidence, threshold, card)
    ids, best = np.array([item.id for item in card.classes]), _smooth(best, card)
    if best.itemsize > 1 or (ids != np.arange(len(ids))).any():
        best = ids.astype(np.min_scalar_type(-ids.max() - 1))[best]
    layers["output"] = best
    layers["output_confidence"] = confidence
    return {name: core_of(layers[name], tile) for name in wanted}


def _apply_threshold(
    best: np.ndarray, confidence: np.ndarray, threshold: float, card: Card
) -> tuple[np.ndarray, np.ndarray]:
    """Of two classes, the second needs this probability. Of more, unsure pixels get the first."""
    if len(card.classes) != 2 or threshold == 0.5:
        return best * (confidence >= threshold), confidence
    second = np.where(best == 1, confidence, 1 - confidence)
    return (second > threshold).view(np.uint8), np.where(second > threshold, second, 1 - second)


def _smooth(best: np.ndarray, card: Card) -> np.ndarray:
    """The clean-up that a model's own metadata asks for."""
    if card.median > 1 and len(card.classes) <= 256:
        import cv2

        best = cv2.medianBlur(best.astype(np.uint8), card.median | 1)
    return best


def _write_polygons(
    tool: Segment, batch: Batch, scene: Scene, writers: dict[str, RasterWriter]
) -> None:
    from ..vectors.layer import read_layer
    from ..vectors.polygonize import write_polygons
    from ..vectors.style import Style

    job, destination = scene.job, str(tool.output_polygons)
    confidence = str(writers["output_confidence"].path) if "output_confidence" in writers else None
    write = partial(write_polygons, confidence=confidence, split=tool.split)
    if not scene.photo:
        write(job, str(writers["output"].path), destination)
        return
    alone = str(job.scratch() / "polygons.gpkg")
    with Job(Feedback()) as part:  # A job of its own, so that its file is there to read.
        write(part, str(writers["output"].path), alone)
    style = Style([item for item in scene.ensemble.card.classes if not item.is_background])
    batch.write(scene, destination, read_layer(alone), "Polygon", style)
