"""What Deepness, GeoDeep and Ultralytics write into an ONNX file, as card fields."""

from __future__ import annotations

import ast
import json
from dataclasses import dataclass, field
from typing import Any

from ...tools import InputError
from .card import Fields, card_fields

_DEEPNESS_TASKS = {
    "segmentor": "segment",
    "detector": "detect",
    "regressor": "regress",
    "superresolution": "superresolve",
}
_V5 = ("yolo_v5_objectness",)
_DEEPNESS_LAYOUTS = {
    "yolo_v6": ("yolo_v5",),
    "yolo_v8": ("yolo",),
    "yolo_v9": ("yolo",),
    "yolo_ultralytics": ("yolo",),
    "yolo_ultralytics_segmentation": ("yolo_masks",),
    "yolo_ultralytics_obb": ("yolo_obb",),
    "retinanet": ("torchvision",),
}
_ULTRALYTICS_TASKS = {
    "detect": ("detect", "yolo"),
    "obb": ("detect", "yolo_obb"),
    "segment": ("detect", "yolo_masks"),
    "classify": ("classify", None),
    "semantic": ("segment", None),
}


@dataclass
class Statement:
    """What one source says about a model.

    Attributes:
        layouts: The layouts that it points to, when it does not name one outright.
        raw_threshold: Deepness cuts a segmenter's output before any activation.
    """

    source: str
    fields: Fields
    layouts: tuple[str, ...] = ()
    raw_threshold: float | None = None
    notes: list[str] = field(default_factory=list)


def third_party_statements(properties: dict[str, str], file_name: str) -> list[Statement]:
    """Later ones outrank earlier ones: a Deepness file is often an Ultralytics export."""
    values = {key: _parse(text) for key, text in properties.items()}
    statements = []
    for source, read in (("Ultralytics", _ultralytics), ("Deepness", _deepness)):
        origin = f"the {source} metadata of {file_name}"
        try:
            statement = read(values, file_name)
        except (TypeError, ValueError, AttributeError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"Cannot read {origin}: {error}. Correct it at its source.") from None
        if statement:
            statement.fields = card_fields(statement.fields, origin)
            statements.append(statement)
    return statements


def _parse(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def names_in_order(names: Any) -> list[Any]:
    """Class names by index, from a list or from a dictionary that may skip indices."""
    if not isinstance(names, dict):
        return [names] if isinstance(names, str) else list(names)
    by_index = {int(index): name for index, name in names.items()}
    return [by_index.get(index) for index in range(min(max(by_index, default=-1) + 1, 65535))]


def _ultralytics(values: dict[str, Any], file_name: str) -> Statement | None:
    if "names" not in values:
        return None
    fields: Fields = {"classes": names_in_order(values["names"])}
    if "stride" not in values and "task" not in values:
        return Statement("the file's metadata", fields)
    fields |= {"mean": 0, "std": 255, "window": values.get("imgsz")}
    fields |= {"licence": str(values.get("license", "")) or None}
    statement = Statement("Ultralytics metadata", fields)
    if "task" not in values:  # the YOLOv5 repository, or an early YOLOv8
        statement.layouts = ("yolo_v5", "yolo_v5_masks", "yolo", "yolo_masks")
        return statement
    if values["task"] not in _ULTRALYTICS_TASKS:
        raise InputError(
            f"{file_name} is an Ultralytics {values['task']} model, which no tool runs. Export a "
            f"model for one of: {', '.join(_ULTRALYTICS_TASKS)}."
        )
    fields["task"], layout = _ULTRALYTICS_TASKS[values["task"]]
    if values.get("head") == "RTDETRDecoder" or "detr" in str(values.get("description")).lower():
        statement.layouts = ("ultralytics_rtdetr", "ultralytics_rtdetr_raw")
    if layout and values.get("head") != "RTDETRDecoder":
        statement.layouts += (layout, f"{layout}_end2end")
    return statement


def _deepness(values: dict[str, Any], file_name: str) -> Statement | None:
    if not values.keys() & {"model_type", "class_names", "det_type", "det_conf", "seg_thresh"}:
        return None
    kind = str(values.get("model_type", "")).lower()
    if kind == "recognition":
        raise InputError(f"{file_name} gives an embedding for each tile, which no tool uses.")
    task = _DEEPNESS_TASKS.get(kind)
    fields: Fields = {"task": task, "mean": 0, "std": 255}
    statement = Statement("Deepness metadata", fields)
    fields["window"] = values.get("tile_size") or values.get("tiles_size")
    if names := values.get("class_names"):
        # A list of dictionaries has one for each output.
        statement.fields["classes"] = names_in_order(_first_output(names))
    if centimetres := values.get("resolution"):
        fields["resolution"] = float(centimetres) / 100
    if values.get("standardization_mean") and values.get("standardization_std"):
        for key in ("mean", "std"):
            fields[key] = [255 * float(each) for each in values[f"standardization_{key}"]]
    if task == "regress":
        fields["output_scale"] = values.get("reg_output_scaling")
    if task in ("segment", None):
        statement.raw_threshold = float(values.get("seg_thresh") or 0) or None
        if (width := int(values.get("seg_small_segment") or 0)) > 1:
            fields["median"] = width | 1
    if task == "detect" or (task is None and values.keys() & {"det_type", "det_conf"}):
        _deepness_detector(values, statement)
    return statement


def _first_output(names: Any) -> Any:
    return names[0] if isinstance(names, list) and isinstance(names[0], dict) else names


def _deepness_detector(values: dict[str, Any], statement: Statement) -> None:
    for key, name in (("det_conf", "threshold"), ("det_iou_thresh", "max_overlap")):
        if values.get(key):
            statement.fields[name] = values[key]
    if "det_type" in values or "task" not in values:
        statement.layouts = _DEEPNESS_LAYOUTS.get(str(values.get("det_type")).lower(), _V5)
