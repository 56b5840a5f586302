"""Our own networks: a backbone, a thin pyramid and one small head."""

from __future__ import annotations

import math

import torch
from torch import nn
from torch.nn import functional

from ...models.decoders.centres import BOX_CHANNELS
from .backbones import Backbone

#: Channels at strides 4, 8, 16 and 32.
_WIDTHS = (48, 96, 128, 192)
_PRIOR = 0.02


def convolution(inputs: int, outputs: int, size: int = 3, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=padding, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def doubled(values: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(values, scale_factor=2.0)


class Pyramid(nn.Module):
    """Sums a backbone's maps from coarse to fine. It is local, so it takes windows of any size."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, channels = backbone.features()
        widths = _WIDTHS[: len(channels)]
        self.skips = nn.ModuleList(map(convolution, channels, widths, [1] * len(widths)))
        self.context = nn.ModuleList(convolution(widths[-1], widths[-1], 3, d) for d in (2, 3))
        self.narrow = nn.ModuleList(map(convolution, widths[1:], widths, [1] * len(widths)))
        self.mix = nn.ModuleList(convolution(width, width) for width in widths[:-1])

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        maps = [skip(each) for skip, each in zip(self.skips, self.backbone(image), strict=True)]
        values = maps.pop()
        for layer in self.context:
            values = values + layer(values)
        for level in reversed(range(len(maps))):
            values = self.mix[level](doubled(self.narrow[level](values)) + maps[level])
        return values


class LightSegmenter(nn.Module):
    stride = 2

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(backbone)
        self.scores = nn.Conv2d(_WIDTHS[0], 4 * classes, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return functional.pixel_shuffle(self.scores(self.pyramid(image)), 2)


class CentreDetector(nn.Module):
    """Each cell scores how near it is to an object's centre, and describes that object's box."""

    stride = 4

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(backbone)
        self.tower = convolution(_WIDTHS[0], _WIDTHS[0])
        self.scores = nn.Conv2d(_WIDTHS[0], classes, 1)
        self.boxes = nn.Conv2d(_WIDTHS[0], BOX_CHANNELS, 1)
        for layer, bias in ((self.scores, math.log(_PRIOR)), (self.boxes, 0)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)  # type: ignore[arg-type]

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        values = self.tower(self.pyramid(image))
        scores = self.scores(values)
        return torch.cat([scores if self.training else scores.sigmoid(), self.boxes(values)], 1)
