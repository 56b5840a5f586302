"""One list of classes for two layers, each of which has its own names and numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...tools import InputError
from ..classes import BACKGROUND, name_key
from ..imagery.class_raster import ClassRaster
from ..job import Job
from ..vectors.layer import Layer
from .features import find_field, name_features

#: Codes start at 1 and fit in a byte, with 0 for no class.
MAX_CODES = 255
_NUMBER = re.compile(r"(?:class )?(-?\d{1,18})(?:\.0*)?")


class Label(NamedTuple):
    """A class as one layer knows it."""

    id: int | None
    name: str | None = None

    @staticmethod
    def parse(value: object) -> Label:
        text = str(value).strip()
        number = _NUMBER.fullmatch(text)
        return Label(int(number[1])) if number else Label(None, text)

    @property
    def text(self) -> str:
        return self.name or f"class {self.id}"

    @property
    def key(self) -> str:
        if not self.name:
            return str(self.id)
        return name_key(self.name).removesuffix("s")


#: The class of every feature of a layer that has no class field.
ANY = Label(None, "object")
_MASK_LABELS = {Label(1), Label(255)}


@dataclass(frozen=True)
class Side:
    """A layer's classes. ``rows`` holds each feature's index in ``labels``, or -1 for null."""

    labels: Sequence[Label]
    rows: np.ndarray | None = None

    @staticmethod
    def of_raster(raster: ClassRaster, scan: bool = False) -> Side:
        """Without ``scan``, the classes of a raster with no names are met as it is read."""
        ids = [item.id for item in raster.classes] if scan or raster.names else []
        return Side([Label(value, raster.names.get(value)) for value in ids])

    @staticmethod
    def of_field(layer: Layer, field: str | None) -> Side:
        if field is None:
            return Side([ANY] * bool(len(layer)), np.zeros(len(layer), int))
        values = np.ma.array(layer.fields[field]).tolist()
        first_rows: dict[str, int] = {}
        owners = np.array([first_rows.setdefault(str(v), n) for n, v in enumerate(values)], int)
        id_field = find_field(layer, None, ["class_id"], "") if field.lower() == "class" else None
        labels: list[Label] = []
        index = np.full(len(values), -1)
        for text, row in first_rows.items():
            if values[row] is None or values[row] != values[row] or not text.strip():
                continue
            label = Label.parse(text)
            if label.name and id_field:
                label = Label(Label.parse(layer.fields[id_field][row]).id, label.name)
            index[row] = len(labels)
            labels.append(label)
        return Side(labels, index[owners])

    @staticmethod
    def of_layer(
        layer: Layer, given: str | None, name: str, job: Job, usual: str = "class"
    ) -> Side:
        """Says which features have no class, for the caller to leave out."""
        field = find_field(layer, given, [usual, "class_id"], name)
        side = Side.of_field(layer, field)
        if len(layer) and not side.labels:
            raise InputError(f"The field {field} of {name} is empty. Fill it in, or name another.")
        if side.rows is not None and (side.rows < 0).any():
            which = name_features(layer, side.rows < 0)
            job.warn(f"{name} has no {field} at {which}. These are left out.")
        return side

    @property
    def is_mask(self) -> bool:
        """Whether it is a raster with no names, of zero and at most one other value."""
        others = [label for label in self.labels if label.id != 0]
        plain = all(Label.parse(label.text).name is None for label in self.labels)
        return self.rows is None and plain and len(others) <= 1 and bool(self.labels)


class Legend:
    """Gives each class of side 0 and side 1 a code, the same code where they are one class.

    Names match whatever their case, spacing or plural. A bare number is the class that has that
    id. ``labels[code - 1]`` is what to call a class.
    """

    def __init__(
        self, first: Side, second: Side, match: str = "auto", same: Sequence[str] | None = None
    ) -> None:
        self.labels: list[Label] = []
        self.sides = (first, second)
        self._by_id = match == "id"
        self._codes: dict[str, int] = {}
        self._joined: tuple[dict[str, Label], ...] = ({}, {})
        self._named: list[dict[int | None, Label]] = [
            {own.id: own for own in self._own_labels(side) if own.name and own.id is not None}
            for side in (0, 1)
        ]
        self._first = {label.key: label for label in reversed(self._own_labels(0))}
        for pair in same or ():
            self._join(*self._parse_pair(pair))
        self._join_masks()
        self._check_shared()

    def code(self, side: int, label: Label) -> int:
        shared = self._shared(side, label)
        if shared.key not in self._codes:
            if len(self.labels) == MAX_CODES:
                raise InputError(
                    f"There are more than {MAX_CODES} classes. Check that the raster or the field "
                    "holds classes, and not ids or measurements."
                )
            self.labels.append(self._first.get(shared.key, shared))
            self._codes[shared.key] = len(self.labels)
        return self._codes[shared.key]

    def codes(self, side: int, classes: Side | None = None) -> np.ndarray:
        """The code of each feature of a side, or of another of its fields."""
        classes = classes or self.sides[side]
        return np.array([*(self.code(side, label) for label in classes.labels), 0])[classes.rows]

    def text(self, code: int) -> str:
        return self.labels[code - 1].text

    def texts(self, codes: Any) -> np.ndarray:
        return np.array([None, *(label.text for label in self.labels)], object)[codes]

    def in_order(self, codes: Any) -> list[int]:
        """The different codes among these, by class id and then by name."""

        def place(code: int) -> tuple[bool, int, str]:
            label = self.labels[code - 1]
            return label.id is None, label.id or 0, label.key

        return sorted(set(np.unique(codes).tolist()) - {0}, key=place)

    def chosen(self, wanted: Sequence[str] | None) -> np.ndarray:
        """By code, whether a class is one of those wanted, or with none, is not the background."""
        keys = [self._shared(0, Label.parse(text)).key for text in wanted or ()]
        if not wanted:
            return np.array([False, *(label.key != BACKGROUND for label in self.labels)])
        return np.array([False, *(label.key in keys for label in self.labels)])

    def unknown(self, wanted: Sequence[str] | None) -> list[str]:
        """Those of the wanted classes that have not been met."""
        return [
            text
            for text in wanted or ()
            if self._shared(0, Label.parse(text)).key not in self._codes
        ]

    def background(self) -> int | None:
        """The code of side 0's background, if it has one."""
        first = self.sides[0]
        named = [label for label in first.labels if label.key == BACKGROUND]
        return self.code(0, named[0] if named else Label(0)) if named or first.is_mask else None

    def _own_labels(self, side: int) -> list[Label]:
        return [self._own(side, label) for label in self.sides[side].labels]

    def _own(self, side: int, label: Label) -> Label:
        if self._by_id and label.id is not None and side == 1:
            return Label(label.id)
        number = Label.parse(label.text)  # A model trained on numbered classes has such names.
        return number if number.name is None and (label.id is None or not self._by_id) else label

    def _shared(self, side: int, label: Label) -> Label:
        label = self._own(side, label)
        if label.name is None:
            label = self._named[side].get(label.id, label)
        if label.key in self._joined[side]:
            return self._joined[side][label.key]
        if label.name is None and (named := self._named[1 - side].get(label.id)):
            return self._joined[1 - side].get(named.key, named)
        return label

    def _parse_pair(self, pair: str) -> list[Label]:
        texts = pair.split("=")
        if len(texts) != 2 or not all(text.strip() for text in texts):
            raise InputError(f"SAME_CLASSES takes pairs such as car=vehicle, not {pair!r}.")
        labels = [Label.parse(text) for text in texts]
        for side in (0, 1):
            own = {label.key: label for label in self._own_labels(side)}
            labels[side] = self._named[side].get(labels[side].id) or own.get(
                labels[side].key, labels[side]
            )
        return labels

    def _join(self, first: Label, second: Label) -> None:
        joined = self._joined[1].get(second.key) or self._joined[0].get(first.key)
        name = second.name if second.name and second != ANY else first.name
        joined = joined or Label(first.id if first.id is not None else second.id, name)
        self._joined[0][first.key] = self._joined[1][second.key] = joined

    def _join_masks(self) -> None:
        """Programs write the one class of a mask as either 1 or 255."""
        first, second = (
            {self._shared(side, label) for label in classes.labels} - {Label(0)}
            for side, classes in enumerate(self.sides)
        )
        if not self._by_id and len(first) == len(second) == 1 and first | second == _MASK_LABELS:
            self._join(first.pop(), second.pop())

    def _check_shared(self) -> None:
        """Pair the one class of a mask or a plain layer with the other side's one, or refuse."""
        first, second = (
            {
                self._shared(side, label).key: self._own(side, label)
                for label in classes.labels
                if label.key != BACKGROUND and not (classes.is_mask and label.id == 0)
            }
            for side, classes in enumerate(self.sides)
        )
        if not first or not second or first.keys() & second.keys():
            return
        one, other = list(first.values()), list(second.values())
        plain = ANY in (*one, *other)
        if len(one) == len(other) == 1 and (plain or any(side.is_mask for side in self.sides)):
            self._join(one[0], other[0])
        elif any(label.name for label in (*one, *other)) and not self._by_id:
            remedy = "Name the class field, or pair" if plain else "Pair"
            raise InputError(
                f"The layers have no class in common: one has {listed(one)}, and the other "
                f"{'no class field' if other == [ANY] else listed(other)}. {remedy} classes in "
                f"SAME_CLASSES, as in {one[0].name or one[0].id}={other[0].name or other[0].id}."
            )


def listed(labels: Sequence[Label]) -> str:
    return ", ".join(label.text for label in labels[:8]) + ", ..." * (len(labels) > 8)


def raster_legend(first: ClassRaster, second: ClassRaster, match: str, same: Any) -> Legend:
    """Only a raster that may be a mask, to be paired with the other's class, is read through."""
    unnamed = match != "id" and not (first.names or second.names)
    masks = unnamed and {_first_label(first), _first_label(second)} == _MASK_LABELS
    sides = [
        Side.of_raster(one, scan=masks or 0 < len(other.names) <= 2)
        for one, other in ((first, second), (second, first))
    ]
    return Legend(sides[0], sides[1], match, same)


def _first_label(raster: ClassRaster) -> Label | None:
    """The highest class of the first block that has any but zero."""
    for window in raster.grid.blocks(1024):
        ids, valid = raster.read(window)
        if highest := int((ids * valid).max()):
            return Label(highest)
    return None


def object_legend(first: Side, second: Side, match: str, same: Any) -> Legend:
    """Classes do not count when the user says so, or when a layer has none."""
    if match == "none" or [ANY] in (first.labels, second.labels):
        first, second = (
            Side([ANY if label.key != BACKGROUND else label for label in side.labels], side.rows)
            for side in (first, second)
        )
    return Legend(first, second, match, same)


def one_sided(legend: Legend, first: Any, second: Any, names: tuple[str, str]) -> list[str]:
    """A sentence for each side that has classes which the other lacks, given their codes."""
    found = [legend.in_order(first), legend.in_order(second)]
    return [
        f"Only {names[side]} has {listed([legend.labels[code - 1] for code in alone])}. If the "
        "other layer has another name or number for it, pair them in SAME_CLASSES."
        for side in (0, 1)
        if found[1 - side] and (alone := [c for c in found[side] if c not in found[1 - side]])
    ]
