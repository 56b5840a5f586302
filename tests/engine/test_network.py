"""Graph rewrites, and the choice of runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import rasterio
from model_fixtures import COLORS, Graph, blob_detector, brightest_band, mean_color
from scene_fixtures import painted, patchwork, rectangle

from eo_dl_plugin.engine.job import Job
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.engine.network.bilinear import convolve_enlargements
from eo_dl_plugin.engine.network.graph import Graph as Rewritten
from eo_dl_plugin.engine.network.network import Network
from eo_dl_plugin.engine.runtimes import REFERENCE, RUNTIMES
from eo_dl_plugin.engine.runtimes.onnxruntime import OnnxRuntime, OnnxRuntimeCuda
from eo_dl_plugin.engine.runtimes.openvino import OpenVino
from eo_dl_plugin.engine.runtimes.runtime import RuntimeFailure
from eo_dl_plugin.engine.runtimes.torch import Torch

PICTURE = patchwork(64, 64, cell=16)[0][None]


def small_unet(path, mode="nearest", pooled=False):
    g, random = Graph(), np.random.default_rng(0)

    def conv(x, inputs, outputs, stride=1):
        weights, bias = random.normal(0, 0.3, (outputs, inputs, 3, 3)), random.normal(size=outputs)
        return g.op("Conv", x, g.const(weights), g.const(bias), pads=[1] * 4, strides=[stride] * 2)

    def doubled(x, channels, side):
        rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return g.op("Resize", x, "", "", g.ints(1, channels, side, side), mode=mode, **rounding)

    half = g.op("Relu", conv("x", 3, 4, 2))
    deep = conv(half, 4, 6, 2)
    if pooled:
        deep = g.op("Mul", deep, g.op("GlobalAveragePool", deep))
    joined = g.op("Concat", half, doubled(deep, 6, 32), axis=1)
    conv(doubled(conv(joined, 10, 5), 5, 64), 5, 3)
    card = {"task": "segment", "classes": COLORS, "activation": "none"}
    return open_model(g.save(path, [1, 3, 64, 64], [1, 3, 64, 64], card))


def reference(proto, batch, folder):
    return REFERENCE.load(proto.SerializeToString, "fp32", 1, folder)(batch)[0]


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_a_last_bilinear_enlargement_becomes_a_convolution(tmp_path, factor):
    g = Graph()
    small = g.op("AveragePool", "x", kernel_shape=[factor] * 2, strides=[factor] * 2)
    g.op("Resize", small, "", g.const([1, 1, factor, factor]), mode="linear")
    card = {"task": "segment", "classes": COLORS, "activation": "none"}
    model = open_model(g.save(tmp_path / "m.onnx", [1, 3, 48, 48], [1, 3, 48, 48], card))
    proto, batch = model.graph(), np.random.default_rng(0).random((1, 3, 48, 48), np.float32)
    expected = reference(proto, batch, tmp_path)
    convolve_enlargements(proto, (48, 48))
    assert "Resize" not in [node.op_type for node in proto.graph.node]
    np.testing.assert_allclose(reference(proto, batch, tmp_path), expected, atol=1e-5)


@pytest.mark.parametrize(("mode", "resizes_left"), [("nearest", 0), ("linear", 2)])
def test_rewrites_are_exact_on_every_runtime(tmp_path, feedback, mode, resizes_left):
    model = small_unet(tmp_path / "m.onnx", mode)
    expected = reference(model.graph(), PICTURE / np.float32(255), tmp_path)
    assert [node.op_type for node in Rewritten.of(model).proto.graph.node].count(
        "Resize"
    ) == resizes_left
    for device in ("cpu", "cpu", "reference"):  # The second start reads the cache.
        network = Network(model, "values", Job(feedback))
        network.start(device, "fp32", 1, list)
        np.testing.assert_allclose(network.run(PICTURE)[0], expected, atol=1e-3)
        assert network.traits.stride == 4
        assert network.run(np.zeros((1, 3, 96, 20), np.uint8))[0].shape == (1, 3, 96, 20)
    assert "OpenVINO" in feedback.text and "ONNX Runtime" in feedback.text


def test_a_network_that_sees_the_whole_window_keeps_its_size(tmp_path):
    assert Rewritten.of(small_unet(tmp_path / "m.onnx", pooled=True)).traits.stride is None


def small_yolo(path, bias):
    g, random, levels = Graph(), np.random.default_rng(1), []

    def conv(x, inputs, outputs, side, name=None, shift=0, stride=1):
        kernel = g.const(random.normal(0, 0.4, (outputs, inputs, side, side)), name=name)
        offset = g.const(random.normal(shift, 0.1, outputs))
        return g.op("Conv", x, kernel, offset, pads=[side // 2] * 4, strides=[stride] * 2)

    def branch(x, outputs, name, shift=0):
        for _ in range(2):
            x = conv(x, 5, 5, 3)
            x = g.op("Mul", x, g.op("Sigmoid", x))
        x = conv(x, 5, outputs, 1, f"model.23.{name}.2.weight", shift)
        return g.op("Reshape", x, g.ints(1, outputs, -1))

    for level, stride in enumerate((2, 4)):
        feature = conv("x", 3, 5, 3, stride=stride)
        scores = g.op("Sigmoid", branch(feature, 2, f"cv3.{level}", bias))
        boxes, angles = branch(feature, 4, f"cv2.{level}"), branch(feature, 1, f"cv4.{level}")
        levels.append(g.op("Concat", boxes, scores, angles, axis=1))
    g.op("Concat", *levels, axis=2)
    card = {"task": "detect", "layout": "yolo_obb", "classes": ["a", "b"]}
    return open_model(g.save(path, [1, 3, 48, 64], [1, 7, 960], card))


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(("bias", "fewest", "most"), [(-99, 0, 0), (-8, 20, 600), (99, 960, 960)])
def test_a_sparse_head_keeps_every_box_that_scores(tmp_path, feedback, device, bias, fewest, most):
    model, picture = small_yolo(tmp_path / "m.onnx", bias), PICTURE[:, :, :48]
    expected = reference(model.graph(), picture / np.float32(255), tmp_path)[0]
    network = Network(model, "sparse", Job(feedback))
    network.start(device, "fp32", 1, list)
    actual, scoring = network.run(picture)[0][0], expected[4:6].max(0) >= 0.1
    assert fewest <= scoring.sum() <= most and "failed" not in feedback.text
    np.testing.assert_allclose(actual[:, scoring], expected[:, scoring], atol=1e-3)
    assert (actual[:4] == 0).any() == (most < 960)


@pytest.mark.parametrize("runtime", [REFERENCE, OpenVino(), Torch("cpu")], ids=lambda r: r.name)
@pytest.mark.parametrize("name", ["buildings", "landcover"])
def test_the_class_alone_is_the_most_probable_one(tmp_path, name, runtime):
    with rasterio.open(Path(__file__).parents[2] / "resources/samples/rotterdam.tif") as file:
        picture = file.read(window=((0, 192), (0, 320)))[None].copy()
    graphs = {head: Rewritten.of(open_model(name)).finish(head) for head in ("class", "values")}
    (best,), (values,) = (
        runtime.load(lambda graph=graph: graph, "fp32", 1, tmp_path / head)(picture)
        for head, graph in graphs.items()
    )
    assert best.dtype == np.uint8 and len(np.unique(best)) > 1
    assert (best == values.argmax(1, keepdims=True)).mean() > 0.9999


class Rounding(OnnxRuntime):
    """ONNX Runtime with an option whose graph really loses its input's low bits."""

    def __init__(self, step):
        self.name, self.step = f"Rounding {step}", step

    def precisions(self):
        return ["bf16"]

    def load(self, graph, precision, streams, cache):
        run = super().load(graph, precision, streams, cache)
        return lambda batch: run(batch // self.step * self.step)


def chosen(model, head, sample, runtime, feedback):
    network = Network(open_model(model), head, Job(feedback), [runtime, REFERENCE])
    network.start("auto", "auto", 1, lambda: [sample.pop()])
    return network.option.precision


def test_low_precision_is_used_only_if_it_agrees_on_a_rare_class(tmp_path, feedback):
    picture = np.zeros((1, 3, 256, 256), np.uint8)
    picture[0, 0], picture[0, 1, :100], picture[0, 2, -10:, -10:] = 64, 128, 66
    model = brightest_band(tmp_path / "m.onnx")
    for sample in ([picture] * 2, []):  # The second time, the stored verdicts need no samples.
        assert chosen(model, "best", sample, Rounding(2), feedback) == "bf16"
        assert chosen(model, "best", sample, Rounding(4), feedback) == "fp32"
    assert "disagrees with fp32" in feedback.text


def test_agreement_on_empty_ground_is_not_remembered(tmp_path, feedback):
    model = blob_detector(tmp_path / "m.onnx")
    empty, boat = (
        painted(128, 128, [])[None],
        painted(128, 128, [rectangle(50, 50, 20, 8)], [129])[None],
    )
    assert chosen(model, "raw", [empty], Rounding(2), feedback) == "bf16"
    assert chosen(model, "raw", [boat], Rounding(2), feedback) == "fp32"
    assert chosen(model, "raw", [boat], Rounding(1), feedback) == "bf16"


def test_a_finished_job_lets_go_of_its_compiled_model(tmp_path, feedback):
    with Job(feedback) as job:
        network = Network(open_model(brightest_band(tmp_path / "m.onnx")), "class", job)
        network.start("cpu", "fp32", 1, list)
        assert network.started
    assert not network.started


class SmallGpu(OnnxRuntime):
    """ONNX Runtime behind a device that has room for ``room`` pictures."""

    name, device = "Small", "gpu"

    def __init__(self, room):
        self.room = room

    def load(self, graph, precision, streams, cache):
        run = super().load(graph, precision, streams, cache)

        def limited(batch):
            if len(batch) > self.room:
                raise RuntimeFailure("out of memory")
            return run(batch)

        return limited


@pytest.mark.parametrize(("room", "device"), [(2, "gpu"), (0, "cpu")])
def test_a_full_gpu_gets_smaller_batches_and_then_the_cpu(tmp_path, feedback, room, device):
    model = open_model(mean_color(tmp_path / "m.onnx"))
    network = Network(model, "values", Job(feedback), [SmallGpu(room), REFERENCE])
    network.start("auto", "auto", 1, list)
    batch = np.eye(3, dtype=np.uint8)[[0, 1, 2, 2, 1, 0, 1], :, None, None] * np.full(
        (32, 32), 200, np.uint8
    )
    assert network.run(batch)[0].argmax(1).tolist() == [0, 1, 2, 2, 1, 0, 1]
    assert network.option.runtime.device == device and "out of memory" in feedback.text


@pytest.mark.skipif(OnnxRuntimeCuda().precisions(), reason="a GPU build is installed")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_missing_gpu_falls_back_with_the_reason(tmp_path, feedback):
    class Installed(OnnxRuntimeCuda):
        precisions = OnnxRuntime.precisions

    model = open_model(brightest_band(tmp_path / "m.onnx"))
    for runtimes, reason in (
        (RUNTIMES, "There is no GPU"),
        ([Installed(), REFERENCE], "on the GPU in fp32 failed"),
    ):
        network = Network(model, "best", Job(feedback), runtimes)
        network.start("gpu", "fp32", 1, list)
        assert network.option.runtime.device == "cpu" and reason in feedback.text


def test_a_damaged_cache_is_rebuilt(tmp_path, feedback, monkeypatch):
    monkeypatch.setenv("EO_DL_CACHE", str(tmp_path / "cache"))
    model = open_model(brightest_band(tmp_path / "m.onnx"))
    for _ in range(2):
        network = Network(model, "best", Job(feedback))
        network.start("cpu", "fp32", 1, list)
        assert (network.run(PICTURE)[0][0, 0] == PICTURE[0].argmax(0)).all()
        files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
        assert len(files) == 2 and network.option.runtime.name == "OpenVINO"
        for path in files:
            path.write_bytes(path.read_bytes()[:40])


def test_new_weights_under_an_old_name_are_used(tmp_path, feedback):
    for sign in (1, -1):
        g = Graph()
        g.op("Conv", "x", g.const(sign * np.eye(3).reshape(3, 3, 1, 1)))
        card = {"task": "segment", "classes": COLORS, "activation": "softmax"}
        whole = onnx.load(g.save(tmp_path / "whole.onnx", [1, 3, 64, 64], [1, 3, 64, 64], card))
        if sign == 1:
            onnx.save(
                whole,
                tmp_path / "m.onnx",
                save_as_external_data=True,
                location="w",
                size_threshold=0,
            )
        else:
            (tmp_path / "w").write_bytes(whole.graph.initializer[0].raw_data)
        network = Network(open_model(tmp_path / "m.onnx"), "best", Job(feedback))
        network.start("cpu", "fp32", 1, list)
        assert (network.run(PICTURE)[0][0, 0] == (sign * PICTURE[0].astype(int)).argmax(0)).all()


def test_no_runtime_loads_its_usage_reporting():
    script = (
        "import os, sys; from eo_dl_plugin.engine.runtimes import RUNTIMES;"
        "[runtime.version() for runtime in RUNTIMES];"
        "print([name for name in sys.modules if 'telemetry' in name]);"
        "print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["[]", "1"]
