"""Users' layers, checked and made fit to measure."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataSourceError

from ...tools import InputError, Raster
from ...tools.parameters import RASTER_EXTENSIONS, VECTOR_EXTENSIONS
from ...tools.values import split_layer
from ..imagery.ground import Ground, reproject
from ..job import Job
from ..vectors.layer import Layer, read_layer, valid_polygons, without_collections
from ..vectors.measures import LocalFrames
from ..vectors.writer import VectorWriter

POINTS, LINES, POLYGONS = 0, 1, 2
_KINDS = ("points", "lines", "polygons")


def is_raster(value: Any) -> bool:
    """Whether a ``LayerInput`` is a raster."""
    if isinstance(value, Raster):
        return True
    path, _ = split_layer(value)
    extension = os.path.splitext(path)[1][1:].lower()
    if extension in (*RASTER_EXTENSIONS, *VECTOR_EXTENSIONS, "json"):
        return extension in RASTER_EXTENSIONS
    try:
        return not len(pyogrio.list_layers(path))
    except DataSourceError:
        return True


def read_features(source: Any, name: str, job: Job, kinds: Sequence[int] | None = None) -> Layer:
    """The features that have a shape, repaired. ``name`` is the parameter, for messages."""
    layer = read_layer(source)
    layer = replace(layer, geometry=valid_polygons(without_collections(layer.geometry)))
    placed = np.isfinite(shapely.bounds(layer.geometry)).all(1)
    if not placed.all():
        which = name_features(layer, ~placed)
        if not placed.any():
            raise InputError(f"No feature of {name} has a usable shape. Check its coordinates.")
        job.warn(f"{name} has no usable shape at {which}. These are left out.")
        layer = layer.take(placed)
    found = np.unique(shapely.get_dimensions(layer.geometry)).tolist()
    if kinds is not None and (len(found) > 1 or not set(found) <= set(kinds)):
        raise InputError(
            f"{name} holds {' and '.join(_KINDS[kind] for kind in found)}. Give a layer of "
            f"{' or of '.join(_KINDS[kind] for kind in kinds)}."
            + " Lines can be buffered to their width."
            * (LINES in found)
        )
    return layer


def read_polygons(source: Any, name: str, job: Job) -> Layer:
    layer = read_features(source, name, job, [POLYGONS])
    if not len(layer):
        raise InputError(f"{name} is empty. Give a layer with polygons in it.")
    return layer


def same_crs(first: Any, second: Any) -> bool:
    return pyproj.CRS(first).equals(second, ignore_axis_order=True)


def in_crs(geometry: np.ndarray, source: Any, target: Any, name: str | None) -> np.ndarray:
    """Reproject, bending long edges. What has no place in the target becomes ``None``.

    A layer with a ``name`` is refused if that is all of it.
    """
    if not (len(geometry) and source and target) or same_crs(source, target):
        return geometry
    left, bottom, right, top = shapely.total_bounds(geometry)
    # An edge under about 100 m stays straight in any CRS.
    shortest = 0.001 if pyproj.CRS(source).is_geographic else 100
    longest = max(np.hypot(right - left, top - bottom) / 64, shortest)
    long = shapely.length(geometry) > longest
    geometry = geometry.copy()
    if long.any():
        geometry[long] = shapely.segmentize(geometry[long], longest)
    moved = reproject(geometry, source, target)
    placed = np.isfinite(shapely.bounds(moved)).all(1)
    if name and not placed.any():
        raise InputError(f"The coordinates of {name} do not fit its CRS. Set the layer's true CRS.")
    moved[~placed] = None
    if pyproj.CRS(target).is_geographic:
        half_turn = np.pi / pyproj.CRS(target).axis_info[0].unit_conversion_factor
        west, _, east, _ = shapely.bounds(moved).T
        for row in np.flatnonzero(east - west > half_turn):
            moved[row] = _cut_at_antimeridian(moved[row], half_turn)
    return valid_polygons(moved)


def _cut_at_antimeridian(shape: shapely.Geometry, half_turn: float) -> shapely.Geometry:
    """A shape that crosses it would otherwise go the long way round the globe."""
    turn = np.array([2 * half_turn, 0])
    whole = shapely.transform(shape, lambda xy: xy + turn * (xy[:, :1] < 0))
    if whole.bounds[2] - whole.bounds[0] > half_turn:
        return shape
    whole = valid_polygons(np.array([whole]))[0]
    near_side = shapely.box(0, -half_turn, half_turn, half_turn)
    beyond = shapely.transform(whole - near_side, lambda xy: xy - turn)
    return without_collections(np.array([(whole & near_side) | beyond]))[0]


def near_parts(geometry: np.ndarray, crs: Any, place: Any, place_crs: Any) -> np.ndarray:
    """Each polygon cut to the surroundings of a place, in whose CRS far ground may not fit."""
    outline = in_crs(np.array([place]), place_crs, crs, None)[0]
    if outline is None:
        return geometry
    sides = shapely.envelope(shapely.get_parts(outline))  # Two, if it crosses the antimeridian.
    around = shapely.union_all(shapely.envelope(shapely.buffer(sides, outline.length / 100)))
    crossing = ~shapely.contains(around, shapely.envelope(geometry))
    geometry = geometry.copy()
    geometry[crossing] = shapely.intersection(geometry[crossing], around)
    return geometry


def are_points(geometry: np.ndarray) -> bool:
    return bool((shapely.get_dimensions(geometry) == POINTS).any())


def centres(geometry: np.ndarray) -> np.ndarray:
    """One point for each geometry: its centroid, or a point on it where that lies outside."""
    points = shapely.centroid(geometry)
    # A triangle or a box holds its centroid, which spares most layers the test.
    doubtful = np.flatnonzero(shapely.get_num_coordinates(geometry) > 5)
    outside = doubtful[~shapely.intersects(geometry[doubtful], points[doubtful])]
    points[outside] = shapely.point_on_surface(geometry[outside])
    return points


def near_pairs(
    first: np.ndarray, second: np.ndarray, distance: float | None, ground: Ground
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs within ``distance`` metres, where a layer is points, and metres between the centres."""
    if not distance and are_points(first) and are_points(second):
        raise InputError(
            "Both layers are points. Give DISTANCE: how many metres apart may they be?"
        )
    frames = LocalFrames(first, ground)
    tree = shapely.STRtree(second)
    if distance:
        shortest_unit = np.linalg.svd(frames.axes, compute_uv=False)[:, 1]
        i, j = tree.query(first, "dwithin", distance / shortest_unit)
        gap = shapely.distance(frames.to_metres(first[i], i), frames.to_metres(second[j], i))
        i, j = i[gap <= distance], j[gap <= distance]
    else:
        i, j = tree.query(first, "intersects")
    one, other = (shapely.get_coordinates(shapely.centroid(x)) for x in (first[i], second[j]))
    return i, j, np.hypot(*np.einsum("nij,nj->in", frames.axes[i], other - one))


def find_field(layer: Layer, given: str | None, usual: Sequence[str], name: str) -> str | None:
    """The field that the user named, or else the first of the usual ones that the layer has."""
    fields = {field.strip().lower(): field for field in layer.fields}
    if not given:
        return next((fields[field] for field in usual if field in fields), None)
    field = given if given in layer.fields else fields.get(given.strip().lower())
    if field is None and len(layer):  # An empty GeoJSON file has no fields at all.
        raise InputError(
            f"{name} has no field {given}. Its fields are: {', '.join(layer.fields) or 'none'}."
        )
    return field


def numbers(layer: Layer, field: str) -> np.ndarray:
    """A field as floats, with NaN for null."""
    values = layer.fields[field]
    if values.dtype.kind in "iufb":
        return np.ma.filled(np.ma.array(values, float), np.nan)
    parsed = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        if value is None or not str(value).strip():
            continue
        try:
            parsed[row] = float(str(value))
        except ValueError:
            raise InputError(
                f"The field {field} holds {str(value)!r} at {name_features(layer, [row])}. "
                "It must hold plain numbers, such as 1234.5."
            ) from None
    return parsed


def feature_ids(layer: Layer) -> np.ndarray:
    return np.arange(len(layer)) if layer.ids is None else layer.ids


def name_features(layer: Layer, rows: Any) -> str:
    ids = feature_ids(layer)[rows]
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return f"feature{'s' * (len(ids) > 1)} {', '.join(map(str, ids[:5]))}{more}"


def pick(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``values[rows]``, with null where a row is -1."""
    picked = np.ma.array(np.zeros(len(rows), values.dtype), mask=True)
    picked[rows >= 0] = values[rows[rows >= 0]]
    if values.dtype.kind in "iub":
        return picked
    return np.where(picked.mask, np.array(None, values.dtype), picked.data)


def best_of_each(owner: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """For each different owner, the index of its item with the highest merit."""
    order = np.lexsort((-merit, owner))
    return order[np.diff(owner[order], prepend=-1) != 0]


def write_table(job: Job, destination: str | None, columns: dict[str, Any]) -> None:
    if not destination:
        return
    fields = {name: np.asanyarray(values) for name, values in columns.items()}
    types = {name: object if v.dtype.kind == "U" else v.dtype for name, v in fields.items()}
    with VectorWriter(job, destination, None, None, types) as writer:
        writer.write(np.full(len(next(iter(fields.values()))), None), fields)
