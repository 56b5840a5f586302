"""Teaches torchvision's detectors, which work out their own losses."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
import torch
from rasterio.windows import Window
from torch import Tensor, nn

from ...imagery.painting import burn
from ..material.sampling import Sample
from .task import Task


class UprightBoxes(Task):
    def __init__(self, masks: bool) -> None:
        self._masks = masks

    def targets(self, samples: list[Sample]) -> dict[str, Any]:
        known = np.array([sample.ground for sample in samples]) >= 0
        return {"known": torch.from_numpy(known), "objects": list(map(self._objects, samples))}

    def _objects(self, sample: Sample) -> dict[str, Tensor]:
        things, window = sample.things, Window(0, 0, *sample.pixels.shape[:2])
        assert things is not None  # nosec B101
        shapes, boxes = things.shapes, shapely.bounds(things.shapes)
        kept = (boxes[:, 2:] - boxes[:, :2]).min(1) >= 1
        objects = {"boxes": boxes[kept].astype(np.float32), "labels": things.kinds[kept] + 1}
        if self._masks:
            masks = np.array([burn(shape, window) for shape in shapes[kept]], np.uint8)
            objects["masks"] = masks.reshape(-1, window.height, window.width)
        return {name: torch.from_numpy(values) for name, values in objects.items()}

    def loss(self, network: nn.Module, images: Tensor, targets: dict[str, Any]) -> Tensor:
        # They cannot be told to ignore ground, so what is not labelled is blanked.
        losses = network(list(images * targets["known"][:, None]), targets["objects"])
        return torch.stack(list(losses.values())).sum()
