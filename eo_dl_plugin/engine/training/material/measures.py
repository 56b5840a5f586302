"""What the labelled ground says about the model that would suit it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...imagery.bands import RGB
from ...models.card import Card
from ...models.decoders.layout import IMAGENET
from .plates import Plate, Plates

_SAMPLED_PLATES = 200
_SAMPLED_PIXELS = 1000


@dataclass(frozen=True)
class Sizes:
    """In pixels: across the finer things, and along the longer ones.

    Attributes:
        upright: The classes that only ever have upright boxes.
    """

    fine: float
    long: float
    upright: tuple[int, ...] = ()


def with_statistics(card: Card, plates: Plates, chosen: Sequence[Plate]) -> Card:
    """A base model keeps its scaling."""
    columns = []
    for plate in _some(chosen):
        pixels = plates.pixels(plate).reshape(-1, len(card.bands))
        known = (
            np.flatnonzero(plates.ground(plate) >= 0) if plate.ground else np.arange(len(pixels))
        )
        columns.append(pixels[known[:: len(known) // _SAMPLED_PIXELS | 1]].astype(float))
    values = np.concatenate(columns)
    # Radar and hot pixels have values so far out that they would set the scale.
    low, high = np.percentile(values, (0.5, 99.5), axis=0)
    reach = 2 * np.where(high > low, high - low, np.maximum(np.ptp(values, axis=0), 1))
    values = values.clip(low - reach, high + reach)
    means, stds = _rounded(values.mean(0)), _rounded(values.std(0))
    card = replace(card, band_means=means, band_stds=stds)
    if card.std:
        return card
    if card.values == "8bit" and card.bands == RGB:
        return replace(card, **IMAGENET)
    clip = tuple(zip(_rounded(low - reach), _rounded(high + reach), strict=True))
    spread = tuple(std or 1.0 for std in stds)
    return replace(card, mean=means, std=spread, clip=None if card.values == "8bit" else clip)


def region_sizes(plates: Plates, chosen: Sequence[Plate], classes: int) -> Sizes:
    """Four times area over perimeter is a square's side, or twice the width of a road."""
    area, edge = np.zeros(classes), np.ones(classes)
    for plate in _some(chosen):
        ground = plates.ground(plate)
        area += np.bincount(ground[ground >= 0], minlength=classes)
        for one, other in ((ground[1:], ground[:-1]), (ground[:, 1:], ground[:, :-1])):
            sides = np.concatenate([one[one != other], other[one != other]])
            edge += np.bincount(sides[sides >= 0], minlength=classes)
    sizes = (4 * area / edge)[area > 0]
    return Sizes(sizes.min(), sizes.min())


def object_sizes(plates: Plates, chosen: Sequence[Plate], classes: int) -> Sizes:
    counts, leaning, sides = np.zeros(classes), np.zeros(classes), [np.ones((0, 2))]
    for plate in chosen:
        things = plates.things(plate)
        things = things.take(~things.vague)
        counts += np.bincount(things.kinds, minlength=classes)
        leaning += np.bincount(things.kinds[things.leaning], minlength=classes)
        sides.append(things.boxes[:: len(things) // 20 | 1, 2:4].astype(np.float32))
    width, height = np.concatenate(sides).T
    return Sizes(
        float(np.percentile(np.sqrt(width * height), 20)),
        float(np.percentile(np.maximum(width, height), 97)),
        tuple(np.flatnonzero(leaning <= 0.02 * counts).tolist()),
    )


def _some(plates: Sequence[Plate]) -> Sequence[Plate]:
    return plates[:: len(plates) // _SAMPLED_PLATES + 1]


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.7g}") for value in values)
