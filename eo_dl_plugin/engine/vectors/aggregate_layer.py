"""``aggregate``: one feature for each group of a layer's objects."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyproj
import shapely

from ...tools import Aggregate, InputError
from ..imagery.ground import Ground, reproject
from ..job import Job
from .aggregate import group_objects, merge_groups
from .layer import Layer, valid_polygons
from .measures import LocalFrames, object_fields
from .object_layers import choose_field, class_numbers, read_objects, style_by
from .overlap import suppress
from .writer import write_layer


def aggregate(tool: Aggregate, job: Job) -> dict[str, int]:
    layer = read_objects(tool.input, job)
    layer.geometry = valid_polygons(layer.geometry)
    solid = shapely.area(layer.geometry) > 0
    if not solid.all():
        job.warn(f"Features left out because they have no area: {np.count_nonzero(~solid):,}.")
        layer = layer.take(solid)
    class_field = choose_field(layer, tool.class_field, ("class", "class_id"))
    score_field = choose_field(layer, tool.score_field, ("score", "confidence"))
    classes = np.zeros(len(layer))
    if class_field and not tool.across_classes:
        classes = class_numbers(layer.fields[class_field])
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
    write_layer(job, tool.output, merged, style_by(merged, class_field), made_from=tool.input)
    job.log(f"{len(layer):,} objects became {len(merged):,}.")
    return {"COUNT": len(merged)}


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
