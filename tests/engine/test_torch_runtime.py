"""The runtime for GPUs, on the CPU."""

import shutil

import numpy as np
import pytest
import torch
from model_fixtures import blob_detector
from test_network import small_unet, small_yolo

from eo_dl_plugin.engine.job import Job
from eo_dl_plugin.engine.models.evidence import patch_picture
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.engine.network.graph import Graph
from eo_dl_plugin.engine.network.network import Network
from eo_dl_plugin.engine.runtimes import REFERENCE, RUNTIMES
from eo_dl_plugin.engine.runtimes.runtime import RuntimeFailure
from eo_dl_plugin.engine.runtimes.torch import Torch

MODELS = {
    "nearest": (lambda path: small_unet(path), "values"),
    "pooled": (lambda path: small_unet(path, pooled=True), "values"),
    "sparse": (lambda path: small_yolo(path, -2), "sparse"),
    "buildings": (lambda _: open_model("buildings"), "values"),
    "scenes": (lambda _: open_model("scenes"), "values"),
    "trees": (lambda _: open_model("trees"), "raw"),
}


def picture_for(model):
    return patch_picture(len(model.card.bands), model.card.window)[None].astype(np.uint8)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", MODELS)
def test_it_gives_what_onnx_runtime_gives(tmp_path, name, precision):
    make, head = MODELS[name]
    model = make(tmp_path / "model.onnx")
    graph = Graph.of(model).finish(head)
    sessions = (
        runtime.load(lambda: graph, each, 1, tmp_path)
        for runtime, each in ((Torch("cpu"), precision), (REFERENCE, "fp32"))
    )
    (ours,), (theirs,) = (session(picture_for(model)) for session in sessions)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    # In int8, rounding can tip a value to the next step.
    allowed = 0.02 if model.card.zoom else {"fp32": 1e-5, "fp16": 3e-3}[precision]
    assert np.abs(ours - theirs).mean() < allowed * np.abs(theirs).max()


def test_a_graph_that_it_does_not_know_is_left_to_the_next(tmp_path):
    graph = Graph.of(open_model(blob_detector(tmp_path / "model.onnx"))).finish("raw")
    with pytest.raises(RuntimeFailure, match="does not run"):
        Torch("cpu").load(lambda: graph, "fp32", 1, tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_that_is_announced_but_fails_is_left_for_the_cpu(tmp_path, feedback, monkeypatch):
    assert not Torch("cuda").precisions()
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    model = small_unet(tmp_path / "model.onnx")
    with Job(feedback) as job:
        network = Network(model, "best", job, RUNTIMES)
        network.start("auto", "auto", 1, lambda: [picture_for(model)])
    assert "PyTorch on the GPU in fp16 failed" in feedback.text
    assert network.option.runtime.device == "cpu"
