"""3 x 3 convolutions by Winograd's method, which takes about a quarter of the multiplications.

PyTorch has none for training on a CPU. Each step here is a matrix product, so the gradients follow
by themselves and are as cheap.
"""

from __future__ import annotations

from functools import cache, partial

import numpy as np
import torch
from torch import nn

#: Where the polynomials are evaluated. These keep the rounding error lowest.
_POINTS = (0, 1, -1, 2, -0.5, 0.5, -2)
# Beyond these, the transforms cost more than they save.
_LEAST_CHANNELS = 64
_LEAST_PIXELS_A_CHANNEL = 3
_LARGEST_SIDE = 96


def speed_up(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and min(layer.weight.shape[:2]) >= _LEAST_CHANNELS:
            form = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
            if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and layer.padding_mode == "zeros":
                if (
                    layer.training
                ):  # Stored as ``convolve`` reads it, which saves two copies a step.
                    stored = layer.weight.data.permute(2, 3, 1, 0).contiguous()
                    layer.weight.data = stored.permute(3, 2, 0, 1)
                layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


def _forward(layer: nn.Conv2d, values: torch.Tensor) -> torch.Tensor:
    batch, channels, height, width = values.shape
    enough = batch * height * width >= _LEAST_PIXELS_A_CHANNEL * channels
    if not (enough and 4 <= height == width <= _LARGEST_SIDE and layer.training):
        return nn.Conv2d.forward(layer, values)
    result = convolve(values, layer.weight)
    return result if layer.bias is None else result + layer.bias[:, None, None]


def convolve(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Square maps, padded by one pixel."""
    (batch, inputs, side, _), outputs = values.shape, len(weight)
    points, spread, kernel, collect = _transforms(side)
    tiles = len(spread) // points
    rows = _times(spread, values.permute(0, 2, 3, 1).reshape(batch, side, -1))
    both = _times(spread, rows.view(-1, side, inputs)).view(batch, points, tiles, points, -1)
    both = both.permute(1, 3, 0, 2, 4).reshape(points**2, -1, inputs)
    taps = kernel @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    products = torch.bmm(both, taps.view(-1, inputs, outputs))
    products = products.view(points, points, batch, tiles, -1).permute(2, 0, 3, 1, 4)
    rows = _times(collect, products.reshape(-1, len(spread), outputs))
    result = _times(collect, rows.view(batch, len(spread), -1))
    return result.view(batch, side, side, outputs).permute(0, 3, 1, 2)


def _times(matrix: torch.Tensor, stack: torch.Tensor) -> torch.Tensor:
    return torch.bmm(matrix.expand(len(stack), -1, -1), stack)


@cache
def _transforms(side: int) -> tuple[int, torch.Tensor, torch.Tensor, torch.Tensor]:
    """For a whole row at once: from pixels to every tile's points, and from those back."""
    step = min((4, 5, 6) if side > 16 else (4, 5), key=lambda step: -(-side // step) * (step + 2))
    points, tiles = step + 2, -(-side // step)

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: points - 1], count, True), np.eye(count)[-1]])

    spread = np.zeros((points, tiles, tiles * step + 2))
    collect = np.zeros((tiles * step, points, tiles))
    for tile, start in enumerate(range(0, side, step)):
        spread[:, tile, start : start + points] = np.linalg.inv(powers(points)).T
        collect[start : start + step, :, tile] = powers(step).T
    matrices = (
        spread[..., 1 : side + 1].reshape(-1, side),
        np.kron(powers(3), powers(3)),
        collect[:side].reshape(side, -1),
    )
    first, second, third = (torch.tensor(each, dtype=torch.float32) for each in matrices)
    return points, first, second, third
