"""mmdeploy's exports of MMDetection and MMRotate models."""

from __future__ import annotations

from ..detections import Detections
from ..evidence import Evidence
from ..onnx_file import constant, upstream
from .layout import IMAGENET, Fit, Layout, Outputs, Size, above, best_class, centred, from_corners
from .masks import mask_outlines

_RTMDET = {
    "bands": ("blue", "green", "red"),
    "mean": IMAGENET["mean"][::-1],
    "std": IMAGENET["std"][::-1],
}


def _usual(evidence: Evidence) -> dict:
    is_rtmdet = any("rtm_cls" in name for name in evidence.weight_shapes)
    return (_RTMDET if is_rtmdet else IMAGENET) | {"window": (800, 800)}


def _class_count(evidence: Evidence) -> int | None:
    for name, shape in evidence.weight_shapes.items():
        if name.endswith("weight") and "rtm_cls" in name:
            return shape[0]
        if name.endswith("fc_cls.weight"):  # which scores the background too, last
            return max(shape[0] - 1, 1)
    return None


def _fit(evidence: Evidence, width: int) -> Fit | None:
    if len(evidence.declared) not in (2, 3) or not evidence.declared[1].is_integer:
        return None
    dets, labels, *masks = evidence.outputs
    if dets.rank != 3 or dets.shape[2] != width or labels.rank != 2:
        return None
    if masks and masks[0].rank != 4:
        return None
    return Fit(_class_count(evidence), _cap(evidence), usual=_usual(evidence))


def _cap(evidence: Evidence) -> int | None:
    """A fixed number of rows, or the limit in the last TopK's min(limit, rows found)."""
    graph, shape = evidence.proto.graph, evidence.declared[0].shape
    if shape and shape[1]:
        return shape[1]
    counts = [node.input[1] for node in graph.node if node.op_type == "TopK" and node.input[1:]]
    for node in upstream(graph, counts[-1]) if counts else ():
        if node.op_type == "Where" and (limit := constant(graph, node.input[1])) is not None:
            return int(limit.item())
    return None


def _decode(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """dets [B, K, 5]: corners, score; labels; perhaps masks, of the window or of each box"""
    dets, labels = outputs[0][0], outputs[1][0]
    rows = above(dets[:, 4] * (labels >= 0), confidence)
    boxes, outline = from_corners(dets[rows]), None
    if len(outputs) == 3:
        outline = mask_outlines(boxes, outputs[2][0], rows, size)
    return Detections(boxes, dets[rows, 4], labels[rows], outline=outline)


def _decode_rotated(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """dets [B, K, 6]: centre and size, angle, score; labels"""
    dets, labels = outputs[0][0], outputs[1][0]
    rows = above(dets[:, 5] * (labels >= 0), confidence)
    return Detections(centred(dets[rows, :4], dets[rows, 4]), dets[rows, 5], labels[rows])


def _fit_cut(evidence: Evidence) -> Fit | None:
    if [(each.rank, each.is_integer) for each in evidence.declared] != [(3, False)] * 2:
        return None
    if evidence.declared[0].shape[2] != 5:
        return None
    boxes, scores = evidence.outputs
    return (
        Fit(scores.shape[1], usual=_usual(evidence)) if boxes.shape[1] == scores.shape[2] else None
    )


def _decode_cut(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """What the removed suppression took: boxes [B, N, 5] and scores [B, C, N]"""
    boxes = outputs[0][0]
    rows, scores, labels = best_class(outputs[1][0], confidence)
    return Detections(centred(boxes[rows, :4], boxes[rows, 4]), scores, labels)


LAYOUTS = (
    Layout("mmdeploy", lambda e: _fit(e, 5), _decode),
    Layout("mmdeploy_rotated", lambda e: _fit(e, 6), _decode_rotated),
    Layout("mmdeploy_rotated_raw", _fit_cut, _decode_cut),
)
