"""Edits that give every model's graph the same input, and each task the same output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .onnx_file import Tensor, all_nodes, fed_inputs, subgraphs

_MOST_CHANNELS_LAST = 16


class UnusableError(Exception):
    """Why a graph cannot be used, as a sentence without its full stop."""


@dataclass(frozen=True)
class ImageInput:
    """The file's image input. A batch, height, width or channel count of 0 is dynamic."""

    tensor: Tensor
    batch: int
    channels: int
    size: tuple[int, int]
    channels_last: bool

    @staticmethod
    def of(graph: onnx.GraphProto) -> ImageInput:
        images = [each for each in fed_inputs(graph) if each.name not in _EXTRA_INPUTS]
        if len(images) != 1 or images[0].rank not in (3, 4):
            raise UnusableError("it must take one image, as [batch, bands, height, width]")
        tensor = images[0]
        batch = tensor.shape[0] if tensor.rank == 4 else 1
        first, middle, last = tensor.shape[-3:]
        if 0 < last < (first or _MOST_CHANNELS_LAST + 1):
            return ImageInput(tensor, batch, last, (first, middle), True)
        return ImageInput(tensor, batch, first, (middle, last), False)


class _Editor:
    """Adds nodes that mean the same in every operator set from 7."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.graph = proto.graph
        self.opset = max(
            (each.version for each in proto.opset_import if each.domain in ("", "ai.onnx")),
            default=1,
        )
        #: Where the next node goes.
        self.position = len(self.graph.node)

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"eo_dl/{operator}_{len(self.graph.node)}"
        node = helper.make_node(operator, inputs, [output or name], name=name, **attributes)
        self.graph.node.insert(self.position, node)
        self.position += 1
        return output or name

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def cast(self, name: str, dtype: Any) -> str:
        return self.add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def on_axes(self, operator: str, name: str, axes: list[int]) -> str:
        if self.opset < 13:
            return self.add(operator, name, axes=axes)
        return self.add(operator, name, self.constant(axes))

    def sides(self, image: str, axes: list[int]) -> str:
        return self.add("Gather", self.add("Shape", image), self.constant(axes))


def _value(name: str, dtype: Any, shape: tuple[int, ...] | None) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape and [n or None for n in shape])


def _width_and_height(editor: _Editor, image: str, extra: Tensor) -> str:
    size = editor.on_axes("Unsqueeze", editor.sides(image, [3, 2]), [0])
    shape = editor.add("Concat", editor.sides(image, [0]), editor.constant([2]), axis=0)
    return editor.add("Expand", size, shape)


def _nothing_masked(editor: _Editor, image: str, extra: Tensor) -> str:
    fixed = extra.rank == 3 and all(extra.shape[1:])
    size = editor.constant(extra.shape[1:]) if fixed else editor.sides(image, [2, 3])
    shape = editor.add("Concat", editor.sides(image, [0]), size, axis=0)
    return editor.add("Expand", editor.constant([1]), shape)


_EXTRA_INPUTS = {"orig_target_sizes": _width_and_height, "pixel_mask": _nothing_masked}


def normalise_input(proto: onnx.ModelProto, image: ImageInput, channels: int) -> None:
    """Make the one input float32 [B, C, H, W]. A fixed batch becomes a batch of one."""
    graph, editor, tensor = proto.graph, _Editor(proto), image.tensor
    editor.position = 0
    extras = [each for each in fed_inputs(graph) if each.name in _EXTRA_INPUTS]
    plain = tensor.rank == 4 and tensor.dtype == np.float32 and not image.channels_last
    name = first = tensor.name if plain and image.batch <= 1 else "eo_dl/image"
    if image.batch > 1:
        name = editor.add("Tile", name, editor.constant([image.batch, 1, 1, 1]))
    for extra in extras:
        made = _EXTRA_INPUTS[extra.name](editor, name, extra)
        editor.add("Identity", editor.cast(made, extra.dtype), output=extra.name)
    if image.channels_last:
        name = editor.add("Transpose", name, perm=[0, 2, 3, 1])
    if tensor.rank == 3:
        name = editor.on_axes("Squeeze", name, [0])
    if tensor.is_integer:
        name = _rounded(editor, name, np.iinfo(tensor.dtype))
    if tensor.dtype != np.float32:
        name = editor.cast(name, tensor.dtype)
    if name != tensor.name:
        editor.add("Identity", name, output=tensor.name)
    sides = (min(image.batch, 1), channels, *image.size)
    labels = ("batch", "bands", "height", "width")
    shape = [side or label for side, label in zip(sides, labels, strict=True)]
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info(first, TensorProto.FLOAT, shape))
    proto.ir_version = max(proto.ir_version, 4)  # from which weights need not be inputs
    _normalise_outputs(proto, image.batch)


def _rounded(editor: _Editor, name: str, limits: np.iinfo) -> str:
    name = editor.add("Floor", editor.add("Add", name, editor.constant(0.5, np.float32)))
    name = editor.add("Max", name, editor.constant(limits.min, np.float32))
    return editor.add("Min", name, editor.constant(limits.max, np.float32))


def _normalise_outputs(proto: onnx.ModelProto, batch: int) -> None:
    """Make floating outputs float32, and drop the copies that filled a fixed batch."""
    editor = _Editor(proto)
    for value in proto.graph.output:
        tensor = Tensor.of(value)
        name, dtype, shape = tensor.name, tensor.dtype, tensor.shape
        if batch > 1 and shape[:1] in ((batch,), (0,)):
            name, shape = editor.add("Gather", name, editor.constant([0])), (1, *shape[1:])
        if dtype.kind == "f" and dtype != np.float32:
            name, dtype = editor.cast(name, np.float32), np.dtype(np.float32)
        if name != tensor.name:
            value.CopyFrom(_value(name, dtype, shape or None))


def keep_dense_output(proto: onnx.ModelProto, index: int, rank: int, channels_last: bool) -> None:
    """Leave one output, [B, C, h, w]: float32, or int32 if it was any kind of integer."""
    editor, tensor = _Editor(proto), Tensor.of(proto.graph.output[index])
    name, shape = tensor.name, tensor.shape or (0,) * rank
    if rank == 3:
        name, shape = editor.on_axes("Unsqueeze", name, [1]), (shape[0], 1, *shape[1:])
    elif channels_last:
        name = editor.add("Transpose", name, perm=[0, 3, 1, 2])
        shape = (shape[0], shape[3], *shape[1:3])
    if tensor.is_integer:
        name = editor.cast(name, np.int32)
    if name != tensor.name or len(proto.graph.output) > 1:
        keep_outputs(proto, [_value(name, np.int32 if tensor.is_integer else np.float32, shape)])


def keep_scores_output(proto: onnx.ModelProto, index: int, shape: tuple, activation: str) -> None:
    """Leave one output, [B, C]. A lone score gains one before it, which stands for no."""
    editor, tensor = _Editor(proto), Tensor.of(proto.graph.output[index])
    name, count = tensor.name, int(np.prod(shape[1:]))
    if len(shape) != 2:
        name = editor.add("Flatten", name, axis=1)
    if count == 1:
        # The softmax of 0 and a logit is that logit's sigmoid.
        whole = editor.constant(1, np.float32) if activation == "none" else name
        name, count = editor.add("Concat", editor.add("Sub", whole, name), name, axis=1), 2
    if name != tensor.name or len(proto.graph.output) > 1:
        keep_outputs(proto, [_value(name, np.float32, (*(tensor.shape[:1] or (0,)), count))])


def cut_rotated_suppression(proto: onnx.ModelProto) -> dict[str, Any] | None:
    """End the graph before mmdeploy's own suppression operator. Returns that one's settings."""
    nodes = [node for node in proto.graph.node if node.op_type == "NMSRotated"]
    if not nodes:
        return None
    boxes, scores = nodes[-1].input[:2]
    settings = {each.name: helper.get_attribute_value(each) for each in nodes[-1].attribute}
    dtype = Tensor.of(proto.graph.output[0]).dtype
    keep_outputs(proto, [_value(boxes, dtype, (0, 0, 5)), _value(scores, dtype, (0, 0, 0))])
    return settings


def keep_outputs(proto: onnx.ModelProto, outputs: list[onnx.ValueInfoProto]) -> None:
    """Replace the outputs, and remove whatever they do not depend on."""
    graph = proto.graph
    del graph.output[:]
    graph.output.extend(outputs)
    needed = {value.name for value in outputs}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.isdisjoint(node.output):
            del graph.node[index]
            continue
        inner = [each for body in subgraphs(node) for each in all_nodes(body)]
        needed.update(name for each in (node, *inner) for name in each.input if name)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]


def check_operators(proto: onnx.ModelProto) -> None:
    """Refuse operators that only their maker's runtime has."""
    known = {"", "ai.onnx", "ai.onnx.ml", *(function.domain for function in proto.functions)}
    foreign = {
        f"{node.domain}::{node.op_type}"
        for node in all_nodes(proto.graph)
        if node.domain not in known and not node.domain.startswith("com.microsoft")
    }
    if foreign:
        raise UnusableError(f"it needs {', '.join(sorted(foreign))}, which ONNX Runtime lacks")
