"""Ultralytics, YOLOv5 and GeoDeep, whose licences keep them out of our own environments."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from comparing import (
    assert_same_label,
    assert_same_map,
    assert_same_objects,
    batch,
    export,
    liven,
    outlines,
    picture,
    rotated,
    upright,
)
from onnx_fixtures import deepness

from eo_dl_plugin.engine.models.model import open_model

torch = pytest.importorskip("torch")
ultralytics = pytest.importorskip("ultralytics")
geodeep = pytest.importorskip("geodeep")
IMAGE = picture(160)


def exported(name, folder, **options):
    """The export, and the library's prediction from the PyTorch weights."""
    kind = ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO
    model = kind(f"{name}.yaml")
    for key, bias in model.model.named_parameters():
        if re.search(r"cv3\.\d\.2\.bias", key):  # the class scores start near 0 otherwise
            bias.data.fill_(-2)
        if re.search(r"cv2\.\d\.2\.bias", key) and len(bias) == 64:  # and the boxes are huge
            bias.data.copy_(-torch.arange(64).remainder(16) / 1.5)
    liven(model.model, batch(IMAGE))
    model.save(folder / "m.pt")
    model = kind(folder / "m.pt")
    path = Path(
        model.export(format="onnx", imgsz=160, simplify=False, conf=0.001, iou=1, **options)
    )
    selection = {"nms": False} if options.get("nms") is False else {}
    (result,) = model.predict(IMAGE[..., ::-1], imgsz=160, conf=0.001, iou=1, **selection)
    return path, result


def objects(result):
    if result.obb is not None:
        return rotated(result.obb.xywhr), result.obb.conf, result.obb.cls
    boxes = result.boxes
    shapes = outlines(result.masks.data) if result.masks else upright(boxes.xyxy, IMAGE)
    return shapes, boxes.conf, boxes.cls


@pytest.mark.parametrize(
    ("name", "options", "layout"),
    [
        ("yolov5n", {}, "yolo"),
        ("yolov8n", {"dynamic": True}, "yolo"),
        ("yolo11n", {"batch": 2}, "yolo"),
        ("yolo11n", {"nms": True}, "yolo_end2end"),
        ("yolov10n", {"nms": False}, "yolo_end2end"),
        ("yolo26n", {}, "yolo"),
        ("yolo26n", {"nms": False}, "yolo_end2end"),
        ("yolo11n-obb", {}, "yolo_obb"),
        ("yolo26n-obb", {"nms": False}, "yolo_obb_end2end"),
        ("yolov8n-seg", {}, "yolo_masks"),
        ("yolo26n-seg", {"nms": False}, "yolo_masks_end2end"),
        ("rtdetr-l", {}, "ultralytics_rtdetr"),
    ],
)
def test_detectors(tmp_path, name, options, layout):
    path, result = exported(name, tmp_path, **options)
    assert open_model(path).card.layout == layout
    assert_same_objects(path, IMAGE, *objects(result))

    bare = onnx.load(path)
    del bare.metadata_props[:]
    onnx.save(bare, path)
    assert open_model(path).card.layout == layout


def test_classifier(tmp_path):
    path, result = exported("yolo11n-cls", tmp_path)
    assert_same_label(path, IMAGE, result.probs.data.numpy())


def test_semantic_segmenter(tmp_path):
    path, result = exported("yolo26n-sem", tmp_path)
    assert_same_map(path, IMAGE, result.semantic_mask.data.numpy(), 0.99)


def test_geodeep_quantised_detector(tmp_path):
    from geodeep.detection import execute_detection, extract_bsc
    from geodeep.inference import create_session
    from onnxruntime.quantization import QuantType, quantize_dynamic

    path, _ = exported("yolov8n", tmp_path)
    # Only the last layers, since a random network turns each rounding into another result.
    last = [node.name for node in onnx.load(path).graph.node if node.name.endswith(".2/Conv")]
    quantize_dynamic(path, path, weight_type=QuantType.QUInt8, nodes_to_quantize=last)
    proto = onnx.load(path)
    assert "ConvInteger" in {node.op_type for node in proto.graph.node}
    names = {str(n): f"kind {n}" for n in range(80)}
    metadata = deepness(
        model_type="Detector",
        det_type="YOLO_v8",
        class_names=names,
        det_conf=0.001,
        det_iou_thresh=1,
    )
    onnx.helper.set_model_props(proto, metadata)
    onnx.save(proto, path)
    session, config = create_session(str(path))
    found = execute_detection(IMAGE.transpose(2, 0, 1), session, config)
    _, scores, classes = extract_bsc(found, config)
    labels = np.array([label for label, _ in classes])
    assert_same_objects(path, IMAGE, upright(found[:, :4], IMAGE), scores, labels)


def test_geodeep_segmenter(tmp_path):
    from geodeep.inference import create_session
    from geodeep.segmentation import execute_segmentation

    layers = [torch.nn.Conv2d(3, 2, 3, padding=1), torch.nn.BatchNorm2d(2), torch.nn.Softmax(1)]
    path = export(
        liven(torch.nn.Sequential(*layers), batch(IMAGE)), batch(IMAGE), tmp_path / "m.onnx"
    )
    proto = onnx.load(path)
    onnx.helper.set_model_props(proto, deepness(model_type="Segmentor", seg_thresh=0.5))
    onnx.save(proto, path)
    expected = execute_segmentation(IMAGE.transpose(2, 0, 1), *create_session(str(path)))
    assert_same_map(path, IMAGE, np.squeeze(expected).astype(int))


@pytest.mark.parametrize("masks", [False, True])
def test_yolov5_repository(tmp_path, masks):
    yolov5 = pytest.importorskip("yolov5")
    from yolov5.models.yolo import Model
    from yolov5.utils.general import non_max_suppression
    from yolov5.utils.segment.general import crop_mask

    name = "segment/yolov5n-seg.yaml" if masks else "yolov5n.yaml"
    network = Model(str(Path(yolov5.__file__).parent / "models" / name), nc=3)
    network.model[-1].export = True
    path = export(liven(network, batch(IMAGE)), batch(IMAGE), tmp_path / "m.onnx")
    with torch.no_grad():
        outputs = network(batch(IMAGE))
    (found,) = non_max_suppression(outputs[0], 0.001, 1, nm=32 * masks)
    shapes = upright(found[:, :4], IMAGE)
    if masks:
        logits = torch.tensordot(found[:, 6:], outputs[1][0], 1)
        logits = torch.nn.functional.interpolate(logits[None], 160, mode="bilinear")[0]
        shapes = outlines(crop_mask(logits, found[:, :4]) > 0)
    assert open_model(path).card.layout == "yolo_v5" + "_masks" * masks
    assert_same_objects(path, IMAGE, shapes, found[:, 4], found[:, 5])
