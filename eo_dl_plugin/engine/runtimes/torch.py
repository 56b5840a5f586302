"""PyTorch, for NVIDIA and Apple GPUs."""

from __future__ import annotations

import importlib
import importlib.metadata
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .runtime import Runtime, Session


class Torch(Runtime):
    name = "PyTorch"
    compiles = True
    always_checked = True

    def __init__(self, kind: str) -> None:
        """``kind`` is ``cuda``, ``mps`` or ``cpu``."""
        self._kind, self.device = kind, "cpu" if kind == "cpu" else "gpu"

    def version(self) -> str:
        return importlib.metadata.version("torch")

    def precisions(self) -> list[str]:
        """Importing PyTorch takes seconds, so that is left to machines that may have a GPU."""
        if self._kind == "cpu":
            return ["fp32"]
        apple = (sys.platform, platform.machine()) == ("darwin", "arm64")
        likely = apple if self._kind == "mps" else shutil.which("nvidia-smi")
        if not likely or not any(importlib.metadata.distributions(name="torch")):
            return []
        backend = getattr(importlib.import_module("torch"), self._kind)
        return ["fp16", "fp32"] if backend.is_available() else []

    def load(
        self, graph: Callable[[], bytes], precision: str, streams: int, cache: Path
    ) -> Session:
        from .torch_graph import TorchGraph

        return TorchGraph(graph(), self._kind, precision, streams)
