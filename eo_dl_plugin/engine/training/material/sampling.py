"""Draws training samples: balanced among the classes, and turned, scaled and recoloured."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from affine import Affine
from rasterio.windows import Window

from ...imagery.bands import RGB
from ...imagery.grid import apply_affine, overlap
from ...imagery.painting import paint
from ...inference.objects.finder import padding_color
from ...models.card import Card
from .holding_out import TRAIN
from .material import Material
from .plates import NODATA, UNKNOWN
from .things import Things

#: Rare classes come up more often than they occur. A sample of objects holds several anyway.
_BALANCING_POWERS = {"detect": 0.7, "segment": 0.5, "classify": 0.5}
#: An object is known by its shape, and a scene as much by its colour and its grain.
_LEEWAYS = {"detect": 2, "segment": 1, "classify": 0.5}


@dataclass(frozen=True)
class Strength:
    """``scale`` is the largest factor, and ``color`` is in deviations of the imagery's values."""

    turns: bool
    scale: float
    color: float
    #: How often a sample is made grey, and how often blurred.
    faults: float = 0


STRENGTHS = {
    "none": Strength(False, 1, 0),
    "normal": Strength(True, 1.25, 0.25),
    "strong": Strength(True, 1.3, 0.4, 0.15),
}


@dataclass
class Sample:
    """``pixels`` are rows x columns x bands, scaled for the network."""

    pixels: np.ndarray
    ground: np.ndarray | None
    things: Things | None
    tags: list[int]


def unscaled(samples: list[Sample], card: Card) -> np.ndarray:
    """A batch in the units that a model's file is given."""
    pixels = np.moveaxis(np.array([each.pixels for each in samples]) * card.std + card.mean, 3, 1)
    if card.values == "8bit":
        return np.rint(pixels).clip(0, 255).astype(np.uint8, order="C")
    return pixels.astype(np.float32, order="C")


class Sampler:
    """Args:
    size: A sample's side, in the network's pixels.
    zoom: The network's pixels for each of the image's.
    stride: The network's pixels for each of a sample's ``ground``.
    upright: Classes whose boxes would swell if turned by anything but right angles.
    """

    def __init__(
        self,
        material: Material,
        strength: Strength,
        size: int,
        zoom: float,
        stride: int = 1,
        upright: tuple[int, ...] = (),
    ) -> None:
        self._material, self._strength, self._upright = material, strength, upright
        self._size, self._zoom, self._stride = size, zoom, stride
        card, self._cells = material.card, np.flatnonzero(material.parts == TRAIN)
        self._mean, self._std = np.array(card.mean, np.float32), np.array(card.std, np.float32)
        self._usual = (np.array(card.band_means, np.float32) - self._mean) / self._std
        self._spread = np.array(card.band_stds, np.float32) / self._std
        table = material.cells.amounts[self._cells].tocsc()
        self._holders = np.split(table.indices, table.indptr[1:-1])
        self._totals = [np.cumsum(each) for each in np.split(table.data, table.indptr[1:-1])]
        self._odds = np.cumsum(table.sum(0) ** _BALANCING_POWERS[card.task])
        self._areas = np.cumsum(material.cells.labelled[self._cells, 2:].prod(1, float))
        self._leeway = _LEEWAYS[card.task]
        # The share of samples that are drawn anywhere, and not for a class.
        empty = (np.diff(table.tocsr().indptr) == 0).mean()
        self._anywhere = 0.05 + 0.25 * empty**2 if card.task == "detect" else empty

    def draw(self, random: np.random.Generator) -> Sample:
        kind = None if random.random() < self._anywhere else _pick(self._odds, random)
        if kind is None:
            cell = self._cells[_pick(self._areas, random)]
        else:
            cell = self._cells[self._holders[kind][_pick(self._totals[kind], random)]]
        number, plates = self._material.cells.plates[cell], self._material.plates
        plate = plates.all[number]
        if plate.ground is None:
            pixels = self._warp(plates.pixels(plate), self._frame_picture(plate.shape, random))
            return Sample(self._recolor(pixels, random), None, None, plates.tags(plate))
        things = plates.things(plate) if plate.things else None
        anchor = self._anchor(cell, kind, things, random)
        free = things is None or not np.isin(things.kinds, self._upright).any()
        place = self._frame(anchor, plate.shape, free, random)
        return self._cut(number, place, things, random)

    def _anchor(
        self, cell: int, kind: int | None, things: Things | None, random: np.random.Generator
    ) -> np.ndarray:
        """A point of the class in a cell, or else any of its labelled ground."""
        material, window = self._material, self._material.cells.window(cell)
        corner = np.array([window.col_off, window.row_off])
        if things is not None and kind is not None:
            points = things.boxes[things.kinds == kind, :2] - corner
            inside = ((points >= 0) & (points < (window.width, window.height))).all(1)
            return corner + random.choice(points[inside])
        ground = material.plates.ground(material.plates.all[material.cells.plates[cell]], window)
        spot = random.choice(np.flatnonzero(ground >= 0 if kind is None else ground == kind))
        return corner + divmod(spot, window.width)[::-1]

    def _turn(self, random: np.random.Generator, freely: float) -> Affine:
        if not self._strength.turns:
            return Affine.identity()
        angle = random.uniform(0, 360) if random.random() < freely else 90 * int(random.integers(4))
        return Affine.rotation(angle) @ Affine.scale(random.choice([-1, 1]), 1)

    def _frame(
        self, anchor: np.ndarray, shape: tuple[int, int], free: bool, random: np.random.Generator
    ) -> Affine:
        """From a sample's pixels to the plate's. It stays on the plate as far as it can."""
        # Objects bear more enlarging than shrinking, which would lose the small ones.
        power = random.uniform(-1.5 if self._material.card.task == "detect" else -1, 1)
        scale = self._strength.scale ** (self._leeway * power) / self._zoom
        turn, half = self._turn(random, 0.6 * free), self._size / 2
        reach = half * scale * (abs(turn.a) + abs(turn.b))
        ends = np.sort([(reach, reach), np.array(shape[::-1]) - reach], axis=0)
        centre = (anchor + random.uniform(-0.7, 0.7, 2) * half * scale).clip(*ends)
        return (
            Affine.translation(*centre)
            @ turn
            @ Affine.scale(scale)
            @ Affine.translation(-half, -half)
        )

    def _frame_picture(self, shape: tuple[int, int], random: np.random.Generator) -> Affine:
        """Half of the pictures are not resampled, since they never are when the model is run."""
        plain = not self._strength.turns or random.random() < 0.5
        scale = 1 if plain else self._strength.scale ** random.uniform(-1, 0.5)
        shift = random.integers(-1, 2, 2) * random.integers(shape[0] // 8 + 1) * (not plain)
        return (
            Affine.translation(*(shape[0] / 2 + shift))
            @ self._turn(random, 0 if plain else 0.5)
            @ Affine.scale(scale / self._zoom)
            @ Affine.translation(-self._size / 2, -self._size / 2)
        )

    def _cut(
        self, number: int, place: Affine, things: Things | None, random: np.random.Generator
    ) -> Sample:
        material, plate = self._material, self._material.plates.all[number]
        corners = np.array([place @ (x, y) for x in (0, self._size) for y in (0, self._size)])
        (left, top), (right, bottom) = corners.min(0).astype(int), corners.max(0).astype(int)
        around = Window(left - 2, top - 2, right - left + 4, bottom - top + 4)
        window = overlap(around, plate.grid.window) or plate.grid.window
        pixels = material.plates.pixels(plate, window)
        ground = material.plates.ground(plate, window).copy()
        # Ground that is set aside is not even seen.
        hidden, blank = material.cover(number, window, TRAIN, True), padding_color(material.card)
        if hidden.any():
            pixels[hidden], ground[hidden] = blank, NODATA
        shift = Affine.translation(-window.col_off, -window.row_off)
        coarse = shift @ place @ Affine.scale(self._stride)
        mirrored = things is None  # A mirror would copy objects, but not their labels.
        kinds = _warp(ground, coarse, self._size // self._stride, None if mirrored else [NODATA])
        if things is not None:
            elsewhere = things.moved(shift).centred_on(ground < 0)
            things = replace(things, vague=things.vague | elsewhere).moved(~place)
            things = _teachable(things.cut_to(self._size), kinds, self._stride)
        pixels = self._warp(pixels, shift @ place, None if mirrored else blank)
        return Sample(self._recolor(pixels, random), kinds, things, [])

    def _warp(
        self, pixels: np.ndarray, place: Affine, blank: np.ndarray | None = None
    ) -> np.ndarray:
        """Shrinks by averaging, as the model itself will."""
        factor, parts = max(round(1 / self._zoom), 1), []
        for first in range(0, pixels.shape[2], 4):  # the most bands that OpenCV always takes
            bands = np.ascontiguousarray(pixels[..., first : first + 4])
            fill = None if blank is None else blank[first : first + 4].tolist()
            fine = _warp(bands, place @ Affine.scale(1 / factor), self._size * factor, fill)
            part = cv2.resize(fine, (self._size,) * 2, interpolation=cv2.INTER_AREA)
            parts.append(np.atleast_3d(part))
        return np.concatenate(parts, 2, dtype=np.float32)

    def _recolor(self, pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        card, (color, faults) = self._material.card, (self._strength.color, self._strength.faults)
        if card.clip:
            pixels = pixels.clip(*np.array(card.clip, np.float32).T)
        color *= self._leeway if card.values == "8bit" else 0.5  # Measured values mean more.
        bands = len(card.bands)
        gain = np.exp(color * (random.uniform(-1, 1) + random.uniform(-0.2, 0.2, bands)))
        shift = color * (random.uniform(-1.2, 1.2) + random.uniform(-0.3, 0.3, bands))
        shift = self._usual + shift * self._spread - gain * (self._usual + self._mean / self._std)
        if card.bands == RGB and color:
            vividness = 0 if random.random() < faults else np.exp(color * random.uniform(-1, 1))
            pixels = cv2.transform(pixels, vividness * np.eye(3) + (1 - vividness) / 3)
        if random.random() < faults and bands <= 4:
            pixels = np.atleast_3d(cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.3, 1)))
        # Tiled, so that NumPy works on whole rows and not on a pixel's few bands.
        rows = pixels.reshape(self._size, -1)
        rows *= np.tile((gain / self._std).astype(np.float32), self._size)
        rows += np.tile(shift.astype(np.float32), self._size)
        return rows.reshape(pixels.shape)


def _teachable(things: Things, ground: np.ndarray, stride: int) -> Things:
    """The objects that are sure. The ground under any other becomes unknown."""
    if things.vague.any():
        shapes = apply_affine(Affine.scale(1 / stride), things.shapes[things.vague])
        ground[paint(shapes, np.zeros(len(shapes)), Window(0, 0, *ground.shape)) == 0] = UNKNOWN
    return things.take(~things.vague)


def _warp(values: np.ndarray, place: Affine, side: int, fill: list | None) -> np.ndarray:
    # OpenCV puts a pixel's centre on whole numbers.
    matrix = Affine.translation(-0.5, -0.5) @ place @ Affine.translation(0.5, 0.5)
    method = cv2.INTER_NEAREST if values.dtype == np.int16 else cv2.INTER_LINEAR
    return cv2.warpAffine(
        values,
        np.reshape(matrix[:6], (2, 3)),
        (side, side),
        flags=method | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT if fill is None else cv2.BORDER_CONSTANT,
        borderValue=fill or [0],
    )


def _pick(totals: np.ndarray, random: np.random.Generator) -> int:
    """An index, by the running totals of the weights."""
    return int(np.searchsorted(totals, random.random() * totals[-1], "right"))
