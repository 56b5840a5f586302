"""Marks objects as new, gone, extended or kept.

Objects match by the share of each that the other date covers, many to many. A model often draws a
whole terrace as one polygon, and matching one to one would call all but one of its houses gone.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ...tools import Change
from ..classes import MapClass
from ..imagery.ground import Ground
from ..job import Job
from ..vectors.layer import Layer
from ..vectors.measures import LocalFrames
from ..vectors.style import Style
from ..vectors.writer import write_layer
from .features import (
    POINTS,
    POLYGONS,
    are_points,
    best_of_each,
    centres,
    feature_ids,
    find_field,
    in_crs,
    near_pairs,
    pick,
    read_features,
    write_table,
)
from .legend import Side, object_legend, one_sided
from .observed import observed_ground, share_inside
from .pieces import shared_areas

NOT_OBSERVED = "not observed"
_COLORS = {
    "kept": "#9aa0a6",
    "extended": "#f5a623",
    "new": "#1a9850",
    "gone": "#d7191c",
    NOT_OBSERVED: "#7570b3",
}


@dataclass
class _Links:
    """Pairs of objects that meet, and the share of each object that the other date covers."""

    before: np.ndarray
    after: np.ndarray
    strength: np.ndarray
    covered_before: np.ndarray
    covered_after: np.ndarray


def change_objects(tool: Change, job: Job) -> dict[str, Any]:
    before = read_features(tool.input, "INPUT", job, (POLYGONS, POINTS))
    after = read_features(tool.after, "AFTER", job, (POLYGONS, POINTS))
    crs = before.crs if len(before) and before.crs else after.crs
    seen_before = observed_ground(tool.observed, tool.input, before.crs, crs, job)
    seen_after = observed_ground(tool.observed_after, tool.after, after.crs, crs, job)
    if seen_after is None:
        job.warn(
            "AFTER does not say what ground was observed, so objects outside its image count as "
            "gone. Give the image as OBSERVED_AFTER."
        )
    sides = (
        Side.of_layer(before, tool.class_field, "INPUT", job),
        Side.of_layer(after, tool.after_field, "AFTER", job),
    )
    legend = object_legend(*sides, tool.match, tool.same_classes)
    old_codes, new_codes = legend.codes(0), legend.codes(1)
    things = legend.chosen(None)
    before, old_codes = before.take(things[old_codes]), old_codes[things[old_codes]]
    after, new_codes = after.take(things[new_codes]), new_codes[things[new_codes]]
    for sentence in one_sided(legend, old_codes, new_codes, ("INPUT", "AFTER")):
        job.warn(sentence)

    ground = Ground(crs)
    old, new = before.geometry, in_crs(after.geometry, after.crs, crs, "AFTER")
    points = are_points(old) or are_points(new)
    job.progress("Comparing", 0)
    if points:
        links = _link_points(old, new, old_codes, new_codes, tool.distance, ground)
    else:
        links = _link_polygons(old, new, old_codes, new_codes)
    job.progress("Comparing", 0.4)
    kept = links.covered_before >= tool.min_cover
    added = np.zeros(len(old)) if points else _growth(old, new, links, kept, tool, ground)
    job.progress("Comparing", 1)

    # An object that has grown a lot is barely covered, but it is not new.
    known = links.covered_after >= tool.min_cover
    known[links.after[links.strength >= tool.min_cover]] = True
    fresh = np.flatnonzero(~known)
    if not are_points(new):
        fresh = fresh[_large_enough(ground.areas(new[fresh]), ground.areas(old), tool, job)]
    geometry = np.concatenate([old, new[fresh]])
    area = ground.areas(geometry)
    extended = (added > 0) & (added >= tool.min_growth * area[: len(old)])
    gone = _absent(old, links.covered_before, seen_after, tool.min_cover, "gone")
    status = np.r_[
        np.where(kept, np.where(extended, "extended", "kept"), gone),
        _absent(new[fresh], links.covered_after[fresh], seen_before, tool.min_cover, "new"),
    ].astype(object)

    partner = np.full(len(old), -1)
    best = best_of_each(links.before, links.strength)
    partner[links.before[best]] = links.after[best]
    old_rows = np.r_[np.arange(len(old)), np.full(len(fresh), -1)]
    new_rows = np.r_[np.where(kept, partner, -1), fresh]
    fields = {
        "status": status,
        "before_fid": pick(feature_ids(before), old_rows),
        "after_fid": pick(feature_ids(after), new_rows),
        "covered": np.r_[links.covered_before, links.covered_after[fresh]],
        "shape_m2": area,
        "added_m2": np.r_[np.where(extended, added, 0), np.full(len(fresh), np.nan)],
    }
    for name in ("class", "score"):
        if field := find_field(after, None, [name], "AFTER"):
            fields[f"new_{name}"] = pick(after.fields[field], new_rows)
    own = {name: pick(values, old_rows) for name, values in before.fields.items()}
    layer = Layer(centres(geometry) if points else geometry, own, crs).with_fields(fields)
    style = Style([MapClass(0, *item) for item in _COLORS.items()], "status")
    write_layer(job, tool.output, layer, style)
    classes = legend.texts(np.r_[old_codes, new_codes[fresh]])
    write_table(job, tool.output_table, _table(classes, status, area))
    return {name.upper().replace(" ", "_"): np.sum(status == name) for name in _COLORS}


def _large_enough(new: np.ndarray, old: np.ndarray, tool: Change, job: Job) -> np.ndarray:
    """Which of the new objects' areas to keep, with a hint when many look like specks."""
    if not tool.min_area and len(old) and (specks := np.sum(new < np.median(old) / 20)):
        job.log(
            f"{specks:,} new objects are under {np.median(old) / 20:.2g} m², a twentieth of the "
            "usual size. MIN_AREA leaves out such specks."
        )
    return new >= tool.min_area


def _absent(
    geometry: np.ndarray, covered: np.ndarray, seen: Any, min_cover: float, status: str
) -> np.ndarray:
    """An object was not observed when the ground that was not seen could have covered it."""
    unseen = 1 - share_inside(geometry, seen)
    return np.where(covered + unseen >= min_cover, NOT_OBSERVED, status)


def _link_points(
    old: np.ndarray,
    new: np.ndarray,
    old_codes: np.ndarray,
    new_codes: np.ndarray,
    distance: float | None,
    ground: Ground,
) -> _Links:
    i, j, apart = near_pairs(old, new, distance, ground)
    same = old_codes[i] == new_codes[j]
    i, j, apart = i[same], j[same], apart[same]
    covered = [np.isin(np.arange(len(shapes)), rows) * 1.0 for shapes, rows in ((old, i), (new, j))]
    return _Links(i, j, 1 / (1 + apart), *covered)


def _link_polygons(
    old: np.ndarray, new: np.ndarray, old_codes: np.ndarray, new_codes: np.ndarray
) -> _Links:
    i, j, shared = shared_areas(old, new)
    same = old_codes[i] == new_codes[j]
    i, j, shared = i[same], j[same], shared[same]
    covered = _covered(old, i, new, j, shared), _covered(new, j, old, i, shared)
    return _Links(i, j, shared / shapely.area(old[i]), *covered)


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


def _growth(
    old: np.ndarray, new: np.ndarray, links: _Links, kept: np.ndarray, tool: Change, ground: Ground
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


def _table(classes: np.ndarray, status: np.ndarray, area: np.ndarray) -> dict[str, Any]:
    groups = [(name, state) for name in sorted(set(classes)) for state in _COLORS]
    members = [(classes == name) & (status == state) for name, state in groups]
    return {
        "class": np.array([name for name, _ in groups], object),
        "status": np.array([state for _, state in groups], object),
        "count": np.array([rows.sum() for rows in members], int),
        "area_m2": np.array([area[rows].sum() for rows in members], float),
    }
