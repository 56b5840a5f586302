"""Puts a graph's convolutions in int8, in the form that every runtime knows."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..network.editing import Editor, attributes

# On CPUs without VNNI, two products of a byte and a full 8-bit weight can overflow their sum.
_MOST_WEIGHT = 63
_SCALE = ".scale"
#: These only move values about, so they can work on the bytes too.
_MOVERS = ("MaxPool", "Resize", "Concat")


@dataclass(frozen=True)
class Range:
    """What a tensor's bytes stand for, and each of its channels' mean."""

    low: float
    high: float
    means: np.ndarray


def convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Those with weights of their own, in float."""
    floats = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    users = [name for node in graph.node for name in node.input]
    return [
        node
        for node in graph.node
        if node.op_type in ("Conv", "ConvTranspose")
        if node.input[1] in floats and users.count(node.input[1]) == 1
    ]


def partial_sums(graph: onnx.GraphProto, layers: Sequence[onnx.NodeProto]) -> list[str]:
    """Where two of these layers are added, the output that waits for the other."""
    order = [node.output[0] for node in layers]
    sums = (node.input for node in graph.node if node.op_type == "Add")
    return [min(terms, key=order.index) for terms in sums if set(terms) <= set(order)]


def in_int8(
    model: onnx.ModelProto, layers: Collection[str], ranges: Mapping[str, Range]
) -> onnx.ModelProto:
    """A copy, in which the convolutions with these outputs work on bytes."""
    model = copy.deepcopy(model)
    graph, editor = model.graph, Editor(model, "int8")
    chosen = [node for node in convolutions(graph) if node.output[0] in layers]
    producers = {name: node for node in graph.node for name in node.output}
    rounded = {
        name: ranges[node.input[0]]
        for node in chosen
        for name in _origins(node.input[0], producers)
    }
    rounded |= {node.input[0]: ranges[node.input[0]] for node in chosen}
    for node in graph.node:  # On one grid, the pooled bytes need no second rounding.
        if node.op_type == "MaxPool" and node.input[0] in rounded and node.output[0] in rounded:
            rounded[node.output[0]] = rounded[node.input[0]]
    rounded |= {name: ranges[name] for name in partial_sums(graph, chosen)}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in chosen:
        _round_weights(editor, node, weights, ranges[node.input[0]].means)
    renamed: dict[str, str] = {}
    for node in graph.node:
        exact = node.op_type.startswith("Conv") and node.output[0] not in layers
        for place, name in enumerate(node.input):
            if name in rounded and not exact:
                renamed[name] = renamed.get(name) or _round(editor, name, rounded[name])
                node.input[place] = renamed[name]
        editor.nodes.append(node)
    editor.commit()
    return model


def stored_weights(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """By name and in float, whether or not they are stored as int8."""
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in arrays:
            values, scales = arrays[node.input[0]], arrays.pop(node.input[1])
            shape = [-1 if axis == attributes(node)["axis"] else 1 for axis in range(values.ndim)]
            arrays[node.input[0]] = values * scales.reshape(shape)
    return arrays


def _origins(name: str, producers: Mapping[str, onnx.NodeProto]) -> Iterator[str]:
    node = producers.get(name)
    if node and node.op_type in _MOVERS and attributes(node).get("mode", b"nearest") == b"nearest":
        for source in node.input if node.op_type == "Concat" else node.input[:1]:
            yield source
            yield from _origins(source, producers)


def _round(editor: Editor, name: str, limits: Range) -> str:
    step = (limits.high - limits.low) / 255
    grid = editor.constant(step), editor.constant(round(-limits.low / step), np.uint8)
    return editor.add("DequantizeLinear", editor.add("QuantizeLinear", name, *grid), *grid)


def _round_weights(
    editor: Editor, node: onnx.NodeProto, weights: Mapping[str, onnx.TensorProto], means: np.ndarray
) -> None:
    """The weights keep their name, so that a trained model can still be fine-tuned."""
    name, axis = node.input[1], int(node.op_type == "ConvTranspose")
    kernels = np.moveaxis(numpy_helper.to_array(weights[name]), axis, 0)
    scales = np.maximum(np.abs(kernels).reshape(len(kernels), -1).max(1), 1e-20) / _MOST_WEIGHT
    steps = scales.reshape(-1, *[1] * (kernels.ndim - 1))
    whole = np.rint(kernels / steps)
    weights[name].CopyFrom(
        numpy_helper.from_array(np.moveaxis(whole, 0, axis).astype(np.int8), name)
    )
    editor.graph.initializer.append(numpy_helper.from_array(scales, name + _SCALE))
    zeros = editor.constant(np.zeros(len(scales)), np.int8)
    node.input[1] = editor.add("DequantizeLinear", name, name + _SCALE, zeros, axis=axis)
    bias = weights.get(node.input[2]) if len(node.input) > 2 else None
    if axis or (len(node.input) > 2 and bias is None):
        return
    # Rounding shifts each output's mean by a known amount, which the bias can take back.
    errors = (kernels - whole * steps).reshape(*kernels.shape[:2], -1).sum(2)
    seen = means.reshape(-1, errors.shape[1])
    shift = (errors * seen.repeat(len(errors) // len(seen), 0)).sum(1).astype(np.float32)
    if bias is None:
        node.input.append(editor.constant(shift))
    else:
        bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + shift, bias.name))


def with_outputs(model: onnx.ModelProto, names: Collection[str]) -> None:
    """Make these tensors the graph's only outputs."""
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
