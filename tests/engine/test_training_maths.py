"""Losses, box coding and the fast convolution, against values worked out another way."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from training_fixtures import iou

from eo_dl_plugin.engine.inference.objects.objects import box_polygons
from eo_dl_plugin.engine.models.decoders import LAYOUTS
from eo_dl_plugin.engine.models.decoders.centres import decode_shapes, encode_shapes
from eo_dl_plugin.engine.training.material.things import Things
from eo_dl_plugin.engine.training.tasks.centres import Centres
from eo_dl_plugin.engine.training.tasks.segmentation import LOSSES, Segmentation
from eo_dl_plugin.engine.training.winograd import convolve

seeded = settings(max_examples=40, derandomize=True, deadline=None)


@seeded
@given(st.integers(4, 23), st.integers(1, 5), st.integers(1, 5))
def test_winograd_gives_the_convolution_and_its_gradients(side, inputs, outputs):
    torch.manual_seed(side)
    given = [torch.randn(2, inputs, side, side), torch.randn(outputs, inputs, 3, 3)]
    given = [each.requires_grad_() for each in given]
    push = torch.randn(2, outputs, side, side)
    results = convolve(*given), functional.conv2d(*given, padding=1)
    ours, theirs = ([each, *torch.autograd.grad(each, given, push)] for each in results)
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).abs().max() < 2e-4 * other.abs().max()


@seeded
@given(st.floats(1, 40), st.sampled_from([1, 1.01, 0.97, 1.3, 0.2, 9]), st.floats(-7, 7))
def test_any_box_survives_its_coding_squares_too(side, stretch, angle):
    box = np.array([[side], [side * stretch], [angle]])
    one, other = (
        np.vstack([[0], [0], *each]).T for each in (box, decode_shapes(encode_shapes(*box)))
    )
    inner = box_polygons(one)[0].buffer(-1e-6)
    assert box_polygons(other)[0].contains(inner)
    assert box_polygons(other)[0].area == pytest.approx(inner.area, 1e-3)


def fitted(things, start=None):
    """What the detector's loss makes of a map that is free to become anything."""
    task = Centres(1, 4, ())
    targets = task.targets([SimpleNamespace(ground=np.zeros((24, 24)), things=things)])
    values = torch.zeros(1, 8, 24, 24)
    if start is not None:
        values[0, 3:] = torch.tensor(encode_shapes(*start))[:, None, None]
    optimiser = torch.optim.Adam([values.requires_grad_()])
    first = task.loss(lambda _: values, [None], targets)
    for rate in np.geomspace(0.3, 0.003, 150):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        task.loss(lambda _: values, [None], targets).backward()
        optimiser.step()
    output = torch.cat([values[:, :1].sigmoid(), values[:, 1:]], 1).detach().numpy()
    return LAYOUTS["centres"].decode([output], (96, 96), 0.6), first.item()


def test_the_targets_decode_to_the_labels():
    boxes = np.array([[20.3, 30.9, 30, 9, 0.5], [29, 20, 30, 9, 0.5], [70, 70, 20, 20.1, 0.3]])
    found, _ = fitted(Things.of(box_polygons(boxes), [0] * 3))
    assert len(found) == 3
    assert iou(box_polygons(boxes)[:, None], box_polygons(found.boxes)).max(1).min() > 0.95


def test_an_upright_label_accepts_the_turned_box_that_fills_it():
    envelope = box_polygons(np.array([[50, 50, 40, 16, 0.6]]))[0].envelope
    things = Things.of([envelope], [0])
    losses = [fitted(things, (10, 4, angle))[1] for angle in (0.6, -0.6, 0, 1.2)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-4)
    assert losses[0] < min(losses[2:]) - 0.3


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_prefers_the_truth_and_ignores_what_has_no_label(name):
    torch.manual_seed(0)
    truth = torch.randint(-2, 3, (2, 8, 8))
    right = 20 * functional.one_hot(truth.clamp(0), 3).permute(0, 3, 1, 2).float()
    noise = torch.randn(2, 3, 8, 8).requires_grad_()
    task = Segmentation(name, np.array([100, 10, 1]))
    loss = task.loss(lambda x: x, noise, truth)
    (slope,) = torch.autograd.grad(loss, noise)
    assert task.loss(lambda x: x, right, truth) < 1e-3 < 0.2 < loss
    assert ((slope.abs().sum(1) > 0) == (truth >= 0)).all()
    assert task.loss(lambda x: x, noise, truth * 0 - 1).isfinite()


def test_cross_entropy_has_median_frequency_weights():
    scores, truth = torch.randn(2, 3, 8, 8), torch.randint(-1, 3, (2, 8, 8))
    ours = Segmentation("cross-entropy", np.array([100, 10, 1])).loss(lambda x: x, scores, truth)
    weights = torch.tensor([0.1, 1, 10])
    assert ours.item() == pytest.approx(
        functional.cross_entropy(scores, truth, weights, ignore_index=-1).item(), 1e-5
    )
