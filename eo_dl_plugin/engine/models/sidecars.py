"""Files that describe a model from outside it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ...tools import InputError
from .card import card_fields
from .metadata import Statement


def sidecar_path(model: Path) -> Path:
    return model.with_suffix(".json")


def sidecar_statements(model: Path) -> list[Statement]:
    paths = (model.with_name(f"{model.name}.json"), sidecar_path(model))
    return [read_description(path) for path in paths if path.is_file()]


def read_description(path: Path) -> Statement:
    return Statement(path.name, card_fields(read_json(path), str(path)))


def read_json(path: Path) -> Any:
    try:
        return parse_json(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def parse_json(content: bytes | str, origin: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON in UTF-8: {error}.") from None
