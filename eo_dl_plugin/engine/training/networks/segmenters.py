"""The published segmentation networks. Each gives a score for every class at every pixel."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from ....tools import InputError
from .backbones import CUT, Backbone
from .light import LightSegmenter, convolution, doubled


def _smooth(values: torch.Tensor, factor: float) -> torch.Tensor:
    return functional.interpolate(values, scale_factor=float(factor), mode="bilinear")


class Fcn(nn.Module):
    """FCN-8s: scores from each stride down to 8, summed."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone, channels = backbone.features(8)
        self.scores = nn.ModuleList(nn.Conv2d(each, classes, 1) for each in channels)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *finer, total = (f(each) for f, each in zip(self.scores, self.backbone(image), strict=True))
        for scores in reversed(finer):
            total = _smooth(total, 2) + scores
        return _smooth(total, 8)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(convolution(inputs, outputs), convolution(outputs, outputs)[:2])
        self.shortcut = convolution(inputs, outputs, 1)[:2]

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.main(values) + self.shortcut(values))


class ResidualUnet(nn.Module):
    """A U-Net whose decoder is made of residual units."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone, (*skips, deepest) = backbone.features(2)
        widths = [32 << level for level in range(len(skips))]
        inputs = [skip + below for skip, below in zip(skips, [*widths[1:], deepest], strict=True)]
        self.units = nn.ModuleList(map(_Residual, inputs, widths))
        self.scores = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *skips, values = self.backbone(image)
        for unit, skip in reversed(list(zip(self.units, skips, strict=True))):
            values = unit(torch.cat([doubled(values), skip], 1))
        return _smooth(self.scores(values), 2)


class SegNet(nn.Module):
    """Decodes with no skipped values, only the places of the encoder's maxima."""

    #: How sharply a place counts as the maximum. A hard choice would flip with rounding.
    _SHARPNESS = 20

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone, channels = backbone.features(2)
        self.narrow = nn.ModuleList(map(convolution, channels[1:], channels))
        self.mix = nn.ModuleList(convolution(each, each) for each in channels[:-1])
        self.scores = nn.Conv2d(channels[0], classes, 3, padding=1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *maps, values = self.backbone(image)
        for level in reversed(range(len(maps))):
            seen = maps[level].detach() if self.training else maps[level]
            below = seen - doubled(functional.max_pool2d(seen, 2))
            places = functional.relu(1 + self._SHARPNESS * below)
            values = self.mix[level](doubled(self.narrow[level](values)) * places)
        return _smooth(self.scores(values), 2)


def _from_library(kind: str, backbone: Backbone, classes: int) -> nn.Module:
    import segmentation_models_pytorch as smp

    name = backbone.name
    if not name.startswith("mit_b"):
        backbone.features(pretrained=False)
        name = f"tu-{name}"
    unsuited = InputError(f"{kind} cannot have the backbone {backbone.name}. Try resnet18.")
    if name.endswith(CUT):
        raise unsuited
    try:
        with backbone.downloading():
            wanted: Any = name.startswith("tu-") or "imagenet"  # timm's have no names
            weights = wanted if backbone.pretrained else None
            return smp.create_model(kind, name, weights, backbone.bands, classes)
    except (ValueError, TypeError, KeyError) as error:
        raise unsuited from error


SEGMENTERS: dict[str, Callable[[Backbone, int], nn.Module]] = {
    "light": LightSegmenter,
    "resunet": ResidualUnet,
    "segnet": SegNet,
    "fcn": Fcn,
    **{
        name: partial(_from_library, name.replace("+", "plus"))
        for name in ("unet", "unet++", "pspnet", "deeplabv3+", "fpn", "pan", "segformer")
    },
}
