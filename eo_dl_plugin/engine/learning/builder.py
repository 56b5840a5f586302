"""Writes an ONNX graph from nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..network.editing import Editor
from ..runtimes import REFERENCE

OPSET = 17
TREES = "ai.onnx.ml"
_IR_VERSION = 8
_PART = 256

#: Adds nodes that turn one tensor into another, and returns the name of that.
Step = Callable[["Builder", str], str]
Shape = Sequence[int | str]


class Builder(Editor):
    """Its one input is ``input``, in float32."""

    def __init__(self, shape: Shape, prefix: str = "learnt") -> None:
        self.input = f"{prefix}_input"
        graph = helper.make_graph([], prefix, [_tensor(self.input, shape)], [])
        sets = [helper.make_opsetid("", OPSET), helper.make_opsetid(TREES, 3)]
        self._model = helper.make_model(graph, opset_imports=sets, ir_version=_IR_VERSION)
        super().__init__(self._model, prefix)

    def finish(self, output: str, shape: Shape | None = None) -> onnx.ModelProto:
        self.graph.output.append(_tensor(output, shape))
        self.commit()
        return self._model

    def session(self, output: str) -> Callable[[np.ndarray], np.ndarray]:
        run = REFERENCE.load(self.finish(output).SerializeToString, "fp32", 1, Path())
        return lambda values: run(np.ascontiguousarray(values, np.float32))[0]

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def reshape(self, values: str, *shape: int) -> str:
        return self.add("Reshape", values, self.integers(*shape))

    def linear(self, rows: str, weights: np.ndarray, bias: np.ndarray | None = None) -> str:
        if bias is None:
            return self.add("MatMul", rows, self.constant(weights))
        return self.add("Gemm", rows, self.constant(weights), self.constant(bias))

    def with_indexes(self, operator: str, *inputs: str, **attributes: Any) -> tuple[str, str]:
        """For an operator that picks values, and also tells where it found them."""
        values = self.add(operator, *inputs, **attributes)
        self.nodes[-1].output.append(f"{values}_at")
        return values, f"{values}_at"

    def as_float(self, values: str) -> str:
        return self.add("Cast", values, to=TensorProto.FLOAT)

    def enlarge(self, maps: str, factor: float) -> str:
        if factor == 1:
            return maps
        return self.add("Resize", maps, "", self.constant([1, 1, factor, factor]), mode="linear")

    def shrink(self, maps: str, factor: int) -> str:
        square = [factor, factor]
        return (
            self.add("AveragePool", maps, kernel_shape=square, strides=square)
            if factor > 1
            else maps
        )

    def mirror(self, maps: str, reach: int) -> str:
        return self.add("Pad", maps, self.integers(*[0, 0, reach, reach] * 2), mode="reflect")

    def blur(self, maps: str, depth: int, weights: np.ndarray) -> str:
        """By a separable kernel."""
        maps = self.mirror(maps, len(weights) // 2)
        for shape in ((-1, 1), (1, -1)):
            kernel = np.tile(np.reshape(weights / weights.sum(), shape), (depth, 1, 1, 1))
            maps = self.add("Conv", maps, self.constant(kernel), group=depth)
        return maps

    def in_parts(self, rows: str, depth: int, answers: int, step: Step) -> str:
        """Apply a step to a few rows at a time, so that what it holds stays small."""
        inner = Builder([_PART, depth], "part")
        body = inner.finish(step(inner, inner.input)).graph
        count = self.add("Shape", rows, end=1)
        spare = self.add("Mod", self.add("Neg", count), self.integers(_PART))
        pads = self.add("Concat", self.integers(0, 0), spare, self.integers(0), axis=0)
        parts = self.reshape(self.add("Pad", rows, pads), -1, _PART, depth)
        results = self.reshape(self.add("Scan", parts, body=body, num_scan_inputs=1), -1, answers)
        return self.add("Slice", results, self.integers(0), count)

    def once_for_each_colour(self, rows: str, depth: int, step: Step) -> str:
        """For up to three 8-bit bands, which one float32 holds exactly. Most colours repeat."""
        keys = self.add("Unique", self.linear(rows, 256.0 ** np.arange(depth)))
        first, back = f"{keys}_first", f"{keys}_back"
        self.nodes[-1].output.extend([first, back])
        return self.add("Gather", step(self, self.add("Gather", rows, first)), back)


def _tensor(name: str, shape: Shape | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
