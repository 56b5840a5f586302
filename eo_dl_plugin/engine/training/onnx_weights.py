"""A network as an ONNX file whose weights keep their torch names, and so can be read back."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from ...tools import InputError
from ..int8.layers import stored_weights
from ..models.card import Card
from ..models.model import Model, write_card
from ..models.onnx_file import load_onnx
from ..models.pytorch.export import TOLERANCE, Tensors, difference, trace
from .material.catalogue import same_classes
from .networks.design import Design

_PREFIX = "network."


class Zoomed(Tensors):
    """Takes and gives the image's own pixels, at whatever scale the network works."""

    def __init__(self, network: nn.Module, design: Design, task: str) -> None:
        super().__init__(network)
        self._design, self._task = design, task

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        design, zoom = self._design, self._design.zoom
        if design.from_torchvision:  # They resize by themselves.
            return super().forward(image)
        if zoom in (0.25, 0.5):
            image = functional.avg_pool2d(image, round(1 / zoom))
        elif zoom != 1:
            # The new size is rounded down, so a factor such as 7/3 needs a little more.
            factor = float(zoom) if zoom % 1 == 0 else zoom + 1e-5
            image = functional.interpolate(image, scale_factor=factor, mode="bilinear")
        values, back = self.network(image), getattr(self.network, "stride", 1) / zoom
        if self._task == "segment" and back != 1:
            values = functional.interpolate(values, scale_factor=back, mode="bilinear")
        return (values,)


class Exporter:
    """Traces once, before any time is spent. After that a model only needs its weights put in."""

    def __init__(self, network: nn.Module, design: Design, card: Card) -> None:
        self._twin = Zoomed(copy.deepcopy(network), design, card.task).eval()
        axes = {0: "batch"} if card.task == "classify" else {}
        if design.architecture in ("light", "rotated"):
            axes = {0: "batch", 2: "height", 3: "width"}
        picture = np.random.default_rng(0).random((1, len(card.bands), *card.window), np.float32)
        try:
            self._graph = trace(self._twin, picture, axes, design.from_torchvision, weights=False)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(
                f"{card.architecture} cannot be saved as ONNX "
                f"({' '.join(str(error).split())[:160]}). Choose another BACKBONE."
            ) from error
        self._names = [each.name for each in self._graph.graph.input[1:]]
        del self._graph.graph.input[1:]
        _settle_lists(self._graph.graph)

    def export(self, weights: Mapping[str, Tensor], card: Card) -> onnx.ModelProto:
        proto = copy.deepcopy(self._graph)
        for name in self._names:
            values = weights[name.removeprefix(_PREFIX)].numpy()
            proto.graph.initializer.append(numpy_helper.from_array(values, name))
        write_card(proto, card)
        return proto

    def check(
        self, weights: Mapping[str, Tensor], proto: onnx.ModelProto, picture: np.ndarray
    ) -> float | None:
        """How far ONNX Runtime is from PyTorch on a scaled picture, if that shows anything."""
        self._twin.network.load_state_dict(weights)
        apart = difference(self._twin, proto, picture)
        if apart is not None and not apart <= TOLERANCE:
            raise InputError(
                f"The ONNX file differs from the trained network by {apart:.2g}. Choose another "
                "BACKBONE or ARCHITECTURE."
            )
        return apart


def _settle_lists(graph: onnx.GraphProto) -> None:
    """Join constant lists, such as a resizing's scales, which the exporter does only while it also
    merges weights. Shapes cannot be followed through them otherwise."""
    constants: dict[str, onnx.TensorProto] = {}
    for node in graph.node:
        if node.op_type == "Concat" and all(name in constants for name in node.input):
            parts = [numpy_helper.to_array(constants[name]) for name in node.input]
            joined = numpy_helper.from_array(np.concatenate(parts, node.attribute[0].i))
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=joined))
        if node.op_type == "Constant":
            constants[node.output[0]] = node.attribute[0].t


def load_base(network: nn.Module, design: Design, card: Card, base: Model) -> None:
    """Start from a model's weights. A class that it knows keeps its own, and a new one has none."""
    stored = stored_weights(load_onnx(base.path)[0])
    old = {
        name.removeprefix(_PREFIX): torch.from_numpy(values.copy())
        for name, values in stored.items()
        if name.startswith(_PREFIX)
    }
    new, count = network.state_dict(), len(card.classes)
    wider = replace(design.backbone, pretrained=False)
    other = replace(design, backbone=wider).build(count + 1).state_dict()
    kinds = torch.from_numpy(same_classes(base.card.classes, card.classes))
    try:
        for name, values in old.items():
            if new[name].shape == other[name].shape:
                new[name].copy_(values.view_as(new[name]))
                continue
            # The one-stage detectors list the classes for each anchor, and the rest the reverse.
            anchors = len(new[name]) // count if "classification_head" in name else 1
            rows = new[name].view(anchors, count, -1)
            rows[:, kinds[kinds >= 0]] = values.view(anchors, len(kinds), -1)[:, kinds >= 0]
    except (KeyError, RuntimeError):
        old = {}
    if not old:
        raise InputError(
            f"The weights in {base.path.name} do not fit {base.card.architecture}. Another program "
            "may have changed it. Use the file that the trainer wrote."
        )
