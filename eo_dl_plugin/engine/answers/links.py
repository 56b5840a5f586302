"""Links the objects of two dates, and measures how they have grown.

Objects match by the share of each that the other date covers, many to many. A model often draws a
whole terrace as one polygon, and matching one to one would call all but one of its houses gone.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ...tools import Change
from ..imagery.ground import Ground
from ..vectors.layer import Layer
from ..vectors.measures import LocalFrames
from .features import (
    best_of_each,
    near_pairs,
)
from .pieces import shared_areas


@dataclass
class Date:
    """One date's objects, in the CRS of both, with their classes and the ground that was seen."""

    layer: Layer
    classes: np.ndarray
    seen: Any


@dataclass
class Links:
    """Pairs of objects that meet, and the share of each object that the other date covers."""

    before: np.ndarray
    after: np.ndarray
    strength: np.ndarray
    covered_before: np.ndarray
    covered_after: np.ndarray

    def partners(self) -> np.ndarray:
        """For each earlier object, the later one with which its link is strongest, or -1."""
        partners = np.full(len(self.covered_before), -1)
        best = best_of_each(self.before, self.strength)
        partners[self.before[best]] = self.after[best]
        return partners


def link_points(before: Date, after: Date, tool: Change, ground: Ground) -> Links:
    old, new = before.layer.geometry, after.layer.geometry
    i, j, apart = _of_one_class(before, after, *near_pairs(old, new, tool.distance, ground))
    covered = [np.isin(np.arange(len(shapes)), rows) * 1.0 for shapes, rows in ((old, i), (new, j))]
    return Links(i, j, 1 / (1 + apart), *covered)


def link_polygons(before: Date, after: Date) -> Links:
    old, new = before.layer.geometry, after.layer.geometry
    i, j, shared = _of_one_class(before, after, *shared_areas(old, new))
    covered = _covered(old, i, new, j, shared), _covered(new, j, old, i, shared)
    return Links(i, j, shared / shapely.area(old[i]), *covered)


def _of_one_class(
    before: Date, after: Date, i: np.ndarray, j: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    same = before.classes[i] == after.classes[j]
    return i[same], j[same], values[same]


def _covered(
    shapes: np.ndarray, i: np.ndarray, others: np.ndarray, j: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    """The share of each shape that its partners cover, counting once where they overlap."""
    area = np.bincount(i, shared, len(shapes)).astype(float)
    first, second, _ = shared_areas(others)
    doubled = np.flatnonzero(np.bincount(i, np.isin(j, np.r_[first, second]), len(shapes)) > 1)
    area[doubled] = shapely.area(
        shapely.intersection(shapes[doubled], _unions(doubled, i, others[j]))
    )
    return np.minimum(area / np.fmax(shapely.area(shapes), 1e-300), 1).round(9)


def _unions(wanted: np.ndarray, owner: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """For each wanted owner, the union of its shapes."""
    order = np.argsort(owner)
    starts, ends = (np.searchsorted(owner[order], wanted, side) for side in ("left", "right"))
    unions = shapes[order[starts]]
    for row in np.flatnonzero(ends - starts > 1):
        unions[row] = shapely.union_all(shapes[order[starts[row] : ends[row]]])
    return unions


def growth(
    old: np.ndarray, new: np.ndarray, links: Links, kept: np.ndarray, tool: Change, ground: Ground
) -> np.ndarray:
    """The square metres that each object has gained beside it, less what it has lost."""
    old_area = ground.areas(old)
    joined = links.strength >= tool.min_cover
    smallest = np.full(len(new), np.inf)
    np.minimum.at(smallest, links.after[joined], old_area[links.before[joined]])
    spare = ground.areas(new) * (1 - links.covered_after)
    grown = np.flatnonzero(
        spare >= np.maximum(tool.min_growth * smallest, tool.min_width**2 * 0.78)
    )
    outside = shapely.difference(new[grown], _unions(grown, links.after, old[links.before]))
    frames, radius = LocalFrames(outside, ground), tool.min_width / 2
    cores = shapely.buffer(frames.to_metres(outside), -radius * 0.999, join_style="mitre")
    wide = frames.to_map(shapely.buffer(cores, radius * 0.999, join_style="mitre", mitre_limit=2))
    parts, source = shapely.get_parts(wide, return_index=True)

    # Each addition goes to the object, of those under the same outline, that it adjoins most.
    frames = LocalFrames(parts, ground)
    reach = frames.to_map(shapely.buffer(frames.to_metres(parts), max(radius, 0.1), quad_segs=2))
    part, owner, contact = shared_areas(reach, old)
    pairs = links.after[joined] * len(old) + links.before[joined]
    fit = kept[owner] & np.isin(grown[source[part]] * len(old) + owner, pairs)
    best = np.flatnonzero(fit)[best_of_each(part[fit], contact[fit])]
    gained = np.bincount(owner[best], ground.areas(parts[part[best]]), len(old))
    return np.maximum(gained - old_area * (1 - links.covered_before), 0)
