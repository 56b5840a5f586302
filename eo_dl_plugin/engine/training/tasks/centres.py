"""Teaches our detector: a bell around each object's centre, and its box from the cells near it."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.decoders.centres import BOX_CHANNELS, encode_shapes
from ..material.sampling import Sample
from .task import Task

# A bell's deviation, as a share of the box's side and at least and at most in cells.
_BELL = 1 / 6.5
_BELL_LIMITS = (0.55, 3)
# Cells this high on a wider bell learn the box, so that a peak that is off the centre still has it.
_NEAR, _WIDENING = 0.3, 1.7


class Centres(Task):
    """For the ``upright`` classes a box is taken as it is. For any other, a box that was drawn
    upright is only an envelope, which the predicted box must fill."""

    def __init__(self, classes: int, stride: int, upright: tuple[int, ...]) -> None:
        self._classes, self._stride, self._upright = classes, stride, upright

    def targets(self, samples: list[Sample]) -> dict[str, Tensor]:
        known = np.array([sample.ground for sample in samples]) >= 0
        heat = np.zeros((len(samples), self._classes, *known.shape[1:]), np.float32)
        parts = [self._teach(n, each, heat[n], known[n]) for n, each in enumerate(samples)]
        places, boxes, weights, envelopes = map(np.concatenate, zip(*parts, strict=True))
        x, y, width, height, angle = boxes.T
        targets = {
            "heat": heat,
            "known": known[:, None],
            "places": places.T,
            "offsets": np.array([x - places[:, 2] - 0.5, y - places[:, 1] - 0.5], np.float32),
            "frames": np.array([width, height, np.cos(angle), np.sin(angle)], np.float32),
            "shapes": np.float32(encode_shapes(width, height, angle)),
            "weights": np.float32(weights),
            "envelopes": envelopes,
        }
        return {name: torch.from_numpy(values) for name, values in targets.items()}

    def _teach(
        self, number: int, sample: Sample, heat: np.ndarray, known: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Fills ``heat``. Returns the cells that learn a box, the boxes, and how they count."""
        things = sample.things
        assert things is not None  # nosec B101
        boxes = things.boxes / [*[self._stride] * 4, 1]
        boxes[:, 2:4] = boxes[:, 2:4].clip(0.25)
        x, y, width, height, angle = boxes.astype(np.float32).T[..., None, None]
        centres = np.arange(len(known), dtype=np.float32) + 0.5
        right, down = centres - x, centres[:, None] - y
        along = (right * np.cos(angle) + down * np.sin(angle)) / (width * _BELL).clip(*_BELL_LIMITS)
        across = (down * np.cos(angle) - right * np.sin(angle)) / (height * _BELL).clip(
            *_BELL_LIMITS
        )
        bells = np.exp(-np.minimum(along**2 + across**2, 40) / 2)
        # The cell that holds a centre reaches 1, however small the object.
        bells /= bells.max((1, 2), keepdims=True, initial=0.45)
        for kind in np.unique(things.kinds):
            heat[kind] = bells[things.kinds == kind].max(0)
        bells **= _WIDENING**-2
        highest = np.maximum(bells.max(0, initial=0), _NEAR)
        owners, rows, cols = np.nonzero((bells >= highest) & known)
        weights = bells[owners, rows, cols]
        weights /= np.bincount(owners, weights)[owners].clip(1)
        # Or a crowd of specks, whose sides are mostly rounding, would drown out the rest.
        weights *= boxes[owners, 2:4].prod(1) ** 0.25
        envelopes = things.upright & ~np.isin(things.kinds, self._upright)
        places = np.column_stack([np.full(len(rows), number), rows, cols])
        return places, boxes[owners], weights, envelopes[owners]

    def loss(self, network: nn.Module, images: Tensor, targets: dict[str, Tensor]) -> Tensor:
        output, heat, weights = network(images).float(), targets["heat"], targets["weights"]
        scores, known = output[:, :-BOX_CHANNELS], targets["known"]
        misses = functional.binary_cross_entropy_with_logits(scores, heat, reduction="none")
        misses = misses * (scores.sigmoid() - heat) ** 2 * known
        sample, row, col = targets["places"]
        found = output[sample, -BOX_CHANNELS:, row, col].T
        errors = _offset_errors(found[:2], targets) + torch.where(
            targets["envelopes"],
            _envelope_errors(found[2:], targets),
            _shape_errors(found[2:], targets["shapes"]),
        )
        heat_loss = misses.sum() / (heat * known).sum().clamp(min=len(images))
        return 4 * heat_loss + (errors * weights).sum() / weights.sum().clamp(min=1)


def _offset_errors(found: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Along each side of the box, as shares of that side."""
    (right, down), (width, height, cos, sin) = found - targets["offsets"], targets["frames"]
    along, across = right * cos + down * sin, down * cos - right * sin
    return 2 * (along.abs() / width.clamp(min=1) + across.abs() / height.clamp(min=1))


def _shape_errors(found: Tensor, wanted: Tensor) -> Tensor:
    errors = (found - wanted).abs()
    corners = torch.where(wanted[1:3].norm(dim=0) < 0.3, 1, 0.25)  # all that a square's angle has
    return 3 * errors[0] + errors[1:3].sum(0) + corners * errors[3:].sum(0)


def _envelope_errors(found: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """How far the envelope of the predicted box is from the label, in the label's axes."""
    width, height, cos, sin = targets["frames"]
    cos2, sin2 = cos**2 - sin**2, 2 * cos * sin
    along, across = found[1] * cos2 + found[2] * sin2, found[2] * cos2 - found[1] * sin2
    # The small term makes a box with no long side round, so that its envelope does not swell.
    long = (along**2 + across**2 + 0.01).sqrt()
    # Without this slack, noise in the angle would shrink boxes that really are upright.
    lean = (across.abs() / long - 0.1).clamp(min=0)
    even, uneven = long.clamp(max=4).cosh() + lean, long.clamp(max=4).sinh()
    side, stretch = found[0] - targets["shapes"][0], (width / height).log() / 2
    wide = side + (even + uneven * along / long).log() / 2 - stretch
    high = side + (even - uneven * along / long).log() / 2 + stretch
    # Nothing else tells the corners' angle, so it follows the long side's.
    corners = torch.stack([found[1] ** 2 - found[2] ** 2, 2 * found[1] * found[2]]) / long**2
    return 1.5 * (wide.abs() + high.abs()) + 0.1 * (found[3:] - corners.detach()).abs().sum(0)
