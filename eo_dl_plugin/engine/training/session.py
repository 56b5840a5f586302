"""One run of a trainer, from the gathered labels to the finished model."""

from __future__ import annotations

import copy
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from ...tools.parameters import Input, Output
from ...tools.training import Trainer
from .. import cache
from ..imagery.bands import RGB
from ..int8.quantize import Quantizer
from ..job import Job
from ..models.card import Card
from ..models.model import Model, describe, write_card
from .learner import Learner, choose_device
from .loop import Loop, Weights
from .material.catalogue import same_classes
from .material.holding_out import CHECK, TEST, TRAIN
from .material.material import Material
from .material.measures import Sizes, object_sizes, region_sizes
from .material.sampling import STRENGTHS, Sample, Sampler, unscaled
from .networks.design import choose_design
from .onnx_weights import Exporter, load_base
from .report import Outcome
from .scoring.maps import score_map
from .scoring.objects import score_objects
from .scoring.pictures import score_pictures
from .scoring.runner import Runner
from .scoring.scores import Scores
from .tasks.centres import Centres
from .tasks.classification import Classification, Teacher
from .tasks.segmentation import Segmentation
from .tasks.task import Task
from .tasks.upright import UprightBoxes

_SCORERS = {"segment": score_map, "detect": score_objects, "classify": score_pictures}
# All in the network's pixels.
_BATCH_PIXELS = 410_000
_CHECKED_PIXELS, _TESTED_PIXELS = 4e6, 40e6
_LARGEST_BATCH = 64
_GPU_BATCHES = 4
_CALIBRATION_PIXELS = 2_500_000
#: Lower than optimizemodel asks for, since here the labels then score the int8 model itself.
_INT8_AGREEMENT = 0.97
#: The share of the time that is left for scoring and saving.
_FINISHING = 0.025


class Session:
    def __init__(self, tool: Trainer, job: Job, material: Material, base: Model | None) -> None:
        self._tool, self._job, self._material, self._base = tool, job, material, base
        self._sizes = _sizes(material, base)
        self._design = design = choose_design(tool, material.card, self._sizes)
        self.card = design.describe(material.card, self._sizes)
        torch.manual_seed(tool.seed)
        self._network = design.build(len(self.card.classes))
        if base is not None:
            load_base(self._network, design, self.card, base)
        self._exporter = Exporter(self._network, design, self.card)
        self._difference: float | None = None

    def train(self, started: float, teacher: Model | None) -> tuple[onnx.ModelProto, Outcome]:
        tool, design, card = self._tool, self._design, self.card
        device = choose_device(tool.device, self._job)
        known = tool.pretrained or self._base is not None
        usual_bands = self._base is not None or card.bands == RGB or len(card.bands) == 1
        learner = Learner(self._network, self._task(teacher), tool, device, known, usual_bands)
        batch = min(max(_BATCH_PIXELS // design.size**2, 2), _LARGEST_BATCH)
        batch = tool.batch_size or batch * (1 if device == "cpu" else _GPU_BATCHES)
        self._job.log(
            f"Training {card.architecture} at zoom {design.zoom:g} on the "
            f"{'CPU' if device == 'cpu' else 'GPU'} in {learner.precision}, in batches of {batch} "
            f"samples of {design.size} px."
        )
        saved, spare = self._resume_file(device, teacher), self._job.keep_unfinished(tool.output)

        def keep(weights: Weights, threshold: float | None) -> None:
            spare(self._export(weights, threshold).SerializeToString())

        sampler = self._sampler(tool.augmentation)
        loop = Loop(tool, self._job, learner, sampler, batch, self._check, keep, saved)
        # However long the reading took, half of the time is left to learn in.
        whole = 60 * tool.minutes
        loop.run(max(whole * (1 - _FINISHING) - (time.monotonic() - started), whole / 2))
        self._job.forget_on_success(saved)
        return self._finish(loop)

    def _task(self, teacher: Model | None) -> Task:
        card, design = self.card, self._design
        if card.task == "segment":
            return Segmentation(getattr(self._tool, "loss", ""), self._material.amounts(TRAIN))
        if card.task == "classify":
            return Classification(card, Teacher(teacher, card) if teacher else None)
        if design.from_torchvision:
            return UprightBoxes(masks=design.architecture == "mask-rcnn")
        return Centres(len(card.classes), self._stride, self._sizes.upright)

    @property
    def _stride(self) -> int:
        return getattr(self._network, "stride", 1)

    def _sampler(self, augmentation: str, zoomed: bool = True) -> Sampler:
        design, upright = self._design, self._sizes.upright
        if design.from_torchvision:
            upright = tuple(range(len(self.card.classes)))
        size, zoom = (design.size, design.zoom) if zoomed else (self.card.window[0], 1)
        return Sampler(self._material, STRENGTHS[augmentation], size, zoom, self._stride, upright)

    def _resume_file(self, device: str, teacher: Model | None) -> Path:
        """Keyed by what was read and not by its files, of which QGIS makes new copies each run."""
        settings = [
            getattr(self._tool, name)
            for name, parameter in self._tool.parameters().items()
            if not isinstance(parameter, Input | Output)
        ]
        models = [cache.file_identity(each.path) for each in (self._base, teacher) if each]
        code = cache.code_identity("training")
        facts = settings, self.card, self._material.plates.checksum, device, models, code
        return cache.resume_file(*facts)

    def _export(self, weights: Weights, threshold: float | None) -> onnx.ModelProto:
        self.card = replace(self.card, threshold=_sensible(threshold, self.card))
        proto = self._exporter.export(weights, self.card)
        picture = np.moveaxis(self._windows("none", 1)[0].pixels, 2, 0)[None].copy()
        self._difference = self._exporter.check(weights, proto, picture)
        return proto

    def _check(self, weights: Weights) -> Scores | None:
        proto = self._exporter.export(weights, self.card)
        return self._score(describe(Path(self._tool.output), proto, []), CHECK, _CHECKED_PIXELS)

    def _score(self, model: Model, part: int, pixels: float) -> Scores | None:
        material = self._material
        if not material.amounts(part).any():
            return None
        runner = Runner(model, material.card)
        return _SCORERS[self.card.task](runner, material, part, pixels / self._design.zoom**2)

    def _finish(self, loop: Loop) -> tuple[onnx.ModelProto, Outcome]:
        self._job.progress("Scoring the model", 0)
        path, proto = Path(self._tool.output), self._export(loop.best, loop.history.threshold)
        if self._tool.int8:
            proto = self._in_int8(describe(path, proto, []))
        part = TEST if self._material.amounts(TEST).any() else CHECK
        scores = self._score(describe(path, copy.deepcopy(proto), []), part, _TESTED_PIXELS)
        before = self._score(self._base, part, _TESTED_PIXELS) if self._base else None
        accuracy: dict[str, Any] = {}
        if scores is not None:
            accuracy = {k: round(v, 4) for k, v in scores.figures.items() if np.isfinite(v)}
            accuracy["scored on"] = "ground set aside" + ", which chose the model" * (part == CHECK)
        self.card = replace(self.card, accuracy=accuracy)
        write_card(proto, self.card)
        classes, history = self._material.card.classes, loop.history
        outcome = Outcome(
            self.card, classes, history, self._difference, part == TEST, scores, before
        )
        return proto, outcome

    def _in_int8(self, model: Model) -> onnx.ModelProto:
        count = min(max(_CALIBRATION_PIXELS // self._design.size**2, 8), 400)
        pictures = unscaled(self._windows(self._tool.augmentation, count), self.card)[:, None]
        quantizer = Quantizer(model, model.graph(), list(pictures[::2]), list(pictures[1::2]))
        return quantizer.search(_INT8_AGREEMENT, self._job).proto

    def _windows(self, augmentation: str, count: int) -> list[Sample]:
        """Samples of the training ground, as the model's file takes them and not its network."""
        sampler, random = self._sampler(augmentation, zoomed=False), np.random.default_rng(0)
        return [sampler.draw(random) for _ in range(count)]


def _sizes(material: Material, base: Model | None) -> Sizes:
    card, plates = material.card, material.plates_of(TRAIN)
    if card.task == "classify":
        return Sizes(*card.window)
    if card.task == "segment":
        return region_sizes(material.plates, plates, len(card.classes))
    sizes = object_sizes(material.plates, plates, len(card.classes))
    if base is None or base.card.layout != "centres":
        return sizes
    # A class that has been taught its angles keeps them, though the new boxes are all upright.
    rotated = [item.id not in base.card.upright for item in base.card.classes]
    turned = same_classes(base.card.classes, card.classes)[rotated]
    return replace(sizes, upright=tuple(kind for kind in sizes.upright if kind not in turned))


def _sensible(threshold: float | None, card: Card) -> float | None:
    """A few objects can put the best F1 anywhere."""
    if card.task != "detect":
        return None
    low, high = (0.2, 0.45) if card.layout == "centres" else (0.25, 0.7)
    return round(min(max(threshold or 0.3, low), high), 2)
