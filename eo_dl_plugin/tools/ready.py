"""The models that come with the plugin, and reading a card with the standard library alone."""

from __future__ import annotations

import json
from pathlib import Path
from typing import IO, Any

CARD_KEY = "eo_dl_card"
_PACKAGE = Path(__file__).resolve().parents[1]
#: Inside the package in a wheel, and beside it in a clone or the plugin.
_FOLDERS = (_PACKAGE / "ready_models", _PACKAGE.parent / "models")
_METADATA_FIELD = 14
_MOST_FIELDS = 1000
_LONGEST_CARD = 1 << 22


def ready_models() -> dict[str, Path]:
    folder = _FOLDERS[0] if _FOLDERS[0].is_dir() else _FOLDERS[1]
    return {path.stem: path for path in sorted(folder.glob("*.onnx"))}


def model_path(name_or_path: str) -> Path:
    """A ready model's name always means that model, whatever lies in the current folder."""
    return ready_models().get(name_or_path.lower(), Path(name_or_path))


def peek_card(path: Path) -> dict[str, Any]:
    """The card in an ONNX file, without reading its graph. Empty if it has none, or is damaged."""
    try:
        with path.open("rb") as file:
            for _ in range(_MOST_FIELDS):
                key, length = _number(file), _number(file)
                if key >> 3 == _METADATA_FIELD and length < _LONGEST_CARD:
                    name, text = _text(file), _text(file)
                    if name == CARD_KEY:
                        return dict(json.loads(text))
                elif key & 7:  # Otherwise that was a value, and not a length.
                    file.seek(length, 1)
    except (OSError, ValueError, TypeError, IndexError, OverflowError, RecursionError):
        pass
    return {}


def _number(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("not a protocol buffer")


def _text(file: IO[bytes]) -> str:
    _number(file)
    return file.read(min(_number(file), _LONGEST_CARD)).decode()
