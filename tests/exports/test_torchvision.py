import numpy as np
import pytest
from comparing import (
    assert_same_map,
    assert_same_objects,
    batch,
    export,
    liven,
    outlines,
    picture,
    upright,
)

from eo_dl_plugin.engine.models.model import open_model

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
detection = torchvision.models.detection
IMAGE = picture(128, 160)


def small(kind, **options):
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18",
        weights=None,
        norm_layer=torch.nn.BatchNorm2d,
        trainable_layers=5,
    )
    return kind(backbone, num_classes=3, min_size=128, max_size=160, **options)


def retinanet():
    anchors = detection.anchor_utils.AnchorGenerator(
        [(16,), (32,), (64,), (96,), (128,)], [(1, 2)] * 5
    )
    network = small(detection.RetinaNet, anchor_generator=anchors, detections_per_img=40)
    torch.nn.init.normal_(network.head.classification_head.cls_logits.weight, std=0.5)
    return network


R_CNN = {"rpn_post_nms_top_n_test": 60, "box_detections_per_img": 40}
NETWORKS = {
    "faster_r_cnn": lambda: small(detection.FasterRCNN, **R_CNN),
    "mask_r_cnn": lambda: small(detection.MaskRCNN, **R_CNN),
    "retinanet": retinanet,
    "ssdlite": lambda: detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=3, detections_per_img=40
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_detectors(tmp_path, name):
    network = liven(NETWORKS[name](), batch(IMAGE))
    # Mask R-CNN is exported as torchvision's documentation does it, from a list of images.
    example = ([batch(IMAGE)[0]],) if name == "mask_r_cnn" else (batch(IMAGE),)
    path = export(network, example, tmp_path / "m.onnx")
    with torch.no_grad():
        (found,) = network(batch(IMAGE))
    masks = found.get("masks")
    shapes = upright(found["boxes"], IMAGE) if masks is None else outlines(masks[:, 0] > 0.5)
    card = open_model(path).card
    assert (len(card.classes), card.max_objects) == (3, 40)
    assert card.classes[0].is_background == (name != "retinanet")
    assert_same_objects(path, IMAGE, shapes, found["scores"], found["labels"])


def test_segmenter_from_the_new_exporter_with_weights_in_a_second_file(tmp_path):
    pytest.importorskip("onnxscript")
    network = torchvision.models.segmentation.lraspp_mobilenet_v3_large(
        weights_backbone=None, num_classes=4
    )
    network = liven(network, batch(IMAGE))
    path = tmp_path / "m.onnx"
    torch.onnx.export(network, (batch(IMAGE),), path, dynamo=True, external_data=True)
    with torch.no_grad():
        assert_same_map(path, IMAGE, np.asarray(network(batch(IMAGE))["out"][0].argmax(0)))
