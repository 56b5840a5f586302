"""A vector layer in memory, as columns."""

from __future__ import annotations

import os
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


@dataclass
class Layer:
    """Shapely geometries, which may be ``None``, and one array for each field.

    Nulls are ``None`` in text, NaN in floats, NaT in dates, and masked in integers and booleans.
    """

    geometry: np.ndarray
    fields: dict[str, np.ndarray]
    crs: Any = None

    def __len__(self) -> int:
        return len(self.geometry)

    def take(self, rows: Any) -> Layer:
        fields = {name: values[rows] for name, values in self.fields.items()}
        return Layer(self.geometry[rows], fields, self.crs)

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
    """Read a file, or ``file|layername=name``, in two dimensions. The geometry may be invalid."""
    path, name = split_layer(source)
    try:
        name = name or _only_layer(path)
        meta, _, wkb, values = pyogrio.raw.read(path, layer=name, columns=columns, force_2d=True)
    except (DataSourceError, DataLayerError) as error:
        if not os.path.exists(path):
            raise InputError(f"The layer {path} does not exist. Check the path.") from error
        raise InputError(
            f"Cannot read {source} as a vector layer. Check the layer's name, and that the file "
            "is a whole GeoPackage, shapefile or the like."
        ) from error
    if wkb is None:
        raise InputError(f"{source} is a table with no geometry. Give a layer with shapes.")
    fields = {
        field: _restore_type(column, dtype)
        for field, column, dtype in zip(meta["fields"], values, meta["dtypes"], strict=True)
    }
    return Layer(shapely.from_wkb(wkb, on_invalid="fix"), fields, meta["crs"])


def valid_polygons(geometry: np.ndarray) -> np.ndarray:
    """Repair the invalid geometries, keeping the ground that each outlines."""
    geometry = geometry.copy()
    broken = ~shapely.is_valid(geometry) & ~shapely.is_missing(geometry)
    geometry[broken] = shapely.make_valid(
        geometry[broken], method="structure", keep_collapsed=False
    )
    return geometry


def _only_layer(path: str) -> str | None:
    names = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
    if len(names) > 1:
        raise InputError(
            f"{path} holds several layers ({', '.join(names[:8])}). "
            f'Name one, as in "{path}|layername={names[0]}".'
        )
    return names[0] if names else None


def _restore_type(column: np.ndarray, dtype: str) -> np.ndarray:
    """pyogrio gives an integer or boolean field that has nulls as floats."""
    if column.dtype.kind == "f" and str(dtype).startswith(("int", "bool")):
        return np.ma.array(np.nan_to_num(column).astype(dtype), mask=np.isnan(column))
    return column
