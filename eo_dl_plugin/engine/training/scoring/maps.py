"""Scores a segmenter."""

from __future__ import annotations

import numpy as np

from ...assessment.confusion import Confusion, mean
from ...imagery.filling import cut_mirrored
from ...imagery.grid import slices
from ...models.card import Card
from ..material.material import Material
from .runner import Runner
from .scores import MOST_EXAMPLES, Scores, as_picture
from .views import View, views

_EXAMPLE_SIDE = 300


def score_map(runner: Runner, material: Material, part: int, most_pixels: float) -> Scores:
    card, size = material.card, len(material.card.classes) + 1  # with one for any other class
    matrix, examples = np.zeros((size, size), np.int64), []
    for view in views(material, part, runner.rule, most_pixels):
        window = view.tile.window
        pixels = np.ascontiguousarray(cut_mirrored(view.pixels, view.window, window)[None])
        found = (runner.kinds % size)[runner.run(pixels)[0][0, 0][slices(view.window, window)]]
        scored = view.ground >= 0
        pairs = np.bincount(found[scored] * size + view.ground[scored], minlength=size**2)
        matrix += pairs.reshape(size, size)
        variety = np.sort(pairs.reshape(size, size).sum(0))[:-1].sum()
        examples.append((variety, _example(view, found, card)))
        examples = sorted(examples, key=lambda each: -each[0])[:MOST_EXAMPLES]
    confusion = Confusion(matrix)
    present = confusion.true[:-1] > 0
    figures = {"Mean IoU": mean(confusion.iou[:-1][present]), "Overall accuracy": confusion.overall}
    columns = {"IoU": confusion.iou, "Precision": confusion.users, "Recall": confusion.producers}
    return Scores(
        figures,
        {name: values[:-1] for name, values in columns.items()},
        confusion.true[:-1],
        "pixels",
        matrix[:-1, :-1],
        examples=[("Image, labels and model", picture) for _, picture in examples],
    )


def _example(view: View, found: np.ndarray, card: Card) -> np.ndarray:
    starts = (np.flatnonzero((view.ground >= 0).any(axis))[0] for axis in (1, 0))
    rows, cols = (slice(start, start + _EXAMPLE_SIDE) for start in starts)
    picture, truth = as_picture(view.pixels[:, rows, cols], card), view.ground[rows, cols]
    colors = np.array([*(item.rgba for item in card.classes), (0, 0, 0, 0)], np.float32)
    panels = [picture]
    for kinds in (truth.clip(-1), found[rows, cols]):
        tint, cover = colors[kinds, :3], colors[kinds, 3:] / 255 * 0.6
        tinted = np.where(truth[..., None] >= 0, picture * (1 - cover) + tint * cover, picture / 3)
        panels += [np.full((len(picture), 6, 3), 255), tinted]
    return np.hstack(panels).astype(np.uint8)
