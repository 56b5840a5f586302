"""A network on its device, with its optimiser."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from ...tools.training import Trainer
from ..job import Job
from . import winograd
from .material.sampling import Sample
from .tasks.task import Task

_USUAL_RATE = 2e-3
#: A pretrained weight changes in a step by up to this share of its usual size.
_PRETRAINED_CHANGE = 0.014
_FINE_TUNING = 0.4
_WARM_UP = 0.04
_EARLY_LAYERS = ("conv1", "bn1", "layer1")
_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(wanted: str, job: Job) -> str:
    if wanted != "cpu" and torch.cuda.is_available():
        return "cuda"
    if wanted != "cpu" and torch.backends.mps.is_available():
        return "mps"
    if wanted == "gpu":
        job.warn("PyTorch finds no GPU, so this runs on the CPU.")
    return "cpu"


def _choose_precision(wanted: str, device: str) -> str:
    if wanted != "auto":
        return wanted
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # Without these instructions, bf16 is emulated and several times slower.
    return "bf16" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


class Learner:
    """Args:
    known: Whether the backbone starts from trained weights.
    usual_bands: Whether those weights' first layers suit the imagery as they are.
    """

    def __init__(
        self,
        network: nn.Module,
        task: Task,
        tool: Trainer,
        device: str,
        known: bool,
        usual_bands: bool,
    ) -> None:
        self.network, self._task, self.device = network.train(), task, device
        self.precision = _choose_precision(tool.precision, device)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        backbone = _backbone_of(network)
        # On a CPU, the time that the first layers would take teaches the others more.
        if known and usual_bands and device == "cpu" and tool.preset != "accurate":
            _freeze_early_layers(backbone)
        if device == "cpu" and self.precision == "fp32":
            winograd.speed_up(network)
        rate = tool.learning_rate or _USUAL_RATE * (_FINE_TUNING if tool.base_model else 1)
        self._optimiser = torch.optim.AdamW(
            _groups(network, backbone, rate, known), betas=(0.9, 0.99), fused=True
        )
        self._scaler = torch.amp.GradScaler(device, enabled=self.precision == "fp16")

    def prepare(self, samples: list[Sample]) -> tuple[Tensor, Any]:
        images = torch.from_numpy(np.array([sample.pixels for sample in samples]))
        return images.permute(0, 3, 1, 2), self._task.targets(samples)

    def step(self, batch: tuple[Tensor, Any], progress: float) -> float:
        """Learn from a batch, with ``progress`` of the run done. Returns its loss."""
        share = min(0.1 + progress / _WARM_UP, 1) * (1.01 + math.cos(math.pi * progress)) / 2
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * share
        images, targets = tree_map(lambda each: each.to(self.device, non_blocking=True), batch)
        self._optimiser.zero_grad()
        with torch.autocast(self.device, _TYPES[self.precision], self.precision != "fp32"):
            loss = self._task.loss(self.network, images, targets)
        value = loss.item()
        if math.isfinite(value):
            self._scaler.scale(loss).backward()
            self._scaler.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), 10, foreach=self.device != "mps")
            self._scaler.step(self._optimiser)
            self._scaler.update()
        return value

    def weights(self) -> dict[str, Tensor]:
        return {
            name: values.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, values in self.network.state_dict().items()
        }

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights(), "optimiser": self._optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["weights"])
        self._optimiser.load_state_dict(state["optimiser"])

    def move_to_cpu(self) -> None:
        self.device, self.precision = "cpu", "fp32"
        self._optimiser.zero_grad()
        self.network.cpu()
        self._optimiser.load_state_dict(self._optimiser.state_dict())  # which follows the weights
        self._scaler = torch.amp.GradScaler("cpu", enabled=False)


def _backbone_of(network: nn.Module) -> nn.Module:
    """The innermost part that is named as one. A classifier from a library is all backbone."""
    names = ("backbone", "body", "encoder", "encoder.model")
    parts = [part for name, part in network.named_modules() if name.endswith(names)]
    return parts[-1] if parts else network


def _freeze_early_layers(backbone: nn.Module) -> None:
    if all(hasattr(backbone, name) for name in _EARLY_LAYERS):
        for name in _EARLY_LAYERS:
            getattr(backbone, name).requires_grad_(False).eval()


def _groups(network: nn.Module, backbone: nn.Module, rate: float, known: bool) -> list[dict]:
    """Backbones differ tenfold in the size of their weights, so their rate follows that."""
    inside = list(backbone.parameters())
    if backbone is network:
        inside = inside[:-2]  # The classifying layer is new.
    sizes = torch.stack([each.detach().std() for each in inside if each.ndim > 1])
    factor = _PRETRAINED_CHANGE * sizes.median().item() / _USUAL_RATE if known else 1
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in backbone.modules()):
        factor /= 4  # Nothing there would absorb a large step.
    groups: dict[tuple[bool, bool], list[Tensor]] = {}
    pretrained = set(map(id, inside))
    for each in network.parameters():
        if each.requires_grad:
            groups.setdefault((id(each) in pretrained, each.ndim > 1), []).append(each)
    return [
        {"params": members, "peak": rate * (factor if old else 1), "weight_decay": 0.05 * kernel}
        for (old, kernel), members in groups.items()
    ]
