"""A model file, opened: its card, its graph in one standard form, and its decoder."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from ...tools import InputError
from ...tools.ready import CARD_KEY, model_path, ready_models
from .card import Card, card_fields
from .decoders import LAYOUTS
from .descriptions.metadata import third_party_statements
from .descriptions.sidecars import sidecar_path, statements_beside
from .descriptions.statement import Statement, parse_json
from .detections import Detections
from .draft import Draft
from .normalise import ImageInput, UnusableError
from .onnx_file import Tensor, fed_inputs, load_onnx
from .recognise import UnknownLayoutError, recognise

_TOOLS = {
    "segment": ("gives every pixel a class", "segment", "Map classes"),
    "detect": ("finds objects", "detect", "Find objects"),
    "classify": ("labels whole pictures", "classify", "Label scenes or features"),
    "regress": ("predicts a value for every pixel", "predict", "Predict values"),
    "superresolve": ("sharpens images", "predict", "Predict values or sharpen an image"),
}


@dataclass(frozen=True)
class Model:
    """An opened model.

    Attributes:
        read: Where the card's fields came from.
        assumed: What nothing stated.
        notes: Where the metadata contradicts the graph.
        assumed_fields: The card's fields that were guessed, or that follow from a guess.
        files: Those that hold its graph and weights.
    """

    path: Path
    card: Card
    read: list[str]
    assumed: list[str]
    notes: list[str]
    assumed_fields: frozenset[str]
    _proto: onnx.ModelProto = field(repr=False)
    files: Sequence[Path] = ()

    def graph(self) -> onnx.ModelProto:
        """A fresh copy, with one float32 [B, C, H, W] input that is already scaled.

        B is 1 unless the file's batch is dynamic. A map comes out as [B, C, h, w], in int32 if the
        file gives integers, and a classifier's scores as [B, C]. A detector keeps its outputs.
        """
        copy = onnx.ModelProto()
        copy.CopyFrom(self._proto)
        return copy

    def require(self, *tasks: str) -> None:
        if self.card.task not in tasks:
            does, tool, title = _TOOLS[self.card.task]
            raise InputError(
                f'{self.path.name} {does}, so run it with {tool} ("{title}"). If that is not what '
                f'it does, set "task" in {sidecar_path(self.path).name} beside it.'
            )

    def decode(
        self, outputs: list[np.ndarray], size: tuple[int, int], confidence: float
    ) -> Detections:
        """One window's objects, from its outputs in graph order for a batch of one."""
        card = self.card
        found = LAYOUTS[card.layout].decode(outputs, size, confidence)
        labels = found.labels.astype(np.intp)
        if labels.max(initial=0) >= len(card.classes):
            raise InputError(
                f"{self.path.name} found an object of class {labels.max()}, but has names only up "
                f'to {len(card.classes) - 1}. List all its "classes" in {sidecar_path(self.path)}.'
            )
        capped = card.max_objects is not None and len(found) >= card.max_objects
        real = np.isfinite(found.boxes).all(axis=1) & (found.boxes[:, 2:4] > 0).all(axis=1)
        real &= labels >= 0
        for label in np.unique(labels[real]):
            if card.classes[label].is_background:
                real &= labels != label
        found = replace(found, labels=labels, capped=capped).take(np.flatnonzero(real))
        upright = [label for label, item in enumerate(card.classes) if item.id in card.upright]
        return found.straightened(np.isin(found.labels, upright)) if upright else found


def open_model(name_or_path: str | os.PathLike[str]) -> Model:
    path = model_path(os.fspath(name_or_path))
    if not path.suffix and not path.exists():
        raise InputError(
            f"There is no model {path}. Give an ONNX file, or one of: {', '.join(ready_models())}."
        )
    proto, files = load_onnx(path)
    model = describe(path, proto, statements_beside(path, proto.graph.input[0].name))
    return replace(model, files=files)


def describe(path: Path, proto: onnx.ModelProto, overrides: Sequence[Statement]) -> Model:
    """Recognise a graph, which this edits. ``overrides`` outrank its own metadata."""
    draft = Draft([*_statements_inside(proto, path), *overrides])
    draft.fields.setdefault("name", path.stem)
    inputs = ", ".join(map(str, fed_inputs(proto.graph)))
    outputs = ", ".join(str(Tensor.of(value)) for value in proto.graph.output)
    shapes = f"It takes {inputs} and gives {outputs}."
    try:
        image = ImageInput.of(proto.graph)
        card = recognise(proto, image, draft)
    except UnusableError as error:
        message = f"Cannot use {path}: {error}. {shapes}"
        if isinstance(error, UnknownLayoutError):
            message += (
                f" If you know the layout, write it in {sidecar_path(path).name} beside the model, "
                'such as {"task": "detect", "layout": "yolo_v5", "classes": ["car"]}.'
            )
        raise InputError(message) from None
    read = [shapes, *draft.read]
    guesses = frozenset(draft.assumed_fields)
    return Model(path, card, read, draft.assumed, draft.notes, guesses, proto)


def _statements_inside(proto: onnx.ModelProto, path: Path) -> list[Statement]:
    properties = {each.key: each.value for each in proto.metadata_props}
    if CARD_KEY not in properties:
        return third_party_statements(properties, path.name)
    origin = f"the card in {path.name}"
    fields = card_fields(parse_json(properties[CARD_KEY], origin), origin)
    return [Statement("the model's card", fields)]


def write_card(proto: onnx.ModelProto, card: Card, leave_out: Collection[str] = ()) -> None:
    """Put a card in a graph's metadata, in place of any earlier one."""
    properties = {each.key: each.value for each in proto.metadata_props}
    onnx.helper.set_model_props(proto, properties | {CARD_KEY: card.to_json(leave_out)})
