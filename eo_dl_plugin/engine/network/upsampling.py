"""An exact rewrite: convolve before a nearest-neighbour doubling instead of after it.

After doubling, a 3 x 3 kernel meets only 2 x 2 different pixels. The two steps are therefore one
transposed convolution, with 4 multiplications for every 9, and the doubled tensor is never stored.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

from .editing import Editor, attributes, infer_shapes

# Which of the 3 taps each of the transposed kernel's 4 taps sums.
_TAPS = np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]], np.float32)
_PLAIN = {
    "pads": [1] * 4,
    "strides": [1, 1],
    "dilations": [1, 1],
    "group": 1,
    "auto_pad": b"NOTSET",
}
_REPEATING = {
    (b"asymmetric", b"floor"),
    (b"asymmetric", b"round_prefer_floor"),
    (b"half_pixel", b"round_prefer_floor"),
    (b"half_pixel", b"round_prefer_ceil"),
}


def fold_upsampling(model: onnx.ModelProto, size: tuple[int, int]) -> None:
    shapes = infer_shapes(model, size)
    editor = Editor(model, "fold")
    producers = {name: node for node in model.graph.node for name in node.output}
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        kernel = weights.get(node.input[1]) if node.op_type == "Conv" else None
        parts = _parts(node, producers) if kernel and _is_plain(node, kernel) else []
        doublings = [_doubling(producers.get(name), shapes) for name in parts]
        if kernel and any(doublings) and all(name in shapes for name in parts):
            edges = np.cumsum([shapes[name][1] for name in parts])[:-1]
            kernels = np.split(numpy_helper.to_array(kernel), edges, axis=1)
            _replace(editor, node, list(zip(parts, doublings, kernels, strict=True)))
        else:
            editor.nodes.append(node)
    editor.commit()


def _is_plain(node: onnx.NodeProto, kernel: onnx.TensorProto) -> bool:
    given = _PLAIN | {"pads": None} | attributes(node)
    square = list(kernel.dims[2:]) == [3, 3] and kernel.data_type == onnx.TensorProto.FLOAT
    return square and all(given[name] == value for name, value in _PLAIN.items())


def _parts(node: onnx.NodeProto, producers: dict[str, onnx.NodeProto]) -> list[str]:
    """The tensors whose channels make up a convolution's input."""
    before = producers.get(node.input[0])
    joined = before is not None and before.op_type == "Concat" and attributes(before)["axis"] == 1
    return list(before.input) if joined and before else [node.input[0]]


def _doubling(node: onnx.NodeProto | None, shapes: dict[str, tuple[int, ...]]) -> str | None:
    """The tensor that a node doubles by repeating pixels, if that is what it does."""
    if node is None or node.op_type != "Resize" or node.input[0] not in shapes:
        return None
    given = attributes(node)
    rounding = (
        given.get("coordinate_transformation_mode", b"half_pixel"),
        given.get("nearest_mode", b"round_prefer_floor"),
    )
    *outer, rows, cols = shapes[node.input[0]]
    doubles = shapes.get(node.output[0]) == (*outer, 2 * rows, 2 * cols)
    repeats = given.get("mode", b"nearest") == b"nearest" and rounding in _REPEATING
    return node.input[0] if doubles and repeats else None


def _replace(
    editor: Editor, node: onnx.NodeProto, parts: list[tuple[str, str | None, np.ndarray]]
) -> None:
    total, bias = None, list(node.input[2:])
    for name, small, kernel in parts:
        if small:
            folded = np.einsum("ay,bx,oiyx->ioab", _TAPS, _TAPS, kernel, optimize=True)
            inputs = small, editor.constant(folded), *bias
            term = editor.add("ConvTranspose", *inputs, strides=[2, 2], pads=[1] * 4)
        else:
            term = editor.add("Conv", name, editor.constant(kernel), *bias, pads=[1] * 4)
        total, bias = editor.add("Add", total, term) if total else term, []
    editor.nodes[-1].output[0] = node.output[0]
