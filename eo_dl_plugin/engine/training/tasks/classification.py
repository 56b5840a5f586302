"""Teaches a classifier, from the labels and perhaps from a teacher's answers too."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ....tools import InputError
from ...imagery.filling import resize
from ...models.card import Card
from ...models.model import Model
from ..material.sampling import Sample, unscaled
from ..scoring.runner import Runner
from .task import Task

_SMOOTHING = 0.05
_TEMPERATURE = 2


class Teacher:
    def __init__(self, model: Model, student: Card) -> None:
        self._runner, self._student, own = Runner(model, student), student, model.card
        if sorted(own.bands) != sorted(student.bands) or own.values != student.values:
            raise InputError(
                f"TEACHER takes {own.values} values of {', '.join(own.bands)}, and the imagery has "
                f"{student.values} values of {', '.join(student.bands)}. Choose another, or BANDS."
            )
        kinds = self._runner.kinds.tolist()
        if unknown := [item.name for n, item in enumerate(student.classes) if n not in kinds]:
            raise InputError(f"TEACHER does not know {', '.join(unknown[:8])}. Choose another.")
        self._bands = [student.bands.index(name) for name in own.bands]
        self._columns = [kinds.index(kind) for kind in range(len(student.classes))]

    def answers(self, samples: list[Sample]) -> np.ndarray:
        pixels, size = unscaled(samples, self._student)[:, self._bands], self._runner.card.window
        return self._runner.scores(np.array([resize(p, size) for p in pixels]))[:, self._columns]


class Classification(Task):
    def __init__(self, card: Card, teacher: Teacher | None) -> None:
        self._classes, self._several, self._teacher = len(card.classes), card.multi_label, teacher

    def targets(self, samples: list[Sample]) -> dict[str, Tensor]:
        truth = torch.zeros(len(samples), self._classes)
        for row, sample in zip(truth, samples, strict=True):
            row[sample.tags] = 1
        if self._teacher is None:
            return {"truth": truth}
        return {"truth": truth, "teacher": torch.from_numpy(self._teacher.answers(samples))}

    def loss(self, network: nn.Module, images: Tensor, targets: dict[str, Tensor]) -> Tensor:
        scores, truth, taught = network(images).float(), targets["truth"], targets.get("teacher")
        if self._several:
            wanted = truth if taught is None else (truth + taught) / 2
            return functional.binary_cross_entropy_with_logits(scores, wanted)
        loss = functional.cross_entropy(scores, truth, label_smoothing=_SMOOTHING)
        if taught is None:
            return loss
        softened = (taught.clamp(min=1e-8).log() / _TEMPERATURE).softmax(1)
        logs = (scores / _TEMPERATURE).log_softmax(1)
        apart = functional.kl_div(logs, softened, reduction="batchmean")
        return (loss + _TEMPERATURE**2 * apart) / 2
