"""Fuses what several models, or views, found in one window."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely

from ...vectors.overlap import overlapping_pairs
from .objects import Objects, box_corners, is_upright, squared

_SAME_OBJECT = 0.5


def fuse(passes: Sequence[Objects]) -> Objects:
    """Average matching boxes by score. A pass that missed an object scores it 0."""
    found = Objects.join(passes)
    origin = np.repeat(np.arange(len(passes)), [len(each) for each in passes])
    order = np.argsort(-found.scores, kind="stable")
    found, origin = found.take(order), origin[order]
    leaders = _leaders(found, origin)
    heads, groups = np.unique(leaders, return_inverse=True)
    weights = np.bincount(groups, found.scores, len(heads))
    geometry = found.geometry[heads]
    if not found.outlines and len(found):
        corners = np.zeros((len(heads), 4, 2))
        aligned = _aligned(box_corners(found.geometry), box_corners(found.geometry[leaders]))
        np.add.at(corners, groups, aligned * (found.scores / weights[groups])[:, None, None])
        geometry = shapely.polygons(corners)
        turned = ~is_upright(geometry)
        geometry[turned] = squared(geometry[turned], np.eye(2))
    return Objects(geometry, weights / len(passes), found.labels[heads], found.outlines)


def _leaders(found: Objects, origin: np.ndarray) -> np.ndarray:
    """For objects in falling order of score, the best one that each is another view of."""
    i, j, shared = overlapping_pairs(found.geometry)
    area = shapely.area(found.geometry)
    match = shared / (area[i] + area[j] - shared)
    same = (match > _SAME_OBJECT) & (found.labels[i] == found.labels[j]) & (origin[i] != origin[j])
    order = np.lexsort((-match[same], i[same]))
    leaders, heard = np.arange(len(found)), set()
    for better, worse in zip(i[same][order], j[same][order], strict=True):
        free = leaders[better] == better and leaders[worse] == worse
        if free and (better, origin[worse]) not in heard:
            leaders[worse] = better
            heard.add((better, origin[worse]))
    return leaders


def _aligned(corners: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Renumber each box's corners to follow its target's, which a mirror or turn has changed."""
    orders = [np.roll(order, n) for order in ([0, 1, 2, 3], [3, 2, 1, 0]) for n in range(4)]
    choices = corners[:, orders]
    best = ((choices - targets[:, None]) ** 2).sum((2, 3)).argmin(1)
    return choices[np.arange(len(corners)), best]
