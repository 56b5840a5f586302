"""YOLO exports that give a short list of the best rows, and Ultralytics' RT-DETR."""

from __future__ import annotations

import numpy as np

from ..detections import Detections
from ..evidence import Evidence
from .layout import (
    Fit,
    Layout,
    Outputs,
    Size,
    above,
    are_labels,
    are_scores,
    best_class,
    centred,
    from_corners,
    from_fractions,
    in_pixels,
)
from .masks import prototype_outlines
from .yolo import prototype_count


def _fit(evidence: Evidence, width: int, masks: bool = False) -> Fit | None:
    first, coefficients = evidence.outputs[0], prototype_count(evidence)
    fits = first.rank == 3 and first.shape[2] == width + coefficients and not first.is_integer
    if not fits or len(evidence.outputs) != 1 + masks or masks != bool(coefficients):
        return None
    return Fit(cap=first.shape[1] or None)


def _confirm(evidence: Evidence, pixels: bool = True) -> bool:
    table = evidence.probed[0][0]
    right_units = in_pixels(table[:, :4]) == pixels if table.any() else pixels
    return right_units and are_scores(table[:, 4]) and are_labels(table[:, 5])


def _kept(outputs: Outputs, confidence: float) -> tuple[np.ndarray, ...]:
    table = outputs[0][0][above(outputs[0][0, :, 4], confidence)]
    return table, table[:, 4], table[:, 5].astype(int)


def _decode(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, K, 6]: corners, score, class"""
    table, scores, labels = _kept(outputs, confidence)
    return Detections(from_corners(table), scores, labels)


def _decode_rotated(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, K, 7]: centre and size, score, class, angle"""
    table, scores, labels = _kept(outputs, confidence)
    return Detections(centred(table[:, :4], table[:, 6]), scores, labels)


def _decode_masks(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, K, 6 + 32] and the prototypes"""
    table, scores, labels = _kept(outputs, confidence)
    boxes = from_corners(table)
    outline = prototype_outlines(boxes, table[:, 6:], outputs[1][0], size)
    return Detections(boxes, scores, labels, outline=outline)


def _fit_v7(evidence: Evidence) -> Fit | None:
    first = evidence.outputs[0]
    # A classifier of seven classes has this shape too.
    selects = "NonMaxSuppression" in evidence.operators
    return Fit() if first.rank == 2 and first.shape[1] == 7 and selects else None


def _decode_v7(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[K, 7]: place in the batch, corners, class, score"""
    table = outputs[0][outputs[0][:, 0] == 0]
    table = table[above(table[:, 6], confidence)]
    return Detections(from_corners(table[:, 1:5]), table[:, 6], table[:, 5].astype(int))


def _decode_rtdetr(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, K, 6]: centre and size as fractions, score, class"""
    table, scores, labels = _kept(outputs, confidence)
    return Detections(from_fractions(table[:, :4], size), scores, labels)


def _fit_rtdetr_raw(evidence: Evidence) -> Fit | None:
    first = evidence.outputs[0]
    if len(evidence.outputs) > 1 or first.rank != 3 or first.shape[1] != 300 or first.shape[2] < 5:
        return None
    return Fit(first.shape[2] - 4, cap=300)


def _confirm_rtdetr_raw(evidence: Evidence) -> bool:
    table = evidence.probed[0][0]
    return are_scores(table) and not are_labels(table[:, -1])


def _decode_rtdetr_raw(outputs: Outputs, size: Size, confidence: float) -> Detections:
    """[B, 300, 4 + C]: centre and size as fractions, probabilities"""
    table = outputs[0][0]
    rows, scores, labels = best_class(table[:, 4:].T, confidence)
    return Detections(from_fractions(table[rows, :4], size), scores, labels)


LAYOUTS = (
    Layout("yolo_end2end", lambda e: _fit(e, 6), _decode, _confirm),
    Layout("yolo_obb_end2end", lambda e: _fit(e, 7), _decode_rotated, _confirm),
    Layout("yolo_masks_end2end", lambda e: _fit(e, 6, masks=True), _decode_masks, _confirm),
    Layout("yolo_v7_end2end", _fit_v7, _decode_v7),
    Layout(
        "ultralytics_rtdetr", lambda e: _fit(e, 6), _decode_rtdetr, lambda e: _confirm(e, False)
    ),
    Layout("ultralytics_rtdetr_raw", _fit_rtdetr_raw, _decode_rtdetr_raw, _confirm_rtdetr_raw),
)
