"""What the engine asks of a runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np

#: Runs one batch and gives the graph's outputs. Several threads may call it at once.
Session = Callable[[np.ndarray], list[np.ndarray]]


class RuntimeFailure(Exception):
    """A runtime could not load or run a graph, though another may."""


class Runtime(ABC):
    name: str
    #: ``cpu`` or ``gpu``.
    device: str
    #: Whether it compiles a graph into its own operators, which suits only fixed computations.
    compiles = False
    #: Whether it is compared with the reference even on a plain graph in fp32.
    always_checked = False

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def precisions(self) -> list[str]:
        """What it can compute in on this machine, fastest first. Empty if it cannot run here."""

    @abstractmethod
    def load(
        self, graph: Callable[[], bytes], precision: str, streams: int, cache: Path
    ) -> Session:
        """Make a session that runs ``streams`` batches side by side.

        ``graph`` builds the ONNX file, which takes time. A runtime may keep what it compiled in the
        folder ``cache``, which belongs to this graph alone.
        """
