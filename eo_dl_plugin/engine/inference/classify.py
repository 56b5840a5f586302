"""``classify``: a class for each cell of a grid, or for each given feature."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sized
from itertools import compress, islice, product
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from ...tools import InputError
from ...tools.inference import Classify
from .. import tags
from ..imagery.filling import cut_mirrored, resize
from ..job import Job
from ..vectors.fields import class_fields
from ..vectors.layer import Layer, read_layer, valid_polygons
from ..vectors.style import Style
from ..vectors.writer import geometry_type
from .batch import Batch
from .blocks import Work, map_blocks
from .chips import Chip, Cutter
from .ensemble import Ensemble, View
from .records import Arrays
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
    scene.prepare(rows, region.width * region.height)
    size, cells = _block_size(scene), product(tops, lefts)

    def blocks() -> Iterator[list[Window]]:
        while corners := list(islice(cells, size)):
            windows = [Window(left, top, cols, rows) for top, left in corners]
            boxes, area = _boxes(windows, scene), scene.area.shape
            wanted = shapely.intersects(area, boxes) & ~shapely.touches(area, boxes)
            yield list(compress(windows, wanted))

    work = Work(_cut_cells, _score, _streams)
    results = map_blocks(scene, work, blocks(), math.ceil(len(tops) * len(lefts) / size))
    while some := list(islice(results, max(_CELLS_AT_ONCE // size, 1))):
        boxes = _boxes([window for windows, _ in some for window in windows], scene)
        scores = np.concatenate([arrays["scores"] for _, arrays in some])
        seen = np.isfinite(scores[:, 0])
        fields = _fields(tool, scene, scores[seen])
        yield Layer(scene.grid.to_map(boxes[seen]), fields, scene.grid.crs)


def _boxes(windows: list[Window], scene: Scene) -> np.ndarray:
    """Cut to the image."""
    left, top, width, height = np.reshape([each.flatten() for each in windows], (-1, 4)).T
    right, bottom = (
        np.minimum(left + width, scene.grid.width),
        np.minimum(top + height, scene.grid.height),
    )
    return shapely.box(left, top, right, bottom)


def _block_size(scene: Scene) -> int:
    return max(_BATCH_PIXELS // math.prod(scene.ensemble.card.window), 1)


def _streams(cores: int) -> int:
    return cores


def _cut_cells(scene: Scene, windows: list[Window]) -> list[Chip]:
    return list(_cutter(scene).of_cells(windows))


def _cut_features(scene: Scene, shapes: np.ndarray) -> list[Chip]:
    cutter, bounds, areas = _cutter(scene), shapely.bounds(shapes).tolist(), shapely.area(shapes)
    each = enumerate(zip(shapes, bounds, areas, strict=True))
    return [chip for owner, measures in each for chip in cutter.of_feature(owner, *measures)]


def _label_features(tool: Classify, scene: Scene, features: Layer) -> Iterator[Layer]:
    """Features off the image, or outside the area, are kept with no class."""
    features = features.to_crs(scene.grid.crs)
    placed = np.flatnonzero(np.isfinite(shapely.bounds(features.geometry)).all(1))
    shapes = scene.grid.to_pixels(scene.grid.wrapped(features.geometry[placed]))
    solid = shapely.get_dimensions(shapes) == 2
    shapes[solid] = valid_polygons(shapes[solid])
    wanted = shapely.intersects(scene.area.shape, shapes)
    placed, shapes = placed[wanted], shapes[wanted]
    bounds, size = shapely.bounds(shapes), _block_size(scene)
    order = np.lexsort((bounds[:, 0] // _VISIT_BLOCK, bounds[:, 1] // _VISIT_BLOCK))
    scene.prepare(_VISIT_BLOCK, min(len(order) * _VISIT_BLOCK**2, math.prod(scene.shape)))
    groups = [order[first : first + size] for first in range(0, len(order), size)]
    scores = np.full((len(features), len(scene.ensemble.card.classes)), np.nan, np.float32)
    work, drawn = Work(_cut_features, _score, _streams), hashlib.sha256()
    for shape in shapely.to_wkb(shapes):
        drawn.update(shape)
    results = map_blocks(
        scene, work, (shapes[rows] for rows in groups), len(groups), drawn.digest()
    )
    for (_, arrays), rows in zip(results, groups, strict=True):
        scores[placed[rows]] = arrays["scores"]
    if missed := int(np.isnan(scores[:, 0]).sum()):
        scene.job.log(f"{missed:,} of the features were not observed, and have no class.")
    yield features.with_fields(_fields(tool, scene, scores))


def _score(scene: Scene, owners: Sized, chips: list[Chip]) -> Arrays:
    """Each owner's mean probabilities over its chips, or NaN if it has none."""
    size, shape = _block_size(scene), (len(owners), len(scene.ensemble.card.classes))
    totals, weights = np.zeros(shape, np.float32), np.zeros((len(owners), 1))
    for batch in (chips[first : first + size] for first in range(0, len(chips), size)):
        rows, weight = [chip.owner for chip in batch], np.array([[chip.weight] for chip in batch])
        np.add.at(totals, rows, _run_batch(scene, batch) * weight)
        np.add.at(weights, rows, weight)
    totals /= np.where(weights > 0, weights, np.nan)
    return {"scores": totals}


def _run_batch(scene: Scene, chips: list[Chip]) -> np.ndarray:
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
    return np.mean(passes, axis=0)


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
