"""Removes the boxes that a detector lays across neighbours in a crowd."""

from __future__ import annotations

import numpy as np
import shapely

from ...vectors.overlap import overlapping_pairs
from .objects import Objects

_MOST_COVER = 0.75
#: Past this ratio of areas, one box may be a small object on a large one.
_LIKE_SIZE = 3


def without_straddlers(found: Objects) -> Objects:
    """Drop each box that better ones of its class and size mostly cover between them.

    A box across two moored boats overlaps neither enough to be suppressed. This suits only rotated
    boxes, since the upright boxes of real neighbours cover each other too.
    """
    found = found.take(np.argsort(-found.scores, kind="stable"))
    better, worse, shared = overlapping_pairs(found.geometry)
    area = shapely.area(found.geometry)
    ratio = area[better] / area[worse]
    alike = (found.labels[better] == found.labels[worse]) & (
        np.maximum(ratio, 1 / ratio) < _LIKE_SIZE
    )
    cover = [0.0] * len(found)
    pairs = (each[alike].tolist() for each in (better, worse, shared / area[worse]))
    for over, under, share in sorted(zip(*pairs, strict=True)):
        if cover[over] <= _MOST_COVER:
            cover[under] += share
    return found.take(np.array(cover) <= _MOST_COVER)
