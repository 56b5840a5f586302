"""What one source says about a model, and the reading that all sources share."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....tools import InputError
from ..card import Fields, card_fields

_LARGEST_MB = 20


@dataclass
class Statement:
    """Card fields from one source, and its hints that no field holds.

    Attributes:
        source: Its name in the log.
        layouts: The layouts that it points to, when it does not name one outright.
        raw_threshold: Deepness cuts a segmenter's output before any activation.
        output_classes: Deepness can name the classes of each output.
        notes: Warnings about what could not be followed.
    """

    source: str
    fields: Fields
    layouts: tuple[str, ...] = ()
    raw_threshold: float | None = None
    output_classes: list[list[Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def translate(read: Callable[[Any, Statement], None], document: Any, source: str) -> Statement:
    """Let ``read`` fill a statement from someone else's format, and check what it gives."""
    statement = Statement(source, {})
    try:
        read(document, statement)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"Cannot read {source}: it lacks {error}.") from None
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        raise InputError(f"Cannot read {source}: a value has the wrong form ({error}).") from None
    stated = {key: value for key, value in statement.fields.items() if value is not None}
    statement.fields = card_fields(stated, source)
    return statement


def read_json(path: Path) -> Any:
    try:
        check_size(path.stat().st_size, path)
        return parse_json(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def check_size(size: int, path: Path) -> None:
    if size > _LARGEST_MB << 20:
        raise InputError(f"{path} is over {_LARGEST_MB} MB, too large to describe a model.")


def parse_json(content: bytes | str, origin: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON in UTF-8: {error}.") from None


def names_in_order(names: Any) -> list[Any]:
    """Class names by index, from a list or from a dictionary that may skip indices."""
    if not isinstance(names, dict):
        return [names] if isinstance(names, str) else list(names)
    by_index = {int(index): name for index, name in names.items()}
    return [by_index.get(index) for index in range(min(max(by_index, default=-1) + 1, 65535))]


def from_unit_range(mean: Iterable[float], std: Iterable[float]) -> Fields:
    """The scaling of 8-bit values, from a mean and deviation that follow a division by 255."""
    return {
        "mean": [round(255 * float(each), 6) for each in mean],
        "std": [round(255 * float(each), 6) for each in std],
    }
