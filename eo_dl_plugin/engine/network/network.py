"""A model on the fastest runtime that gives the right answers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...tools import InputError
from .. import cache
from ..job import Job
from ..models.model import Model
from ..runtimes import REFERENCE, RUNTIMES
from ..runtimes.runtime import Runtime, RuntimeFailure, Session
from .agreement import compare
from .traits import Traits

if TYPE_CHECKING:
    from .graph import Graph


@dataclass(frozen=True)
class Option:
    """One way to compute."""

    runtime: Runtime
    precision: str

    def __str__(self) -> str:
        return f"{self.runtime.name} on the {self.runtime.device.upper()} in {self.precision}"


class Network:
    """Call ``start``, and then ``run`` from any thread.

    Args:
        head: What the graph gives; see ``add_ends``.
    """

    def __init__(
        self, model: Model, head: str, job: Job, runtimes: Sequence[Runtime] = RUNTIMES
    ) -> None:
        self.model, self.card = model, model.card
        self._head, self._job, self._runtimes = head, job, runtimes
        files = map(cache.file_identity, model.files)
        code = cache.code_identity("models", "network")
        self._cache = cache.folder_for(model.card, head, code, *files)
        self._graph: Graph | None = None
        self.traits = self._read_traits()
        self._session: Session | None = None
        self.size: tuple[int, int] | None = None
        self._options: list[Option] = []
        self._streams, self._max_batch = 1, 1 << 30
        self._switching = threading.Lock()
        # A cycle would keep its hundreds of megabytes through a process's next jobs.
        job.resources.callback(setattr, self, "_session", None)

    @property
    def started(self) -> bool:
        return self._session is not None

    def identity(self) -> tuple[object, ...]:
        """All that its answers depend on."""
        return self._cache.name, self.started and (str(self.option), self.option.runtime.version())

    def start(
        self,
        device: str,
        precision: str,
        streams: int,
        samples: Callable[[], list[np.ndarray]],
        size: tuple[int, int] | None = None,
    ) -> None:
        """Choose how to compute.

        Args:
            samples: Gives a few batches of the imagery to check on.
            size: Compile for windows of this size, and run no others.
        """
        self.size, self._session = size, None
        self._streams, self._samples, self._checked = streams, samples, precision == "auto"
        self._options = self._list_options(device, precision)
        self._take_next()

    def run(self, batch: np.ndarray) -> list[np.ndarray]:
        """On a failure, such as a full GPU, go on with smaller batches and then the next option."""
        limit = self._max_batch if self.traits.batched else 1
        if len(batch) > limit:
            parts = [self.run(batch[i : i + limit]) for i in range(0, len(batch), limit)]
            return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
        session = self._session
        assert session is not None  # nosec B101
        try:
            return session(np.ascontiguousarray(batch))
        except RuntimeFailure as failure:
            with self._switching:
                if len(batch) > 1:
                    self._max_batch = min(self._max_batch, len(batch) // 2)
                    self._job.log(f"Trying batches of {self._max_batch}: {_brief(failure)}")
                elif session is self._session:
                    self._give_up(failure)
                    self._take_next()
        return self.run(batch)

    def _read_traits(self) -> Traits:
        if stored := cache.load_json(self._cache / "traits.json"):
            return Traits(**stored)
        try:
            self._graph = self._rewrite()
        except RuntimeFailure as failure:
            raise self._unrunnable(failure) from failure
        cache.store_json(self._cache / "traits.json", asdict(self._graph.traits))
        return self._graph.traits

    def _rewrite(self) -> Graph:
        from .graph import Graph  # Importing onnx takes time, and a cached model needs none of it.

        return Graph.of(self.model)

    def _serialise(self, size: tuple[int, int] | None) -> bytes:
        self._graph = self._graph or self._rewrite()
        return self._graph.finish(self._head, size)

    def _list_options(self, device: str, precision: str) -> list[Option]:
        runtimes = [REFERENCE] if device == "reference" else self._runtimes
        options = [
            Option(runtime, each)
            for runtime in runtimes
            if runtime.device == "cpu" or device != "cpu"
            if self.traits.compilable or not runtime.compiles
            for each in runtime.precisions()
            if precision in ("auto", each) or each == "fp32"
            # Between int8 layers, a CPU's lower precision would not repay the time to check it.
            if each in ("fp32", precision) or runtime.device != "cpu" or not self.traits.rounded
        ]
        if device == "gpu" and options[0].runtime.device != "gpu":
            self._job.warn(
                "There is no GPU, or no runtime for it is installed, so this runs on the CPU."
            )
        if precision not in ("auto", *(option.precision for option in options)):
            self._job.warn(f"This device cannot run the model in {precision}, so it runs in fp32.")
        return options

    def _take_next(self) -> None:
        while True:
            option = self._options[0]
            try:
                session = self._load_if_it_agrees(option)
            except RuntimeFailure as failure:
                self._give_up(failure)
                continue
            if session is not None:
                break
            self._job.log(f"{self._options.pop(0)} disagrees with fp32 on this model.")
        self._session, self._graph, self._max_batch = session, None, 1 << 30
        self.option = option
        self._job.log(f"Running with {option}{', and int8 layers' * self.traits.int8}.")

    def _give_up(self, failure: RuntimeFailure) -> None:
        if len(self._options) == 1:
            raise self._unrunnable(failure) from failure
        self._job.warn(f"{self._options.pop(0)} failed: {_brief(failure)}")

    def _unrunnable(self, failure: RuntimeFailure) -> InputError:
        return InputError(
            f"The model {self.model.path.name} cannot be run ({_brief(failure)}). "
            "Try a smaller WINDOW, or export it again with standard ONNX operators."
        )

    def _load(self, option: Option, streams: int, size: tuple[int, int] | None = None) -> Session:
        # Each size has a folder of its own, so that the cache can forget it.
        folder = cache.folder_for(self._cache.name, size) if size else self._cache
        graph = partial(self._serialise, size)
        return option.runtime.load(graph, option.precision, streams, folder)

    def _load_if_it_agrees(self, option: Option) -> Session | None:
        runtime = option.runtime
        trusted = (self.traits.common or not runtime.compiles) and not runtime.always_checked
        if trusted if option.precision == "fp32" else not self._checked:
            return self._load(option, self._streams, self.size)
        record = self._cache / f"{cache.digest(str(option), option.runtime.version())}.json"
        agrees = cache.load_json(record)
        if agrees is not None:
            return self._load(option, self._streams, self.size) if agrees else None
        samples = self._samples()
        # One session at a time, so that the check does not double the memory.
        expected = list(map(self._load(Option(REFERENCE, "fp32"), 1), samples))
        session = self._load(option, self._streams)
        size = samples[0].shape[2], samples[0].shape[3]
        verdict = compare(self.model, self._head, size, expected, list(map(session, samples)))
        if verdict.telling or not verdict.agrees:
            cache.store_json(record, verdict.agrees)
        if verdict.agrees and self.size:
            del session
            return self._load(option, self._streams, self.size)
        return session if verdict.agrees else None


def _brief(failure: RuntimeFailure) -> str:
    return " ".join(str(failure).split())[-200:]
