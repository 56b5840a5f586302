"""Which network to train, at what scale, and building it."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass, replace

from torch import nn

from ....tools.training import Trainer
from ...classes import BACKGROUND, MapClass
from ...models.card import Card
from ..material.measures import Sizes
from .backbones import CUT, Backbone
from .classifiers import classifier, working_side
from .light import CentreDetector
from .segmenters import SEGMENTERS
from .upright import MAX_OBJECTS, SIZE, UPRIGHT_DETECTORS

_BUILDERS = {**SEGMENTERS, **UPRIGHT_DETECTORS, "rotated": CentreDetector, "classifier": classifier}
_OUR_OWN = ("light", "rotated", "classifier")
_BACKBONES = {"fast": "resnet18", "balanced": "resnet34", "accurate": "resnet50"}
_TRANSFORMERS = {"fast": "mit_b0", "balanced": "mit_b1", "accurate": "mit_b2"}
#: The sizes of the finer things, in pixels, from which the zoom is 1, a half and a quarter.
_ZOOM_STEPS = {"segment": (12, 100, 350), "detect": (7, 20, 70)}
#: ONNX pools only into equal parts, and PSPNet cuts an eighth of its side into 2, 3 and 6.
_SAMPLES = {"light": 192, "rotated": 160, "pspnet": 288}
_LARGE_SAMPLE = 256


@dataclass(frozen=True)
class Design:
    """``size`` is a sample's side, and ``zoom`` the network's pixels for each of the image's."""

    architecture: str
    backbone: Backbone
    zoom: float
    size: int

    @property
    def from_torchvision(self) -> bool:
        return self.architecture in UPRIGHT_DETECTORS

    def build(self, classes: int) -> nn.Module:
        return _BUILDERS[self.architecture](self.backbone, classes)

    def describe(self, card: Card, sizes: Sizes) -> Card:
        """The card, with what follows from this design."""
        side = round(self.size / self.zoom)
        name = f"{self.architecture}/{self.backbone.name}"
        card = replace(card, architecture=name, zoom=self.zoom, window=(side, side))
        if card.task == "segment":
            return replace(card, layout="map", activation="softmax")
        if card.task == "classify":
            activation = "sigmoid" if card.multi_label else "softmax"
            return replace(card, layout="scores", activation=activation)
        card = replace(card, activation="none", overlap=min(max(round(sizes.long), 32), side // 2))
        if self.from_torchvision:
            free = min({*range(len(card.classes) + 1)} - {item.id for item in card.classes})
            classes = (MapClass.named(free, BACKGROUND), *card.classes)
            return replace(card, classes=classes, layout="torchvision", max_objects=MAX_OBJECTS)
        upright = tuple(card.classes[kind].id for kind in sizes.upright)
        return replace(card, layout="centres", upright=upright)


def choose_design(tool: Trainer, card: Card, sizes: Sizes) -> Design:
    """A card that already names a network is a base model's, and that network stays."""
    if card.zoom:
        architecture, _, name = card.architecture.partition("/")
    else:
        architecture = getattr(tool, "architecture", "classifier")
        name = tool.backbone or _usual_backbone(architecture, tool.preset)
    backbone = Backbone(name.strip(), len(card.bands), tool.pretrained and not card.zoom)
    zoom = card.zoom if tool.zoom == "auto" else float(tool.zoom)
    if card.task == "classify":
        size = working_side(backbone, round(card.window[0] * (zoom or 1)))
        return Design(architecture, backbone, size / card.window[0], size)
    if architecture in UPRIGHT_DETECTORS:  # They shrink without averaging, and want larger objects.
        return Design(
            architecture, backbone, zoom or max(_zoom("detect", sizes.fine / 2), 0.5), SIZE
        )
    zoom = zoom or _zoom(card.task, sizes.fine / (2 if tool.preset == "accurate" else 1))
    long = card.task == "detect" and sizes.long * zoom >= _SAMPLES["rotated"] * 0.75
    size = _LARGE_SAMPLE if long else _SAMPLES.get(architecture, _LARGE_SAMPLE)
    return Design(architecture, backbone, zoom, size)


def _usual_backbone(architecture: str, preset: str) -> str:
    if architecture == "segformer":
        return _TRANSFORMERS[preset]
    return _BACKBONES[preset] + CUT * (architecture in _OUR_OWN and preset != "accurate")


def _zoom(task: str, fine: float) -> float:
    return (2, 1, 0.5, 0.25)[bisect(_ZOOM_STEPS[task], fine)]
