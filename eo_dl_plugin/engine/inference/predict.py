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
    # A sharpened picture stays a picture, which QGIS shows and other models take as it is.
    picture = card.task == "superresolve" and card.values == "8bit"

    def work(tile: Tile, readings: list[Pixels]) -> np.ndarray:
        values = core_of(predict_window(scene, tile, readings)[0], tile, card.upscale)
        return np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8) if picture else values

    with RasterWriter(
        scene.job,
        str(batch.raster_path(scene, "output")),
        canvas.grid,
        dtype="uint8" if picture else "float32",
        nodata=None if picture else np.nan,
        band_names=[item.name for item in card.classes],
        tags=scene.tags(),
    ) as writer:
        for tile, valid, values in scene.map_tiles(work):
            canvas.write(writer, tile, values, valid)
