"""The models that a user can pick from: the ready ones, and those they trained or ran lately."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qgis.core import QgsSettings

from ..tools import Tool
from ..tools.parameters import ModelInput
from ..tools.ready import peek_card, ready_models

_SETTING = "eo_deep_learning/models"
_MOST = 30


def suited_to(tasks: Sequence[str] = ()) -> list[tuple[str, str, str]]:
    """The text, the value and the task of each. The user's own come first, the latest on top."""
    found = [
        (f"{Path(path).stem}: {how}, in {Path(path).parent}", path, task)
        for path, task, how in _remembered()
        if os.path.isfile(path)
    ]
    for name, path in ready_models().items():
        card = peek_card(path)
        found.append((f"{name}: {card.get('summary', '')}", name, card.get("task", "")))
    return [each for each in found if not tasks or each[2] in tasks]


def remember(tool: type[Tool], values: Mapping[str, Any], results: Mapping[str, Any]) -> None:
    """Note the models that a finished run used or made."""
    known = _remembered()
    earlier = {path: how for path, _, how in known}
    for field, parameter in tool.parameters().items():
        used = isinstance(parameter, ModelInput)
        made = (
            results.get(field.upper())
            if getattr(parameter, "extensions", ()) == ("onnx",)
            else None
        )
        given = values.get(field) if used else made
        if not given or given.lower() in ready_models() or not os.path.isfile(given):
            continue
        path = os.path.abspath(given)
        # Another program's model has no card, but the tool that ran it tells its task.
        task = peek_card(Path(path)).get("task") or next(iter(getattr(parameter, "tasks", ())), "")
        if task:
            how = earlier.get(path, "used lately") if used else "your own"
            known = [[path, task, how], *(each for each in known if each[0] != path)]
    QgsSettings().setValue(_SETTING, json.dumps(known[:_MOST]))


def _remembered() -> list[list[str]]:
    return list(json.loads(QgsSettings().value(_SETTING, "[]")))
