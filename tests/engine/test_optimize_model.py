import numpy as np
import onnx
import pytest
from imagery_fixtures import write_raster
from model_fixtures import COLORS, Graph
from onnx import helper, numpy_helper
from scene_fixtures import patchwork, run_segment

from eo_dl_plugin.engine.int8.layers import stored_weights
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.tools import InputError, OptimizeModel


def chain_of(path, *kernels):
    """1 x 1 convolutions, one after another."""
    names = ["image", *(f"map{n}" for n in range(len(kernels)))]
    weights = [
        numpy_helper.from_array(np.float32(kernel)[..., None, None], f"kernel{n}")
        for n, kernel in enumerate(kernels)
    ]
    nodes = [
        helper.make_node("Conv", [names[n], each.name], [names[n + 1]])
        for n, each in enumerate(weights)
    ]
    ends = [[helper.make_tensor_value_info(names[n], 1, [1, 3, 64, 64])] for n in (0, -1)]
    graph = helper.make_graph(nodes, "chain", *ends, weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=7), path
    )
    return path


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", patchwork(520, 780)[0])


def test_the_int8_model_gives_the_same_map(tmp_path, image):
    mix = np.eye(3) + np.random.default_rng(0).uniform(-0.2, 0.2, (3, 3))
    model = chain_of(tmp_path / "float.onnx", mix, np.linalg.inv(mix))
    result = OptimizeModel(model, image, output=tmp_path / "int8.onnx").run()
    assert (result["LAYERS"], result["AGREEMENT"], len(result["BY_CLASS"])) == (2, 1, 3)
    saved = onnx.load(result["OUTPUT"])
    assert {t.data_type for t in saved.graph.initializer if t.name == "kernel0"} == {
        onnx.TensorProto.INT8
    }
    np.testing.assert_allclose(stored_weights(saved)["kernel0"][..., 0, 0], mix, atol=0.01)
    assert open_model(result["OUTPUT"]).card.classes == open_model(model).card.classes
    other, classes = patchwork(100, 150, seed=1)
    other = write_raster(tmp_path / "other.tif", other)
    for device in ("auto", "reference"):
        found, _ = run_segment(other, result["OUTPUT"], tmp_path, device=device)
        np.testing.assert_array_equal(found, classes)
    with pytest.raises(InputError, match="int8 already"):
        OptimizeModel(result["OUTPUT"], image, output=tmp_path / "again.onnx").run()


def test_a_sum_of_two_layers_stays_in_bytes(tmp_path, image, feedback):
    g, mix = Graph(), np.random.default_rng(0).uniform(-0.5, 0.5, (3, 3))
    terms = [g.op("Conv", "x", g.const(each[..., None, None])) for each in (mix, np.eye(3) - mix)]
    g.op("Add", *terms)
    card = {"task": "segment", "classes": COLORS, "activation": "softmax"}
    model = g.save(tmp_path / "float.onnx", [1, 3, 64, 64], [1, 3, 64, 64], card)
    result = OptimizeModel(model, image, output=tmp_path / "int8.onnx").run()
    rounded = {n.input[0] for n in onnx.load(result["OUTPUT"]).graph.node if "Quant" in n.op_type}
    assert rounded == {"x", terms[0]}
    found, _ = run_segment(image, result["OUTPUT"], tmp_path, feedback, device="cpu")
    np.testing.assert_array_equal(found, patchwork(520, 780)[1])
    assert "in fp32, and int8 layers" in feedback.text


def test_a_layer_that_would_change_the_answers_stays_in_float(tmp_path, image):
    uneven = np.diag([1000, 1, 0.001])  # Bytes cannot hold all three of these channels.
    model = chain_of(tmp_path / "float.onnx", np.eye(3), uneven, np.linalg.inv(uneven))
    result = OptimizeModel(model, image, output=tmp_path / "int8.onnx").run()
    assert (result["LAYERS"], result["AGREEMENT"]) == (2, 1)
    kinds = {each.name: each.data_type for each in onnx.load(result["OUTPUT"]).graph.initializer}
    assert kinds["kernel2"] == onnx.TensorProto.FLOAT


def test_an_image_too_small_to_check_on_is_refused(tmp_path):
    model = chain_of(tmp_path / "float.onnx", np.eye(3))
    small = write_raster(tmp_path / "small.tif", patchwork(40, 40)[0])
    with pytest.raises(InputError, match="no room for three windows"):
        OptimizeModel(model, small, output=tmp_path / "int8.onnx").run()
