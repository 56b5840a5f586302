"""Maps and scores, unusual inputs, and files that are not usable models."""

import numpy as np
import onnx
import pytest
from onnx_fixtures import (
    IMAGE,
    SIZE,
    convolution,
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

from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.tools import InputError

PICTURE = np.random.default_rng(0).integers(0, 256, IMAGE).astype(np.float32)
DYNAMIC = ("batch", 3, "height", "width")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.onnx"


@pytest.mark.parametrize(
    ("channels", "after", "task", "activation", "classes"),
    [
        (3, [], "segment", "softmax", 3),
        (3, ["Softmax"], "segment", "none", 3),
        (3, ["Softmax", "Identity"], "segment", "none", 3),
        (1, [], "segment", "sigmoid", 2),
        (1, ["Sigmoid"], "segment", "none", 2),
        (1, ["HardSigmoid"], "segment", "none", 2),
        (2, ["Neg"], "segment", "softmax", 2),
        (5, ["ArgMax"], "segment", "ids", 5),
        (1, ["Relu"], "regress", "none", 1),
    ],
)
def test_activation_is_told_from_the_graph(path, channels, after, task, activation, classes):
    card = open_model(convolution(path, channels, *after)).card
    assert (card.task, card.activation, len(card.classes)) == (task, activation, classes)


def test_deepness_segmenter(path, monkeypatch):
    monkeypatch.delattr("onnxruntime.InferenceSession")  # no probe may be needed
    metadata = deepness(
        model_type="SEGMENTOR",
        class_names={"0": "road"},
        resolution=21,
        tiles_overlap=15,
        seg_thresh=0.4,
        seg_small_segment=6,
        standardization_mean=[0.2, 0.4, 0.6],
        standardization_std=[0.2, 0.2, 0.4],
    )
    model = open_model(convolution(path, 1, "Sigmoid", metadata=metadata))
    card = model.card
    assert [(each.id, each.name) for each in card.classes] == [(0, "background"), (1, "road")]
    assert (card.resolution, card.threshold, card.median, card.overlap) == (0.21, 0.4, 7, None)
    assert (card.mean, card.std, card.window) == ((51, 102, 153), (51, 51, 102), SIZE)


def test_deepness_cut_on_logits_becomes_a_probability(path):
    model = open_model(convolution(path, 1, metadata=deepness(seg_thresh=0.5)))
    assert model.card.threshold == pytest.approx(0.622, abs=1e-3)


def test_deepness_regressor(path):
    metadata = deepness(model_type="Regressor", reg_output_scaling=30)
    card = open_model(convolution(path, 1, "Sigmoid", metadata=metadata)).card
    assert (card.task, card.output_scale, card.activation) == ("regress", 30, "none")


def test_one_of_several_outputs_is_chosen_with_its_own_names(path):
    outputs = {"cover": np.zeros((1, 2, *SIZE)), "roads": np.ones((1, *SIZE))}
    giving(path, outputs, deepness(class_names=[{"0": "land", "1": "sea"}, {"0": "road"}]))
    model = open_model(path)
    assert names(model) == ["land", "sea"]
    assert any("1 roads" in sentence for sentence in model.assumed)
    write_json(path.with_suffix(".json"), {"output": 1})
    model = open_model(path)
    (only,) = run(model)
    assert (names(model), only.shape, only.min()) == (["background", "road"], (1, 1, *SIZE), 1)


@pytest.mark.parametrize(
    ("size", "task", "fit", "upscale"),
    [
        ((16, 24), "segment", "upsample", 1),
        ((48, 80), "segment", "crop", 1),
        ((128, 192), "superresolve", "same", 2),
    ],
)
def test_outputs_of_another_size(path, size, task, fit, upscale):
    card = open_model(giving(path, {"out": np.zeros((1, 3, *size))})).card
    assert (card.task, card.output_fit, card.upscale) == (task, fit, upscale)
    assert card.output_scale == (255 if upscale > 1 else 1)


def test_dynamic_sizes_are_probed(path):
    model = open_model(convolution(path, 2, image=DYNAMIC, strides=[4, 4]))
    assert model.card.output_fit == "upsample"


def test_ultralytics_class_ids_gain_a_channel_axis(path):
    ids = np.full((1, *SIZE), 2, np.uint8)
    model = open_model(giving(path, {"out": ids}, ultralytics("semantic", ["a", "b", "c"])))
    assert (model.card.activation, names(model)) == ("ids", ["a", "b", "c"])
    np.testing.assert_array_equal(run(model)[0], ids[:, None])


@pytest.mark.parametrize("opset", [9, 12, 17])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, *SIZE, 3), np.float32),
        (("n", "h", "w", 3), np.float32),
        ((1, *SIZE, 3), np.uint8),
        (IMAGE, np.float16),
        ((4, 3, *SIZE), np.float32),
    ],
)
def test_any_input_becomes_float32_channels_first(path, shape, dtype, opset):
    result = np.float16 if dtype == np.float16 else np.float32
    cast = node("Cast", "x", "y", to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(result)))
    save(path, [cast], [value("x", shape, dtype)], [value("y", shape, result)], opset=opset)
    model = open_model(path)
    (output,) = run(model, PICTURE)
    assert output.dtype == np.float32
    np.testing.assert_array_equal(output, PICTURE)
    assert model.card.std == ((1.0,) if dtype == np.uint8 else (255.0,)) * 3


def test_channels_may_be_last_on_one_side_only(path):
    turn = node("Transpose", "x", "y", perm=[0, 2, 3, 1])
    save(path, [turn], [value("x", IMAGE)], [value("y", (1, *SIZE, 3))])
    np.testing.assert_array_equal(run(open_model(path), PICTURE)[0], PICTURE)


@pytest.mark.parametrize(
    ("operator", "operand", "std"), [("Mul", 1 / 255, 1), ("Div", 255, 1), ("Sub", 0.45, 255)]
)
def test_scaling_inside_the_graph_is_not_repeated(path, operator, operand, std):
    weights = {"k": np.float32(operand)}
    save(path, [node(operator, "x k", "y")], [value("x", IMAGE)], [value("y", IMAGE)], weights)
    assert open_model(path).card.std == (std,) * 3


def classifier(path, count, *after, metadata=None):
    operators = ("GlobalAveragePool", "Flatten", *after)
    return convolution(path, count, *operators, metadata=metadata, output=(1, count))


@pytest.mark.parametrize(
    ("after", "activation", "multi_label"),
    [(["Softmax"], "none", False), (["Sigmoid"], "none", True), ([], "softmax", False)],
)
def test_classifiers(path, after, activation, multi_label):
    card = open_model(classifier(path, 7, *after)).card
    assert (card.task, card.activation, card.multi_label) == ("classify", activation, multi_label)
    assert len(card.classes) == 7


@pytest.mark.parametrize(("after", "expected"), [(["Sigmoid"], [0.269, 0.731]), ([], [0, 1])])
def test_a_lone_score_becomes_two_classes(path, after, expected):
    model = open_model(classifier(path, 1, *after))
    np.testing.assert_allclose(run(model, np.ones(IMAGE, np.float32))[0], [expected], atol=1e-3)
    assert model.card.activation == ("none" if after else "softmax")


def test_shapes_win_over_metadata_and_the_notes_say_so(path):
    metadata = deepness(model_type="Detector", class_names=["a", "b", "c"], tile_size=256)
    model = open_model(convolution(path, 2, "Softmax", metadata=metadata))
    assert (model.card.task, names(model), model.card.window) == ("segment", ["a", "b"], SIZE)
    assert len(model.notes) == 3


def test_the_wrong_tool_is_told_the_right_one(path):
    model = open_model(classifier(path, 3, "Softmax"))
    model.require("classify")
    with pytest.raises(InputError, match="run it with classify"):
        model.require("segment")


def test_graph_is_a_fresh_copy(path):
    model = open_model(convolution(path, 2))
    del model.graph().graph.node[:]
    assert len(model.graph().graph.node) == 1


def test_a_file_cut_off_anywhere_is_named(path):
    whole = convolution(path, 2).read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"m\.onnx is cut off"):
            open_model(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"PK\x03\x04" + bytes(40), "importmodel"),
        (None, "No such file"),
    ],
)
def test_other_files_are_named_for_what_they_are(path, content, message):
    if content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"m\.onnx.*{message}"):
        open_model(path)


def test_unusable_graphs_are_refused(path):
    custom = node("Warp", "x", "y", domain="vendor")
    save(path, [custom], [value("x", IMAGE)], [value("y", IMAGE)])
    with pytest.raises(InputError, match="vendor::Warp"):
        open_model(path)
    save(path, [node("Add", "x z", "y")], [value(n, IMAGE) for n in "xz"], [value("y", IMAGE)])
    with pytest.raises(InputError, match="one image"):
        open_model(path)
    with pytest.raises(InputError, match="pose"):
        open_model(convolution(path, 2, metadata=ultralytics("pose")))


def test_external_weights_load_only_from_the_models_folder(tmp_path):
    folder = tmp_path / "모델 é"
    folder.mkdir()
    path = folder / "m.onnx"
    proto = onnx.load(convolution(path, 3))
    onnx.save(proto, path, save_as_external_data=True, location="w.data", size_threshold=0)
    np.testing.assert_array_equal(run(open_model(path), PICTURE)[0], PICTURE)

    (folder / "w.data").rename(tmp_path / "w.data")
    proto = onnx.load(path, load_external_data=False)
    for location in ("w.data", "../w.data", str(tmp_path / "w.data")):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        with pytest.raises(InputError, match="same folder"):
            open_model(path)
