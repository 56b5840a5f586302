"""How fast a model file runs with nothing around it."""

from __future__ import annotations

import sys
import time
from pathlib import Path

import numpy as np
from measure import ROOT

sys.path.insert(0, str(ROOT))

from eo_dl_plugin.engine.runtimes.openvino import OpenVino, import_openvino


def precision() -> str:
    return OpenVino().precisions()[0]


def windows_a_second(model: Path, batch: int = 1, seconds: float = 5, side: int = 0) -> float:
    """The unchanged file under OpenVINO, in the fastest precision and the better of two modes.

    ``side`` is for a model that takes any size.
    """
    openvino = import_openvino()
    core, rates = openvino.Core(), []
    for mode in ("LATENCY", "THROUGHPUT"):
        graph = core.read_model(model)
        sides = list(graph.input().partial_shape)[1:]
        shape = [batch, *(n.get_length() if n.is_static else side for n in sides)]
        graph.reshape(shape)
        queue = openvino.AsyncInferQueue(
            core.compile_model(graph, "CPU", {"PERFORMANCE_HINT": mode})
        )
        window = np.random.default_rng(0).random(shape, np.float32)
        for limit in (0.5, seconds):  # The first round warms up.
            start, count = time.perf_counter(), 0
            while time.perf_counter() - start < limit or count % len(queue):
                queue.start_async([window])
                count += 1
            queue.wait_all()
        rates.append(batch * count / (time.perf_counter() - start))
    return max(rates)
