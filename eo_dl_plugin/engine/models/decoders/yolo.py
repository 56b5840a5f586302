"""YOLO heads that give one row for every anchor."""

from __future__ import annotations

import numpy as np

from ..detections import Detections
from ..evidence import Evidence
from .layout import Fit, Layout, Outputs, Size, above, are_scores, best_class, centred
from .masks import prototype_outlines


def prototype_count(evidence: Evidence) -> int:
    """How many mask prototypes the second output holds: [B, 32, H/4, W/4]."""
    outputs = evidence.outputs
    return outputs[1].shape[1] if len(outputs) == 2 and outputs[1].rank == 4 else 0


def _fit(evidence: Evidence, anchors_last: bool, fixed: int, masks: bool = False) -> Fit | None:
    """``fixed`` values of each row are neither class scores nor mask coefficients."""
    first, coefficients = evidence.outputs[0], prototype_count(evidence)
    if first.rank != 3 or first.is_integer or masks != bool(coefficients):
        return None
    width, anchors = first.shape[1:] if anchors_last else first.shape[:0:-1]
    classes = width - fixed - coefficients
    # There is at least one anchor for every 32 px cell, which a list of the best rows lacks.
    cells = (evidence.size[0] // 32) * (evidence.size[1] // 32)
    if classes < 1 or anchors < cells or (anchors <= width and anchors != 21 * cells):
        return None
    return Fit(classes) if width != 21 * cells or anchors == width else None


def _confirm(evidence: Evidence, rows: np.ndarray, scores: slice) -> bool:
    """Anchors' boxes spread over the window, which undecoded offsets, as YOLOX gives, do not."""
    spread = rows[:, :2].max(axis=0) > np.array(evidence.size[::-1]) / 2
    return bool(spread.all()) and are_scores(rows[:, scores])


def _rotates(evidence: Evidence) -> bool:
    return {"Cos", "Sin"} <= evidence.operators


def _confirm_v8(evidence: Evidence, trailing: int = 0) -> bool:
    rows = evidence.probed[0][0].T
    return _confirm(evidence, rows, slice(4, rows.shape[1] - trailing))


def _confirm_v5(evidence: Evidence) -> bool:
    rows = evidence.probed[0][0]
    scores = slice(4, rows.shape[1] - prototype_count(evidence))
    selects = evidence.operators & {"TopK", "NonMaxSuppression"}
    return not selects and _confirm(evidence, rows, scores)


def _decode(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, 4 + C, A]"""
    table = outputs[0][0]
    rows, scores, labels = best_class(table[4:], confidence)
    return Detections(centred(table[:4, rows].T), scores, labels)


def _decode_rotated(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, 4 + C + 1, A], with the angle last"""
    table = outputs[0][0]
    rows, scores, labels = best_class(table[4:-1], confidence)
    return Detections(centred(table[:4, rows].T, table[-1, rows]), scores, labels)


def _decode_masks(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, 4 + C + 32, A] and the prototypes"""
    table, prototypes = outputs[0][0], outputs[1][0]
    rows, scores, labels = best_class(table[4 : -len(prototypes)], confidence)
    boxes, coefficients = centred(table[:4, rows].T), table[-len(prototypes) :, rows].T
    outline = prototype_outlines(boxes, coefficients, prototypes, size)
    return Detections(boxes, scores, labels, outline=outline)


def _v5_rows(table: np.ndarray, end: int | None, confidence: float) -> tuple[np.ndarray, ...]:
    table = table[above(table[:, 4], confidence)]
    rows, scores, labels = best_class((table[:, 5:end] * table[:, 4:5]).T, confidence)
    return table[rows], scores, labels


def _decode_v5(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, A, 5 + C], scored by objectness times class"""
    table, scores, labels = _v5_rows(outputs[0][0], None, confidence)
    return Detections(centred(table[:, :4]), scores, labels)


def _decode_v5_objectness(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, A, 5 + C], scored by objectness alone, as Deepness and GeoDeep do"""
    table = outputs[0][0][above(outputs[0][0, :, 4], confidence)]
    return Detections(centred(table[:, :4]), table[:, 4], table[:, 5:].argmax(axis=1))


def _decode_v5_masks(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, A, 5 + C + 32] and the prototypes"""
    prototypes = outputs[1][0]
    table, scores, labels = _v5_rows(outputs[0][0], -len(prototypes), confidence)
    boxes = centred(table[:, :4])
    outline = prototype_outlines(boxes, table[:, -len(prototypes) :], prototypes, size)
    return Detections(boxes, scores, labels, outline=outline)


LAYOUTS = (
    Layout(
        "yolo", lambda e: _fit(e, True, 4), _decode, lambda e: not _rotates(e) and _confirm_v8(e)
    ),
    Layout(
        "yolo_obb",
        lambda e: _fit(e, True, 5),
        _decode_rotated,
        lambda e: _confirm_v8(e, 1) and (_rotates(e) or not _confirm_v8(e)),
    ),
    Layout(
        "yolo_masks",
        lambda e: _fit(e, True, 4, masks=True),
        _decode_masks,
        lambda e: _confirm_v8(e, prototype_count(e)),
    ),
    Layout("yolo_v5", lambda e: _fit(e, False, 5), _decode_v5, _confirm_v5),
    Layout(
        "yolo_v5_objectness", lambda e: _fit(e, False, 5), _decode_v5_objectness, lambda _: False
    ),
    Layout("yolo_v5_masks", lambda e: _fit(e, False, 5, masks=True), _decode_v5_masks, _confirm_v5),
)
