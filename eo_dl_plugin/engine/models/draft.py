"""A card in the making, with a record of where each part came from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..classes import BACKGROUND, MapClass
from .card import Fields, card_fields
from .descriptions.statement import Statement

# How many classes to number when neither names nor shapes tell.
_UNCOUNTED = 100


class Draft:
    """Starts from what is stated. Later statements outrank earlier ones, and shapes outrank all."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self.fields: Fields = {}
        self.layouts: tuple[str, ...] = ()
        self.raw_threshold: float | None = None
        self.read: list[str] = []
        self.assumed: list[str] = []
        self.assumed_fields: set[str] = set()
        self.notes: list[str] = []
        self._sources: dict[str, str] = {}
        output_classes: list[list[Any]] = []
        for statement in statements:
            stated = {
                key: value for key, value in statement.fields.items() if value not in ((), "")
            }
            self.fields |= stated
            self._sources |= dict.fromkeys(stated, statement.source)
            self.layouts = tuple(dict.fromkeys(statement.layouts + self.layouts))
            self.raw_threshold = statement.raw_threshold or self.raw_threshold
            self.notes += statement.notes
            output_classes = [] if "classes" in stated else output_classes
            output_classes = statement.output_classes or output_classes
        if 0 < (index := self.fields.get("output", 0)) < len(output_classes):
            self.fields |= card_fields({"classes": output_classes[index]}, self._sources["classes"])
        for source in dict.fromkeys(self._sources.values()):
            keys = [key for key, origin in self._sources.items() if origin == source]
            self.read.append(f"From {source}: {', '.join(keys)}.")

    def assume(self, sentence: str, **fields: Any) -> None:
        """Fill in fields, and say so, unless all of them are stated."""
        if not fields.keys() <= self.fields.keys():
            self.assumed_fields |= fields.keys() - self.fields.keys()
            self.fields.update(fields | self.fields)
            self.assumed.append(sentence)

    def settle(self, key: str, value: Any) -> None:
        """Set what the graph proves, and note it if something else was stated."""
        if (stated := self.fields.get(key, value)) != value:
            self.contradict(key, f"{key} {stated}", str(value))
        self.fields[key] = value

    def contradict(self, key: str, stated: str, found: str) -> None:
        source = self._sources.get(key, "the metadata")
        self.notes.append(
            f"{source[0].upper()}{source[1:]} gives {stated}, but the model's shapes show {found}, "
            "so the shapes are followed."
        )

    def count_classes(self, count: int | None, background: bool = False) -> None:
        """Make the classes as many as the graph has. With ``background``, the first is that."""
        classes = self.fields.get("classes", ())
        # Esri and others number their classes from 1, and leave the background's channel unnamed.
        from_one = len(classes) + 1 == count and min((c.id for c in classes), default=0) > 0
        if background or from_one:
            classes = _with_background(classes, count)
        if count is None:
            count = len(classes) if "classes" in self.fields else _UNCOUNTED
        self._fill(classes, count, "class", 0)

    def count_bands(self, count: int) -> None:
        """A model that predicts values names its output bands in place of classes."""
        self._fill(self.fields.get("classes", ()), count, "band", 1)

    def _fill(self, classes: tuple[MapClass, ...], count: int, noun: str, start: int) -> None:
        if named := len(self.fields.get("classes", ())):
            if len(classes) != count:
                self.contradict("classes", f"{named} {noun} name{'s' * (named > 1)}", str(count))
        else:
            self.assume(f"Each output {noun} is numbered, since nothing names it.", classes=())
        first = max((each.id for each in classes), default=-1) + 1
        numbers = range(first, first + count - len(classes))
        numbered = tuple(MapClass.named(n, f"{noun} {n + start}") for n in numbers)
        self.fields["classes"] = (classes + numbered)[:count]


def _with_background(classes: tuple[MapClass, ...], count: int | None) -> tuple[MapClass, ...]:
    background = MapClass.named(0, BACKGROUND)
    if classes[:1] == (MapClass.named(0),):  # the gap before names that start at 1
        return (background, *classes[1:])
    if len(classes) == count or (classes and classes[0].is_background):
        return classes
    # Ids that were only the names' places move up with them.
    step = any(each.id == 0 for each in classes)
    return (background, *(replace(each, id=each.id + step) for each in classes))
