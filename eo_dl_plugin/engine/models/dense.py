"""Recognises outputs that need no decoder: a map of the window, or one score for each class.

Each reader returns the card fields that such models usually have, or ``None`` if the outputs are
of another kind.
"""

from __future__ import annotations

import math

import numpy as np

from . import normalise
from .card import Fields
from .decoders.layout import IMAGENET, are_scores
from .draft import Draft
from .evidence import Evidence
from .normalise import UnusableError
from .onnx_file import Tensor, final_operator, last_layer_width

MAP, SCORES = "map", "scores"
_MAP_TASKS = ("segment", "regress", "superresolve")
_LINEAR = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "BatchNormalization", "LogSoftmax"}


def read_map(evidence: Evidence, draft: Draft) -> Fields | None:
    index = _chosen_output(evidence, draft)
    declared = evidence.declared[index]
    if declared.rank not in (0, 3, 4):
        return None
    shape = _shape_on_trust(evidence, draft, declared) or evidence.outputs[index].shape
    found = _map_shape(shape, evidence)
    if found is None:
        return None
    channels, size, channels_last = found
    operator = final_operator(evidence.proto.graph, evidence.proto.graph.output[index].name)
    _read_fit(size, evidence.size, draft)
    _read_map_task(channels, operator, declared, draft)
    draft.settle("layout", MAP)
    if draft.fields["task"] == "segment":
        _read_segmenter(evidence, draft, index, channels, operator)
    else:
        _read_values(evidence, draft, index, channels)
    _say_which_output(evidence, draft, index)
    normalise.keep_dense_output(evidence.proto, index, len(shape), channels_last)
    is_mmseg = declared.dtype == np.int64 and evidence.image.tensor.name == "input"
    return IMAGENET if is_mmseg or evidence.image.tensor.name == "pixel_values" else {}


def read_scores(evidence: Evidence, draft: Draft) -> Fields | None:
    index = _chosen_output(evidence, draft)
    output = evidence.outputs[index]
    count = math.prod(output.shape[1:])
    if output.rank not in (2, 4) or count not in (output.shape[1], output.shape[-1]):
        return None
    # A second output of another shape, or a graph that selects rows, points to a detector.
    if output.is_integer or output.shape[0] > 1 or "NonMaxSuppression" in evidence.operators:
        return None
    if draft.fields.get("task") != "classify" and any(e.rank != 2 for e in evidence.outputs[1:]):
        return None
    draft.settle("task", "classify")
    draft.settle("layout", SCORES)
    operator = final_operator(evidence.proto.graph, evidence.proto.graph.output[index].name)
    draft.fields.setdefault("multi_label", operator == "Sigmoid" and count > 1)
    _read_activation(evidence, draft, index, operator, count == 1 or draft.fields["multi_label"])
    draft.count_classes(max(count, 2), background=count == 1)
    _say_which_output(evidence, draft, index)
    normalise.keep_scores_output(evidence.proto, index, output.shape, draft.fields["activation"])
    if count == 1:
        draft.fields["multi_label"] = False
        if draft.fields["activation"] != "none":
            draft.fields["activation"] = "softmax"
    return {} if evidence.image.channels_last else IMAGENET


def _chosen_output(evidence: Evidence, draft: Draft) -> int:
    index: int = draft.fields.get("output", 0)
    if index >= len(evidence.names):
        raise UnusableError(f'"output" is {index}, but it counts from 0')
    return index


def _say_which_output(evidence: Evidence, draft: Draft, index: int) -> None:
    if len(evidence.names) > 1:
        listed = ", ".join(f"{n} {name}" for n, name in enumerate(evidence.names))
        draft.assume(f'Of the outputs ({listed}) the first is used; "output" picks.', output=index)


def _shape_on_trust(evidence: Evidence, draft: Draft, declared: Tensor) -> tuple[int, ...] | None:
    """A full card spares a model of dynamic size its probe run."""
    fields, graph = draft.fields, evidence.proto.graph
    if declared.rank != 4 or any(declared.shape[2:]) or fields.get("output_fit") != "same":
        return None
    channels = declared.shape[1] or last_layer_width(graph, declared.name)
    if not declared.shape[1] and (
        declared.is_integer or channels != len(fields.get("classes", ()))
    ):
        return None
    sides = (side * fields.get("upscale", 1) for side in evidence.size)
    return (1, channels, *sides) if channels else None


def _map_shape(shape: tuple[int, ...], evidence: Evidence) -> tuple[int, tuple, bool] | None:
    """The channels, the size, and whether channels come last."""
    if len(shape) == 3:
        options = [(1, shape[1:], False)]
    elif len(shape) == 4:
        options = [(shape[1], shape[2:], False), (shape[3], shape[1:3], True)]
    else:
        return None
    height, width = evidence.size
    options.sort(key=lambda o: (o[1] != evidence.size, o[2] != evidence.image.channels_last))
    for option in options:
        rows, columns = option[1]
        alike = rows * width == columns * height or height - rows == width - columns > 0
        if alike and min(rows, columns) > 1 and (rows <= height or rows % height == 0):
            return option
    return None


def _read_fit(size: tuple[int, int], window: tuple[int, int], draft: Draft) -> None:
    draft.settle("upscale", max(size[0] // window[0], 1))
    if size[0] >= window[0]:
        draft.settle("output_fit", "same")
        return
    if draft.fields.get("output_fit") == "same":
        draft.contradict("output_fit", "an output as large as the input", "a smaller one")
        del draft.fields["output_fit"]
    # A network's stride rounds sizes up, so 513 px gives 65 cells.
    strided = window[0] % size[0] == 0 or any(-(-window[0] // n) == size[0] for n in (2, 4, 8, 16))
    if strided:
        draft.assume("The smaller output is a coarse map of the window.", output_fit="upsample")
    else:
        draft.assume("The smaller output is the centre of the window.", output_fit="crop")


def _read_map_task(channels: int, operator: str, output: Tensor, draft: Draft) -> None:
    stated = draft.fields.get("task")
    if draft.fields["upscale"] > 1 and stated != "regress":
        draft.settle("task", "superresolve")
    elif stated not in _MAP_TASKS:
        amounts = (
            channels == 1 and operator in ("Relu", "Softplus", "Exp") and not output.is_integer
        )
        draft.settle("task", "regress" if amounts else "segment")
        if not (output.is_integer or operator == "Softmax"):
            kind, other = ("amounts", "segment") if amounts else ("class scores", "regress")
            draft.assumed.append(f'The output holds {kind}. If not, set "task" to "{other}".')


def _read_segmenter(
    evidence: Evidence, draft: Draft, index: int, channels: int, operator: str
) -> None:
    fields, graph = draft.fields, evidence.proto.graph
    if evidence.declared[index].is_integer or operator == "ArgMax":
        if channels > 1:
            raise UnusableError("its output has several channels of whole numbers")
        draft.settle("activation", "ids")
    _read_activation(
        evidence, draft, index, operator, channels == 1 or fields.get("multi_label", False)
    )
    if fields["activation"] == "ids":
        width = last_layer_width(graph, graph.output[index].name)
        draft.count_classes(width and max(width, 2), background=width == 1)
        return
    draft.count_classes(max(channels, 2), background=channels == 1)
    if (cut := draft.raw_threshold) and channels == 1:
        logit = fields["activation"] == "sigmoid"
        fields.setdefault("threshold", 1 / (1 + math.exp(-cut)) if logit else min(cut, 1))


def _read_activation(
    evidence: Evidence, draft: Draft, index: int, operator: str, independent: bool
) -> None:
    """``independent`` scores each stand for yes or no, and do not compete."""
    if independent and draft.fields.get("activation") == "softmax":
        draft.fields["activation"] = "sigmoid"
    if "activation" in draft.fields:
        return
    draft.assumed_fields.add("activation")
    probabilities = operator in ("Softmax", "Sigmoid")
    if not probabilities and operator not in _LINEAR:
        probabilities = are_scores(evidence.probed[index])
        kind = "probabilities" if probabilities else "logits"
        draft.assumed.append(f"The output holds {kind}, going by a trial run.")
    draft.fields["activation"] = (
        "none" if probabilities else "sigmoid" if independent else "softmax"
    )


def _read_values(evidence: Evidence, draft: Draft, index: int, channels: int) -> None:
    fields = draft.fields
    # Amounts are not probabilities, whatever a card written for another task says.
    fields["activation"] = "none"
    draft.assumed_fields.add("activation")
    if fields["task"] == "superresolve" and "output_scale" not in fields:
        # A picture comes out in the units in which it went in.
        deviations = fields.get("std") or (1.0 if evidence.image.tensor.is_integer else 255.0,)
        scale = 1.0 if evidence.declared[index].is_integer else deviations[0]
        draft.assume(f"The sharper image is multiplied by {scale:g}.", output_scale=scale)
    draft.count_bands(channels)
