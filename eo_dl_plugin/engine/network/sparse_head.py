"""An exact rewrite: work out a YOLO's boxes only where its scores say that there is an object.

The branches that give boxes, angles and mask coefficients take a quarter of the network's time,
and nearly all that they give is thrown away. Each is two 3 x 3 convolutions and a 1 x 1. Here they
become products of the gathered pixels that are needed with the same weights.
"""

from __future__ import annotations

import math
import re
from graphlib import TopologicalSorter

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from .editing import Editor, attributes, infer_shapes, names_used
from .traits import SPARSE_FLOOR

# Ultralytics' name for a branch's last weights: cv3 gives the scores, and the number is the level.
_BRANCH_END = re.compile(r"\.cv([234])\.(\d+)\.2\.weight$")
# Lists of pixels are padded to a multiple of this, so that a runtime meets few different shapes.
_ROUND_TO = 256


def sparsify_head(model: onnx.ModelProto, size: tuple[int, int]) -> None:
    """Boxes that score ``SPARSE_FLOOR`` or more stay as they were. Other heads are left alone."""
    editor, graph = Editor(model, "sparse"), model.graph
    producers = {name: node for node in graph.node for name in node.output}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    ends = {
        match.groups(): node
        for node in graph.node
        if node.op_type == "Conv" and (match := _BRANCH_END.search(node.input[1]))
    }
    shapes = infer_shapes(model, size) if ends and editor.opset >= 11 else {}
    replaced = set()
    for (branch, number), scores in ends.items():
        chains = [_chain(ends.get((other, number)), producers, weights) for other in "24"]
        feature = chains[0][0].input[0] if chains[0] else ""
        if branch != "3" or shapes.get(feature, (0,))[0] != 1:
            continue
        level = _Level(editor, weights, feature, shapes[feature], scores.output[0])
        for chain in chains:
            if chain and chain[0].input[0] == feature:
                level.compute(chain)
                replaced.add(chain[-1].output[0])
    if replaced:
        kept = [node for node in graph.node if node.output[0] not in replaced]
        editor.nodes = _in_order(kept + editor.nodes)
        editor.commit()


def _chain(
    end: onnx.NodeProto | None,
    producers: dict[str, onnx.NodeProto],
    weights: dict[str, TensorProto],
) -> list[onnx.NodeProto]:
    """A branch's three convolutions, if it is exactly those with SiLU between."""
    chain = [end] if end else []
    while 0 < len(chain) < 3:
        product = producers.get(chain[0].input[0])
        if product is None or product.op_type != "Mul":
            return []
        conv, gate = (producers.get(name) for name in product.input)
        if not (conv and gate and gate.op_type == "Sigmoid" and gate.input[0] == conv.output[0]):
            return []
        chain.insert(0, conv)
    for node, side in zip(chain, (3, 3, 1), strict=False):
        plain = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4, "strides": [1, 1]}
        plain |= {"dilations": [1, 1], "group": 1, "auto_pad": b"NOTSET"}  # type: ignore[dict-item]
        stored = [weights.get(name) for name in node.input[1:]]
        floats = [each for each in stored if each and each.data_type == TensorProto.FLOAT]
        if node.op_type != "Conv" or len(floats) != 2 or plain | attributes(node) != plain:
            return []
    return chain


class _Level:
    """The pixels of one feature map that are needed. Indices run over the map with a rim of 1."""

    def __init__(
        self,
        editor: Editor,
        weights: dict[str, TensorProto],
        feature: str,
        shape: tuple[int, ...],
        logits: str,
    ) -> None:
        self._editor, self._weights = editor, weights
        add, (_, channels, self._rows, self._cols) = editor.add, shape
        # Some way below the floor, so that low precision cannot drop a box that reaches it.
        lowest = editor.constant(math.log(SPARSE_FLOOR / (1 - SPARSE_FLOOR)) - 0.25)
        wanted = add("Cast", add("Greater", editor.channel_max(logits), lowest), to=1)
        around = add("MaxPool", wanted, kernel_shape=[3, 3], pads=[1] * 4)
        wanted_flags, around_flags = (self._flags(self._rimmed(each)) for each in (wanted, around))
        pixels = add("Transpose", self._rimmed(feature), perm=[0, 2, 3, 1])
        table = add("Reshape", pixels, self._ints(-1, channels))
        self._first_input = self._gather(table, self._neighbours(around_flags), channels)
        self._second_rows = add("Gather", self._slots(around_flags), self._neighbours(wanted_flags))
        self._result_rows = self._slots(self._flags(wanted))

    def compute(self, chain: list[onnx.NodeProto]) -> None:
        first, second, last = chain
        add, width = self._editor.add, lambda node: self._weights[node.input[1]].dims[0]
        hidden = self._with_zero_row(self._silu(self._convolve(first, self._first_input)))
        hidden = self._silu(
            self._convolve(second, self._gather(hidden, self._second_rows, width(first)))
        )
        dense = add("Gather", self._with_zero_row(self._convolve(last, hidden)), self._result_rows)
        dense = add("Reshape", dense, self._ints(1, self._rows, self._cols, width(last)))
        add("Transpose", dense, perm=[0, 3, 1, 2], output=last.output[0])

    def _ints(self, *values: int) -> str:
        return self._editor.constant(values, np.int64)

    def _rimmed(self, maps: str) -> str:
        return self._editor.add("Pad", maps, self._ints(0, 0, 1, 1, 0, 0, 1, 1))

    def _flags(self, mask: str) -> str:
        flat = self._editor.add("Reshape", mask, self._ints(-1))
        return self._editor.add("Cast", flat, to=TensorProto.INT32)

    def _slots(self, flags: str) -> str:
        """Each flagged pixel's place among the flagged, from 1, and 0 for the others."""
        add = self._editor.add
        return add("Mul", add("CumSum", flags, self._editor.constant(0, np.int64)), flags)

    def _neighbours(self, flags: str) -> str:
        """The indices of the 3 x 3 pixels about each flagged one, a row for each."""
        add, stride = self._editor.add, self._cols + 2
        found = add("Reshape", add("NonZero", flags), self._ints(-1))
        step = self._ints(_ROUND_TO)
        spare = add("Sub", step, add("Mod", add("Shape", found), step))
        filler = add("Expand", self._ints(stride + 1), spare)
        centres = add("Reshape", add("Concat", found, filler, axis=0), self._ints(-1, 1))
        offsets = [row * stride + col for row in (-1, 0, 1) for col in (-1, 0, 1)]
        return add("Add", centres, self._ints(*offsets))

    def _gather(self, table: str, rows: str, channels: int) -> str:
        add = self._editor.add
        return add("Reshape", add("Gather", table, rows), self._ints(-1, 9 * channels))

    def _with_zero_row(self, table: str) -> str:
        return self._editor.add("Pad", table, self._ints(1, 0, 0, 0))

    def _convolve(self, node: onnx.NodeProto, rows: str) -> str:
        kernel = numpy_helper.to_array(self._weights[node.input[1]])
        matrix = self._editor.constant(kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)))
        return self._editor.add("Add", self._editor.add("MatMul", rows, matrix), node.input[2])

    def _silu(self, values: str) -> str:
        return self._editor.add("Mul", values, self._editor.add("Sigmoid", values))


def _in_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Sort so that each node follows those that it reads."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    needs = {
        i: [makers[name] for name in names_used([node]) if name in makers]
        for i, node in enumerate(nodes)
    }
    return [nodes[index] for index in TopologicalSorter(needs).static_order()]
