"""A vector layer in memory, as columns."""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ...tools import InputError
from ...tools.values import split_layer
from ..imagery.ground import reproject

_LONGITUDES = ("lon", "long", "lng", "longitude")
_SHAPES = ("wkt", "geometry", "geom")
_CSV_OPTIONS = {
    "X_POSSIBLE_NAMES": ",".join((*_LONGITUDES, "x", "easting", "xcoord")),
    "Y_POSSIBLE_NAMES": "lat,latitude,y,northing,ycoord",
    "GEOM_POSSIBLE_NAMES": ",".join(_SHAPES),
    "AUTODETECT_TYPE": "YES",
    "AUTODETECT_SIZE_LIMIT": "0",
    "encoding": "utf-8",
}
_TIME_ZONE = re.compile(r"(Z|[+-]\d\d:?\d\d)$")


@dataclass
class Layer:
    """Shapely geometries, which may be ``None``, and one array for each field.

    Nulls are ``None`` in text, NaN in floats, NaT in dates, and masked in integers and booleans.
    Times that have a zone are ISO 8601 text. ``ids`` are the feature ids of a layer that was read.
    """

    geometry: np.ndarray
    fields: dict[str, np.ndarray]
    crs: Any = None
    ids: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.geometry)

    def take(self, rows: Any) -> Layer:
        fields = {name: values[rows] for name, values in self.fields.items()}
        ids = None if self.ids is None else self.ids[rows]
        return Layer(self.geometry[rows], fields, self.crs, ids)

    def to_crs(self, crs: Any) -> Layer:
        return replace(self, geometry=reproject(self.geometry, self.crs, crs), crs=crs or self.crs)

    def with_fields(self, added: dict[str, np.ndarray]) -> Layer:
        """Add fields. One of the layer's own that has the same name is kept as ``in_<name>``."""
        taken = {name.lower() for name in (*added, *self.fields)}
        clashing = {name.lower() for name in added}
        fields = {}
        for name, values in self.fields.items():
            kept = name
            while name.lower() in clashing and kept.lower() in taken:
                kept = f"in_{kept}"
            taken.add(kept.lower())
            fields[kept] = values
        return replace(self, fields=fields | added)


def read_layer(source: str, columns: Sequence[str] | None = None) -> Layer:
    """Read a file, or ``file|layername=name``, in two dimensions. The geometry may be invalid.

    A CSV file gives points from columns such as x and y, or shapes from one named WKT. It has no
    CRS, unless its columns are named for longitude and latitude.
    """
    path, name = split_layer(source)
    is_csv = path.lower().endswith(".csv")
    options = _CSV_OPTIONS if is_csv else {}
    try:
        name = name or _only_layer(path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks on single features
            meta, ids, wkb, values = pyogrio.raw.read(
                path,
                layer=name,
                columns=None if is_csv else columns,
                force_2d=True,
                return_fids=True,
                datetime_as_string=True,
                **options,
            )
    except UnicodeError as error:
        raise InputError(f"The text in {path} is not UTF-8. Save it again as UTF-8.") from error
    except (DataSourceError, DataLayerError) as error:
        if not os.path.exists(path):
            raise InputError(f"The layer {path} does not exist. Check the path.") from error
        raise InputError(
            f"Cannot read {source} as a vector layer. Check the layer's name, and that the file "
            "is a whole GeoPackage, shapefile or the like."
        ) from error
    if wkb is None:
        remedy = (
            "Its first line must name columns x and y, lon and lat, or WKT."
            if is_csv
            else "Give a layer with shapes."
        )
        raise InputError(f"{source} is a table with no geometry. {remedy}")
    fields = {
        field: _restore_type(column, dtype)
        for field, column, dtype in zip(meta["fields"], values, meta["dtypes"], strict=True)
        if not (is_csv and field.lower() in _SHAPES)  # That text is the geometry, and no field.
    }
    for field, column in fields.items():
        if isinstance(column, np.ma.MaskedArray) and abs(column.astype(float)).max() >= 2**53:
            column[~column.mask] = _exact_integers(path, name, field, options)
    in_degrees = is_csv and any(field.lower() in _LONGITUDES for field in fields)
    crs = meta["crs"] or ("EPSG:4326" if in_degrees else None)
    return Layer(shapely.from_wkb(wkb, on_invalid="fix"), fields, crs, ids)


def read_metadata(source: str) -> dict[str, str]:
    """The metadata items of a layer that ``read_layer`` can read. Only a GeoPackage keeps any."""
    path, name = split_layer(source)
    if not path.lower().endswith(".gpkg"):
        return {}
    return pyogrio.read_info(path, name or _only_layer(path))["layer_metadata"] or {}


def valid_polygons(geometry: np.ndarray) -> np.ndarray:
    """Repair the invalid geometries, keeping the ground that each outlines."""
    geometry = geometry.copy()
    broken = ~shapely.is_valid(geometry) & ~shapely.is_missing(geometry)
    geometry[broken] = shapely.make_valid(
        geometry[broken], method="structure", keep_collapsed=False
    )
    return geometry


def without_collections(geometry: np.ndarray) -> np.ndarray:
    """Each collection as its parts of the highest dimension, which any format can hold."""
    geometry = geometry.copy()
    joins = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)
    mixed = shapely.get_type_id(geometry) == shapely.GeometryType.GEOMETRYCOLLECTION
    for row in np.flatnonzero(mixed):
        parts = geometry[[row]]
        while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
            parts = shapely.get_parts(parts)
        parts = parts[~shapely.is_empty(parts)]
        sizes = shapely.get_dimensions(parts)
        geometry[row] = joins[sizes.max()](parts[sizes == sizes.max()]) if len(parts) else None
    return geometry


def _only_layer(path: str) -> str | None:
    names = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
    if len(names) > 1:
        raise InputError(
            f"{path} holds several layers ({', '.join(names[:8])}). "
            f'Name one, as in "{path}|layername={names[0]}".'
        )
    return names[0] if names else None


def _exact_integers(path: str, layer: str | None, field: str, options: dict[str, str]) -> Any:
    """Floats round long ids, so a field with nulls is read again without them."""
    where = '"{}" IS NOT NULL'.format(field.replace('"', '""'))
    return pyogrio.raw.read(path, layer, columns=[field], where=where, **options)[3][0]


def _restore_type(column: np.ndarray, dtype: str) -> np.ndarray:
    """pyogrio gives an integer or boolean field that has nulls as floats, and times as text."""
    if str(dtype).startswith("datetime") and column.dtype == object:
        zoned = any(_TIME_ZONE.search(text) for text in column if text)
        return column if zoned else np.array([text or "NaT" for text in column], dtype)
    if str(dtype).startswith("list"):  # Few formats can hold a list, but all can hold its JSON.
        texts = [x if x is None else json.dumps(x.tolist(), ensure_ascii=False) for x in column]
        return np.array(texts, object)
    if column.dtype == object and isinstance(next((x for x in column if x), None), bytes):
        return np.array([x if x is None else x.hex() for x in column], object)  # as GDAL spells it
    if column.dtype.kind == "f" and str(dtype).startswith(("int", "bool")):
        return np.ma.array(np.nan_to_num(column).astype(dtype), mask=np.isnan(column))
    return column
