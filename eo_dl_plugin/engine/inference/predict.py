"""``predict``: regression and super-resolution."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...tools.inference import Predict
from ..imagery.plan import Tile
from ..imagery.raster_writer import RasterWriter
from ..imagery.source import Pixels
from ..job import Job
from ..models.card import Card
from .batch import Batch
from .dense import Canvas, core_of, predict_window
from .ensemble import Ensemble
from .scene import Scene


def predict(tool: Predict, job: Job) -> dict[str, Any]:
    batch = Batch(tool, job)
    ensemble = Ensemble(tool, job, ("regress", "superresolve"))
    return batch.run(ensemble, partial(_predict_scene, batch))


def _predict_scene(batch: Batch, scene: Scene) -> None:
    card = scene.ensemble.card
    canvas = Canvas(scene, card.upscale)
    picture = _gives_picture(card)
    with RasterWriter(
        scene.job,
        str(batch.raster_path(scene, "output")),
        canvas.grid,
        dtype="uint8" if picture else "float32",
        nodata=None if picture else np.nan,
        band_names=[item.name for item in card.classes],
        tags=scene.tags(),
    ) as writer:
        for tile, valid, arrays in scene.map_tiles(_predict_tile):
            canvas.write(writer, tile, arrays["values"], valid)


def _predict_tile(scene: Scene, tile: Tile, readings: list[Pixels]) -> dict[str, np.ndarray]:
    card = scene.ensemble.card
    values = core_of(predict_window(scene, tile, readings)[0], tile, card.upscale)
    if _gives_picture(card):
        values = np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8)
    return {"values": values}


def _gives_picture(card: Card) -> bool:
    """A sharpened picture stays a picture, which QGIS shows and other models take as it is."""
    return card.task == "superresolve" and card.values == "8bit"
