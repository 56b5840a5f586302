"""Every detector layout is recognised, and gives the same ship."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from onnx_fixtures import (
    ANCHORS,
    IMAGE,
    SIZE,
    deepness,
    giving,
    names,
    node,
    run,
    save,
    ultralytics,
    value,
    write_json,
)

from eo_dl_plugin.engine.models.decoders import LAYOUTS
from eo_dl_plugin.engine.models.decoders.masks import window_outlines
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.tools import InputError

XYWH, XYXY, ANGLE = [60.0, 40.0, 24.0, 16.0], [48.0, 32.0, 72.0, 48.0], -0.5
FRACTIONS = list(np.divide(XYWH, [96, 64, 96, 64]))
LOGIT = np.log(0.8 / 0.2)
LEFT_HALF = shapely.box(48, 32, 60, 48)


def table(count, row, filler=0.0):
    rows = np.full((1, count, len(row)), filler)
    rows[0, 1] = row
    return rows


def v8(*row):
    return table(ANCHORS, row).transpose(0, 2, 1)


def left_of(column, shape, inside=1.0, outside=-1.0):
    return np.where(np.arange(shape[-1]) < column, inside, outside) * np.ones(shape)


PROTOTYPES = np.concatenate([np.ones((1, 1, 16, 24)), left_of(15, (1, 1, 16, 24))], axis=1)
WINDOW_MASKS = np.zeros((3, 1, *SIZE))
WINDOW_MASKS[1, 0, 32:48, 48:60] = 0.9
LABELS, SCORES = np.array([0, 1, 0]), np.array([0.1, 0.8, 0])

OUTPUTS = {
    "yolo": {"out": v8(*XYWH, 0.1, 0.8)},
    "yolo_obb": {"out": v8(*XYWH, 0.1, 0.8, ANGLE)},
    "yolo_masks": {"out": v8(*XYWH, 0.1, 0.8, 0, 3), "protos": PROTOTYPES},
    "yolo_v5": {"out": table(3 * ANCHORS, [*XYWH, 0.9, 0.1, 0.8 / 0.9])},
    "yolo_v5_masks": {"out": table(3 * ANCHORS, [*XYWH, 1, 0.1, 0.8, 0, 3]), "protos": PROTOTYPES},
    "yolo_end2end": {"out": table(300, [*XYXY, 0.8, 1])},
    "yolo_obb_end2end": {"out": table(300, [*XYWH, 0.8, 1, ANGLE])},
    "yolo_masks_end2end": {"out": table(300, [*XYXY, 0.8, 1, 0, 3]), "protos": PROTOTYPES},
    "yolo_v7_end2end": {"out": table(3, [0, *XYXY, 1, 0.8])[0]},
    "ultralytics_rtdetr": {"out": table(300, [*FRACTIONS, 0.8, 1])},
    "ultralytics_rtdetr_raw": {"out": table(300, [*FRACTIONS, 0.1, 0.8])},
    "torchvision": {"a": table(3, XYXY)[0], "b": LABELS, "c": SCORES, "d": WINDOW_MASKS},
    "mmdeploy": {
        "dets": table(3, [*XYXY, 0.8]),
        "labels": LABELS[None],
        "masks": left_of(14, (1, 3, 28, 28), 1.0, 0.0),
    },
    "mmdeploy_rotated": {"dets": table(3, [*XYWH, ANGLE, 0.8]), "labels": LABELS[None]},
    "mmdeploy_rotated_raw": {"boxes": table(ANCHORS, [*XYWH, ANGLE]), "scores": v8(0.1, 0.8)},
    "detr": {
        "logits": np.log([[[0.1, 0.1, 0.8], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]]),
        "pred_boxes": table(3, FRACTIONS),
    },
    "detr_sigmoid": {"logits": table(3, [-5, LOGIT], -5.0), "pred_boxes": table(3, FRACTIONS)},
    "rfdetr": {
        "dets": table(3, FRACTIONS),
        "labels": table(3, [-5, LOGIT], -5.0),
        "masks": WINDOW_MASKS[None, :, 0] * 2 - 0.9,
    },
    "rtdetr": {"labels": LABELS[None], "boxes": table(3, XYXY), "scores": SCORES[None]},
}
SUPPRESSION = node("NonMaxSuppression", "nms_boxes nms_scores", "kept")
SAMPLING = node("GridSample", "images grid", "sampled")
ZEROS = {
    key: np.zeros(shape, np.float32)
    for key, shape in {
        "nms_boxes": (1, 1, 4),
        "nms_scores": (1, 1, 1),
        "grid": (1, 1, 1, 2),
    }.items()
}
# What real exports hold besides, and recognition may go by.
OPERATORS = {
    "yolo_end2end": [SUPPRESSION],
    "yolo_v7_end2end": [SUPPRESSION],
    "detr_sigmoid": [SAMPLING],
}


def detector(tmp_path, layout, metadata=None):
    outputs = OUTPUTS[layout]
    return giving(tmp_path / "m.onnx", outputs, metadata, OPERATORS.get(layout, ()), ZEROS)


def find(model, confidence=0.25):
    return model.decode(run(model), SIZE, confidence)


def test_every_layout_has_an_example():
    # Only a card can name the last two, which have tests of their own.
    assert set(LAYOUTS) == {*OUTPUTS, "yolo_v5_objectness", "centres"}


@pytest.mark.parametrize("layout", OUTPUTS)
def test_layout_is_recognised_without_metadata(tmp_path, layout):
    model = open_model(detector(tmp_path, layout))
    found = find(model)
    assert (model.card.task, model.card.layout) == ("detect", layout)
    angle = ANGLE if "obb" in layout or "rotated" in layout else 0
    np.testing.assert_allclose(found.boxes, [[*XYWH, angle]], atol=1e-4)
    np.testing.assert_allclose(found.scores, [0.8], atol=1e-5)
    assert list(found.labels) == [1]
    assert not found.capped
    if any(np.ndim(each) == 4 for each in OUTPUTS[layout].values()):
        assert found.outline(0).equals(LEFT_HALF)
    else:
        assert found.outline is None
    assert find(model, 0.9).boxes.shape == (0, 5)


@pytest.mark.parametrize(
    ("layout", "task", "head"),
    [
        ("yolo", "detect", "Detect"),
        ("yolo_end2end", "detect", "Detect"),
        ("yolo_obb", "obb", "OBB"),
        ("yolo_obb_end2end", "obb", "OBB26"),
        ("yolo_masks", "segment", "Segment"),
        ("yolo_masks_end2end", "segment", "Segment"),
    ],
)
def test_ultralytics_metadata_spares_a_probe(tmp_path, monkeypatch, layout, task, head):
    monkeypatch.delattr("onnxruntime.InferenceSession")
    model = open_model(detector(tmp_path, layout, ultralytics(task, head=head)))
    assert (model.card.layout, names(model), model.notes) == (layout, ["car", "ship"], [])


@pytest.mark.parametrize("layout", ["yolo_end2end", "ultralytics_rtdetr", "ultralytics_rtdetr_raw"])
def test_older_ultralytics_files_that_name_no_head(tmp_path, layout):
    assert open_model(detector(tmp_path, layout, ultralytics("detect"))).card.layout == layout


def test_one_class_v5_is_not_taken_for_end_to_end(tmp_path):
    path = giving(tmp_path / "m.onnx", {"out": table(3 * ANCHORS, [*XYWH, 0.8, 1])})
    np.testing.assert_allclose(find(open_model(path)).boxes, [[*XYWH, 0]])


def test_a_positive_angle_is_not_taken_for_a_class(tmp_path):
    turning = [node("Cos", "images", "cos"), node("Sin", "images", "sin")]
    path = giving(tmp_path / "m.onnx", {"out": v8(*XYWH, 0.1, 0.8, 0.9)}, nodes=turning)
    assert open_model(path).card.layout == "yolo_obb"


def test_deepness_scores_v5_by_objectness_and_sets_cuts(tmp_path):
    metadata = deepness(model_type="Detector", det_conf=0.3, det_iou_thresh=0.4, resolution=10)
    model = open_model(detector(tmp_path, "yolo_v5", metadata))
    card = model.card
    assert (card.threshold, card.max_overlap, card.resolution) == (0.3, 0.4, 0.1)
    np.testing.assert_allclose(find(model).scores, [0.9])


def test_shapes_outrank_det_type(tmp_path):
    metadata = deepness(det_type="YOLO_v7", class_names={"0": "car", "1": "ship"})
    model = open_model(detector(tmp_path, "yolo", metadata))
    assert model.card.layout == "yolo"
    assert "shapes are followed" in model.notes[0]


def test_undecoded_offsets_are_refused_with_shapes_and_a_sidecar(tmp_path):
    offsets = table(ANCHORS, [0.4, 0.6, 1.2, 0.9, 0.8, 0.1, 0.7], 0.01)
    with pytest.raises(InputError, match=r'out float32 \[1, 126, 7\].*m\.json.*"layout"'):
        open_model(giving(tmp_path / "m.onnx", {"out": offsets}))


def test_sidecar_chooses_between_layouts(tmp_path):
    path = detector(tmp_path, "yolo_v5")
    write_json(tmp_path / "m.json", {"layout": "yolo_v5_objectness"})
    assert open_model(path).card.layout == "yolo_v5_objectness"
    write_json(tmp_path / "m.json", {"layout": "yolo5"})
    with pytest.raises(InputError, match="Choose from"):
        open_model(path)


def test_name_count_tells_softmax_from_sigmoid(tmp_path):
    path = giving(tmp_path / "m.onnx", OUTPUTS["detr_sigmoid"])
    write_json(tmp_path / "m.json", {"classes": ["car", "ship"]})
    assert open_model(path).card.layout == "detr_sigmoid"


@pytest.mark.parametrize(
    ("order", "expected", "labels"),
    [("bls", ["background", "car", "ship"], [1]), ("bsl", ["car", "ship"], [0, 1])],
)
def test_label_zero_is_background_in_r_cnn_but_not_retinanet(tmp_path, order, expected, labels):
    parts = {"b": np.array([XYXY] * 2), "l": np.array([0, 1]), "s": np.array([0.9, 0.8])}
    path = giving(tmp_path / "m.onnx", {key: parts[key] for key in order})
    write_json(tmp_path / "m.json", {"classes": ["car", "ship"]})
    model = open_model(path)
    assert (names(model), list(find(model).labels)) == (expected, labels)


def test_a_label_without_a_name_is_an_error(tmp_path):
    model = open_model(detector(tmp_path, "yolo_end2end", ultralytics("detect", ["car"])))
    with pytest.raises(InputError, match="class 1"):
        find(model)


def test_a_full_list_is_capped(tmp_path):
    rows = np.array([[[*XYXY, score, 0] for score in (0.9, 0.8, 0.3)]])
    model = open_model(giving(tmp_path / "m.onnx", {"out": rows}, ultralytics("detect")))
    assert (find(model).capped, find(model, 0.5).capped) == (True, False)


def test_padding_and_broken_boxes_are_dropped_and_outlines_follow(tmp_path):
    outputs = OUTPUTS["mmdeploy"] | {"labels": np.array([[0, 1, -1]])}
    outputs["dets"] = np.array([[[np.nan, 0, 5, 5, 0.9], [*XYXY, 0.8], [*XYXY, 0.9]]])
    found = find(open_model(giving(tmp_path / "m.onnx", outputs)))
    assert len(found) == 1
    assert found.outline(0).equals(LEFT_HALF)


def test_mmdeploy_rotated_suppression_is_cut_out(tmp_path):
    raw = {key: each.astype(np.float32) for key, each in OUTPUTS["mmdeploy_rotated_raw"].items()}
    nodes = [
        node("Identity", "boxes", "b"),
        node("Identity", "scores", "s"),
        node("NMSRotated", "b s", "labels", domain="mmdeploy", iou_threshold=0.2),
        node("Gather", "b labels", "dets"),
    ]
    outputs = [value("dets", (1, "n", 6)), value("labels", (1, "n"), np.int64)]
    model = open_model(save(tmp_path / "m.onnx", nodes, [value("input", IMAGE)], outputs, raw))
    np.testing.assert_allclose(find(model).boxes, [[*XYWH, ANGLE]])
    assert (model.card.max_overlap, len(model.card.classes)) == (0.2, 2)


def test_original_rt_detr_is_given_width_then_height(tmp_path):
    nodes = [
        node("Cast", "orig_target_sizes", "size", to=1),
        node("Concat", "size size", "scale", axis=1),
        node("Mul", "fractions scale", "boxes"),
        node("Identity", "l", "labels"),
        node("Identity", "s", "scores"),
    ]
    weights = {"l": [[1]], "s": np.float32([[0.8]]), "fractions": np.float32([[[0, 0, 1, 1]]])}
    inputs = [value("images", ("n", 3, *SIZE)), value("orig_target_sizes", ("n", 2), np.int64)]
    outputs = [
        value("labels", (1, 1), np.int64),
        value("boxes", (1, 1, 4)),
        value("scores", (1, 1)),
    ]
    model = open_model(save(tmp_path / "m.onnx", nodes, inputs, outputs, weights))
    np.testing.assert_allclose(find(model).boxes, [[48, 32, 96, 64, 0]])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(bool, (7, 9), fill=st.nothing()))
def test_an_outline_is_valid_and_holds_exactly_its_pixels(mask):
    outline = window_outlines(mask[None].astype(np.float32), np.array([0]), mask.shape, 0.5)(0)
    rows, columns = np.indices(mask.shape)
    assert outline.is_valid
    assert outline.area == mask.sum()
    assert (shapely.contains_xy(outline, columns + 0.5, rows + 0.5) == mask).all()
