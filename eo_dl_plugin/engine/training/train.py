"""The three trainers."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

from ...tools import InputError
from ...tools.training import Trainer
from ..installation import require_torch
from ..job import Job
from ..models.card import Card
from ..models.descriptions.sidecars import warn_of_sidecars
from ..models.model import Model, open_model
from .datasets.files import part_of
from .heap import kept_heap
from .material.catalogue import same_classes
from .material.material import Material, gather
from .report import write_report

_TASKS = {"trainsegmenter": "segment", "traindetector": "detect", "trainclassifier": "classify"}
_INHERITED = (
    *("classes", "bands", "values", "mean", "std", "clip", "resolution", "architecture", "zoom"),
    *("training_ground", "licence", "credit"),
)


def train(tool: Trainer, job: Job) -> dict[str, Any]:
    started, task = time.monotonic(), _TASKS[tool.id()]
    require_torch("Training")
    base, teacher = (
        _open(name, task) for name in (tool.base_model, getattr(tool, "teacher", None))
    )
    destination = job.stage(tool.output)
    material = gather(tool, job, _starting_card(tool, task, base, job))
    material.card = _with_origin(tool, material, base, job)
    job.resources.enter_context(kept_heap())
    job.progress("Building the network", 0)
    from .session import Session  # Importing PyTorch takes seconds, which a refusal need not wait.

    proto, outcome = Session(tool, job, material, base).train(started, teacher)
    destination.write_bytes(proto.SerializeToString())
    write_report(outcome, tool.output_report, job)
    warn_of_sidecars(Path(tool.output), job)
    history = outcome.history
    return {
        tool.results[0].name: outcome.scores and outcome.scores.value,
        "BASE_SCORE": outcome.before and outcome.before.value,
        "CLASSES": [item.name for item in outcome.classes],
        "SAMPLES": history.samples,
        "RATE": harmonic_mean(history.rates),
    }


def _open(name: str | None, task: str) -> Model | None:
    if name is None:
        return None
    model = open_model(name)
    if model.card.task != task:
        raise InputError(
            f"{model.path.name} is a model to {model.card.task}, and this trains one to {task}. "
            "Use the trainer for its task."
        )
    return model


def _starting_card(tool: Trainer, task: str, base: Model | None, job: Job) -> Card:
    size = getattr(tool, "size", None)
    if base is None:
        return Card(task, window=(size or 0, size or 0))
    card = base.card
    if not card.zoom:
        raise InputError(
            f"{base.path.name} was not made by these trainers, so it cannot be fine-tuned. Use a "
            "ready model or one that you trained, or start anew from its predictions."
        )
    chosen = getattr(tool, "architecture", None)
    usual = chosen is None or chosen == tool.parameters()["architecture"].default
    if tool.backbone or not usual or tool.preset != "fast":
        job.warn(f"The base model's network stays, which is {card.architecture}.")
    window = (size, size) if size else card.window
    return Card(task, window=window, **{name: getattr(card, name) for name in _INHERITED})


def _dataset_name(source: str) -> str:
    path = Path(source).absolute()
    return f"{path.parent.name}/{path.name}" if part_of(Path(path.stem)) else path.name


def _with_origin(tool: Trainer, material: Material, base: Model | None, job: Job) -> Card:
    """Files go in by name alone, as their paths may be private."""
    card, plates = material.card, material.plates
    names = ", ".join(map(_dataset_name, tool.dataset or ()))
    origin = names or f"Labels on {len(tool.input or ())} image{'s' * (len(tool.input or ()) > 1)}"
    if base is not None:
        origin += f"; fine-tuned from {base.card.name}"
        pairs = zip(base.card.classes, same_classes(base.card.classes, card.classes), strict=True)
        if lost := [item.name for item, kind in pairs if kind < 0 and not item.is_background]:
            job.warn(f"The labels have no {', '.join(lost[:8])}, so the new model will not either.")
    several = card.task == "classify" and any(len(plates.tags(each)) != 1 for each in plates.all)
    return replace(card, training_data=origin, multi_label=several)
