"""The one training loop: it learns for a time, checks now and then, and keeps the best."""

from __future__ import annotations

import io
import math
import pickle  # nosec B403  # only for its error
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...tools import InputError
from ...tools.training import Trainer
from .. import cache
from ..cores import core_count
from ..job import Job
from ..pipeline import overlapped
from .learner import Learner
from .material.sampling import Sampler
from .scoring.scores import Scores

Weights = dict[str, torch.Tensor]

_FIRST_CHECK_SECONDS = 10
_CHECKS = 10
#: Training goes on at least this many times as long as the last check took.
_CHECK_SPACING = 30
_MOST_SECONDS_UNSAVED = 600
_MOST_BAD_STEPS = 20
_TIMED_STEPS = 30


@dataclass
class History:
    """Attributes:
    seconds: How much of the budget is spent.
    rates: Samples a second in each of the latest steps.
    checks: Rows of seconds, mean loss and score.
    """

    seconds: float = 0
    rates: list[float] = field(default_factory=list)
    steps: int = 0
    samples: int = 0
    checks: list[tuple[float, float, float]] = field(default_factory=list)
    best: int = -1
    threshold: float | None = None


class Loop:
    """Args:
    score: Scores some weights, if any ground was set aside.
    keep: Is given each new best, and its confidence threshold.
    saved: The file from which an interrupted run resumes.
    """

    def __init__(
        self,
        tool: Trainer,
        job: Job,
        learner: Learner,
        sampler: Sampler,
        batch: int,
        score: Callable[[Weights], Scores | None],
        keep: Callable[[Weights, float | None], None],
        saved: Path,
    ) -> None:
        self._tool, self._job, self._learner, self._sampler = tool, job, learner, sampler
        self._batch, self._score, self._keep, self._saved = batch, score, keep, saved
        self.history, self.best = History(), learner.weights()

    def run(self, budget: float) -> None:
        """``budget`` is in seconds, of which an interrupted run has spent some."""
        self._resume()
        history, losses = self.history, []
        start = time.monotonic() - history.seconds
        due, progress = history.seconds + min(_FIRST_CHECK_SECONDS, budget / 4), 0.0
        batches = self._batches()
        while progress < 1:
            before = time.monotonic()
            progress = self._progress(budget)
            try:
                batch = next(batches)
                losses.append(self._learner.step(batch, min(progress, 1)))
            except torch.OutOfMemoryError:
                self._make_room()
                batches = self._batches()
                continue
            if len(losses) >= _MOST_BAD_STEPS and not np.isfinite(losses[-_MOST_BAD_STEPS:]).any():
                raise InputError(
                    "Training diverged. Lower LEARNING_RATE, or set PRECISION to fp32."
                )
            history.steps, history.samples = history.steps + 1, history.samples + len(batch[0])
            history.rates = [
                *history.rates[1 - _TIMED_STEPS :],
                len(batch[0]) / (time.monotonic() - before),
            ]
            history.seconds = time.monotonic() - start
            progress = self._progress(budget)
            if progress >= 1 or (history.seconds >= due and progress < 0.95):
                self._check(float(np.ma.masked_invalid(losses).filled(0).mean()))
                if progress < 1:
                    self._save()
                cost, losses = time.monotonic() - start - history.seconds, []
                whole = history.seconds / progress
                gap = min(2 * history.seconds, whole / _CHECKS, _MOST_SECONDS_UNSAVED)
                due = history.seconds + max(gap, _CHECK_SPACING * cost)
            self._job.progress("Training", min(progress, 1))

    def _progress(self, budget: float) -> float:
        """With ``STEPS`` and time to spare, it goes by steps alone, and the run is repeatable."""
        by_time, steps = self.history.seconds / budget, self._tool.steps
        if not steps:
            return by_time
        return max(self.history.steps / steps, 2 * by_time - 1)

    def _batches(self) -> Iterator[Any]:
        def make(step: int) -> Any:
            random = np.random.default_rng([self._tool.seed, step])
            return self._learner.prepare([self._sampler.draw(random) for _ in range(self._batch)])

        steps = count(self.history.steps)
        # On a CPU, a thread that draws samples would only hold up those that compute.
        if self._learner.device == "cpu":
            return map(make, steps)
        return overlapped(steps, make, min(core_count(), 8))

    def _make_room(self) -> None:
        if self._batch >= 4:
            self._batch //= 2
            self._job.log(f"Out of memory, so batches are now of {self._batch}.")
        elif self._learner.device != "cpu":
            self._learner.move_to_cpu()
            self._job.warn("The GPU has too little memory, so training goes on with the CPU.")
        else:
            raise InputError("There is too little memory. Choose a smaller BACKBONE or PRESET.")

    def _check(self, loss: float) -> None:
        history, weights = self.history, self._learner.weights()
        scores = self._score(weights)
        value = math.nan if scores is None else scores.value
        highest = max((check[2] for check in history.checks), default=0)
        history.checks.append((history.seconds, loss, value))
        said = "" if scores is None else f", {scores.name} {value:.3f}"
        self._job.log(f"After {history.seconds / 60:.1f} min: loss {loss:.3f}{said}.")
        # An earlier model has learnt from less, so it must be better by more than chance.
        if scores is None or value >= highest - scores.noise:
            self.best, history.best = weights, len(history.checks) - 1
            history.threshold = scores.threshold if scores else None
            self._keep(weights, history.threshold)

    def _save(self) -> None:
        state = {"history": asdict(self.history), "best": self.best} | self._learner.state()
        torch.save(state, buffer := io.BytesIO())
        cache.store(self._saved, buffer.getbuffer())

    def _resume(self) -> None:
        with suppress(OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            state = torch.load(self._saved, "cpu", weights_only=True)
            self._learner.restore(state)
            self.history, self.best = History(**state["history"]), state["best"]
            self._keep(self.best, self.history.threshold)
            self._job.log(f"Resuming after {self.history.seconds / 60:.1f} min of an earlier run.")
