"""The ``optimizemodel`` tool."""

from __future__ import annotations

import copy
import math
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from ...tools import InputError
from ...tools.models import OptimizeModel
from ..imagery.area import Area
from ..imagery.filling import cut_mirrored, mirror_gaps
from ..imagery.frame import Frame
from ..imagery.grid import overlap
from ..imagery.image import Image
from ..job import Job
from ..models.descriptions.sidecars import warn_of_sidecars
from ..models.model import Model, describe, open_model, write_card
from ..network.free_size import free_size
from ..network.graph import Graph
from ..network.upsampling import fold_upsampling
from ..preparation.sources import open_source
from ..runtimes import RUNTIMES
from .quantize import Quantizer

#: Shared among calibrating, choosing the layers and reporting.
_PIXELS = 4_500_000
_MOST_PICTURES = 900
_FREE_SIDE = 256
_TIMED_SECONDS = 1


def optimize_model(tool: OptimizeModel, job: Job) -> dict[str, Any]:
    model = open_model(tool.input)
    card, proto, size = replace(model.card, output=0), model.graph(), model.card.window
    if card.task not in ("detect", "classify") or card.layout == "centres":
        if stride := free_size(proto, card.window):
            size = (math.ceil(_FREE_SIDE / stride) * stride,) * 2
        if not card.zoom:  # It would rename the weights of a model that can be fine-tuned.
            fold_upsampling(proto, card.window)
    frame = Frame(open_source(tool.image, job), tool.resolution or card.resolution)
    image = Image(frame, card, tool.bands)
    job.log(frame.describe())
    image.report(job)
    pictures = _pictures(image, Area(frame.grid, tool.area, tool.extent), size, model, job)
    job.progress("Calibrating", 0)
    quantizer = Quantizer(model, proto, pictures[::3], pictures[1::3])
    result = quantizer.search(tool.agreement, job)
    if not result.layers:
        raise InputError(
            f"No part of {model.path.name} can be int8 at that AGREEMENT. Lower it, or keep the "
            "model as it is."
        )
    agreement = quantizer.judge(result.proto, pictures[2::3])
    if np.isnan(agreement.whole) or np.isnan(result.agreement.whole):
        raise InputError(
            "The model finds too little in IMAGE to check its int8 form on. Give an image, or an "
            "AREA, with many of its objects."
        )
    accuracy = card.accuracy and card.accuracy | {"measured": "before it was made int8"}
    write_card(result.proto, replace(card, accuracy=accuracy), model.assumed_fields)
    job.stage(tool.output).write_bytes(result.proto.SerializeToString())
    warn_of_sidecars(Path(tool.output), job)
    faster = describe(Path(tool.output), copy.deepcopy(result.proto), [])
    gain = _seconds(model, pictures[0], job) / _seconds(faster, pictures[0], job)
    lines = [
        f"{item.name}: {value:.3f}"
        for item, value in zip(card.classes, agreement.by_class, strict=False)
        if np.isfinite(value)
    ]
    job.log(f"It agrees {agreement.whole:.1%} on other windows, and is {gain:.1f} times as fast.")
    if gain < 1.1:
        job.warn("On this CPU, int8 makes this model smaller but no faster.")
    return {
        "SPEEDUP": gain,
        "AGREEMENT": agreement.whole,
        "BY_CLASS": lines,
        "LAYERS": result.layers,
    }


def _pictures(
    image: Image, area: Area, size: tuple[int, int], model: Model, job: Job
) -> list[np.ndarray]:
    """Windows from all over the area that share no pixel, or are a third apart on a small one."""
    pixels = _PIXELS * (2 if model.card.task == "detect" else 1)  # Objects are few.
    wanted, region = min(max(pixels // math.prod(size), 6), _MOST_PICTURES), area.window
    for shift in (1, 3):
        rows, cols = (
            range(first, first + max(length - side, 0) + 1, max(side // shift, 1))
            for first, length, side in (
                (region.row_off, region.height, size[0]),
                (region.col_off, region.width, size[1]),
            )
        )
        if len(rows) * len(cols) >= 3:
            break
    random, pictures = np.random.default_rng(0), []
    some = (random.permutation(each[:: len(each) // 100 + 1]).tolist() for each in (rows, cols))
    for row, col in random.permutation(list(product(*some))).tolist():
        window = Window(col, row, *size[::-1])
        inside = overlap(window, image.frame.grid.window) or window
        if area.mask(inside).mean() >= 0.25 and (seen := image.read(inside)).valid.mean() >= 0.25:
            pictures.append(cut_mirrored(mirror_gaps(seen), inside, window)[None].copy())
            job.progress("Reading the image", len(pictures) / wanted)
        if len(pictures) == wanted:
            break
    if len(pictures) < 3:
        raise InputError(
            f"IMAGE has no room for three windows of {max(size)} px. Give a larger one."
        )
    if shift > 1:
        job.warn("IMAGE is so small that the windows overlap, which flatters the agreement.")
    return pictures


def _seconds(model: Model, picture: np.ndarray, job: Job) -> float:
    """For one window, in the fastest way that this CPU has."""
    graph, task = Graph.of(model), model.card.task
    usable = (r for r in RUNTIMES if r.device == "cpu" and r.precisions())
    runtime = next(each for each in usable if graph.traits.compilable or not each.compiles)
    head = {"detect": "sparse", "segment": "class"}.get(task, "values")
    cache = job.scratch() / "compiled"
    run = runtime.load(lambda: graph.finish(head), runtime.precisions()[0], 1, cache)
    times: list[float] = []
    while len(times) < 3 or sum(times) < _TIMED_SECONDS:
        start = time.perf_counter()
        run(picture)
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))
