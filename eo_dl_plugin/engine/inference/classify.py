"""``classify``: a class for each cell of a grid, or for each given feature."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from ...tools import InputError
from ...tools.inference import Classify
from .. import tags
from ..imagery.filling import cut_mirrored, resize
from ..imagery.grid import overlap, window_box
from ..job import Job
from ..runtimes.runtime import core_count
from ..vectors.fields import class_fields
from ..vectors.layer import Layer, read_layer, valid_polygons
from ..vectors.style import Style
from ..vectors.writer import geometry_type
from .batch import Batch
from .chips import Chip, Cutter
from .ensemble import Ensemble, View
from .pipeline import overlapped
from .scene import Scene

_BATCH_PIXELS = 1 << 17
_CELLS_AT_ONCE = 8192
# Features are visited in blocks of this many pixels, so that GDAL's cache holds their imagery.
_VISIT_BLOCK = 2048


def classify(tool: Classify, job: Job) -> dict[str, Any]:
    batch = Batch(tool, job)
    ensemble = Ensemble(tool, job, ("classify",))
    features = read_layer(tool.features) if tool.features else None
    counts: list[int] = []

    def work(scene: Scene) -> None:
        layers = (
            _label_grid(tool, scene) if features is None else _label_features(tool, scene, features)
        )
        style, labelled, seen = Style(ensemble.card.classes), 0, []
        for layer in layers:
            writer = batch.write(scene, tool.output, layer, geometry_type(layer), style)
            if features is None and not scene.photo:
                seen.append(shapely.coverage_union_all(layer.geometry).simplify(0))
            labelled += int(np.isfinite(layer.fields["score"]).sum())
        if not labelled and (features is None or len(features)):
            what = "No cell" if features is None else "None of FEATURES"
            raise InputError(f"{what} lies on valid pixels in the area. Check the layers' CRSs.")
        if seen:
            writer.metadata[tags.OBSERVED] = shapely.union_all(seen).wkt
        counts.append(labelled)

    results = batch.run(ensemble, work)
    return results | {"COUNT": sum(counts)}


def _cutter(scene: Scene) -> Cutter:
    size, window = scene.ensemble.card.window, scene.tool.window
    to_scale = bool(scene.ensemble.resolution and scene.frame.ground.known)
    return Cutter(scene.images, size, (window, window) if window else size, to_scale)


def _label_grid(tool: Classify, scene: Scene) -> Iterator[Layer]:
    cutter = _cutter(scene)
    small = scene.shape[0] <= cutter.cell[0] and scene.shape[1] <= cutter.cell[1]
    # A photo is one scene, unless WINDOW asks for cells.
    whole = not cutter.to_scale and (small or bool(scene.photo and not tool.window))
    rows, cols = scene.shape if whole else cutter.cell
    region = scene.area.window
    tops = range(region.row_off // rows * rows, region.row_off + region.height, rows)
    lefts = range(region.col_off // cols * cols, region.col_off + region.width, cols)
    scene.frame.source.prepare(scene.job, rows, region.width * region.height)
    cells = (
        overlap(Window(left, top, cols, rows), scene.grid.window) for top in tops for left in lefts
    )
    remaining, steps = filter(None, cells), scene.track(count(), len(tops) * len(lefts))
    while windows := list(islice(remaining, _CELLS_AT_ONCE)):
        boxes = np.array([window_box(window) for window in windows])
        wanted = shapely.intersects(scene.area.shape, boxes) & ~shapely.touches(
            scene.area.shape, boxes
        )
        chips = (
            chip
            for i, _ in zip(range(len(windows)), steps, strict=False)
            if wanted[i]
            for chip in cutter.of_cell(
                i, Window(windows[i].col_off, windows[i].row_off, cols, rows)
            )
        )
        scores = _score(scene, chips, len(windows))
        seen = np.isfinite(scores[:, 0])
        fields = _fields(tool, scene, scores[seen])
        yield Layer(scene.grid.to_map(boxes[seen]), fields, scene.grid.crs)


def _label_features(tool: Classify, scene: Scene, features: Layer) -> Iterator[Layer]:
    """Features off the image, or outside the area, are kept with no class."""
    cutter, features = _cutter(scene), features.to_crs(scene.grid.crs)
    placed = np.flatnonzero(np.isfinite(shapely.bounds(features.geometry)).all(1))
    shapes = scene.grid.to_pixels(features.geometry[placed])
    solid = shapely.get_dimensions(shapes) == 2
    shapes[solid] = valid_polygons(shapes[solid])
    wanted = shapely.intersects(scene.area.shape, shapes)
    placed, shapes = placed[wanted], shapes[wanted]
    bounds, areas = shapely.bounds(shapes), shapely.area(shapes)
    order = np.lexsort((bounds[:, 0] // _VISIT_BLOCK, bounds[:, 1] // _VISIT_BLOCK))
    scene.frame.source.prepare(
        scene.job, _VISIT_BLOCK, min(len(order) * _VISIT_BLOCK**2, math.prod(scene.shape))
    )
    chips = (
        chip
        for i in scene.track(iter(order), len(order))
        for chip in cutter.of_feature(placed[i], shapes[i], bounds[i].tolist(), areas[i])
    )
    scores = _score(scene, chips, len(features))
    if missed := int(np.isnan(scores[:, 0]).sum()):
        scene.job.log(f"{missed:,} of the features were not observed, and have no class.")
    yield features.with_fields(_fields(tool, scene, scores))


def _score(scene: Scene, chips: Iterable[Chip], owners: int) -> np.ndarray:
    """Each owner's mean probabilities over its chips, or NaN if it has none."""
    card = scene.ensemble.card
    streams = scene.start(core_count())
    size, source = max(_BATCH_PIXELS // math.prod(card.window), 1), iter(chips)
    batches = iter(lambda: list(islice(source, size)), [])
    totals, weights = np.zeros((owners, len(card.classes)), np.float32), np.zeros((owners, 1))
    for batch, values in overlapped(batches, partial(_run_batch, scene), streams):
        rows, weight = [chip.owner for chip in batch], np.array([[chip.weight] for chip in batch])
        np.add.at(totals, rows, values * weight)
        np.add.at(weights, rows, weight)
    totals /= np.where(weights > 0, weights, np.nan)
    return totals


def _run_batch(scene: Scene, chips: list[Chip]) -> tuple[list[Chip], np.ndarray]:
    members = scene.ensemble.members
    pictures = [
        np.stack([chip.picture(number, member.rule.size) for chip in chips])
        for number, member in enumerate(members)
    ]
    passes = []
    for view in scene.views:
        member = members[view.member]
        batch = _viewed(pictures[view.member], view)
        passes.append(member.network.run(batch)[0][:, member.order])
    return chips, np.mean(passes, axis=0)


def _viewed(batch: np.ndarray, view: View) -> np.ndarray:
    """Turn and zoom pictures about their centres, keeping their size."""
    rows, cols = batch.shape[2:]
    batch = view.turn.apply(batch)
    height, width = max(round(rows * view.zoom), 1), max(round(cols * view.zoom), 1)
    if batch.shape[2:] == (rows, cols) == (height, width):
        return batch
    middle = Window((width - cols) // 2, (height - rows) // 2, cols, rows)
    whole = Window(0, 0, width, height)
    return np.stack([cut_mirrored(resize(each, (height, width)), whole, middle) for each in batch])


def _fields(tool: Classify, scene: Scene, scores: np.ndarray) -> dict[str, np.ndarray]:
    card, missing = scene.ensemble.card, np.isnan(scores[:, 0])
    fields = {}
    for rank, labels in enumerate(np.argsort(-scores, axis=1, kind="stable").T[: tool.top], 1):
        named, suffix = class_fields(card.classes, labels), f"_{rank}" * (rank > 1)
        fields[f"class{suffix}"] = np.where(missing, None, named["class"])  # type: ignore[call-overload]
        if rank == 1:
            fields["class_id"] = np.ma.array(named["class_id"], mask=missing)
        fields[f"score{suffix}"] = scores[np.arange(len(scores)), labels].astype(float).round(4)
    if card.multi_label:
        threshold = (card.threshold or 0.5) if tool.threshold is None else tool.threshold
        names = np.array([item.name for item in card.classes], object)
        lists = [None if np.isnan(row[0]) else "; ".join(names[row >= threshold]) for row in scores]
        fields["labels"] = np.array(lists, object)
    return fields
