"""The tools that reshape a layer of objects: aggregate and regularize."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyproj
import shapely

from ...tools import Aggregate, InputError, Regularize
from ..classes import MapClass, name_key
from ..imagery.ground import Ground, reproject
from ..job import Job
from .aggregate import group_objects, merge_groups
from .layer import Layer, read_layer, valid_polygons, without_collections
from .measures import LocalFrames, ground_areas, object_fields
from .neighbours import keep_apart
from .overlap import suppress
from .rectangles import plain_rectangles
from .squaring import square
from .style import Style
from .writer import write_layer

_BATCH = 500


def aggregate(tool: Aggregate, job: Job) -> dict[str, int]:
    layer = _read_polygons(tool.input, job)
    layer.geometry = valid_polygons(layer.geometry)
    solid = shapely.area(layer.geometry) > 0
    if not solid.all():
        job.warn(f"Features left out because they have no area: {np.count_nonzero(~solid):,}.")
        layer = layer.take(solid)
    class_field = _field(layer, tool.class_field, ("class", "class_id"))
    score_field = _field(layer, tool.score_field, ("score", "confidence"))
    classes = np.zeros(len(layer))
    if class_field and not tool.across_classes:
        classes = _class_numbers(layer.fields[class_field])
    scores = _scores(layer, score_field, named=bool(tool.score_field))
    job.progress("Merging", 0.2)
    if tool.method == "suppress":
        merged = layer.take(suppress(layer.geometry, scores, classes, tool.max_overlap))
    else:
        flat, reach = _in_one_plane(layer, tool.distance)
        labels = group_objects(flat, classes, reach)
        job.progress("Merging", 0.4)
        kept = {class_field, score_field, "class", "class_id"}
        layer.fields = {name: values for name, values in layer.fields.items() if name in kept}
        merged = _merge(layer, labels, scores, tool.method)
    job.progress("Merging", 0.7)
    write_layer(job, tool.output, merged, _style(merged, class_field), made_from=tool.input)
    job.log(f"{len(layer):,} objects became {len(merged):,}.")
    return {"COUNT": len(merged)}


def regularize(tool: Regularize, job: Job) -> dict[str, int]:
    layer = _read_polygons(tool.input, job)
    ground, repaired = Ground(layer.crs), valid_polygons(layer.geometry)
    frames = LocalFrames(repaired, ground)
    outlines = frames.to_metres(repaired)
    fitted = np.full(len(layer), None)
    for first in job.track("Squaring", range(0, len(layer), _BATCH), -(-len(layer) // _BATCH)):
        part = slice(first, first + _BATCH)
        fitted[part] = plain_rectangles(outlines[part], tool.tolerance)
        for row in first + np.flatnonzero(shapely.is_missing(fitted[part])):
            fitted[row] = square(outlines[row], tool.tolerance)
    fitted = frames.to_map(fitted)
    fitted[~shapely.is_valid(fitted)] = None
    field = _field(layer, None, ("class",))
    classes = _class_numbers(layer.fields[field]) if field else np.zeros(len(layer))
    fitted = keep_apart(fitted, repaired, classes, frames, tool.tolerance)
    squared = ~shapely.is_missing(fitted)
    layer.geometry = np.where(squared, fitted, layer.geometry)
    if "area_m2" in layer.fields:
        layer.fields["area_m2"] = ground_areas(np.where(squared, fitted, repaired), ground)
    layer = layer.with_fields({"squared": squared.astype(np.int32)})
    write_layer(job, tool.output, layer, _style(layer, field), made_from=tool.input)
    job.log(f"{squared.sum():,} of {len(layer):,} footprints were squared.")
    return {"SQUARED": squared.sum(), "UNCHANGED": (~squared).sum()}


def _read_polygons(source: str, job: Job) -> Layer:
    layer = read_layer(source)
    layer.geometry = without_collections(layer.geometry)
    dimensions = shapely.get_dimensions(layer.geometry)
    if (dimensions >= 0).any() and not (dimensions == 2).any():
        raise InputError(f"{source} holds no polygons. Buffer points or lines first.")
    if len(layer) and not layer.crs:
        job.warn("The layer has no CRS, so its own units stand in for metres.")
    return layer


def _field(layer: Layer, given: str | None, usual: tuple[str, ...]) -> str | None:
    names = {name.lower(): name for name in layer.fields}
    if given and given.lower() not in names and len(layer):
        listed = ", ".join(layer.fields) or "none"
        raise InputError(f"The layer has no field {given!r}. Its fields are: {listed}.")
    wanted = (given.lower(),) if given else usual
    return next((names[name] for name in wanted if name in names), None)


def _class_numbers(values: np.ndarray) -> np.ndarray:
    """A number for each class, with nulls as a class of their own."""
    texts = list(map(str, values.tolist()))
    by_key: dict[str, int] = {}
    key = name_key if values.dtype == object else str
    numbers = {text: by_key.setdefault(key(text), len(by_key)) for text in dict.fromkeys(texts)}
    return np.array([numbers[text] for text in texts], int)


def _scores(layer: Layer, field: str | None, named: bool) -> np.ndarray:
    if field and layer.fields[field].dtype.kind in "fiu":
        scores = np.ma.filled(layer.fields[field].astype(float), np.nan)
        return np.nan_to_num(scores, nan=-np.inf)
    if named and len(layer):
        raise InputError(f"The field {field} does not hold numbers. Choose another SCORE_FIELD.")
    return shapely.area(layer.geometry)


def _in_one_plane(layer: Layer, distance: float) -> tuple[np.ndarray, Any]:
    """The geometry where scale is the same in all directions, and ``distance`` in its units."""
    if not distance or not len(layer):
        return layer.geometry, 0.0
    west, south, east, north = shapely.total_bounds(layer.geometry)
    sample = layer.geometry[:: max(len(layer) // 500, 1)]
    places = shapely.get_coordinates(shapely.centroid(sample))
    corners = np.array([[west, south], [east, north], [west, north], [east, south]])
    scales = np.linalg.svd(
        np.nan_to_num(Ground(layer.crs).axes(np.vstack([places, corners]))), compute_uv=False
    )
    if scales.max() < 1.002 * scales.min():
        return layer.geometry, distance / scales.mean()
    # A stereographic map keeps shapes true everywhere, across the antimeridian too.
    centre = reproject(shapely.Point(places[0]), layer.crs, "EPSG:4326")
    plane = pyproj.CRS(proj="stere", lon_0=centre.x, lat_0=centre.y, datum="WGS84")
    flat = reproject(layer.geometry, layer.crs, plane)
    return flat, distance / np.sqrt(LocalFrames(flat, Ground(plane)).area_scale)


def _merge(layer: Layer, labels: np.ndarray, scores: np.ndarray, shape: str) -> Layer:
    """One feature for each group, with the fields of its best object."""
    ground = Ground(layer.crs)
    geometry = merge_groups(layer.geometry, labels, "union" if shape == "union" else "hull")
    if shape == "rectangle":  # One that has right angles on the ground, whatever the CRS.
        frames = LocalFrames(geometry, ground)
        geometry = frames.to_map(shapely.oriented_envelope(frames.to_metres(geometry)))
    counts = np.bincount(labels)
    best = np.lexsort((-scores, labels))[np.cumsum(counts) - counts]
    merged = replace(layer.take(best), geometry=geometry)
    return merged.with_fields({"count": counts.astype(np.int32)} | object_fields(geometry, ground))


def _style(layer: Layer, field: str | None) -> Style | None:
    if field not in layer.fields or field is None:
        return None
    values = layer.fields[field].tolist()
    ids = layer.fields.get("class_id")
    # A class keeps the colour that its id gave it in the input.
    numbers = ids.tolist() if ids is not None and ids.dtype.kind in "iu" else [None] * len(values)
    classes = dict(zip(values, numbers, strict=True))
    if len(classes) > 256 or any(value is None or value != value for value in classes):
        return None  # Categories would hide the features with no class.
    listed = enumerate(sorted(classes.items()))
    return Style(
        [MapClass.named(rank if id_ is None else id_, str(name)) for rank, (name, id_) in listed],
        field,
    )
