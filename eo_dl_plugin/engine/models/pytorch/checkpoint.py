"""Weights, and whatever lies with them to say which network they belong to. No code is loaded."""

from __future__ import annotations

import pickle  # nosec B403  # only for its error
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ....tools import InputError
from ..descriptions.statement import read_json

_FILES_IN_FOLDER = ("model.safetensors", "pytorch_model.bin", "best_model.pth", "final_model.pth")
_WRAPPING_KEYS = ("model_state_dict", "state_dict", "model", "net")
_WRAPPING_PREFIXES = ("module.", "model.", "_orig_mod.", "net.")


@dataclass(frozen=True)
class Checkpoint:
    """A state dictionary, unwrapped.

    Attributes:
        config: The ``config.json`` that a library saved with the weights.
        geoai: What GeoAI recorded: ``architecture``, ``encoder_name``, ``class_names``.
    """

    path: Path
    weights: dict[str, torch.Tensor]
    config: dict[str, Any]
    geoai: dict[str, Any]

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.weights)


def read_checkpoint(path: Path) -> Checkpoint:
    if path.is_dir():
        found = [path / name for name in _FILES_IN_FOLDER if (path / name).is_file()]
        if not found:
            raise InputError(f"{path} holds none of {', '.join(_FILES_IN_FOLDER)}. Name the file.")
        path = found[0]
    content = _load(path)
    weights = content
    while isinstance(weights, dict) and (
        key := next((k for k in _WRAPPING_KEYS if isinstance(weights.get(k), dict)), None)
    ):
        weights = weights[key]
    if isinstance(weights, dict):
        weights = {str(k): v for k, v in weights.items() if isinstance(v, torch.Tensor)}
    if not isinstance(weights, dict) or not weights:
        raise InputError(f"{path} holds no state dictionary. Save model.state_dict() instead.")
    while prefix := next(
        (p for p in _WRAPPING_PREFIXES if all(name.startswith(p) for name in weights)), None
    ):
        weights = {name.removeprefix(prefix): tensor for name, tensor in weights.items()}
    return Checkpoint(path, weights, _json_beside(path, "config.json"), _geoai(path, content))


def _load(path: Path) -> Any:
    damaged = f"{path} is cut off, or is not a PyTorch file. Download or save it again."
    if not path.is_file():
        raise InputError(f"Cannot read the model {path}: No such file or directory.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        if not re.search("GLOBAL|TorchScript", str(error)):
            raise InputError(damaged) from None
        raise InputError(
            f"{path} holds Python code, which is never run. Export it to ONNX with the library "
            "that made it, such as yolo export format=onnx, or save its state_dict()."
        ) from None
    except (safetensors.SafetensorError, EOFError, OSError, LookupError, ValueError):
        raise InputError(damaged) from None


def _json_beside(path: Path, name: str) -> dict[str, Any]:
    document = read_json(path.with_name(name)) if path.with_name(name).is_file() else None
    return document if isinstance(document, dict) else {}


def _geoai(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    found = _json_beside(path, "class_info.json")
    if "model_name" in found:
        found["architecture"] = found["model_name"]
    summary = path.with_name("training_summary.txt")
    text = summary.read_text(encoding="utf-8", errors="replace") if summary.is_file() else ""
    for key, label in (("architecture", "Architecture"), ("encoder_name", "Encoder")):
        if line := re.search(rf"^{label}: *(\S+)", text, re.MULTILINE):
            found[key] = line[1]
        if isinstance(content.get(key), str):
            found[key] = content[key]
    return found
