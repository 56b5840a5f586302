"""A model as the tools will run it, on pixels that are already in hand."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...models.card import Card
from ...models.model import Model
from ...network.graph import Graph
from ...runtimes import REFERENCE
from ..material.catalogue import same_classes

_HEADS = {"segment": "best", "detect": "raw", "classify": "values"}


class Runner:
    """``kinds`` holds, for each of the model's classes, its index among the labels', or -1."""

    def __init__(self, model: Model, labelled: Card) -> None:
        self.model, self.card, graph = model, model.card, Graph.of(model)
        self.run = REFERENCE.load(lambda: graph.finish(_HEADS[self.card.task]), "fp32", 1, Path())
        self._traits = graph.traits
        self.kinds = same_classes(self.card.classes, labelled.classes)
        if self.card.task != "classify":
            self.rule = graph.traits.window_rule(self.card, None, None)

    def scores(self, pictures: np.ndarray) -> np.ndarray:
        batches = [pictures] if self._traits.batched else pictures[:, None]
        return np.concatenate([self.run(np.ascontiguousarray(each))[0] for each in batches])
