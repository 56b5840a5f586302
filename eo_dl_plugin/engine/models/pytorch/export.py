"""Exports a rebuilt network, and proves that ONNX Runtime gives what torch gives."""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from ....tools import InputError
from ..evidence import patch_picture, run_once
from ..normalise import UnusableError
from .networks import Network

TOLERANCE = 1e-3
_COMPARED_OBJECTS = 10
_DETECTOR_OUTPUTS = ("boxes", "labels", "scores", "masks")


class Tensors(nn.Module):
    """Gives a detector's first image as a tuple, and any other network's main output."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result: Any = self.network(image)
        if isinstance(result, list) and isinstance(result[0], dict):
            return tuple(result[0][key] for key in _DETECTOR_OUTPUTS if key in result[0])
        return (result if isinstance(result, torch.Tensor) else result[0],)


def export(network: Network, window: tuple[int, int]) -> tuple[onnx.ModelProto, float | None]:
    """The graph, and how far it differs from torch, which is unknown if no object was found."""
    module, task = Tensors(network.module).eval(), network.stated.get("task")
    trials: list[tuple[dict[int, str], list[tuple[int, ...]]]] = []
    if task is None:
        # A segmenter takes any size, if a trace at one size holds at another.
        other = (1, window[0] // 64 * 32 + 32, window[1] // 64 * 32 + 64)
        trials.append(({0: "batch", 2: "height", 3: "width"}, [(1, *window), other]))
    if task != "detect":
        trials.append(({0: "batch"}, [(2, *window)]))
    trials.append(({}, [(1, *window)]))
    for axes, shapes in trials:
        pictures = [_picture(network.channels, shape) for shape in shapes]
        try:
            proto = trace(module, pictures[0][:1], axes, task == "detect")
            differences = [difference(module, proto, picture) for picture in pictures]
        except (RuntimeError, AssertionError, ValueError, UnusableError) as error:
            reason = " ".join(str(error).split())[:200].rstrip(".")
            continue
        if differences == [None]:
            return proto, None
        if (worst := float(np.max(np.array(differences, float)))) <= TOLERANCE:
            return proto, worst
        reason = f"the export differs from PyTorch by {worst:.2g}"
    raise InputError(f"Cannot convert this network for {window[0]} px windows: {reason}.")


def _picture(channels: int, shape: tuple[int, ...]) -> np.ndarray:
    picture = patch_picture(shape[0] * channels, (shape[1], shape[2])) / 255
    return picture.reshape(shape[0], channels, *shape[1:])


def trace(
    module: nn.Module, picture: np.ndarray, axes: dict[int, str], lists: bool, weights: bool = True
) -> onnx.ModelProto:
    """``lists`` is for torchvision's detectors. Without ``weights``, each is an input, by name."""
    free = {axis: name if axis == 0 else f"output_{name}" for axis, name in axes.items()}
    buffer, names, dynamic = io.BytesIO(), ["output"], {"image": axes, "output": free}
    if lists:
        has_masks = any("mask_head" in name for name, _ in module.named_parameters())
        names = list(_DETECTOR_OUTPUTS[: 3 + has_masks])
        dynamic = {name: {0: "objects"} for name in names}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Only the tracing exporter handles torchvision's detectors.
        torch.onnx.export(
            module,
            (torch.from_numpy(picture),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=names,
            dynamic_axes=dynamic,
            opset_version=17,
            export_params=weights,
            do_constant_folding=weights,
            keep_initializers_as_inputs=not weights,  # or weights that are equal would be merged
            dynamo=False,
        )
    return onnx.ModelProto.FromString(buffer.getvalue())


def difference(module: nn.Module, proto: onnx.ModelProto, picture: np.ndarray) -> float | None:
    """As a share of the largest value, or for boxes of the window's size."""
    with torch.no_grad():
        expected = [each.numpy() for each in module(torch.from_numpy(picture))]
    actual = run_once(proto, picture)
    if len(expected) == 1:
        if actual[0].shape != expected[0].shape:
            return np.inf
        return float(np.abs(actual[0] - expected[0]).max() / max(np.abs(expected[0]).max(), 1e-6))
    theirs, ours = (
        np.column_stack([each[0] / max(picture.shape), each[1], each[2]])
        for each in (expected, actual)
    )
    if not (len(theirs) and len(ours)):
        return None if len(theirs) == len(ours) else np.inf
    # Objects of nearly equal score may change places, so each is matched with its nearest.
    gaps = np.abs(theirs[:_COMPARED_OBJECTS, None] - ours[None]).max(axis=2)
    return float(gaps.min(axis=1).max())
