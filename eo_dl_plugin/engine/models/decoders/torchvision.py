"""torchvision's detectors: boxes, labels and scores with no batch, and perhaps masks."""

from __future__ import annotations

from ..detections import Detections
from ..evidence import Evidence
from ..onnx_file import constant
from .layout import UNIT, Fit, Layout, Outputs, Size, above, from_corners
from .masks import mask_outlines

# The layers that score classes and that place boxes, where an export keeps their names.
_HEADS = (
    ("cls_score.weight", None),
    ("classification_head.cls_logits.weight", "regression_head.bbox_reg.weight"),
    ("classification_head.module_list.0.weight", "regression_head.module_list.0.weight"),
    ("classification_head.module_list.0.1.weight", "regression_head.module_list.0.1.weight"),
)


def _class_count(evidence: Evidence) -> int | None:
    def width(ending: str) -> int:
        shapes = evidence.weight_shapes.items()
        return next((shape[0] for name, shape in shapes if name.endswith(ending)), 0)

    for scores, boxes in _HEADS:
        anchors = width(boxes) // 4 if boxes else 1
        if width(scores) and anchors:
            return width(scores) // anchors
    return None


def _cap(evidence: Evidence) -> int | None:
    """Where the last list that comes out of suppression, which sits in an If, is cut short."""
    graph = evidence.proto.graph
    chosen = {name for node in graph.node if node.op_type == "If" for name in node.output}
    for node in reversed(graph.node):
        if node.op_type == "Slice" and node.input[0] in chosen and len(node.input) > 2:
            end = constant(graph, node.input[2])
            return int(end[0]) if end is not None and 0 < end[0] < 1 << 20 else None
    return None


def _fit(evidence: Evidence) -> Fit | None:
    outputs = evidence.declared
    if not all(each.shape for each in outputs):
        outputs = evidence.outputs
    kinds = sorted((each.rank, each.is_integer) for each in outputs)
    if kinds[:3] != [(1, False), (1, True), (2, False)] or kinds[3:] not in ([], [(4, False)]):
        return None
    two_stage = "RoiAlign" in evidence.operators or outputs[1].is_integer
    # R-CNNs and SSD take a softmax over the classes and the background; RetinaNet has neither.
    background = two_stage or "Softmax" in evidence.operators
    cap = _cap(evidence) or (100 if two_stage else 200 if background else 300)
    return Fit(_class_count(evidence), cap, background, UNIT | {"window": (800, 800)})


def _decode(outputs: Outputs, size: Size, confidence: float) -> Detections:
    # Whoever exports chooses the names and the order, so go by rank and type.
    found = {(each.ndim, each.dtype.kind == "f"): each for each in outputs}
    boxes, scores, labels = found[2, True], found[1, True], found[1, False]
    rows = above(scores, confidence)
    boxes, masks = from_corners(boxes[rows]), found.get((4, True))
    outline = None if masks is None else mask_outlines(boxes, masks[:, 0], rows, size)
    return Detections(boxes, scores[rows], labels[rows], outline=outline)


LAYOUTS = (Layout("torchvision", _fit, _decode),)
