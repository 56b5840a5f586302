"""The models of a run, and the views of each window that they are shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...tools import InputError
from ...tools.inference import ModelTool
from ..classes import name_key
from ..imagery.plan import WindowRule
from ..imagery.turn import TURNS, Turn
from ..job import Job
from ..models.card import Card
from ..models.model import Model, open_model
from ..network.network import Network

_TURNS = {"none": TURNS[:1], "flips": TURNS[:4], "turns": TURNS, "scales": TURNS}
_SCALES = (1.0, 0.8, 1.25)


@dataclass(frozen=True)
class View:
    """One pass over a window: by model number ``member``, turned and enlarged.

    ``to_model`` is the enlargement to that model's resolution, and ``zoom`` what ``AUGMENT`` adds.
    """

    member: int
    turn: Turn
    to_model: float
    zoom: float

    def shape(self, rows: int, cols: int) -> tuple[int, int]:
        rows, cols = (cols, rows) if self.turn.transpose else (rows, cols)
        scale = self.to_model * self.zoom
        return max(round(rows * scale), 1), max(round(cols * scale), 1)


@dataclass(frozen=True)
class Member:
    network: Network
    rule: WindowRule
    #: For each of the first model's classes, this model's index of it.
    order: np.ndarray


class Ensemble:
    """Usually one model and one view. The first model gives the classes and the windows."""

    def __init__(
        self,
        tool: ModelTool,
        job: Job,
        tasks: tuple[str, ...],
        head: Callable[[Card, bool], str] = lambda card, plain: "values",
    ) -> None:
        """``head`` chooses what the graphs give, from the card and whether the run is plain."""
        models = [_open(name, job, tasks) for name in (tool.model, *(tool.ensemble or ()))]
        self.card = models[0].card
        #: Whether there is nothing to average.
        self.plain = len(models) == 1 and tool.augment == "none"
        self.head = head(self.card, self.plain)
        #: Whether the log has said how the models see a scene.
        self.described = False
        self.members = []
        for model in models:
            network = Network(model, self.head, job)
            rule = network.traits.window_rule(model.card, tool.window, tool.overlap)
            self.members.append(Member(network, rule, _class_order(models[0], model)))
        named = [model.card.resolution for model in models if model.card.resolution]
        #: The finest that any model needs, so that none is shown an enlarged picture.
        self.resolution = tool.resolution or min(named, default=None)

    def views(self, tool: ModelTool, georeferenced: bool) -> list[View]:
        views = []
        for number, member in enumerate(self.members):
            own = member.network.card.resolution
            base = 1.0
            if georeferenced and own and self.resolution and not tool.resolution:
                base = self.resolution / own
            scales = _SCALES if tool.augment == "scales" else _SCALES[:1]
            views += [View(number, turn, base, s) for s in scales for turn in _TURNS[tool.augment]]
        return views


def _open(name: str, job: Job, tasks: tuple[str, ...]) -> Model:
    model = open_model(name)
    model.require(*tasks)
    names = [item.name for item in model.card.classes]
    listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
    job.log(f"Model: {model.path.name} ({listed}).")
    for note in model.notes:
        job.warn(note)
    if model.assumed:
        job.log(f"Assumed: {' '.join(model.assumed)}")
    return model


def _class_order(first: Model, other: Model) -> np.ndarray:
    wanted, own = ([name_key(item.name) for item in m.card.classes] for m in (first, other))
    kinds = [(m.card.task, m.card.upscale, m.card.multi_label) for m in (first, other)]
    if sorted(wanted) != sorted(own) or kinds[0] != kinds[1]:
        raise InputError(
            f"{other.path.name} ({', '.join(own[:8])}) does not give the same classes as "
            f"{first.path.name} ({', '.join(wanted[:8])}). Name them alike in a sidecar, or run "
            "the models apart."
        )
    return np.arange(len(own)) if wanted == own else np.array([own.index(name) for name in wanted])
