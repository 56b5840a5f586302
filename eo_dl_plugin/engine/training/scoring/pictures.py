"""Scores a classifier."""

from __future__ import annotations

import math

import numpy as np

from ...assessment.confusion import mean, ratio
from ...imagery.filling import resize
from ..material.material import Material
from ..material.plates import Plate
from .runner import Runner
from .scores import MOST_EXAMPLES, Scores, as_picture

_BATCH_PIXELS = 1 << 18


def score_pictures(runner: Runner, material: Material, part: int, most_pixels: float) -> Scores:
    card, plates, area = material.card, material.plates_of(part), math.prod(runner.card.window)
    plates = plates[:: math.ceil(len(plates) * area / most_pixels)]
    size, batch = len(card.classes), max(_BATCH_PIXELS // area, 1)

    def read(plate: Plate) -> np.ndarray:
        return resize(np.moveaxis(material.plates.pixels(plate), 2, 0), runner.card.window)

    batches = (list(map(read, plates[n : n + batch])) for n in range(0, len(plates), batch))
    answers = np.concatenate([runner.scores(np.array(each)) for each in batches])
    true, found = np.zeros((2, len(plates), size + 1), bool)  # with one for any other class
    for row, plate in zip(true, plates, strict=True):
        row[material.plates.tags(plate)] = True
    chosen = answers >= 0.5 if card.multi_label else np.eye(len(answers.T))[answers.argmax(1)]
    rows, labels = np.nonzero(chosen)
    found[rows, runner.kinds[labels]] = True
    right = (true == found).all(1)
    hits, given, wanted = ((each.sum(0))[:-1] for each in (true & found, found, true))
    by_class = {
        "F1": ratio(2 * hits, given + wanted),
        "Precision": ratio(hits, given),
        "Recall": ratio(hits, wanted),
    }
    figures = {"Overall accuracy": float(right.mean()), "Mean F1": mean(by_class["F1"])}
    matrix = None if card.multi_label else (found.T.astype(int) @ true)[:-1, :-1]

    def example(row: int) -> tuple[str, np.ndarray]:
        said, meant = (
            ", ".join(card.classes[n].name for n in np.flatnonzero(each[row, :-1])) or "nothing"
            for each in (found, true)
        )
        caption = said if right[row] else f"{meant}, taken for {said}"
        return caption, as_picture(resize(read(plates[row]), (140, 140)), card)

    shown = (np.flatnonzero(each) for each in (right, ~right))
    examples = [example(n) for each in shown for n in each[:: len(each) // MOST_EXAMPLES + 1]]
    return Scores(figures, by_class, wanted, "pictures", matrix, examples=examples)
