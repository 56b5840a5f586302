"""Joins the scaling and the choice of class to a graph, so that they run on the device."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..models.card import Card
from ..models.onnx_file import upstream
from .editing import Editor, attributes, declare


def add_ends(
    model: onnx.ModelProto, card: Card, head: str, shape: list[int | str], channels: int
) -> None:
    """Make the graph take pixels as ``Image`` reads them.

    Args:
        head: What it gives. ``raw`` or ``sparse``: a detector's own outputs. ``values``:
            probabilities, or scaled values. ``best``: each pixel's class index and its probability.
            ``class``: the index alone.
        shape: The input's shape, with names for the sides that may vary.
        channels: How many the model's first output has.
    """
    add_scaling(model, card, shape)
    if card.task != "detect":
        graph, editor = model.graph, Editor(model, "head")
        editor.nodes += graph.node
        outputs = _head(editor, card, head, graph.input[0].name, channels)
        del graph.output[:]
        graph.output.extend(helper.make_tensor_value_info(*output, None) for output in outputs)
        editor.commit()


def add_scaling(model: onnx.ModelProto, card: Card, shape: list[int | str]) -> None:
    graph, editor = model.graph, Editor(model, "scaling")
    pixels = "eo_dl_pixels"
    _scale(editor, card, pixels, graph.input[0].name)
    editor.nodes += graph.node
    picture = TensorProto.UINT8 if card.values == "8bit" else TensorProto.FLOAT
    graph.input[0].CopyFrom(helper.make_tensor_value_info(pixels, picture, shape))
    del graph.value_info[:]
    for output in graph.output:
        declare(output, output.type.tensor_type.elem_type, None)
    editor.commit()


def _scale(editor: Editor, card: Card, pixels: str, scaled: str) -> None:
    def each_band(values: object) -> str:
        return editor.constant(np.reshape(np.array(values), (1, -1, 1, 1)))

    values = editor.add("Cast", pixels, to=TensorProto.FLOAT)
    if card.clip:
        low, high = np.transpose(card.clip)
        values = editor.add("Min", editor.add("Max", values, each_band(low)), each_band(high))
    if any(card.mean):
        values = editor.add("Sub", values, each_band(card.mean))
    editor.add("Div", values, each_band(card.std), output=scaled)


def _head(
    editor: Editor, card: Card, head: str, pixels: str, channels: int
) -> list[tuple[str, int]]:
    values = editor.add("Cast", editor.graph.output[0].name, to=TensorProto.FLOAT)
    if card.output_fit == "upsample":
        values = _upsample(
            editor, values, pixels, "nearest" if card.activation == "ids" else "linear"
        )
    values = _activate(editor, card, values)
    if card.task in ("regress", "superresolve"):
        values = editor.add("Mul", values, editor.constant(card.output_scale))
    elif channels == 1 and len(card.classes) == 2 and card.activation != "ids":
        values = editor.add("Concat", editor.add("Sub", editor.constant(1), values), values, axis=1)
    if head == "values":
        return [(values, TensorProto.FLOAT)]
    kind = TensorProto.UINT8 if len(card.classes) <= 256 else TensorProto.INT32
    best = editor.add("Cast", editor.add("ArgMax", values, axis=1), to=kind)
    if head == "class":
        return [(_best_before_interleaving(editor, card, channels) or best, kind)]
    return [(best, kind), (editor.channel_max(values), TensorProto.FLOAT)]


def _best_before_interleaving(editor: Editor, card: Card, channels: int) -> str | None:
    """If the scores are last interleaved into a finer map, choose first, and move only bytes."""
    nodes = upstream(editor.graph, editor.graph.output[0].name)
    last = next((node for node in nodes if node.op_type != "Identity"), None)
    plain = card.activation == "softmax" and card.output_fit != "upsample" and 1 < channels <= 256
    if not plain or last is None or last.op_type != "DepthToSpace":
        return None
    if (given := attributes(last)).get("mode") != b"CRD":
        return None
    by_class = editor.constant([channels, given["blocksize"] ** 2, 0, 0], np.int64)
    best = editor.add("ArgMax", editor.add("Reshape", last.input[0], by_class), axis=0)
    return editor.add("DepthToSpace", editor.add("Cast", best, to=TensorProto.UINT8), **given)


def _activate(editor: Editor, card: Card, values: str) -> str:
    if card.activation == "ids":
        indexes = editor.constant(np.arange(len(card.classes)).reshape(1, -1, 1, 1), np.int32)
        chosen = editor.add("Equal", editor.add("Cast", values, to=TensorProto.INT32), indexes)
        return editor.add("Cast", chosen, to=TensorProto.FLOAT)
    if card.activation == "sigmoid":
        return editor.add("Sigmoid", values)
    if card.activation == "softmax" and editor.opset < 13 and card.task == "segment":
        # Before opset 13, Softmax runs over every axis from the one it is given.
        last = editor.add("Softmax", editor.add("Transpose", values, perm=[0, 2, 3, 1]), axis=3)
        return editor.add("Transpose", last, perm=[0, 3, 1, 2])
    return editor.add("Softmax", values, axis=1) if card.activation == "softmax" else values


def _upsample(editor: Editor, values: str, pixels: str, mode: str) -> str:
    def sides(tensor: str, axes: list[int]) -> str:
        return editor.add("Gather", editor.add("Shape", tensor), editor.constant(axes, np.int64))

    size = editor.add("Concat", sides(values, [0, 1]), sides(pixels, [2, 3]), axis=0)
    unused = "" if editor.opset >= 13 else editor.constant([])
    return editor.add("Resize", values, unused, unused, size, mode=mode)
