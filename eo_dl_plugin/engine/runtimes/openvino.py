"""OpenVINO: the tuned path on a CPU."""

from __future__ import annotations

import importlib
import queue
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..cache import digest, store
from .runtime import Runtime, RuntimeFailure, Session

_HINTS = {"bf16": "bf16", "fp16": "f16", "fp32": "f32"}


@cache
def import_openvino() -> Any:
    """Import it without its model converter, which sends usage data as it loads."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    return importlib.import_module("openvino")


@cache
def _core() -> Any:
    return import_openvino().Core()


class OpenVino(Runtime):
    name = "OpenVINO"
    device = "cpu"
    compiles = True

    def version(self) -> str:
        return str(import_openvino().__version__)

    def precisions(self) -> list[str]:
        try:
            native = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        except (ImportError, RuntimeError):
            return []
        return [precision for precision in _HINTS if precision.upper() in native]

    def load(
        self, graph: Callable[[], bytes], precision: str, streams: int, cache: Path
    ) -> Session:
        settings = {
            "INFERENCE_PRECISION_HINT": _HINTS[precision],
            "NUM_STREAMS": str(streams),
            "ENABLE_CPU_PINNING": False,  # Pinned threads stall behind reading and writing.
        }
        blob = cache / f"{digest(self.version(), settings)}.blob"
        try:
            compiled = _import(blob, settings) or _compile(graph(), blob, settings)
        except RuntimeError as error:
            raise RuntimeFailure(str(error)) from error
        idle: queue.LifoQueue[Any] = queue.LifoQueue()
        for _ in range(streams):
            idle.put(compiled.create_infer_request())

        def run(batch: np.ndarray) -> list[np.ndarray]:
            request = idle.get()
            try:
                return list(request.infer([batch], share_inputs=True).to_tuple())
            except RuntimeError as error:
                raise RuntimeFailure(str(error)) from error
            finally:
                idle.put(request)

        return run


def _import(blob: Path, settings: dict[str, Any]) -> Any:
    with suppress(OSError, RuntimeError):  # Not there yet, or damaged: compile again.
        return _core().import_model(
            import_openvino().Tensor(np.fromfile(blob, np.uint8)), "CPU", settings
        )


def _compile(graph: bytes, blob: Path, settings: dict[str, Any]) -> Any:
    model = _core().read_model(graph)
    del graph
    compiled = _core().compile_model(model, "CPU", settings)
    store(blob, compiled.export_model().getbuffer())
    return compiled
