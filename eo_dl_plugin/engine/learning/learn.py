"""``learn``: a map and a model from a few drawn examples."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from ...tools import InputError
from ...tools.learning import Learn
from ..assessment.report import Report
from ..imagery.grid import Grid, window_box
from ..imagery.ground import reproject
from ..job import Job
from ..preparation.sources import open_source
from ..training.labels import LabelLayer, Labels
from ..training.outlines import brief_outline
from ..vectors.layer import valid_polygons
from .builder import Step
from .description import Description
from .examples import Examples, read_cells, read_pictures
from .mapping import map_pixels, map_scenes, save
from .methods import METHODS, Samples
from .validation import cross_validate, report_scores, spatial_folds

#: What measures best on each description, in benchmarks/learning_defaults.py.
_USUAL_METHODS = {"bands": "forest", "texture": "forest", "network": "svm"}
#: Methods that are defined on spectra.
_SPECTRAL = ("likelihood", "sid")
_PICTURE_SIDES = (32, 128)


def learn(tool: Learn, job: Job) -> dict[str, Any]:
    scenes = tool.unit == "scenes"
    layer = LabelLayer(tool.labels, tool.class_field, job)
    kind = "bands" if tool.describe == "auto" and tool.method in _SPECTRAL else tool.describe
    description = Description(open_source(tool.input, job), tool, kind, tool.unit)
    method = METHODS[_USUAL_METHODS[description.kind] if tool.method == "auto" else tool.method]
    labels = layer.on(description.frame.grid, tool.width, "classify" if scenes else "segment")
    side = _picture_side(labels.shapes)
    if scenes:
        examples = read_pictures(description, labels.shapes, labels.kinds, side, method.most, job)
    else:
        examples = read_cells(description, labels.shapes, labels.kinds, method.most, job)
    taught, kinds = np.unique(labels.kinds[examples.owners], return_inverse=True)
    classes = tuple(labels.classes[index] for index in taught)
    _check(examples, labels, taught, description, job)

    def fit(chosen: np.ndarray) -> Step:
        rows = examples.rows[chosen]
        return method.fit(Samples(rows, kinds[chosen], description.scales(rows)))

    report = Report("Learning from examples", job)
    used, first, owners = np.unique(examples.owners, return_index=True, return_inverse=True)
    report.fact(
        f"Method: {method.title}, on the {description.kind} of {tool.unit}. It learnt from "
        f"{len(kinds):,} samples of {len(used):,} examples."
    )
    job.progress("Learning", 0)
    centres = shapely.get_coordinates(shapely.centroid(labels.shapes[used]))
    scores = cross_validate(examples.rows, kinds, spatial_folds(centres, kinds[first])[owners], fit)
    names = [item.name for item in classes]
    figures = report_scores(report, scores, names, np.bincount(kinds[first]))
    if tool.output_report:
        report.save(tool.output_report)
    card = replace(
        description.card,
        classes=classes,
        architecture=f"{method.title} on {description.kind}",
        training_data=f"{len(used):,} examples on one image",
        training_ground=_training_ground(labels.shapes[used], description.frame.grid),
        accuracy={name: round(value, 4) for name, value in figures.items() if np.isfinite(value)},
    )
    step = fit(np.ones(len(kinds), bool))
    if scenes:
        card = replace(card, task="classify", window=(side, side), resolution=None)
        model = save(description.picture_model(step, card), job, tool.output_model)
        map_scenes(tool, model, description.frame, classes, job)
    else:
        proto = description.map_model(step, card, method.lean, method.costly)
        model = save(proto, job, tool.output_model)
        map_pixels(tool, model, job)
    return dict.fromkeys(("OA", "MIOU", "F1", "KAPPA")) | figures | {"CLASSES": names}


def _picture_side(shapes: np.ndarray) -> int:
    step = _PICTURE_SIDES[0]
    return int(
        np.clip(round(np.median(shapely.area(shapes)) ** 0.5 / step) * step, *_PICTURE_SIDES)
    )


def _training_ground(shapes: np.ndarray, grid: Grid) -> str | None:
    if not grid.crs or not (grid.crs.is_geographic or grid.crs.is_projected):
        return None
    shapes = shapely.intersection(shapes, window_box(grid.window))
    solid = grid.to_map(shapes[shapely.area(shapes) > 0])
    return brief_outline(valid_polygons(reproject(solid, grid.crs, "EPSG:4326")))


def _check(
    examples: Examples, labels: Labels, taught: np.ndarray, description: Description, job: Job
) -> None:
    if not len(taught):
        raise InputError("LABELS lies only on nodata. Draw examples where the image has values.")
    if len(taught) == 1:
        raise InputError(
            f"On the image, LABELS has only the class {labels.classes[taught[0]].name}. Draw some "
            "of everything else too, as a class such as background, or use findsimilar."
        )
    lost = [item.name for n, item in enumerate(labels.classes) if n and n not in taught]
    if lost:
        job.warn(f"No example of {', '.join(lost[:8])} lies on valid pixels, so the map has none.")
    if not description.scales(examples.rows).any():
        raise InputError("The image has the same values under all of LABELS. Check it and BANDS.")
