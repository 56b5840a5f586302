"""Groups of overlapping or close objects, and one shape for each group."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely

from .graph import components
from .overlap import candidate_pairs

_BATCH = 4096


def group_objects(
    geometry: np.ndarray, class_ids: np.ndarray, distance: float | np.ndarray
) -> np.ndarray:
    """A label from 0 up for each object, shared by those of a class that a chain of gaps no wider
    than ``distance`` joins. Labels follow the order of each group's first object.

    ``distance`` may be one for each object, where the map's scale varies.
    """
    geometry = np.asarray(geometry, object)
    reach = np.broadcast_to(np.asarray(distance, float), len(geometry))
    present = shapely.get_num_coordinates(geometry) > 0
    links = [np.empty((2, 0), int)]
    rows = np.flatnonzero(present)
    classes = np.unique(np.asarray(class_ids)[rows], return_inverse=True)[1]
    by_class = np.split(rows[np.argsort(classes, kind="stable")], np.cumsum(np.bincount(classes)))
    for members in by_class:
        if len(members) > 1:
            labels = _group_class(geometry[members], reach[members])
            first = np.unique(labels, return_index=True)[1]
            links.append(np.stack([members, members[first[labels]]]))
    return components(len(geometry), *np.concatenate(links, axis=1))


def merge_groups(geometry: np.ndarray, labels: np.ndarray, shape: str = "union") -> np.ndarray:
    """One ``union``, ``hull`` or ``rectangle`` for each label, in ascending order of label.

    The union of objects that do not touch has several parts.
    """
    order = np.argsort(labels, kind="stable")
    geometry = np.asarray(geometry, object)[order]
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    if not len(geometry):
        return geometry
    if shape != "union":
        outline = {"hull": shapely.convex_hull, "rectangle": shapely.oriented_envelope}[shape]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        return _in_threads(outline, shapely.geometrycollections(geometry, indices=owners))
    merged = geometry[starts]
    for size in np.unique(sizes[sizes > 1]):
        groups = np.flatnonzero(sizes == size)
        merged[groups] = _in_threads(_union_rows, geometry[starts[groups, None] + np.arange(size)])
    return merged


def _group_class(geometry: np.ndarray, reach: np.ndarray) -> np.ndarray:
    if distance := reach.min():
        counts = shapely.get_num_coordinates(geometry)
        starts = shapely.get_coordinates(geometry)[np.cumsum(counts) - counts]
        # Objects that start in one cell of this grid are certain to be close enough.
        places = np.floor(starts / (distance / 1.5)) @ [1, 1j]
        _, first, cells = np.unique(places, return_index=True, return_inverse=True)
        # With a long reach every object has many neighbours, so compare whole cells instead.
        if len(first) < len(geometry) / 2:
            from scipy.spatial import KDTree

            order = np.argsort(cells, kind="stable")
            bundles = shapely.geometrycollections(geometry[order], indices=cells[order])
            close = KDTree(starts[first]).query_pairs(distance, output_type="ndarray")
            return _group_near(bundles, reach[first], components(len(first), *close.T))[cells]
    return _group_near(geometry, reach, np.arange(len(geometry)))


def _group_near(geometry: np.ndarray, reach: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Join the groups in ``labels`` that come within reach of each other."""
    surroundings = geometry
    if reach.any():
        bounds = shapely.bounds(geometry) + reach[:, None] * [-1, -1, 1, 1]
        surroundings = shapely.linestrings(bounds.reshape(-1, 2, 2))
    links, waiting = [np.empty((2, 0), int)], 0
    for i, j in candidate_pairs(shapely.STRtree(geometry), surroundings):
        open_question = (i < j) & (labels[i] != labels[j])
        i, j = i[open_question], j[open_question]
        if reach.any():
            near = shapely.dwithin(geometry[i], geometry[j], reach[i])
        else:
            near = shapely.intersects(geometry[i], geometry[j])
        links.append(labels[np.stack([i[near], j[near]])])
        waiting += near.sum()
        # Joining now and then spares the tests between objects that are known to be in one group.
        if waiting > len(geometry):
            labels = components(len(geometry), *np.concatenate(links, axis=1))[labels]
            links, waiting = [np.empty((2, 0), int)], 0
    labels = components(len(geometry), *np.concatenate(links, axis=1))[labels]
    return np.unique(labels, return_inverse=True)[1]


def _union_rows(members: np.ndarray) -> np.ndarray:
    if members.shape[1] == 2:
        return shapely.union(members[:, 0], members[:, 1])
    return shapely.disjoint_subset_union_all(members, axis=1)


def _in_threads(function: Callable[[np.ndarray], np.ndarray], items: np.ndarray) -> np.ndarray:
    """GEOS runs without the interpreter's lock."""
    if len(items) <= _BATCH:
        return function(items)
    batches = [items[start : start + _BATCH].copy() for start in range(0, len(items), _BATCH)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return np.concatenate(list(pool.map(function, batches)))
