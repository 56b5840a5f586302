"""The losses of a segmenter. Pixels with no label count in none."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..material.sampling import Sample
from .task import Task

#: Takes log probabilities and the truth as classes x pixels, and each class's training pixels.
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


def cross_entropy(logs: Tensor, truth: Tensor, amounts: Tensor) -> Tensor:
    weighted = truth * (amounts[amounts > 0].quantile(0.5) / amounts.clamp(min=1))[:, None]
    return -(weighted * logs).sum() / weighted.sum().clamp(min=1e-6)


def focal(logs: Tensor, truth: Tensor, amounts: Tensor) -> Tensor:
    return -(truth * (1 - logs.exp()) ** 2 * logs).sum() / truth.sum().clamp(min=1)


def dice(logs: Tensor, truth: Tensor, amounts: Tensor) -> Tensor:
    """Over the classes that the batch holds."""
    chances, true = logs.exp() * truth.sum(0), truth.sum(1)
    each = 2 * (chances * truth).sum(1) / (chances.sum(1) + true).clamp(min=1e-6)
    return ((1 - each) * (true > 0)).sum() / (true > 0).sum().clamp(min=1)


def tanimoto(logs: Tensor, truth: Tensor, amounts: Tensor) -> Tensor:
    """With the complement, and each class weighted by its inverse squared volume."""

    def likeness(chances: Tensor, true: Tensor) -> Tensor:
        weights = (true.sum(1) > 0) / true.sum(1).clamp(min=1) ** 2
        both = (chances * true).sum(1)
        either = (chances**2 + true).sum(1) - both
        return ((weights * both).sum() + 1e-12) / ((weights * either).sum() + 1e-12)

    known = truth.sum(0)
    chances = logs.exp() * known
    return 1 - (likeness(chances, truth) + likeness(known - chances, known - truth)) / 2


def focal_dice(logs: Tensor, truth: Tensor, amounts: Tensor) -> Tensor:
    return 2 * focal(logs, truth, amounts) - (1 - dice(logs, truth, amounts) + 1e-6).log()


LOSSES: dict[str, Loss] = {
    "cross-entropy": cross_entropy,
    "focal": focal,
    "dice": dice,
    "tanimoto": tanimoto,
    "focal-dice": focal_dice,
}


class Segmentation(Task):
    def __init__(self, loss: str, amounts: np.ndarray) -> None:
        self._loss, self._amounts = LOSSES[loss], torch.tensor(amounts, dtype=torch.float32)

    def targets(self, samples: list[Sample]) -> Tensor:
        return torch.from_numpy(np.array([sample.ground for sample in samples]))

    def loss(self, network: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        scores = network(images).float().transpose(0, 1).flatten(1).contiguous()
        truth = targets.flatten() == torch.arange(len(scores), device=scores.device)[:, None]
        return self._loss(scores.log_softmax(0), truth.float(), self._amounts.to(scores.device))
