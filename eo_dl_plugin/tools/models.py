"""Tools that look at or convert a model."""

from __future__ import annotations

from dataclasses import dataclass

from .parameters import FileOutput, ModelInput
from .tool import Result, Tool, declare

__all__ = ["InspectModel"]


@dataclass
class InspectModel(Tool):
    """Show what a model says about itself, and what had to be assumed.

    To correct anything, save the card beside the model as <model>.json and edit it.
    """

    title = "Inspect a model"
    group = "Models"
    function = "models.inspect:inspect_model"
    tags = ("card", "metadata", "onnx")
    results = (
        Result("TASK", "Task", str),
        Result("CARD", "Card as JSON", str),
        Result("ASSUMED", "What was assumed", list),
    )

    input: str = declare(ModelInput("Model", "An ONNX file."))
    output: str | None = declare(FileOutput("Card", optional=True, extensions=("json",)))
