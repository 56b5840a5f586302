"""What a trained network sees in a picture, as ONNX nodes."""

from __future__ import annotations

from collections import Counter

import numpy as np
import onnx

from ...tools import InputError
from ..models.model import Model
from ..network.editing import infer_shapes
from ..network.free_size import free_size
from .builder import OPSET, Builder

_PREFIX = "pretrained_"
_PROBE = 256
#: The strides of the maps that are used. Finer ones hold little but edges.
_STRIDES = (8, 16, 32)


class Pretrained:
    """Uses the end of each stage of the encoder, and the last map of each size."""

    def __init__(self, model: Model) -> None:
        self.card, proto = model.card, model.graph()
        if self.card.values != "8bit" or len(self.card.bands) != 3:
            raise _unsuited(model)
        if any(each.version < OPSET for each in proto.opset_import if not each.domain):
            proto = onnx.version_converter.convert_version(proto, OPSET)
        if not free_size(proto, self.card.window):
            raise _unsuited(model)
        self._graph = onnx.compose.add_prefix(proto, _PREFIX).graph
        shapes = infer_shapes(proto, (_PROBE, _PROBE))
        read = Counter(node.input[0] for node in proto.graph.node if node.op_type == "Conv")
        strides = {name: _PROBE // shapes[name][2] for name in read if name in shapes}
        last = {stride: name for name, stride in strides.items()}
        self._maps = {
            _PREFIX + name: stride
            for name, stride in strides.items()
            if stride in _STRIDES and (read[name] > 1 or last[stride] == name)
        }
        if not self._maps:
            raise _unsuited(model)
        self.depths = [shapes[name.removeprefix(_PREFIX)][1] for name in self._maps]

    def add(self, graph: Builder, picture: str, cell: float) -> list[str]:
        """``picture`` is from 0 to 255. Gives maps with a value every ``cell`` pixels."""
        mean, std = (
            graph.constant(np.reshape(each, (1, 3, 1, 1)))
            for each in (self.card.mean, self.card.std)
        )
        graph.add("Div", graph.add("Sub", picture, mean), std, output=self._graph.input[0].name)
        graph.nodes += self._graph.node
        graph.graph.initializer.extend(self._graph.initializer)
        return [graph.enlarge(name, stride / cell) for name, stride in self._maps.items()]


def _unsuited(model: Model) -> InputError:
    return InputError(
        f"{model.path.name} cannot describe pixels. As NETWORK, give a ready model other than "
        "scenes, or a segmenter of colour pictures that is all convolutions."
    )
