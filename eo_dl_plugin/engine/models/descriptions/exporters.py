"""The files that Transformers, GeoAI and mmdeploy write beside an export."""

from __future__ import annotations

from typing import Any

from .statement import Statement, names_in_order

_GEOAI_TASKS = {
    "segmentation": "segment",
    "semantic-segmentation": "segment",
    "classification": "classify",
    "image-classification": "classify",
    "object-detection": "detect",
    "depth-estimation": "regress",
}


def read_transformers(config: dict[str, Any], statement: Statement) -> None:
    """config.json"""
    statement.fields["classes"] = names_in_order(config.get("id2label", {}))
    if config.get("problem_type") == "multi_label_classification":
        statement.fields["multi_label"] = True


def read_processor(config: dict[str, Any], statement: Statement) -> None:
    """preprocessor_config.json"""
    unit = 1 / config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    standardised = config.get("do_normalize", True) and "image_std" in config
    for key, neutral in (("mean", 0), ("std", 1)):
        values = config[f"image_{key}"] if standardised else neutral
        listed = values if isinstance(values, list) else [values]
        statement.fields[key] = [round(each * unit, 6) for each in listed]
    size = (config.get("do_center_crop") and config.get("crop_size")) or config.get("size")
    if isinstance(size, dict):
        size = [size["height"], size["width"]] if "height" in size else size.get("shortest_edge")
    statement.fields["window"] = size


def read_geoai(document: dict[str, Any], statement: Statement) -> None:
    """<model>.onnx.json"""
    statement.fields["task"] = _GEOAI_TASKS.get(document.get("task", ""))
    if statement.fields["task"] != "regress":
        read_transformers(document, statement)
    if "input_height" in document:
        statement.fields["window"] = [document["input_height"], document["input_width"]]


def read_mmdeploy(document: dict[str, Any], statement: Statement) -> None:
    """pipeline.json"""
    for task in document["pipeline"]["tasks"]:
        for step in task.get("transforms", ()):
            if step["type"] == "Normalize":
                # OpenCV reads blue first, and the lists follow any change to red first.
                order = 1 if step.get("to_rgb", True) else -1
                statement.fields |= {"mean": step["mean"], "std": step["std"]}
                if len(step["mean"]) == 3:
                    statement.fields["bands"] = ["red", "green", "blue"][::order]
