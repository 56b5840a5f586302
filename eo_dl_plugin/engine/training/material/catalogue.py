"""One list of classes for everything that a model is trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....tools import InputError
from ...answers.legend import ANY, MAX_CODES, Label, listed
from ...classes import BACKGROUND, MapClass
from ..labels import number_classes
from .plates import NODATA, UNKNOWN

NOTHING = Label(None, BACKGROUND)
#: What an 8-bit mask has for no label, unless it is the only value beside 0.
BRIGHT = Label(255, "\0")


class Catalogue:
    """Gives each label a kind as it is met, and settles what they mean once all are known."""

    def __init__(self) -> None:
        self._kinds: dict[Label, int] = {}
        #: The kinds that came from masks, where 0 may stand for the background.
        self.from_masks: set[int] = set()

    def kind(self, label: Label) -> int:
        if label not in self._kinds and len(self._kinds) > MAX_CODES:
            raise InputError(
                f"The labels have over {MAX_CODES} classes. Check CLASS_FIELD, and that masks hold "
                "classes and are not saved as JPEG."
            )
        return self._kinds.setdefault(label, len(self._kinds))

    def __len__(self) -> int:
        return len(self._kinds)

    def settle(
        self, used: set[int], wanted: Sequence[str] | None, base: Sequence[MapClass], task: str
    ) -> tuple[list[MapClass], np.ndarray]:
        """The classes, and for each kind its index in them.

        That is ``UNKNOWN`` for what teaches nothing, and ``NODATA`` for an object that is dropped.
        """
        labels = {kind: label for label, kind in self._kinds.items() if kind in used}
        labels = self._without_void(labels)
        dropped = set(labels)
        if task == "detect" or sum("=" not in entry for entry in wanted or ()) < len(labels):
            labels = self._with_background(labels, task)
        labels = _named(labels, wanted, base, task)
        if task == "detect":
            labels = {kind: label for kind, label in labels.items() if label.key != BACKGROUND}
        classes, places = number_classes(list(labels.values()), background=False)
        kinds = np.full(len(self), UNKNOWN)
        kinds[list(dropped)] = NODATA
        kinds[list(labels)] = places
        colors = {Label.parse(item.name).key: item.color for item in base}
        return [
            replace(item, color=colors.get(Label.parse(item.name).key, item.color))
            for item in classes
        ], kinds

    def _without_void(self, labels: dict[int, Label]) -> dict[int, Label]:
        others = [label for k, label in labels.items() if k in self.from_masks and label != BRIGHT]
        if all(label.id == 0 for label in others):
            return {kind: Label(1) if label == BRIGHT else label for kind, label in labels.items()}
        return {kind: label for kind, label in labels.items() if label != BRIGHT}

    def _with_background(self, labels: dict[int, Label], task: str) -> dict[int, Label]:
        binary = len({label.id for kind, label in labels.items() if kind in self.from_masks}) <= 2
        zeros = {kind for kind in self.from_masks if labels.get(kind) == Label(0)}
        if binary or task == "detect":
            return labels | dict.fromkeys(zeros, Label(0, BACKGROUND))
        return labels


def same_classes(theirs: Sequence[MapClass], ours: Sequence[MapClass]) -> np.ndarray:
    """For each of a model's classes, its index among ours, or -1.

    Where each side has one class beside the background, that is one thing under two names.
    """
    sides = theirs, ours
    single = all(sum(not item.is_background for item in side) == 1 for side in sides)
    first, second = (
        [str(item.is_background) if single else Label.parse(item.name).key for item in side]
        for side in sides
    )
    return np.array([second.index(key) if key in second else -1 for key in first])


def _named(
    labels: dict[int, Label], wanted: Sequence[str] | None, base: Sequence[MapClass], task: str
) -> dict[int, Label]:
    """As ``CLASSES`` names, joins and picks them, and with the base model's names and ids."""
    if wanted:
        labels = _chosen(labels, wanted, task)
    by_id = {item.id: Label(item.id, Label.parse(item.name).name) for item in base}
    by_key = {label.key: label for label in by_id.values()}
    if len(things := [label for key, label in by_key.items() if key != BACKGROUND]) == 1:
        by_key[ANY.key] = things[0]  # Labels with no class field are of the model's one class.
    return {
        kind: by_key.get(label.key, label) if label.name else by_id.get(label.id or 0, label)
        for kind, label in labels.items()
    }


def _chosen(labels: dict[int, Label], wanted: Sequence[str], task: str) -> dict[int, Label]:
    """An entry is a class, ``new=old+old``, or the name for the next class that has none."""
    chosen: dict[int, Label] = {}
    bare = sorted({own.id for own in labels.values() if not own.name and own.id is not None})
    plain = [entry for entry in wanted if "=" not in entry and not _matching(labels, entry)]
    # Names for 0, 1, 2 and so on may include some that the labels lack.
    by_place = len(plain) > len(bare) or {*bare} == {*range(len(wanted))}
    numbers = dict(zip(plain, map(wanted.index, plain) if by_place else bare, strict=False))
    for entry in wanted:
        name, _, sources = entry.partition("=")
        if entry in plain and bare:
            rows = [kind for kind, label in labels.items() if label == Label(numbers[entry])]
        else:
            rows = [kind for old in (sources or name).split("+") for kind in _matching(labels, old)]
            if not rows:
                raise InputError(
                    f"CLASSES names {entry}, but the labels have only "
                    f"{listed(list(dict.fromkeys(labels.values())))}."
                )
        ids = [own for kind in rows if (own := labels[kind].id) is not None]
        chosen |= dict.fromkeys(rows, Label(min(ids, default=None), Label.parse(name).name))
    nothing = next((label for label in labels.values() if label.key == BACKGROUND), None)
    if nothing and task == "segment":
        nothing = next((own for own in chosen.values() if own.key == BACKGROUND), nothing)
        return dict.fromkeys(labels, nothing) | chosen
    return chosen


def _matching(labels: dict[int, Label], text: str) -> list[int]:
    asked = Label.parse(text)
    return [
        kind
        for kind, label in labels.items()
        if (label.key == asked.key if asked.name else label.id == asked.id)
    ]
