"""mmdeploy's exports for ONNX Runtime, from the libraries' own configurations."""

import functools
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from comparing import (
    assert_same_map,
    assert_same_objects,
    liven,
    outlines,
    picture,
    rotated,
    upright,
)

from eo_dl_plugin.engine.models.model import open_model

torch = pytest.importorskip("torch")
mmcv = pytest.importorskip("mmcv")
mmengine = pytest.importorskip("mmengine")
IMAGE = picture(128)


@pytest.fixture(autouse=True)
def releases_that_predate_this_torch(monkeypatch):
    """Pass their version checks, and put back what torch and Python have since removed."""
    monkeypatch.setattr(mmcv, "__version__", "2.0.1")
    monkeypatch.setattr("mmdet.__version__", "3.0.0")
    to_long = lambda graph, value, _: graph.op("Cast", value, to_i=7)  # noqa: E731
    monkeypatch.setattr(import_module("torch.onnx.symbolic_opset9"), "_cast_Long", to_long, False)
    monkeypatch.setattr("collections.Sequence", Sequence, raising=False)
    monkeypatch.setattr(torch.onnx, "export", functools.partial(torch.onnx.export, dynamo=False))


def configuration(library, name):
    folder = Path(find_spec(library).origin).parent / ".mim" / "configs"
    return mmengine.Config.fromfile(folder / name)


def deployment(codebase, task, outputs, **options):
    graph = {"type": "onnx", "save_file": "end2end.onnx", "input_shape": [128, 128]}
    return mmengine.Config(
        {
            "onnx_config": graph | {"output_names": outputs},
            "backend_config": {"type": "onnxruntime"},
            "codebase_config": {"type": codebase, "task": task, **options},
        }
    )


def predicted(network, sample_kind):
    """The picture as the library prepares it, and the library's prediction."""
    sizes = {"img_shape": (128, 128), "ori_shape": (128, 128), "scale_factor": (1, 1)}
    blue_first = torch.from_numpy(IMAGE[..., ::-1].copy()).permute(2, 0, 1)
    samples = [sample_kind(metainfo=sizes)]
    data = network.data_preprocessor({"inputs": [blue_first], "data_samples": samples})
    liven(network, data["inputs"], data["data_samples"], "predict")
    with torch.no_grad():
        return data, network(**data, mode="predict")[0]


def write_graph(network, data, deploy, folder):
    from mmdeploy.apis.onnx import export

    export(
        network,
        data["inputs"],
        str(folder / "end2end"),
        backend="onnxruntime",
        input_metas={"data_samples": data["data_samples"], "mode": "predict"},
        context_info={"deploy_cfg": deploy},
        input_names=["input"],
        output_names=deploy.onnx_config.output_names,
        opset_version=11,
    )
    return folder / "end2end.onnx"


def exported(folder, config, task, codebase, outputs, most):
    from mmdeploy.apis import build_task_processor
    from mmdeploy.backend.sdk.export_info import export2SDK
    from mmdet.structures import DetDataSample

    limits = {"score_threshold": 0.001, "iou_threshold": 0.5, "max_output_boxes_per_class": 200}
    limits |= {"pre_top_k": 3000, "keep_top_k": most, "export_postprocess_mask": False}
    deploy = deployment(codebase, task, outputs, post_processing=limits)
    network = build_task_processor(config, deploy, "cpu").build_pytorch_model(None)
    data, found = predicted(network, DetDataSample)
    path = write_graph(network, data, deploy, folder)
    if codebase == "mmrotate":  # The others are recognised without pipeline.json.
        export2SDK(deploy, config, str(folder), "", "cpu")
    return path, found.pred_instances


@pytest.mark.parametrize(
    "name", ["cascade-rcnn_r50_fpn_1x_coco", "cascade-mask-rcnn_r50_fpn_1x_coco"]
)
def test_cascade_r_cnn(tmp_path, name):
    config = configuration("mmdet", f"cascade_rcnn/{name}.py")
    config.model.backbone.update(depth=18, init_cfg=None)
    config.model.neck.in_channels = [64, 128, 256, 512]
    config.model.test_cfg.rpn.max_per_img = 60
    config.model.test_cfg.rcnn.max_per_img = 40
    for head in config.model.roi_head.bbox_head:
        head.num_classes = 3
    masks = ["masks"] * ("mask" in name)
    if masks:
        config.model.roi_head.mask_head.num_classes = 3
    path, found = exported(
        tmp_path, config, "ObjectDetection", "mmdet", ["dets", "labels", *masks], 40
    )
    card = open_model(path).card
    assert (card.layout, len(card.classes), card.max_objects) == ("mmdeploy", 3, 40)
    shapes = outlines(found.masks) if masks else upright(found.bboxes, IMAGE)
    assert_same_objects(path, IMAGE, shapes, found.scores, found.labels, 0.9 if masks else 0.98)


def test_rtmdet_r_whose_suppression_is_cut_out(tmp_path):
    config = configuration("mmrotate", "rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py")
    config.model.backbone.init_cfg = None
    config.model.bbox_head.num_classes = 1
    config.model.test_cfg.update(nms={"type": "nms_rotated", "iou_threshold": 1.1})
    path, found = exported(
        tmp_path, config, "RotatedDetection", "mmrotate", ["dets", "labels"], 2000
    )
    described = open_model(path)
    assert "From pipeline.json: mean, std, bands." in described.read
    (tmp_path / "pipeline.json").unlink()
    card = open_model(path).card
    assert (card, card.layout) == (described.card, "mmdeploy_rotated_raw")
    assert_same_objects(path, IMAGE, rotated(found.bboxes), found.scores, found.labels)


def test_mmsegmentation_whose_output_is_class_ids(tmp_path):
    from mmdeploy.apis import build_task_processor
    from mmseg.structures import SegDataSample

    config = configuration("mmseg", "fcn/fcn_r18-d8_4xb2-80k_cityscapes-512x1024.py")
    config.model.update(pretrained=None, auxiliary_head=None)
    config.model.decode_head.num_classes = 4
    deploy = deployment("mmseg", "Segmentation", ["output"])
    network = build_task_processor(config, deploy, "cpu").build_pytorch_model(None)
    data, found = predicted(network, SegDataSample)
    path = write_graph(network, data, deploy, tmp_path)
    assert len(open_model(path).card.classes) == 4
    assert_same_map(path, IMAGE, found.pred_sem_seg.data[0].numpy())
