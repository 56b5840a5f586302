"""What Ultralytics, RF-DETR, Deepness and GeoDeep write into an ONNX file."""

from __future__ import annotations

import ast
import json
from typing import Any

from ....tools import InputError
from ...classes import BACKGROUND
from .statement import Statement, from_unit_range, names_in_order, translate

_DEEPNESS_KEYS = {"model_type", "class_names", "det_type", "det_conf", "seg_thresh"}
_DEEPNESS_TASKS = {
    "segmentor": "segment",
    "detector": "detect",
    "regressor": "regress",
    "superresolution": "superresolve",
}
_DEEPNESS_LAYOUTS = {
    "yolo_v6": "yolo_v5",
    "yolo_v8": "yolo",
    "yolo_v9": "yolo",
    "yolo_ultralytics": "yolo",
    "yolo_ultralytics_segmentation": "yolo_masks",
    "yolo_ultralytics_obb": "yolo_obb",
    "retinanet": "torchvision",
}
_ULTRALYTICS_TASKS = {
    "detect": ("detect", "yolo"),
    "obb": ("detect", "yolo_obb"),
    "segment": ("detect", "yolo_masks"),
    "classify": ("classify", None),
    "semantic": ("segment", None),
}


def third_party_statements(properties: dict[str, str], file_name: str) -> list[Statement]:
    """Later ones outrank earlier ones: a Deepness file is often an Ultralytics export."""
    values = {key: _parse(text) for key, text in properties.items()}
    readers = (
        ("the metadata", _names, "names" in values),
        ("the Ultralytics metadata", _ultralytics, "names" in values and "stride" in values),
        ("the RF-DETR metadata", _rfdetr, "rfdetr_inference" in values),
        ("the Deepness metadata", _deepness, bool(values.keys() & _DEEPNESS_KEYS)),
    )
    return [
        translate(read, values, f"{source} of {file_name}")
        for source, read, present in readers
        if present
    ]


def _parse(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def _names(values: dict[str, Any], statement: Statement) -> None:
    statement.fields["classes"] = names_in_order(values["names"])


def _ultralytics(values: dict[str, Any], statement: Statement) -> None:
    _names(values, statement)
    fields = statement.fields
    fields |= {"mean": 0, "std": 255, "window": values.get("imgsz")}
    fields["licence"] = str(values.get("license", "")) or None
    if "task" not in values:  # the YOLOv5 repository, or an early YOLOv8
        statement.layouts = ("yolo_v5", "yolo_v5_masks", "yolo", "yolo_masks")
        return
    if values["task"] not in _ULTRALYTICS_TASKS:
        raise InputError(
            f"No tool runs a {values['task']} model, which is what {statement.source} shows. "
            f"Export one for: {', '.join(_ULTRALYTICS_TASKS)}."
        )
    fields["task"], layout = _ULTRALYTICS_TASKS[values["task"]]
    if values.get("head") == "RTDETRDecoder":
        statement.layouts = ("ultralytics_rtdetr", "ultralytics_rtdetr_raw")
    elif layout == "yolo" and "head" not in values:
        statement.layouts = ("yolo", "yolo_end2end", "ultralytics_rtdetr", "ultralytics_rtdetr_raw")
    elif layout:
        statement.layouts = (layout, f"{layout}_end2end")


def _rfdetr(values: dict[str, Any], statement: Statement) -> None:
    described = values["rfdetr_inference"]
    statement.layouts = ("rfdetr",)
    statement.fields |= from_unit_range(described["means"], described["stds"])
    # The head has one slot more than there are classes, which COCO's numbering puts to use.
    slots = described["num_classes"] + 1
    names = names_in_order({slots - 1: BACKGROUND} | described["class_id_to_name"])
    statement.fields["classes"] = names[:slots]
    statement.fields["task"] = "detect"


def _deepness(values: dict[str, Any], statement: Statement) -> None:
    kind = str(values.get("model_type", "")).lower()
    if kind == "recognition":
        raise InputError(f"No tool runs a recognition model, as {statement.source} says this is.")
    task, fields = _DEEPNESS_TASKS.get(kind), statement.fields
    fields |= {"task": task, "mean": 0, "std": 255}
    fields["window"] = values.get("tile_size") or values.get("tiles_size")
    if names := values.get("class_names"):
        each_output = isinstance(names, list) and isinstance(names[0], dict)
        statement.output_classes = [names_in_order(each) for each in names] if each_output else []
        fields["classes"] = names_in_order(names[0] if each_output else names)
    if centimetres := float(values.get("resolution") or 0):
        fields["resolution"] = centimetres / 100
    if values.get("standardization_mean") and values.get("standardization_std"):
        fields |= from_unit_range(values["standardization_mean"], values["standardization_std"])
    if task == "regress":
        fields["output_scale"] = values.get("reg_output_scaling")
    if task == "detect" or (task is None and values.keys() & {"det_type", "det_conf"}):
        _deepness_detector(values, statement)
    elif task in ("segment", None):
        statement.raw_threshold = float(values.get("seg_thresh") or 0) or None
        if (width := int(values.get("seg_small_segment") or 0)) > 1:
            fields["median"] = width | 1


def _deepness_detector(values: dict[str, Any], statement: Statement) -> None:
    statement.fields["threshold"] = values.get("det_conf") or None
    statement.fields["max_overlap"] = values.get("det_iou_thresh") or None
    if "det_type" in values or "task" not in values:
        kind = str(values.get("det_type")).lower()
        statement.layouts = (_DEEPNESS_LAYOUTS.get(kind, "yolo_v5_objectness"),)
