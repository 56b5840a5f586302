"""``findsimilar``: how much each place looks like the nearest of some examples."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from ...tools import InputError, Predict
from ...tools.learning import FindSimilar
from ..answers.features import in_crs, read_features
from ..classes import MapClass
from ..imagery.area import Area
from ..imagery.grid import window_box
from ..inference.predict import predict
from ..job import Job
from ..preparation.sources import open_source
from .builder import Builder
from .description import Description
from .examples import read_cells, sample_cells
from .mapping import as_tool, save

_MOST_EXAMPLES = 500
_SAMPLES = 8000
#: An axis with this many times the mean variance keeps half of it. Few have enough to matter.
_DAMPING, _DAMPED_AXES = 30, 16


def find_similar(tool: FindSimilar, job: Job) -> None:
    layer = read_features(tool.examples, "EXAMPLES", job)
    if len(layer) > _MOST_EXAMPLES:
        raise InputError(f"EXAMPLES has over {_MOST_EXAMPLES} features. With so many, use learn.")
    description = Description(open_source(tool.input, job), tool, tool.describe)
    grid = description.frame.grid
    shapes = grid.to_pixels(grid.wrapped(in_crs(layer.geometry, layer.crs, grid.crs, "EXAMPLES")))
    shapes = shapes[shapely.intersects(window_box(grid.window), shapes)]
    thin = shapely.area(shapes) == 0
    shapes[thin] = shapely.buffer(shapes[thin], description.cell)
    if len(shapes):
        examples = read_cells(description, shapes, np.zeros(len(shapes), int), _SAMPLES, job)
    if not len(shapes) or not len(examples.rows):
        raise InputError("None of EXAMPLES lies on the image's valid pixels. Check both CRSs.")
    usual = sample_cells(description, Area(grid), _SAMPLES, job)
    if not (scales := description.scales(usual)).any():
        raise InputError("The image has the same values everywhere. Check it and BANDS.")
    # What varies most all over the image is damped, so that it does not swamp the rest.
    centre, count = usual.mean(0), min(_DAMPED_AXES, description.depth)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((usual * scales).T)))
    cuts = 1 - (1 + variances[-count:] / (_DAMPING * variances.mean())) ** -0.5
    axes = axes[:, -count:] * np.sqrt(cuts.clip(0))
    means = [examples.rows[examples.owners == each].mean(0) for each in np.unique(examples.owners)]
    wanted = (means - centre) * scales
    wanted -= wanted @ axes @ axes.T
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True).clip(1e-9)

    def step(graph: Builder, rows: str) -> str:
        rows = graph.add(
            "Mul", graph.add("Sub", rows, graph.constant(centre)), graph.constant(scales)
        )
        white = graph.add("Sub", rows, graph.linear(graph.linear(rows, axes), axes.T))
        lengths = graph.add("Max", graph.add("ReduceL2", white, axes=[1]), graph.constant(1e-9))
        best = graph.add("ReduceMax", graph.linear(white, wanted.T), axes=[1])
        cosines = graph.add("Div", best, lengths)
        return graph.add("Clip", cosines, graph.constant(0), graph.constant(1))

    card = replace(description.card, task="regress", classes=(MapClass.named(0, "similarity"),))
    predict(as_tool(Predict, tool, save(description.map_model(step, card), job)), job)
