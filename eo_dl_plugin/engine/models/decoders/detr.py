"""The DETR family: one box for each query."""

from __future__ import annotations

import numpy as np

from ..detections import Detections
from ..evidence import Evidence
from .layout import (
    IMAGENET,
    UNIT,
    Fit,
    Layout,
    Outputs,
    Size,
    above,
    are_scores,
    best_class,
    from_corners,
    from_fractions,
)
from .masks import window_outlines


def _queries(evidence: Evidence, logits_at: int) -> tuple[int, int] | None:
    """The numbers of queries and of logits, if the first two outputs are logits and boxes."""
    if len(evidence.declared) < 2 or any(each.is_integer for each in evidence.declared[:2]):
        return None
    logits, boxes = evidence.outputs[logits_at], evidence.outputs[1 - logits_at]
    if logits.rank != 3 or boxes.shape[1:] != (logits.shape[1], 4) or "box" in logits.name:
        return None
    return None if logits.name == "dets" else (logits.shape[1], logits.shape[2])


def _deformable(evidence: Evidence) -> bool:
    """Nearly every DETR that scores by sigmoid samples its features, and the original does not."""
    return "GridSample" in evidence.operators


def _fit_softmax(evidence: Evidence) -> Fit | None:
    found = _queries(evidence, 0)
    return Fit(found[1] - 1, found[0], usual=IMAGENET) if found and found[1] > 1 else None


def _fit_sigmoid(evidence: Evidence, logits_at: int) -> Fit | None:
    found = _queries(evidence, logits_at)
    return found and Fit(found[1], found[0], usual=IMAGENET if logits_at else UNIT)


def _decode_softmax(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """logits [B, Q, C + 1], the last for no object; centres and sizes as fractions"""
    logits = outputs[0][0]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    rows, scores, labels = best_class((odds[:, :-1] / odds.sum(axis=1)[:, None]).T, confidence)
    return Detections(from_fractions(outputs[1][0, rows], size), scores, labels)


def _pairs(logits: np.ndarray, confidence: float) -> tuple[np.ndarray, ...]:
    """The best pairs of query and class, as many as there are queries at most."""
    scores = np.exp(-np.logaddexp(0, -logits)).ravel()
    kept = above(scores, confidence)
    kept = kept[np.argsort(-scores[kept], kind="stable")[: len(logits)]]
    rows, labels = np.divmod(kept, logits.shape[1])
    return rows, scores[kept], labels


def _decode_sigmoid(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """logits [B, Q, C]; centres and sizes as fractions"""
    rows, scores, labels = _pairs(outputs[0][0], confidence)
    return Detections(from_fractions(outputs[1][0, rows], size), scores, labels)


def _decode_rfdetr(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """Centres and sizes as fractions; logits [B, Q, C]; perhaps mask logits [B, Q, h, w]"""
    rows, scores, labels = _pairs(outputs[1][0], confidence)
    masked = len(outputs) == 3 and outputs[2].ndim == 4
    outline = window_outlines(outputs[2][0], rows, size, 0) if masked else None
    return Detections(from_fractions(outputs[0][0, rows], size), scores, labels, outline=outline)


def _fit_rtdetr(evidence: Evidence) -> Fit | None:
    if len(evidence.declared) != 3 or not evidence.declared[0].is_integer:
        return None
    labels, boxes, scores = evidence.outputs
    if labels.rank != 2 or boxes.shape[1:] != (labels.shape[1], 4) or scores.rank != 2:
        return None
    shapes = evidence.weight_shapes.items()
    heads = (shape[0] for name, shape in shapes if "score_head" in name and name.endswith("bias"))
    return Fit(next(heads, None), labels.shape[1])


def _decode_rtdetr(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """labels [B, K]; corners; scores"""
    labels, boxes, scores = (each[0] for each in outputs)
    rows = above(scores, confidence)
    return Detections(from_corners(boxes[rows]), scores[rows], labels[rows])


def _boxes_at(evidence: Evidence, index: int) -> bool:
    return evidence.names[index] in ("pred_boxes", "dets") or are_scores(evidence.probed[index])


LAYOUTS = (
    Layout("detr", _fit_softmax, _decode_softmax, lambda e: not _deformable(e) and _boxes_at(e, 1)),
    Layout(
        "detr_sigmoid",
        lambda e: _fit_sigmoid(e, 0),
        _decode_sigmoid,
        lambda e: _boxes_at(e, 1),
    ),
    Layout("rfdetr", lambda e: _fit_sigmoid(e, 1), _decode_rfdetr, lambda e: _boxes_at(e, 0)),
    Layout("rtdetr", _fit_rtdetr, _decode_rtdetr),
)
