"""Reading a user's layer of objects, and styling it again by its own classes."""

from __future__ import annotations

import numpy as np
import shapely

from ...tools import InputError
from ..classes import MapClass, name_key
from ..job import Job
from .layer import Layer, read_layer, without_collections
from .style import Style


def read_objects(source: str, job: Job) -> Layer:
    layer = read_layer(source)
    layer.geometry = without_collections(layer.geometry)
    dimensions = shapely.get_dimensions(layer.geometry)
    if (dimensions >= 0).any() and not (dimensions == 2).any():
        raise InputError(f"{source} holds no polygons. Buffer points or lines first.")
    if len(layer) and not layer.crs:
        job.warn("The layer has no CRS, so its own units stand in for metres.")
    return layer


def choose_field(layer: Layer, given: str | None, usual: tuple[str, ...]) -> str | None:
    names = {name.lower(): name for name in layer.fields}
    if given and given.lower() not in names and len(layer):
        listed = ", ".join(layer.fields) or "none"
        raise InputError(f"The layer has no field {given!r}. Its fields are: {listed}.")
    wanted = (given.lower(),) if given else usual
    return next((names[name] for name in wanted if name in names), None)


def class_numbers(values: np.ndarray) -> np.ndarray:
    """A number for each class, with nulls as a class of their own."""
    texts = list(map(str, values.tolist()))
    by_key: dict[str, int] = {}
    key = name_key if values.dtype == object else str
    numbers = {text: by_key.setdefault(key(text), len(by_key)) for text in dict.fromkeys(texts)}
    return np.array([numbers[text] for text in texts], int)


def style_by(layer: Layer, field: str | None) -> Style | None:
    if field not in layer.fields or field is None:
        return None
    values = layer.fields[field].tolist()
    ids = layer.fields.get("class_id")
    # A class keeps the colour that its id gave it in the input.
    numbers = ids.tolist() if ids is not None and ids.dtype.kind in "iu" else [None] * len(values)
    classes = dict(zip(values, numbers, strict=True))
    if len(classes) > 256 or any(value is None or value != value for value in classes):
        return None  # Categories would hide the features with no class.
    listed = enumerate(sorted(classes.items()))
    return Style(
        [MapClass.named(rank if id_ is None else id_, str(name)) for rank, (name, id_) in listed],
        field,
    )
