"""Small image segments as ONNX nodes: the basins into which rain on the gradient would run."""

from __future__ import annotations

import math

import numpy as np

from .builder import Builder

_SMOOTHING = 1.2
#: Each round doubles how far a drop has run.
_ROUNDS = 4
#: Basins are seldom half as wide as this.
REACH = 32


def average_over_basins(
    graph: Builder, rows: str, depth: int, image: str, spreads: np.ndarray, side: int
) -> str:
    """Give each of a square image's ``rows``, one for each pixel, the mean over its basin."""
    basins = graph.reshape(add_basins(graph, image, spreads, side), -1, 1)

    def totals(values: str, width: int) -> str:
        zeros = graph.add("ConstantOfShape", graph.integers(side * side, width))
        summed = graph.add("ScatterND", zeros, basins, values, reduction="add")
        return graph.add("GatherND", summed, basins)

    ones = graph.add("Expand", graph.constant(1), graph.integers(side * side, 1))
    return graph.add("Div", totals(rows, depth), totals(ones, 1))


def add_basins(graph: Builder, image: str, spreads: np.ndarray, side: int) -> str:
    """For each pixel, the index of the one at the bottom of its basin."""
    bands, slope = len(spreads), np.outer([1, 2, 1], [-1, 0, 1])
    kernels = np.concatenate([np.array([slope, slope.T]) / spread for spread in spreads])[:, None]
    slopes = graph.add("Conv", graph.mirror(image, 1), graph.constant(kernels), group=bands)
    steepness = graph.add("ReduceL2", slopes, axes=[1])
    offsets = np.arange(-math.ceil(2.5 * _SMOOTHING), math.ceil(2.5 * _SMOOTHING) + 1)
    depths = graph.add("Neg", graph.blur(steepness, 1, np.exp(-((offsets / _SMOOTHING) ** 2) / 2)))
    _, lowest = graph.with_indexes("MaxPool", depths, kernel_shape=[3, 3], pads=[1] * 4)
    downhill = graph.reshape(lowest, side * side)
    for _ in range(_ROUNDS):
        downhill = graph.add("Gather", downhill, downhill)
    return downhill
