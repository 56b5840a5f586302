"""The ``inspectmodel`` tool."""

from __future__ import annotations

from typing import Any

from ...tools import InspectModel
from ..job import Job
from .model import Model, open_model


def inspect_model(tool: InspectModel, job: Job) -> dict[str, Any]:
    model = open_model(tool.input)
    if tool.output:
        job.stage(tool.output).write_text(model.card.to_json(), encoding="utf-8")
    return report(model, job)


def report(model: Model, job: Job) -> dict[str, Any]:
    """Log how a model was understood, and return that as a tool's results."""
    for sentence in model.read:
        job.log(sentence)
    for sentence in model.assumed:
        job.log(f"Assumed: {sentence}")
    for sentence in model.notes:
        job.warn(sentence)
    return {"TASK": model.card.task, "CARD": model.card.to_json(), "ASSUMED": model.assumed}
