"""``cluster``: classes with no labels, by k-means or ISODATA."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances

from ...tools import InputError
from ...tools.learning import Cluster
from ..classes import MapClass
from ..imagery.area import Area
from ..job import Job
from ..preparation.sources import open_source
from .builder import Builder
from .description import Description
from .examples import sample_cells
from .mapping import map_pixels, save
from .methods import Samples, add_nearness

_SAMPLED_NUMBERS, _MOST_SAMPLES = 4_000_000, 50_000
_ISODATA_ROUNDS = 12
#: As a share of the mean size, under which a cluster is dissolved.
_SMALLEST = 0.02
#: As shares of the whole sample's spread: the deviation along its main axis over which a cluster
#: is split, and the distance between centres under which two are merged.
_WIDEST, _NEAREST = 0.3, 0.25


def cluster(tool: Cluster, job: Job) -> dict[str, Any]:
    description = Description(open_source(tool.input, job), tool, tool.describe)
    area = Area(description.frame.grid, tool.area, tool.extent)
    count = min(_SAMPLED_NUMBERS // description.depth, _MOST_SAMPLES)
    rows = sample_cells(description, area, count, job)
    distinct = len(np.unique(rows, axis=0))
    if distinct < 2:
        raise InputError("The image has one value or none in the area. Check it and BANDS.")
    if distinct < tool.classes:
        job.warn(f"The image has only {distinct} different values, and so as many classes.")
    job.progress("Clustering", 0)
    samples = Samples(rows, np.zeros(len(rows), int), description.scales(rows))
    standard = samples.standard.astype(np.float32)
    centres = _kmeans(standard, min(tool.classes, distinct)).cluster_centers_
    if tool.method == "isodata":
        centres = isodata(standard, centres)
    centres = centres[np.argsort(centres[:, : len(description.card.bands)].sum(1))]

    def step(graph: Builder, rows: str) -> str:
        near = add_nearness(graph, samples.add_standard(graph, rows), centres)
        return graph.add("Softmax", near)

    classes = tuple(MapClass.named(n, f"cluster {n}") for n in range(1, len(centres) + 1))
    card = replace(description.card, classes=classes, architecture=tool.method)
    map_pixels(tool, save(description.map_model(step, card), job, tool.output_model), job)
    return {"COUNT": len(classes)}


def isodata(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Split, merge and dissolve clusters, to between half and twice as many as there are."""
    fewest, most = max(-(-len(centres) // 2), 2), 2 * len(centres)
    spread, settled = np.sqrt(rows.var(0).sum()), 0
    for turn in range(_ISODATA_ROUNDS):
        fitted = _kmeans(rows, centres)
        groups = [rows[fitted.labels_ == kind] for kind in range(len(centres))]
        least = _SMALLEST * len(rows) / len(groups)
        if turn % 2:
            centres = _merged(groups, _NEAREST * spread, least, fewest)
        else:
            centres = _split(groups, _WIDEST * spread, least, most)
        if (settled := (settled + 1) * (len(centres) == len(groups))) == 2:
            break
    return _kmeans(rows, centres).cluster_centers_


def _kmeans(rows: np.ndarray, start: int | np.ndarray) -> KMeans:
    if isinstance(start, np.ndarray):
        return KMeans(len(start), init=start, n_init=1).fit(rows)
    return KMeans(start, n_init=3, random_state=0).fit(rows)


def _split(groups: list[np.ndarray], widest: float, least: float, most: int) -> np.ndarray:
    centres = [group.mean(0) for group in groups]
    for kind in np.argsort([-group.var(0).sum() for group in groups]):
        if len(groups[kind]) > 2 * max(least, 1) and len(centres) < most:
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(groups[kind].T)))
            if variances[-1] > widest**2:
                step = axes[:, -1] * np.sqrt(variances[-1])
                centres.append(centres[kind] + step)
                centres[kind] = centres[kind] - step
    return np.array(centres)


def _merged(groups: list[np.ndarray], nearest: float, least: float, fewest: int) -> np.ndarray:
    """Each cluster may join its nearest. One that is too small does so however far that is."""
    distances = pairwise_distances(np.array([group.mean(0) for group in groups]))
    np.fill_diagonal(distances, np.inf)
    gaps = distances.min(1) * [len(group) >= least for group in groups]
    left = dict(enumerate(groups))
    joined: list[np.ndarray] = []
    for one in np.argsort(gaps)[: np.count_nonzero(gaps < nearest)]:
        other = distances[one].argmin()
        if {one, other} <= set(left) and len(left) + len(joined) > fewest:
            joined.append(np.concatenate([left.pop(one), left.pop(other)]))
    return np.array([group.mean(0) for group in (*left.values(), *joined)])
