"""Every listed network trains, is saved, agrees with PyTorch and runs through its tool."""

import json
import re

import numpy as np
import onnx
import pytest
from imagery_fixtures import read_band
from training_fixtures import BRIEF, TRAINERS, Yard, material

from eo_dl_plugin.engine.int8.layers import stored_weights
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.engine.training.learner import Learner
from eo_dl_plugin.engine.training.material.sampling import STRENGTHS, Sampler
from eo_dl_plugin.engine.training.networks.backbones import Backbone
from eo_dl_plugin.engine.training.networks.design import Design
from eo_dl_plugin.engine.training.tasks.centres import Centres
from eo_dl_plugin.engine.training.tasks.segmentation import Segmentation
from eo_dl_plugin.engine.training.tasks.upright import UprightBoxes
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Classify, Detect, InputError, InspectModel, Segment

FOR_ANY_TASK = [
    *("vgg11_bn_cut", "resnext50_32x4d", "densenet121", "dpn68", "legacy_seresnet18"),
    *("mobilenetv3_large_100", "mnasnet_100", "efficientnet_b0", "hrnet_w18_small"),
]
FOR_CLASSIFIERS = ["alexnet", "inception_v3", "legacy_xception", "vit_tiny_patch16_224"]


def options(task):
    return TRAINERS[task].parameters()["architecture"].options


CASES = [
    *((task, {"architecture": name}) for task in ("segment", "detect") for name in options(task)),
    *(("classify", {"backbone": name}) for name in ["resnet18", *FOR_ANY_TASK, *FOR_CLASSIFIERS]),
    # Both of our own networks take a backbone through the same pyramid.
    *((("segment", "detect")[n % 2], {"backbone": name}) for n, name in enumerate(FOR_ANY_TASK)),
]


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return Yard(tmp_path_factory.mktemp("yard"), side=160)


@pytest.mark.parametrize(
    ("task", "settings"), CASES, ids=[f"{task}-{next(iter(s.values()))}" for task, s in CASES]
)
def test_it_trains_and_runs(yard, tmp_path, task, settings):
    model = tmp_path / "model.onnx"
    given = yard.layers | BRIEF | settings | {"steps": 1, "validation": 0}
    assert TRAINERS[task](**given, output=model).run()["SAMPLES"] == 2
    described = InspectModel(model).run()
    assert next(iter(settings.values())) in json.loads(described["CARD"])["architecture"]
    assert not described["ASSUMED"]
    assert not open_model(model).notes
    if task == "segment":
        classes = read_band(Segment(yard.image, model, output=tmp_path / "a.tif").run()["OUTPUT"])
        assert classes.shape == (160, 160)
        assert classes.max() <= 2
    elif task == "detect":
        # An untrained network finds thousands of things at any lower confidence.
        found = Detect(yard.image, model, confidence=0.999, output=tmp_path / "a.gpkg").run()
        assert len(read_layer(found["OUTPUT"])) == found["COUNT"]
    else:
        few = yard.write("few.gpkg", yard.shapes[:2])
        assert (
            Classify(yard.image, model, features=few, output=tmp_path / "a.gpkg").run()["COUNT"]
            == 2
        )


@pytest.mark.parametrize("architecture", ["retinanet", "cascade-rcnn"])
def test_a_known_class_keeps_its_weights_beside_a_new_one(yard, tmp_path, architecture):
    base, tuned = tmp_path / "base.onnx", tmp_path / "tuned.onnx"
    settings = BRIEF | {"steps": 1, "validation": 0, "learning_rate": 0.0001}
    TRAINERS["detect"](**yard.layers, **settings, architecture=architecture, output=base).run()
    other = Yard(tmp_path, ["pool", "shed", "car"], side=160)
    given = other.layers | {"classes": "pool,shed", "base_model": base}
    TRAINERS["detect"](**given, **settings, seed=1, output=tuned).run()
    rows = []
    for path in (base, tuned):
        names = [item.name for item in open_model(path).card.classes]
        weights = stored_weights(onnx.load(path))
        head = next(
            v for k, v in weights.items() if re.search(r"(cls_score|n_head.cls_logits).weight", k)
        )
        anchors = 9 if architecture == "retinanet" else 1
        rows.append(dict(zip(names, head.reshape(anchors, 3, -1).swapaxes(0, 1), strict=True)))
    np.testing.assert_allclose(rows[1]["shed"], rows[0]["shed"], atol=1e-4)
    assert np.abs(rows[1]["pool"] - rows[0]["car"]).max() > 1e-3


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ("resnet19", "no backbone resnet19. The nearest: .*resnet18"),
        ("hf-hub:someone/model", "no backbone"),
        ("alexnet", "suits only trainclassifier"),
        ("vit_tiny_patch16_224", "suits only trainclassifier"),
    ],
)
def test_a_backbone_that_does_not_suit_is_refused(yard, tmp_path, backbone, message):
    with pytest.raises(InputError, match=message):
        TRAINERS["segment"](**yard.layers, backbone=backbone, output=tmp_path / "a.onnx").run()


@pytest.mark.parametrize(
    ("task", "name"), [(t, n) for t in ("segment", "detect") for n in options(t)]
)
def test_it_takes_a_step_in_mixed_precision(yard, monkeypatch, task, name):
    side = 128 if name == "pan" else 64  # Small, since many CPUs only emulate bf16.
    monkeypatch.setattr("eo_dl_plugin.engine.training.networks.upright.SIZE", side)
    design = Design(
        name, Backbone("mit_b0" if name == "segformer" else "resnet10t", 3, False), 1, side
    )
    network, tool = (
        design.build(3),
        TRAINERS[task](**yard.layers, precision="bf16", output="a.onnx"),
    )
    stride = getattr(network, "stride", 1)
    teaching = (
        UprightBoxes(name == "mask-rcnn") if design.from_torchvision else Centres(3, stride, ())
    )
    if task == "segment":
        teaching = Segmentation("focal-dice", np.ones(3))
    if hasattr(network, "roi_heads"):
        network.roi_heads.fg_bg_sampler.batch_size_per_image = 4
    learner = Learner(network, teaching, tool, "cpu", known=False, usual_bands=True)
    with material(task, **yard.layers, validation=0) as found:
        sampler, random = (
            Sampler(found, STRENGTHS["none"], side, 1, stride),
            np.random.default_rng(0),
        )
        batch = learner.prepare([sampler.draw(random) for _ in range(2)])
    before = learner.weights()
    assert learner.step(batch, 0.1) > 0
    after = learner.weights()
    assert all(values.isfinite().all() for values in after.values())
    assert any(not after[key].equal(before[key]) for key in before if key.endswith("weight"))
