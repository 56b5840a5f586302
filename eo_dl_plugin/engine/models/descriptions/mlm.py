"""A STAC item with the Machine Learning Model extension. Functions that it names are never run."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...imagery.bands import RGB, meaning_of
from ..card import Fields
from .statement import Statement

_TASKS = {
    "classification": "classify",
    "scene-classification": "classify",
    "detection": "detect",
    "object-detection": "detect",
    "instance-segmentation": "detect",
    "segmentation": "segment",
    "semantic-segmentation": "segment",
    "regression": "regress",
    "super-resolution": "superresolve",
}
_UNBOUNDED = float(np.finfo(np.float32).max)


def read_mlm(item: dict[str, Any], statement: Statement) -> None:
    described = dict(item.get("properties", item))
    for asset in item.get("assets", {}).values():
        if "mlm:model" in asset.get("roles", ()):
            described |= asset
    first, output = described["mlm:input"][0], described["mlm:output"][0]
    tasks = output.get("tasks") or described["mlm:tasks"]
    classes = output.get("classification:classes") or output.get("classification_classes") or ()
    statement.fields |= {
        "name": described.get("mlm:name"),
        "architecture": described.get("mlm:architecture"),
        "licence": described.get("license"),
        "resolution": described.get("gsd"),
        "task": next((_TASKS[task] for task in tasks if task in _TASKS), None),
        "classes": sorted(map(_map_class, classes), key=lambda entry: float(entry["id"])),
        "bands": _bands(first.get("bands") or [], described),
        "window": _window(first["input"]),
    }
    steps = first.get("value_scaling") or first.get("scaling") or _old_scaling(first)
    if any(step["type"] == "processing" for step in steps):
        statement.notes.append(f"{statement.source} scales values by code, which is never run.")
    elif steps:
        statement.fields |= _scaling(steps, statement.fields["bands"])
    for key, part in (("pre", first), ("post", output)):
        if part.get(f"{key}_processing_function"):
            statement.notes.append(
                f"{statement.source} names {key}-processing code, which is never run."
            )


def _map_class(entry: dict[str, Any]) -> Fields:
    color = entry.get("color_hint")
    name = entry.get("name") or entry.get("description")
    return {"id": entry["value"], "name": name, "color": color and f"#{color.lstrip('#')}"}


def _bands(bands: list[Any], described: dict[str, Any]) -> list[str]:
    """Common names where the item has them, since B04 means another thing on each satellite."""
    names = [band["name"] if isinstance(band, dict) else band for band in bands]
    listed = described.get("eo:bands") or described.get("bands") or ()
    common = {b.get("name"): b.get("common_name") or b.get("eo:common_name") for b in listed}
    chosen = [common.get(name) or name for name in names]
    return [
        each if chosen.count(each) == 1 and meaning_of(each) else name
        for each, name in zip(chosen, names, strict=True)
    ]


def _window(tensor: dict[str, Any]) -> list[int] | None:
    sizes = dict(zip(tensor["dim_order"], tensor["shape"], strict=False))
    window = [int(sizes.get(side, -1)) for side in ("height", "width")]
    return window if min(window) > 0 else None


def _old_scaling(first: dict[str, Any]) -> list[dict[str, Any]]:
    """Before version 1.3, one kind of scaling went with a list of statistics."""
    kind = first.get("norm_type")
    if kind not in ("z-score", "min-max"):
        return []
    return [each | {"type": kind} for each in first["statistics"]]


def _scaling(steps: list[dict[str, Any]], bands: list[str]) -> Fields:
    """From one step for each band, or one for all."""
    mean, std, low, high = np.array([_step(step) for step in steps], float).T
    clips = np.column_stack([low, high])
    clipped = (np.abs(clips) < _UNBOUNDED).any()
    # The extension does not say in which units the steps start, so go by their size.
    reach = (mean + std).max()
    is_picture = not bands or {meaning_of(band) for band in bands} <= set(RGB)
    fractions = reach <= 1.5 and (std != 1).any()
    if is_picture and reach <= 255 and not clipped:
        values, unit = "8bit", 255 if fractions else 1
    else:
        values, unit = "physical" if fractions else "raw", 1
    fields = {"values": values, "mean": (mean * unit).tolist(), "std": (std * unit).tolist()}
    return fields | {"clip": clips.tolist() if clipped else None}


def _step(step: dict[str, Any]) -> tuple[float, float, float, float]:
    """What to subtract, what to divide by, and the lowest and highest value."""
    kind, free = step["type"], (-_UNBOUNDED, _UNBOUNDED)
    if kind == "z-score":
        return step["mean"], step["stddev"], *free
    if kind == "min-max":
        return step["minimum"], float(step["maximum"]) - float(step["minimum"]), *free
    if kind == "offset":
        return step["value"], 1, *free
    if kind == "scale":
        return 0, step["value"], *free
    if kind in ("clip", "clip-min", "clip-max"):
        return 0, 1, step.get("minimum", free[0]), step.get("maximum", free[1])
    raise ValueError(f"no scaling is called {kind}")
