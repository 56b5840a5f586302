"""Texture as ONNX nodes: local binary patterns, and the mean and spread around each pixel."""

from __future__ import annotations

import numpy as np

from .builder import Builder

_POINTS = 8
_RADII = (1, 3)
_NEAR, _FAR = 2, 7
#: How far from a pixel anything lies that changes its texture.
REACH = _FAR + max(_RADII)


def add_texture(graph: Builder, image: str, spreads: np.ndarray) -> str:
    """``spreads`` are the bands' deviations, by which each counts alike in the grey picture."""
    bands = len(spreads)
    grey = graph.add("Conv", image, graph.constant((1 / spreads / bands).reshape(1, -1, 1, 1)))
    means = graph.blur(image, bands, np.ones(2 * _NEAR + 1))
    smooth = graph.blur(grey, 1, np.ones(2 * _NEAR + 1))
    contrast = graph.add("Abs", graph.add("Sub", grey, smooth))
    local = [image, contrast, *(add_patterns(graph, grey, radius) for radius in _RADII)]
    count = sum(depths(bands)[1:])
    around = graph.blur(graph.add("Concat", *local, axis=1), count, np.ones(2 * _FAR + 1))
    return graph.add("Concat", image, means, around, axis=1)


def add_patterns(graph: Builder, grey: str, radius: int) -> str:
    """A map of ones for each uniform, rotation-invariant pattern, after Ojala et al. (2002)."""
    angles = 2 * np.pi * np.arange(_POINTS) / _POINTS
    places = np.round(radius * np.array([-np.sin(angles), np.cos(angles)]), 5)
    down, across = (1 - np.abs(places[..., None] - np.arange(-radius, radius + 1))).clip(0)
    kernels = (down[:, :, None] * across[:, None, :])[:, None]
    kernels[:, 0, radius, radius] -= 1
    rises = graph.add("Conv", graph.mirror(grey, radius), graph.constant(kernels))
    # A neighbour of the same value must count alike, however the sum is rounded.
    bits = graph.as_float(graph.add("Greater", rises, graph.constant(-1e-4)))
    turned = graph.add("Gather", bits, graph.integers(*range(1, _POINTS), 0), axis=1)
    changes = graph.add("Abs", graph.add("Sub", bits, turned))
    ones, flips = (graph.add("ReduceSum", each, graph.integers(1)) for each in (bits, changes))
    uneven = graph.add("Greater", flips, graph.constant(2))
    codes = graph.add("Where", uneven, graph.constant(_POINTS + 1), ones)
    every = graph.constant(np.arange(_POINTS + 2).reshape(1, -1, 1, 1))
    return graph.as_float(graph.add("Equal", codes, every))


def depths(bands: int) -> list[int]:
    """Of what ``add_texture`` adds to the bands: two means, and the contrast with the patterns."""
    return [bands, bands, 1 + len(_RADII) * (_POINTS + 2)]
