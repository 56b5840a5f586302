"""A backbone with one score for each class."""

from __future__ import annotations

import timm
import torch
import torchvision
from timm.models import adapt_input_conv
from torch import nn

from .backbones import CUT, Backbone

_IMAGENET_SIDE = 224


class _Pooled(nn.Module):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone, channels = backbone.features()
        self.scores = nn.Linear(channels[-1], classes)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.scores(self.backbone(image)[-1].mean((2, 3)))


def classifier(backbone: Backbone, classes: int) -> nn.Module:
    if backbone.name.endswith(CUT):
        return _Pooled(backbone, classes)
    if backbone.in_torchvision_only:
        return _from_torchvision(backbone, classes)
    backbone.check()
    with backbone.downloading():
        options = {"num_classes": classes, "in_chans": backbone.bands}
        return timm.create_model(backbone.name, backbone.pretrained, **options)


def working_side(backbone: Backbone, wanted: int) -> int:
    """The side to which pictures are resized, as some backbones take one size, or no small one."""
    if backbone.in_torchvision_only:
        return _IMAGENET_SIDE
    backbone.check()
    usual = timm.models.get_pretrained_cfg(backbone.whole_name)
    if usual and usual.fixed_input_size:
        return usual.input_size[-1]
    return max(wanted, 128 if usual and usual.input_size[-1] >= 299 else 64)


def _from_torchvision(backbone: Backbone, classes: int) -> nn.Module:
    with backbone.downloading():
        weights = "DEFAULT" if backbone.pretrained else None
        network = torchvision.models.get_model(backbone.name, weights=weights, progress=False)
    layers = [item for item in network.named_modules() if type(item[1]) in (nn.Conv2d, nn.Linear)]
    (_, first), (name, last) = layers[0], layers[-1]
    first.weight = nn.Parameter(adapt_input_conv(backbone.bands, first.weight.data))
    width = last.weight.shape[1]
    new = nn.Linear(width, classes) if type(last) is nn.Linear else nn.Conv2d(width, classes, 1)
    network.set_submodule(name, new)
    return network
