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
            stated = {key: value for key, value in statement.fields.items() if value != ()}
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

    def count_classes(
        self, count: int | None, background: bool = False, noun: str = "class"
    ) -> None:
        """Make the classes as many as the graph has. With ``background``, the first is that."""
        classes = list(self.fields.get("classes", ()))
        named = len(classes)
        # Esri and others list only the classes from 1, and leave the background's channel unnamed.
        background |= (
            noun == "class"
            and named + 1 == count
            and all(each.id for each in classes)
            and named > 0
        )
        if background and classes and classes[0] == MapClass.named(0):
            classes[0] = MapClass.named(0, BACKGROUND)
        if background and not (classes and classes[0].is_background) and named != count:
            # The names start at label 1. Ids that were only their places move up with them.
            if any(each.id == 0 for each in classes):
                classes = [replace(each, id=each.id + 1) for each in classes]
            classes.insert(0, MapClass.named(0, BACKGROUND))
        if count is None:
            count = len(classes) if named else _UNCOUNTED
        if not named:
            self.assumed_fields.add("classes")
            self.assumed.append(f"Each output {noun} is numbered, since nothing names it.")
        elif len(classes) != count:
            self.contradict("classes", f"{named} {noun} name{'s' * (named > 1)}", str(count))
        first = max((each.id for each in classes), default=-1) + 1
        numbers = range(first, first + count - len(classes))
        classes += [MapClass.named(n, f"{noun} {n + (noun == 'band')}") for n in numbers]
        self.fields["classes"] = tuple(classes[:count])
