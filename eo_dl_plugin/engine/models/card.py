"""The card: everything that must be known about a model to run it, as versioned JSON."""

from __future__ import annotations

import dataclasses
import difflib
import json
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from ...tools import InputError
from ..classes import MapClass

VERSION = 1
TASKS = ("segment", "detect", "classify", "regress", "superresolve")

#: Some of a card's fields by name, as metadata or a sidecar states them.
Fields = dict[str, Any]


@dataclass(frozen=True)
class Card:
    """``docs/models.md`` describes each field.

    Empty fields are left out of the JSON, and recognised from the graph when it is read. So an
    opened model's card always has its classes, bands, mean, std, window, layout and activation.
    """

    task: str
    name: str = ""
    summary: str = ""
    classes: tuple[MapClass, ...] = ()

    bands: tuple[str, ...] = ()
    values: str = "8bit"
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    clip: tuple[tuple[float, float], ...] | None = None
    band_means: tuple[float, ...] | None = None
    band_stds: tuple[float, ...] | None = None
    resolution: float | None = None
    coarsest: float | None = None
    window: tuple[int, int] = (0, 0)
    overlap: int | None = None

    layout: str = ""
    output: int = 0
    activation: str = ""
    multi_label: bool = False
    output_fit: str = "same"
    output_scale: float = 1.0
    upscale: int = 1
    threshold: float | None = None
    max_overlap: float | None = None
    median: int = 0
    max_objects: int | None = None
    upright: tuple[int, ...] = ()

    licence: str = ""
    training_data: str = ""
    credit: str = ""
    accuracy: dict[str, Any] = field(default_factory=dict, hash=False)
    limits: str = ""
    architecture: str = ""
    zoom: float | None = None
    training_ground: str | None = None

    def to_json(self, leave_out: Collection[str] = ()) -> str:
        """One line for each field that has a value, and one for each class."""
        values: Fields = {"version": VERSION} | dataclasses.asdict(self)
        lines = []
        for key, value in values.items():
            if (
                key in leave_out
                or value in (None, "", (), {})
                or (key, value) == ("window", (0, 0))
            ):
                continue
            text = json.dumps(value, ensure_ascii=False)
            if key == "classes":
                rows = ",\n    ".join(json.dumps(each, ensure_ascii=False) for each in value)
                text = f"[\n    {rows}\n  ]"
            lines.append(f'  "{key}": {text}')
        return "{\n" + ",\n".join(lines) + "\n}\n"


def card_fields(document: Any, origin: str) -> Fields:
    """Check a card, or part of one, and give each value the type that ``Card`` holds."""
    if not isinstance(document, dict):
        raise InputError(f'{origin} must hold one JSON object, such as {{"task": "segment"}}.')
    version = document.get("version", VERSION)
    if version not in (VERSION, str(VERSION)):
        raise InputError(
            f"{origin} is a version {version} card, and this release reads version {VERSION}. "
            "Update EO Deep Learning."
        )
    fields = {}
    for key, value in document.items():
        if key == "version":
            continue
        key = "licence" if key == "license" else key
        if key not in _READERS:
            close = difflib.get_close_matches(key.lower(), _READERS, 1)
            remedy = f'Did you mean "{close[0]}"?' if close else "inspectmodel lists the keys."
            raise InputError(f'{origin} has the unknown key "{key}". {remedy}')
        if value is None and key not in _NULLABLE:
            continue
        try:
            fields[key] = None if value is None else _READERS[key](value)
        except ValueError as error:
            shown = json.dumps(value, ensure_ascii=False, default=str)[:80]
            raise InputError(f'In {origin}, "{key}" must be {error}, not {shown}.') from None
    return fields


def _of_type(kind: type, wanted: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(wanted)
        return value

    return read


def _one_of(*words: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if (word := str(value).strip().lower()) not in words:
            raise ValueError(f"one of {', '.join(words)}")
        return word

    return read


def _number(wanted: str, holds: Callable[[float], bool], kind: type = float) -> Callable:
    def read(value: Any) -> Any:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not (math.isfinite(number) and holds(number) and kind(number) == number):
            raise ValueError(wanted)
        return kind(number)

    return read


def _each(read: Callable[[Any], Any]) -> Callable[[Any], tuple]:
    """A list, or one value that stands for a list of one."""
    return lambda value: tuple(map(read, value if isinstance(value, list | tuple) else [value]))


_text = _of_type(str, "text")
_numbers = _each(_number("numbers", lambda _: True))
_fraction = _number("a number from 0 to 1", lambda n: 0 <= n <= 1)
_count = _number("a whole number from 0", lambda n: n >= 0, int)
_at_least_one = _number("a whole number from 1", lambda n: n >= 1, int)


def _window(value: Any) -> tuple[int, ...]:
    wanted = "a size or [height, width], from 1 to 8192 pixels"
    sides = _each(_number(wanted, lambda n: 1 <= n <= 8192, int))(value)
    if len(sides) not in (1, 2):
        raise ValueError(wanted)
    return sides[0], sides[-1]


def _clip(value: Any) -> tuple[tuple[float, ...], ...]:
    nested = isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple)
    pairs = _each(_numbers)(value if nested else [value])
    if any(len(pair) != 2 or pair[0] >= pair[1] for pair in pairs):
        raise ValueError("[low, high] pairs")
    return pairs


def _classes(value: Any) -> tuple[MapClass, ...]:
    if isinstance(value, dict):
        value = [{"id": key, "name": name} for key, name in value.items()]
        value.sort(key=lambda entry: _class_id(entry["id"]))
    if not isinstance(value, list | tuple):
        raise ValueError('a list, such as ["background", "building"]')
    classes = tuple(_map_class(index, entry) for index, entry in enumerate(value))
    if len({each.id for each in classes}) < len(classes):
        raise ValueError("classes with different ids")
    return classes


_class_id = _number("classes with whole ids from 0 to 65534", lambda n: 0 <= n < 65535, int)


def _map_class(index: int, entry: Any) -> MapClass:
    entry = entry if isinstance(entry, dict) else {"name": entry}
    name, color = entry.get("name"), entry.get("color")
    if set(entry) - {"id", "name", "color"} or isinstance(name, list | dict):
        raise ValueError('names, or objects with "id", "name" and "color"')
    named = MapClass.named(
        _class_id(entry.get("id", index)), None if name in (None, "") else str(name).strip()
    )
    if color is None:
        return named
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", str(color)):
        raise ValueError("classes with colours such as #e4572e")
    return dataclasses.replace(named, color=color.lower())


_READERS: dict[str, Callable[[Any], Any]] = {
    "task": _one_of(*TASKS),
    "name": _text,
    "summary": _text,
    "classes": _classes,
    "bands": _each(_of_type(str, 'band names, such as ["red", "green", "blue"]')),
    "values": _one_of("8bit", "raw", "physical"),
    "mean": _numbers,
    "std": _each(_number("numbers above 0", lambda n: n > 0)),
    "clip": _clip,
    "band_means": _numbers,
    "band_stds": _numbers,
    "resolution": _number("metres above 0", lambda n: n > 0),
    "coarsest": _number("metres above 0", lambda n: n > 0),
    "window": _window,
    "overlap": _count,
    "layout": _text,
    "output": _count,
    "activation": _one_of("softmax", "sigmoid", "none", "ids"),
    "multi_label": _of_type(bool, "true or false"),
    "output_fit": _one_of("same", "crop", "upsample"),
    "output_scale": _number("a number other than 0", lambda n: n != 0),
    "upscale": _at_least_one,
    "threshold": _fraction,
    "max_overlap": _fraction,
    "median": _count,
    "max_objects": _at_least_one,
    "upright": _each(_class_id),
    "limits": _text,
    "zoom": _number("a number from 1/16 to 16", lambda n: 1 / 16 <= n <= 16),
    "licence": _text,
    "training_data": _text,
    "credit": _text,
    "accuracy": _of_type(dict, 'an object, such as {"IoU": 0.8}'),
    "architecture": _text,
    "training_ground": _text,
}
# A null in a sidecar removes what the model's own metadata says.
_NULLABLE = {each.name for each in dataclasses.fields(Card) if each.default is None}
