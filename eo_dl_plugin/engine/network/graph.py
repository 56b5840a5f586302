"""Builds the graph that is run from the one in a model's file."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from ..models.model import Model
from ..runtimes import REFERENCE
from .bilinear import convolve_enlargements
from .editing import Editor, declare, infer_shapes
from .ends import add_ends
from .free_size import LOCAL, free_size
from .sparse_head import sparsify_head
from .traits import Traits
from .upsampling import fold_upsampling

# Operators of plain feed-forward networks, which every runtime has long computed alike in fp32.
_COMMON = LOCAL | set(
    """Cos Expand Flatten Gather Gemm GlobalAveragePool GlobalMaxPool MatMul ReduceMax ReduceMean
    Reshape Shape Sin Slice Squeeze""".split()  # noqa: SIM905
)
_LAYERS = {"Conv", "ConvTranspose", "Concat", "Resize", "DepthToSpace"}
_PRODUCTS = {"Conv", "ConvTranspose", "MatMul"}
_FIRST_OPSET_WITH_SIZES = 11
# Shapes that depend on the data, and quantising at run time, undo what a compiler gains.
_UNSUITED_TO_COMPILING = {
    *("If", "Loop", "Scan", "NonMaxSuppression", "NonZero", "DynamicQuantizeLinear"),
    "TreeEnsembleRegressor",
}


@dataclass
class Graph:
    """A model's graph after the exact rewrites."""

    model: Model
    proto: onnx.ModelProto
    traits: Traits
    _has_ends: bool = False

    @staticmethod
    def of(model: Model) -> Graph:
        proto, card = model.graph(), model.card
        proto.ir_version = max(proto.ir_version, 4)  # From 4, a constant need not be an input too.
        if card.output_fit == "upsample" and Editor(proto, "").opset < _FIRST_OPSET_WITH_SIZES:
            proto = onnx.version_converter.convert_version(proto, _FIRST_OPSET_WITH_SIZES)
        batched = not proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value
        stride, depth, rounded = None, 1.0, _all_rounded(proto)
        output: tuple[int, ...] = (0, 0)
        if card.task in ("segment", "regress", "superresolve") or card.layout == "centres":
            stride = free_size(proto, card.window)
            fold_upsampling(proto, card.window)
            if stride and card.task == "segment":
                convolve_enlargements(proto, card.window)
            depth = _depth(proto, card.window)
        if card.task != "detect":
            output = _output_shape(model, proto)
        operators = {node.op_type for node in proto.graph.node}
        traits = Traits(
            stride=stride,
            border=(card.window[0] - output[2] // card.upscale) // 2
            if card.output_fit == "crop"
            else 0,
            channels=output[1],
            depth=depth,
            batched=batched and card.task == "classify",
            common=operators <= _COMMON,
            compilable=not operators & _UNSUITED_TO_COMPILING,
            int8="DequantizeLinear" in operators,
            rounded=rounded,
        )
        return Graph(model, proto, traits)

    def finish(self, head: str, size: tuple[int, int] | None = None) -> bytes:
        """Add the ends and serialise, for windows of this size or of any. ``head`` must stay."""
        card, traits = self.model.card, self.traits
        shape: list[int | str] = ["batch" if traits.batched else 1, len(card.bands)]
        shape += (size or ["rows", "cols"]) if traits.stride else card.window
        if not self._has_ends:
            if head == "sparse":
                sparsify_head(self.proto, card.window)
            add_ends(self.proto, card, head, shape, traits.channels)
            self._has_ends = True
        pixels = self.proto.graph.input[0]
        declare(pixels, pixels.type.tensor_type.elem_type, shape)
        return self.proto.SerializeToString()


def _all_rounded(proto: onnx.ModelProto) -> bool:
    nodes = proto.graph.node
    rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    weights = {node.input[1] for node in nodes if node.op_type in _PRODUCTS}
    return bool(weights) and weights <= rounded


def _depth(proto: onnx.ModelProto, size: tuple[int, int]) -> float:
    shapes = infer_shapes(proto, size)
    computed = (node.output[0] for node in proto.graph.node if node.op_type in _LAYERS)
    return max((math.prod(shapes.get(name, ())) for name in computed), default=1) / math.prod(size)


def _output_shape(model: Model, proto: onnx.ModelProto) -> tuple[int, ...]:
    card = model.card
    shape = infer_shapes(proto, card.window).get(proto.graph.output[0].name)
    if shape is None:
        run = REFERENCE.load(proto.SerializeToString, "fp32", 1, Path())
        shape = run(np.zeros((1, len(card.bands), *card.window), np.float32))[0].shape
    return shape
