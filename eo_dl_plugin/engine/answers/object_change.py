"""Marks objects as new, gone, extended or kept."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...tools import Change
from ..classes import MapClass
from ..imagery.ground import Ground
from ..job import Job
from ..vectors.layer import Layer
from ..vectors.measures import ground_areas
from ..vectors.style import Style
from ..vectors.writer import write_layer
from .features import (
    POINTS,
    POLYGONS,
    are_points,
    centres,
    feature_ids,
    find_field,
    in_crs,
    pick,
    read_features,
    write_table,
)
from .legend import Side, object_legend, one_sided
from .links import Date, Links, growth, link_points, link_polygons
from .observed import observed_ground, share_inside

NOT_OBSERVED = "not observed"
_COLORS = {
    "kept": "#9aa0a6",
    "extended": "#f5a623",
    "new": "#1a9850",
    "gone": "#d7191c",
    NOT_OBSERVED: "#7570b3",
}


def change_objects(tool: Change, job: Job) -> dict[str, Any]:
    before, after = _read_dates(tool, job)
    old, new, ground = before.layer.geometry, after.layer.geometry, Ground(before.layer.crs)
    points = are_points(old) or are_points(new)
    job.progress("Comparing", 0)
    links = link_points(before, after, tool, ground) if points else link_polygons(before, after)
    job.progress("Comparing", 0.4)
    kept = links.covered_before >= tool.min_cover
    added = np.zeros(len(old)) if points else growth(old, new, links, kept, tool, ground)
    fresh = _unmatched(old, new, links, tool, ground, job)
    job.progress("Comparing", 1)

    geometry = np.concatenate([old, new[fresh]])
    area = ground_areas(geometry, ground)
    added[added < tool.min_growth * area[: len(old)]] = 0
    gone = _absent(old, links.covered_before, after.seen, tool.min_cover, "gone")
    status = np.r_[
        np.where(kept, np.where(added > 0, "extended", "kept"), gone),
        _absent(new[fresh], links.covered_after[fresh], before.seen, tool.min_cover, "new"),
    ].astype(object)
    fields = {
        "status": status,
        "covered": np.r_[links.covered_before, links.covered_after[fresh]],
        "shape_m2": area,
        "added_m2": np.r_[added, np.full(len(fresh), np.nan)],
    }
    rows = np.r_[np.where(kept, links.partners(), -1), fresh]
    layer = _joined(centres(geometry) if points else geometry, before.layer, after.layer, rows)
    style = Style([MapClass(0, *item) for item in _COLORS.items()], "status")
    write_layer(job, tool.output, layer.with_fields(fields), style)
    classes = np.r_[before.classes, after.classes[fresh]]
    write_table(job, tool.output_table, _table(classes, status, area))
    return {name.upper().replace(" ", "_"): np.sum(status == name) for name in _COLORS}


def _read_dates(tool: Change, job: Job) -> list[Date]:
    before = read_features(tool.input, "INPUT", job, (POLYGONS, POINTS))
    after = read_features(tool.after, "AFTER", job, (POLYGONS, POINTS))
    crs = before.crs if len(before) and before.crs else after.crs
    seen = [
        observed_ground(tool.observed, tool.input, before.crs, crs, job),
        observed_ground(tool.observed_after, tool.after, after.crs, crs, job),
    ]
    if seen[1] is None:
        job.warn(
            "AFTER does not say what ground was observed, so objects outside its image count as "
            "gone. Give the image as OBSERVED_AFTER."
        )
    legend = object_legend(
        Side.of_layer(before, tool.class_field, "INPUT", job),
        Side.of_layer(after, tool.after_field, "AFTER", job),
        tool.match,
        tool.same_classes,
    )
    codes = legend.codes(0), legend.codes(1)
    things = [legend.chosen(None)[each] for each in codes]
    for sentence in one_sided(legend, codes[0][things[0]], codes[1][things[1]], ("INPUT", "AFTER")):
        job.warn(sentence)
    after = replace(after, geometry=in_crs(after.geometry, after.crs, crs, "AFTER"))
    return [
        Date(replace(layer.take(rows), crs=crs), legend.texts(own[rows]), ground)
        for layer, own, rows, ground in zip((before, after), codes, things, seen, strict=True)
    ]


def _joined(geometry: np.ndarray, before: Layer, after: Layer, after_rows: np.ndarray) -> Layer:
    """The earlier objects' own fields, and the id, class and score of each row's later object."""
    before_rows = np.r_[np.arange(len(before)), np.full(len(geometry) - len(before), -1)]
    fields = {
        "before_fid": pick(feature_ids(before), before_rows),
        "after_fid": pick(feature_ids(after), after_rows),
    }
    for name in ("class", "score"):
        if field := find_field(after, None, [name], "AFTER"):
            fields[f"new_{name}"] = pick(after.fields[field], after_rows)
    own = {name: pick(values, before_rows) for name, values in before.fields.items()}
    return Layer(geometry, own, before.crs).with_fields(fields)


def _unmatched(
    old: np.ndarray, new: np.ndarray, links: Links, tool: Change, ground: Ground, job: Job
) -> np.ndarray:
    """The later objects that no earlier one accounts for, and that are large enough."""
    known = links.covered_after >= tool.min_cover
    # An object that has grown a lot is barely covered, but it is not new.
    known[links.after[links.strength >= tool.min_cover]] = True
    fresh = np.flatnonzero(~known)
    if are_points(new):
        return fresh
    area, speck = ground.areas(new[fresh]), np.median(ground.areas(old)) / 20 if len(old) else 0
    if not tool.min_area and (area < speck).any():
        job.log(
            f"{np.sum(area < speck):,} new objects are under {speck:,.1f} m², a twentieth of the "
            "usual size. MIN_AREA leaves out such specks."
        )
    return fresh[area >= tool.min_area]


def _absent(
    geometry: np.ndarray, covered: np.ndarray, seen: Any, min_cover: float, status: str
) -> np.ndarray:
    """An object was not observed when the ground that was not seen could have covered it."""
    unseen = 1 - share_inside(geometry, seen)
    return np.where(covered + unseen >= min_cover, NOT_OBSERVED, status)


def _table(classes: np.ndarray, status: np.ndarray, area: np.ndarray) -> dict[str, Any]:
    groups = [(name, state) for name in sorted(set(classes)) for state in _COLORS]
    members = [(classes == name) & (status == state) for name, state in groups]
    return {
        "class": np.array([name for name, _ in groups], object),
        "status": np.array([state for _, state in groups], object),
        "count": np.array([rows.sum() for rows in members], int),
        "area_m2": np.array([area[rows].sum() for rows in members], float),
    }
