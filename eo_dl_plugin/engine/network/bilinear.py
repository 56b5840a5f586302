"""An exact rewrite: enlarge a few channels by a convolution, whose outputs are then interleaved.

Runtimes vectorise a bilinear resizing over channels, and a map of classes has too few for that.
"""

from __future__ import annotations

import numpy as np
import onnx

from ..models.onnx_file import upstream
from .editing import Editor, attributes, infer_shapes

#: Of the convolution, which with more gains nothing.
_MOST_OUTPUTS = 48
_FIRST_OPSET = 11


def convolve_enlargements(model: onnx.ModelProto, size: tuple[int, int]) -> None:
    editor, shapes = Editor(model, "bilinear"), infer_shapes(model, size)
    output = model.graph.output[0]
    ends = (node for node in upstream(model.graph, output.name) if node.op_type != "Identity")
    last = next((node.output[0] for node in ends), "")
    in_float = output.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    for node in model.graph.node:
        factor = _factor(node, shapes) if in_float and node.output[0] == last else 0
        channels = shapes[node.input[0]][1] if factor else 0
        if editor.opset < _FIRST_OPSET or not 0 < channels * factor**2 <= _MOST_OUTPUTS:
            editor.nodes.append(node)
            continue
        places = (np.arange(factor) + 0.5) / factor - 0.5
        taps = (1 - np.abs(places[:, None] - np.arange(-1, 2))).clip(0)
        kernel = np.einsum("oi,ay,bx->oabiyx", np.eye(channels), taps, taps)
        pads = editor.constant([0, 0, 1, 1] * 2, np.int64)
        padded = editor.add("Pad", node.input[0], pads, mode="edge")
        parts = editor.add("Conv", padded, editor.constant(kernel.reshape(-1, channels, 3, 3)))
        editor.add("DepthToSpace", parts, output=node.output[0], blocksize=factor, mode="CRD")
    editor.commit()


def _factor(node: onnx.NodeProto, shapes: dict[str, tuple[int, ...]]) -> int:
    """By how much a node enlarges a map bilinearly, or else 0."""
    given = attributes(node) if node.op_type == "Resize" else {}
    before, after = shapes.get(node.input[0], ()) if given else (), shapes.get(node.output[0])
    centred = given.get("coordinate_transformation_mode", b"half_pixel") == b"half_pixel"
    if given.get("mode") != b"linear" or not centred or len(before) != 4 or not after:
        return 0
    factor = after[2] // before[2]
    return factor * (factor > 1 and after == (*before[:2], factor * before[2], factor * before[3]))
