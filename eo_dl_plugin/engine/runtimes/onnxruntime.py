"""ONNX Runtime: the reference, which runs every graph."""

from __future__ import annotations

import importlib.metadata
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..cores import core_count
from .runtime import Runtime, RuntimeFailure, Session


class OnnxRuntime(Runtime):
    name = "ONNX Runtime"
    device = "cpu"
    provider = "CPUExecutionProvider"

    def version(self) -> str:
        return str(importlib.import_module("onnxruntime").__version__)

    def precisions(self) -> list[str]:
        return ["fp32"]

    def load(
        self, graph: Callable[[], bytes], precision: str, streams: int, cache: Path
    ) -> Session:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        if self.device == "gpu":
            onnxruntime.preload_dlls()  # from pip's CUDA packages, so that no toolkit is needed
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = core_count() - streams + 1  # Each caller works too.
        # Spinning threads would take the cores from reading and writing.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A memory pattern keeps a second copy of the buffers beside those of the first run.
        options.enable_mem_pattern = False
        model = graph()
        with _failures():
            session = onnxruntime.InferenceSession(model, options, [self.provider])
        if self.provider not in session.get_providers():
            raise RuntimeFailure("its driver or libraries are missing")
        name, turns = session.get_inputs()[0].name, threading.Semaphore(streams)

        def run(batch: np.ndarray) -> list[np.ndarray]:
            with turns, _failures():
                return list(session.run(None, {name: batch}))

        return run


class OnnxRuntimeCuda(OnnxRuntime):
    device = "gpu"
    provider = "CUDAExecutionProvider"

    def precisions(self) -> list[str]:
        # Asks the package list, as importing the library would slow every start.
        return ["fp32"] if any(importlib.metadata.distributions(name="onnxruntime-gpu")) else []


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its dozen error classes have no other base.
        raise RuntimeFailure(str(error)) from error
