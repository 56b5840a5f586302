"""Rebuilds the network that a checkpoint belongs to, from the libraries' own constructors."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn

from ....tools import InputError
from ..card import Fields
from ..decoders.layout import IMAGENET, UNIT
from ..descriptions.statement import from_unit_range, names_in_order
from .checkpoint import Checkpoint

Builder = Callable[[], nn.Module]

# What is tried when nothing names the network. Any other of the library's can be named.
_USUAL_ENCODERS = (
    *("resnet34", "resnet18", "resnet50", "resnet101", "resnet152", "resnext50_32x4d"),
    *(f"efficientnet-b{n}" for n in range(8)),
    *("mobilenet_v2", "se_resnext50_32x4d", "densenet121", "vgg16", "vgg16_bn"),
)
_USUAL_CLASSIFIERS = (
    *("resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnext50_32x4d"),
    *(f"efficientnet_b{n}" for n in range(5)),
    *("mobilenetv2_100", "mobilenetv3_small_100", "mobilenetv3_large_100", "densenet121"),
    *(f"convnext_{size}" for size in ("tiny", "small", "base")),
    *(f"vit_{size}_patch16_224" for size in ("tiny", "small", "base")),
)
_DETECTORS = (
    *(
        f"{kind}_resnet50_fpn{v}"
        for kind in ("maskrcnn", "fasterrcnn", "retinanet")
        for v in ("", "_v2")
    ),
    *("fasterrcnn_mobilenet_v3_large_fpn", "fcos_resnet50_fpn"),
)


@dataclass(frozen=True)
class Network:
    """``stated`` are the card fields that the files give, and ``usual`` those assumed."""

    module: nn.Module
    channels: int
    stated: Fields
    usual: Fields = field(default_factory=dict)


def rebuild(checkpoint: Checkpoint, architecture: str | None, encoder: str | None) -> Network:
    if "architectures" in checkpoint.config:
        raise InputError(
            f"{checkpoint.path} is a Transformers model. Export it with optimum-cli export onnx, "
            "and use that file."
        )
    architecture = architecture or checkpoint.geoai.get("architecture")
    if checkpoint.has("segmentation_head."):
        return _segmenter(checkpoint, architecture, encoder)
    if checkpoint.has("roi_heads.") or checkpoint.has("head.classification_head."):
        return _detector(checkpoint, architecture)
    return _classifier(checkpoint, architecture)


def _load_first(
    checkpoint: Checkpoint, builders: dict[str, Builder], remedy: str
) -> tuple[str, nn.Module]:
    """The first network that takes every weight. Trials are built with no memory behind them."""
    for name, build in builders.items():
        try:
            if len(builders) > 1:
                with torch.device("meta"):
                    trial = build()
                trial.load_state_dict(checkpoint.weights, assign=True)
            module = build()
            module.load_state_dict(checkpoint.weights)
        except (RuntimeError, ValueError, KeyError, TypeError, AssertionError):
            continue
        return name, module.eval()
    tried = next(iter(builders)) if len(builders) == 1 else "any of the usual networks"
    raise InputError(f"The weights in {checkpoint.path} do not fit {tried}. {remedy}")


def _first_width(checkpoint: Checkpoint, trial: nn.Module, prefix: str = "") -> int:
    """How many bands the weights take, going by the layer that is first in a like network."""
    name = next(
        name for name, each in trial.state_dict().items() if each.ndim == 4 and each.shape[1] == 3
    )
    return checkpoint.weights[prefix + name].shape[1]


def _channels(module: nn.Module) -> int:
    return next(each.in_channels for each in module.modules() if isinstance(each, nn.Conv2d))


def _segmenter(checkpoint: Checkpoint, architecture: str | None, encoder: str | None) -> Network:
    import segmentation_models_pytorch as smp

    config = checkpoint.config if "_model_class" in checkpoint.config else {}
    architecture = architecture or config.get("_model_class")
    encoder = encoder or config.get("encoder_name") or checkpoint.geoai.get("encoder_name")
    kinds = smp.MODEL_ARCHITECTURES_MAPPING
    if architecture:
        key = str(architecture).lower().replace("+", "plus")
        _check_name(key, kinds, "segmentation-models-pytorch")
        kinds = {key: kinds[key]}
    if encoder and ":" in str(encoder):  # which timm would fetch from a hub
        raise InputError(f"The encoder must be one that is built in, unlike {encoder}.")
    heads = (w for name, w in checkpoint.weights.items() if name.startswith("segmentation_head."))
    classes = next(len(w) for w in heads if w.ndim)

    def has_layers_of(name: str) -> bool:
        with torch.device("meta"):
            trial = smp.encoders.get_encoder(name, weights=None)
        ours = {f"encoder.{key}" for key, _ in trial.named_parameters()}
        theirs = {
            k for k in checkpoint.weights if k.startswith("encoder.") and k.endswith("weight")
        }
        return {key for key in ours if key.endswith("weight")} == theirs

    def build(kind: type, name: str) -> nn.Module:
        known = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
        options = {key: value for key, value in config.items() if key in known}
        if "in_channels" not in options:
            trial = smp.encoders.get_encoder(name, weights=None)
            options["in_channels"] = _first_width(checkpoint, trial, "encoder.")
        return kind(**options | {"encoder_name": name, "encoder_weights": None, "classes": classes})

    encoders = [encoder] if encoder else [name for name in _USUAL_ENCODERS if has_layers_of(name)]
    builders: dict[str, Builder] = {
        f"{key}/{name}": partial(build, kind, name)
        for name in encoders
        for key, kind in kinds.items()
    }
    name, module = _load_first(checkpoint, builders, "Set ARCHITECTURE and ENCODER.")
    stated = {"architecture": name} | (UNIT if checkpoint.geoai else {})
    usual = IMAGENET if config.get("encoder_weights") else {}
    return Network(module, _channels(module), stated, usual | {"window": (512, 512)})


def _detector(checkpoint: Checkpoint, architecture: str | None) -> Network:
    import torchvision

    weights = checkpoint.weights
    if architecture:
        _check_name(architecture, _DETECTORS, "torchvision")

    def build(name: str) -> nn.Module:
        if checkpoint.has("roi_heads."):
            classes = len(weights["roi_heads.box_predictor.cls_score.weight"])
        else:
            anchors = len(weights["head.regression_head.bbox_reg.weight"]) // 4
            classes = len(weights["head.classification_head.cls_logits.weight"]) // anchors
        module = torchvision.models.get_model(name, weights_backbone=None, num_classes=classes)
        first = weights.get("backbone.body.conv1.weight")
        if first is not None and (bands := first.shape[1]) != 3:
            module.backbone.body.conv1 = nn.Conv2d(bands, 64, 7, 2, 3, bias=False)
            # GeoAI gives further bands the average of the three colours' statistics.
            for values in (module.transform.image_mean, module.transform.image_std):
                values[:] = (values + [sum(values) / 3] * bands)[:bands]
        return module

    names = [architecture] if architecture else _DETECTORS
    builders: dict[str, Builder] = {name: partial(build, name) for name in names}
    name, module = _load_first(checkpoint, builders, "Export the model to ONNX yourself.")
    stated = {"architecture": name, "task": "detect", "layout": "torchvision"} | UNIT
    stated["classes"] = checkpoint.geoai.get("class_names")
    return Network(module, _channels(module), stated, {"window": (512, 512)})


def _classifier(checkpoint: Checkpoint, architecture: str | None) -> Network:
    import timm

    config = checkpoint.config if "pretrained_cfg" in checkpoint.config else {}
    architecture = architecture or config.get("architecture")
    if architecture:
        architecture = str(architecture).partition(".")[0]
        _check_name(architecture, timm.list_models(), "timm")
    # Only numbers pass, since timm's other arguments can name files and addresses to load.
    options = {k: v for k, v in config.get("model_args", {}).items() if isinstance(v, int | float)}
    options |= {"pretrained": False} | {k: config[k] for k in ("global_pool",) if k in config}

    def build(name: str) -> nn.Module:
        with torch.device("meta"):
            trial = timm.create_model(name, **options | {"in_chans": 3})
        head = trial.pretrained_cfg["classifier"]
        head = head if isinstance(head, str) else head[0]
        sizes = {
            "num_classes": len(checkpoint.weights[f"{head}.weight"]),
            "in_chans": _first_width(checkpoint, trial),
        }
        return timm.create_model(name, **options | sizes)

    names = [architecture] if architecture else _USUAL_CLASSIFIERS
    builders: dict[str, Builder] = {name: partial(build, name) for name in names}
    name, module = _load_first(checkpoint, builders, "Set ARCHITECTURE to timm's name for it.")
    stated: Fields = {"architecture": name, "task": "classify"}
    stated["classes"] = names_in_order(config.get("label_names") or ())
    if config:
        stated |= _timm_input(config["pretrained_cfg"], _channels(module))
        stated["licence"] = config["pretrained_cfg"].get("license")
    return Network(module, _channels(module), stated, _timm_input(module.pretrained_cfg, 3))


def _timm_input(config: Any, channels: int) -> Fields:
    scaling = from_unit_range(config["mean"], config["std"])
    return {"window": tuple(config["input_size"][1:])} | (
        scaling if len(scaling["mean"]) == channels else {}
    )


def _check_name(name: str, known: Iterable[str], library: str) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, list(known), 4, cutoff=0)
        raise InputError(
            f"These weights are for {library}, which has no architecture {name}. The nearest are "
            f"{', '.join(close)}."
        )
