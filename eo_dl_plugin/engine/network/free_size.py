"""Frees a network whose every output pixel depends only on the pixels near it from its size."""

from __future__ import annotations

import math

import onnx

from .editing import Editor, attributes, infer_shapes

#: Operators that work on one pixel or a fixed neighbourhood. Global pooling and attention do not.
LOCAL = frozenset(
    """Abs Add ArgMax AveragePool BatchNormalization Cast Ceil Clip Concat Constant Conv
    ConvTranspose DepthToSpace DequantizeLinear Div Dropout Elu Erf Exp Floor Gelu Greater
    HardSigmoid HardSwish Identity LeakyRelu Less Log LogSoftmax Max MaxPool Min Mish Mul Neg Pad
    Pow PRelu QuantizeLinear Relu Resize Round Selu Sigmoid Softmax Softplus SpaceToDepth Split Sqrt
    Sub Tanh Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
_MAX_STRIDE = 64


def free_size(model: onnx.ModelProto, size: tuple[int, int]) -> int | None:
    """Turn baked-in sizes into scales. Returns the network's stride, or ``None`` if it is not free.

    The graph computes the same at ``size`` either way.
    """
    shapes = infer_shapes(model, size)
    _sizes_to_scales(model, shapes)
    graph = model.graph
    if not all(map(_is_local, graph.node)) or graph.output[0].name not in shapes:
        return None
    # Any tensor that grows with the window is a feature map, and its growth shows its stride.
    doubled = infer_shapes(model, (2 * size[0], 2 * size[1]))
    maps = {name: shape for name, shape in shapes.items() if doubled.get(name, shape) != shape}
    if graph.output[0].name not in maps or not all(
        _on_channels(n, maps, doubled) for n in graph.node
    ):
        return None
    strides = [
        size[0] / next(b - a for a, b in zip(shape, doubled[name], strict=True) if a != b)
        for name, shape in maps.items()
    ]
    stride = math.ceil(max(strides))
    if stride > _MAX_STRIDE or stride & (stride - 1):
        return None
    probe = infer_shapes(model, (3 * stride, 5 * stride)).get(graph.output[0].name, (0, 0))
    rows, cols = shapes[graph.output[0].name][-2:]
    follows = (probe[-2] * size[0], probe[-1] * size[1]) == (3 * stride * rows, 5 * stride * cols)
    return stride if follows else None


def _sizes_to_scales(model: onnx.ModelProto, shapes: dict[str, tuple[int, ...]]) -> None:
    editor = Editor(model, "scales")
    editor.nodes = list(model.graph.node)
    for node in editor.nodes:
        if node.op_type != "Resize" or len(node.input) < 4 or "axes" in attributes(node):
            continue
        before, after = shapes.get(node.input[0]), shapes.get(node.output[0])
        if before and after and not any(b % a for a, b in zip(before, after, strict=True)):
            node.input[2] = editor.constant([b / a for a, b in zip(before, after, strict=True)])
            del node.input[3]
    editor.commit()


def _is_local(node: onnx.NodeProto) -> bool:
    if node.op_type == "Resize":
        mode = attributes(node).get("coordinate_transformation_mode")
        return mode != b"align_corners" and not any(node.input[3:])
    return node.op_type in LOCAL


def _on_channels(
    node: onnx.NodeProto, maps: dict[str, tuple[int, ...]], doubled: dict[str, tuple[int, ...]]
) -> bool:
    """Whether an operator that works along an axis leaves rows and columns alone."""
    defaults = {"Softmax": -1, "LogSoftmax": -1, "ArgMax": 0, "Concat": 0, "Split": 0}
    if node.op_type not in defaults or node.input[0] not in maps:
        return True
    axis = attributes(node).get("axis", defaults[node.op_type])
    return bool(maps[node.input[0]][axis] == doubled[node.input[0]][axis])
