"""torchvision's detectors on any backbone, and Cascade R-CNN from their parts."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection import _utils as coding
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss
from torchvision.models.detection.ssd import SSD
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign, clip_boxes_to_image

from .backbones import Backbone

#: The side of a sample and of a window, in the network's pixels.
SIZE = 320
MAX_OBJECTS = 300
_WIDTH = 128
_HIDDEN = 512
_POOLED = 7


class _Maps(nn.Module):
    """A backbone as torchvision wants it, with a feature pyramid or without."""

    def __init__(self, backbone: Backbone, finest: int, pyramid: bool = True) -> None:
        super().__init__()
        self.body, channels = backbone.features(finest)
        self.fpn = FeaturePyramidNetwork(channels, _WIDTH) if pyramid else nn.Identity()
        self.out_channels = _WIDTH if pyramid else channels
        self.strides = [finest << level for level in range(len(channels))]
        self.names = [str(level) for level in range(len(channels))]

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return self.fpn(OrderedDict(zip(self.names, self.body(image), strict=True)))

    def anchors(self, *cells: float) -> AnchorGenerator:
        sizes = tuple(tuple(round(stride * each) for each in cells) for stride in self.strides)
        return AnchorGenerator(sizes, ((0.5, 1.0, 2.0),) * len(sizes))


class _Stage(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.hidden = TwoMLPHead(_WIDTH * _POOLED**2, _HIDDEN)
        self.cls_score, self.box = nn.Linear(_HIDDEN, classes), nn.Linear(_HIDDEN, 4)
        nn.init.normal_(self.box.weight, std=0.001)

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(pooled)
        return self.cls_score(hidden), self.box(hidden)


class _Cascade(RoIHeads):
    """Three heads. Each refines the last one's boxes, and asks for a closer fit."""

    def __init__(self, single: RoIHeads, classes: int) -> None:
        sampler = single.fg_bg_sampler
        super().__init__(
            *(single.box_roi_pool, None, None, 0.5, 0.5, sampler.batch_size_per_image),
            *(sampler.positive_fraction, None, single.score_thresh, single.nms_thresh, MAX_OBJECTS),
        )
        self.stages = nn.ModuleList(_Stage(classes) for _ in range(3))
        self._classes = classes

    def forward(self, features: Any, proposals: Any, sizes: Any, targets: Any = None) -> Any:
        losses, scores = {}, []
        for number, stage in enumerate(self.stages, 1):
            self.proposal_matcher = coding.Matcher(*[0.4 + number / 10] * 2)
            self.box_coder = coding.BoxCoder((10.0 * number,) * 2 + (5.0 * number,) * 2)
            if self.training:
                proposals, _, labels, wanted = self.select_training_samples(proposals, targets)
            logits, change = stage(self.box_roi_pool(features, proposals, sizes))
            changes = change.repeat(1, self._classes)
            scores.append(logits)
            if self.training:
                loss = sum(fastrcnn_loss(logits, changes, labels, wanted))
                losses[f"stage {number}"] = loss / 2 ** (number - 1)
            if number < len(self.stages):
                proposals = self._refined(change.detach().float(), proposals, sizes)
        if self.training:
            return [], losses
        found = self.postprocess_detections(sum(scores) / len(scores), changes, proposals, sizes)
        keys = ("boxes", "scores", "labels")
        return [dict(zip(keys, each, strict=True)) for each in zip(*found, strict=True)], {}

    def _refined(self, change: Tensor, proposals: list[Tensor], sizes: Any) -> list[Tensor]:
        boxes = self.box_coder.decode_single(change, torch.cat(proposals))
        if not self.training:  # One image, whose count of boxes must not be baked into the graph.
            return [clip_boxes_to_image(boxes, sizes[0])]
        clipped = map(clip_boxes_to_image, boxes.split([len(each) for each in proposals]), sizes)
        return [each[(each[:, 2:] - each[:, :2]).amin(1) >= 1] for each in clipped]


class _UnpastedMasks(GeneralizedRCNNTransform):
    """Leaves each mask at its box's size. In ONNX, pasting them takes longer than the network."""

    def postprocess(self, result: list[dict], *sizes: Any) -> list[dict]:
        masks = [{"masks": each.pop("masks")} for each in result]
        return [a | b for a, b in zip(super().postprocess(result, *sizes), masks, strict=True)]


def _unscaled(backbone: Backbone) -> dict[str, Any]:
    return {"image_mean": [0.0] * backbone.bands, "image_std": [1.0] * backbone.bands}


def _two_stage(kind: type, backbone: Backbone, classes: int) -> Any:
    maps = _Maps(backbone, 4)
    options = _unscaled(backbone)
    if kind is detection.MaskRCNN:
        options["mask_roi_pool"] = MultiScaleRoIAlign(maps.names, 14, 2)
        options["mask_head"] = detection.mask_rcnn.MaskRCNNHeads(_WIDTH, (_WIDTH,) * 4, 1)
        options["mask_predictor"] = detection.mask_rcnn.MaskRCNNPredictor(_WIDTH, _WIDTH, classes)
    return kind(
        maps,
        min_size=SIZE,
        max_size=SIZE,
        rpn_anchor_generator=maps.anchors(4),
        rpn_post_nms_top_n_train=500,
        rpn_post_nms_top_n_test=500,
        box_roi_pool=MultiScaleRoIAlign(maps.names, _POOLED, 2),
        box_head=TwoMLPHead(_WIDTH * _POOLED**2, _HIDDEN),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(_HIDDEN, classes),
        box_batch_size_per_image=128,
        box_detections_per_img=MAX_OBJECTS,
        **options,
    )


def _mask_rcnn(backbone: Backbone, classes: int) -> nn.Module:
    network = _two_stage(detection.MaskRCNN, backbone, classes)
    network.transform = _UnpastedMasks(SIZE, SIZE, **_unscaled(backbone))
    return network


def _cascade(backbone: Backbone, classes: int) -> nn.Module:
    network = _two_stage(detection.FasterRCNN, backbone, classes)
    network.roi_heads = _Cascade(network.roi_heads, classes)
    return network


def _retinanet(backbone: Backbone, classes: int) -> nn.Module:
    maps = _Maps(backbone, 8)
    options = {"anchor_generator": maps.anchors(2, 2.5, 3.2), "detections_per_img": MAX_OBJECTS}
    return detection.RetinaNet(maps, classes, SIZE, SIZE, **options, **_unscaled(backbone))


def _ssd(backbone: Backbone, classes: int) -> nn.Module:
    maps = _Maps(backbone, 8, pyramid=False)
    scales = [2.5 * stride / SIZE for stride in (*maps.strides, 2 * maps.strides[-1])]
    boxes = DefaultBoxGenerator([[2]] * len(maps.strides), scales=scales)
    options = {"score_thresh": 0.05, "detections_per_img": MAX_OBJECTS}
    return SSD(maps, boxes, (SIZE, SIZE), classes, **options, **_unscaled(backbone))


#: ``classes`` counts the background, which comes first.
UPRIGHT_DETECTORS: dict[str, Callable[[Backbone, int], nn.Module]] = {
    "faster-rcnn": lambda backbone, classes: _two_stage(detection.FasterRCNN, backbone, classes),
    "mask-rcnn": _mask_rcnn,
    "cascade-rcnn": _cascade,
    "retinanet": _retinanet,
    "ssd": _ssd,
}
