"""Finds the range that each convolution's input should be rounded to."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from ..models.card import Card
from ..network.editing import Editor
from ..network.ends import add_scaling
from ..runtimes import REFERENCE
from .layers import Range, convolutions, partial_sums, with_outputs

_SAMPLED_VALUES = 300_000
_SHRINKINGS = np.geomspace(0.15, 1, 14)


def calibrate(
    model: onnx.ModelProto, card: Card, pictures: Sequence[np.ndarray]
) -> dict[str, Range]:
    layers = convolutions(model.graph)
    inputs = (node.input[0] for node in layers)
    names = list(dict.fromkeys([*inputs, *partial_sums(model.graph, layers)]))
    model = copy.deepcopy(model)
    add_scaling(model, card, list(pictures[0].shape))
    with_outputs(model, names)
    editor = Editor(model, "calibration")
    editor.nodes = list(model.graph.node)
    editor.commit()
    run = REFERENCE.load(model.SerializeToString, "fp32", 1, Path())
    random, count = np.random.default_rng(0), _SAMPLED_VALUES // len(pictures)
    samples: dict[str, list[np.ndarray]] = {name: [] for name in names}
    means: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for picture in pictures:
        for name, values in zip(names, run(picture), strict=True):
            samples[name].append(values.ravel()[random.integers(values.size, size=count)])
            means[name].append(values.reshape(*values.shape[:2], -1).mean((0, 2)))
    return {
        name: Range(*_best_limits(np.concatenate(samples[name])), np.mean(means[name], 0))
        for name in names
    }


def _best_limits(values: np.ndarray) -> tuple[float, float]:
    """Those with the least squared error. Clipping a few outliers makes all other steps finer."""
    low, high = min(values.min(), 0), max(values.max(), 1e-6)

    def error(share: float) -> float:
        limits = np.array([max(low, -share * max(high, -low)), share * high], np.float32)
        clipped = np.mean((values - values.clip(*limits)) ** 2)
        # Large values are the ones that decide, so a clipped one counts for more.
        return float(4 * clipped + np.mean(values != 0) * (np.ptp(limits) / 255) ** 2 / 12)

    share = min(_SHRINKINGS, key=error)
    return float(max(low, -share * max(high, -low))), float(share * high)
