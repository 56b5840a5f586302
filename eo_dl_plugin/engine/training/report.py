"""What a training run came to, in the log and as a page."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..assessment.plots import bar_chart, line_chart
from ..assessment.report import Report, number, percent
from ..classes import MapClass
from ..job import Job
from ..models.card import Card
from .scoring.scores import Scores

if TYPE_CHECKING:
    from .loop import History

_LARGEST_MATRIX = 24
_FEW = {"objects": 30, "pictures": 30, "pixels": 10_000}


@dataclass(frozen=True)
class Outcome:
    """Attributes:
    classes: Those that are scored.
    difference: Between the ONNX file and PyTorch, as a share of the largest output.
    independent: Whether the scored ground had no part in choosing the model.
    before: The base model's scores on the same ground.
    """

    card: Card
    classes: tuple[MapClass, ...]
    history: History
    difference: float | None
    independent: bool
    scores: Scores | None = None
    before: Scores | None = None


def write_report(outcome: Outcome, destination: str | None, job: Job) -> None:
    report, scores = Report("Training report", job), outcome.scores
    _state_facts(report, outcome)
    if destination is None:
        return
    if scores is not None:
        figures = {name: percent(value) for name, value in scores.figures.items()}
        if outcome.before is not None:
            figures[f"{scores.name} of the base model"] = percent(outcome.before.value)
        report.headlines(figures)
    _add_curves(report, outcome)
    if scores is not None:
        _add_classes(report, [item.name for item in outcome.classes], scores, outcome.before)
        report.section("Examples", "From the ground that was set aside.")
        report.pictures(scores.examples)
    report.save(destination)


def _state_facts(report: Report, outcome: Outcome) -> None:
    card, history, scores = outcome.card, outcome.history, outcome.scores
    pixel = f" at {card.resolution:g} m" if card.resolution else ""
    report.fact(
        f"{card.architecture} learnt from {history.samples:,} samples of {', '.join(card.bands)}"
        f"{pixel} in {history.seconds / 60:.1f} min. Data: {card.training_data}."
    )
    if outcome.difference is None:
        report.warn("The model found nothing in the window on which it is compared with PyTorch.")
    else:
        report.fact(f"The ONNX graph agrees with PyTorch to {outcome.difference:.1g}.")
    if scores is None:
        report.warn("No ground could be set aside, so the model has no score. Label more places.")
        return
    amount = f"{scores.amounts.sum():,} {scores.unit}"
    before = f", against {outcome.before.value:.3f} for the base model" if outcome.before else ""
    report.fact(f"{scores.name} is {scores.value:.3f} on {amount} that were set aside{before}.")
    if not outcome.independent:
        report.warn("The same ground chose the best model, so these scores flatter it a little.")
    if scores.amounts.sum() < _FEW[scores.unit]:
        report.warn(f"{amount} give only a rough score. Label more places.")
    if outcome.before and outcome.before.value > scores.value:
        report.warn("The base model did better. Label more, or train for longer.")


def _add_curves(report: Report, outcome: Outcome) -> None:
    seconds, losses, values = np.array(outcome.history.checks).T
    minutes, best = seconds / 60, outcome.history.best
    report.section(
        "Learning",
        "The ring marks the model that was kept. If the score still rises at the end, more minutes "
        "will help. If it falls while the loss does, more labels will.",
    )
    plots = [
        line_chart({"Loss": (minutes, losses / (losses.max() or 1))}, "Minutes", "Of the highest")
    ]
    if outcome.scores is not None and np.isfinite(values).all():
        series = {outcome.scores.name: (minutes, values)}
        plots.insert(0, line_chart(series, "Minutes", "Score", (minutes[best], values[best])))
    report.plots(*plots)


def _add_classes(report: Report, names: list[str], scores: Scores, before: Scores | None) -> None:
    first = next(iter(scores.by_class))
    shares = dict(scores.by_class)
    bars = {"This model": 100 * shares[first]}
    if before is not None:
        shares[f"{first} of the base model"] = before.by_class[first]
        bars = {"Base model": 100 * before.by_class[first]} | bars
    report.section("Classes", "A dash marks a class that the ground set aside does not hold.")
    columns = {"Class": names, scores.unit.capitalize(): list(map(number, scores.amounts))}
    report.table(columns | {name: list(map(percent, values)) for name, values in shares.items()})
    report.plots(bar_chart(names, bars, f"{first} (%)", 100))
    if scores.matrix is not None and len(names) <= _LARGEST_MATRIX:
        report.section("Confusion", f"In {scores.unit}.")
        report.matrix(names, scores.matrix, number)
