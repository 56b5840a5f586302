"""Writes vector layers in batches, so that memory does not grow with the number of features."""

from __future__ import annotations

import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ...tools import InputError
from ...tools.values import split_layer
from .. import tags
from ..job import Job, replace_file
from .layer import Layer, read_metadata
from .style import Style

_BATCH_BYTES = 16 << 20
_OPTIONS = {
    ".csv": {"GEOMETRY": "AS_WKT"},
    ".shp": {"ENCODING": "UTF-8"},
    ".fgb": {"SPATIAL_INDEX": "NO"},  # An index would reorder the rows, and drop the empty ones.
}
_STYLE_TABLE = """CREATE TABLE IF NOT EXISTS layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
    f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT(30), ui TEXT(30), update_time DATETIME)"""


class VectorWriter:
    """A context manager. In a GeoPackage that holds other layers, only this layer is replaced.

    Args:
        destination: A file, or ``file.gpkg|layername=name``.
        geometry_type: As OGR names it, such as ``MultiPolygon``; ``None`` for a plain table.
        fields: Each field's name and NumPy type, with ``object`` for text.
        append: Add to the GeoPackage's layer, which keeps its own style, in place of replacing it.
    """

    def __init__(
        self,
        job: Job,
        destination: str,
        crs: Any,
        geometry_type: str | None,
        fields: Mapping[str, Any],
        style: Style | None = None,
        append: bool = False,
    ) -> None:
        path, layer = split_layer(destination)
        self._append = append
        self.count = 0
        #: Facts about the layer, which a GeoPackage keeps. They may be added until it closes.
        self.metadata: dict[str, str] = {}
        self._destination, self._geometry_type, self._style = destination, geometry_type, style
        self._crs = pyproj.CRS.from_user_input(crs).to_wkt() if crs and geometry_type else None
        self._fields = dict(fields)
        # A CSV file keeps its shapes in the column WKT.
        own = ["WKT"] if path.lower().endswith(".csv") and geometry_type else []
        self._names = _distinct_names([*own, *fields])[len(own) :]
        self._layer = layer or Path(path).stem
        self._staged = job.stage(path, self._publish)
        self._format = Path(path).suffix.lower()
        self._spool = job.scratch(self._staged.parent.parent) / "spool.gpkg"
        self._batch: list[tuple[np.ndarray, Mapping[str, np.ndarray]]] = []
        self._batch_bytes = 0
        # The user's own fields may have taken the GeoPackage's usual column names.
        taken = {name.lower() for name in fields}
        self._columns = {
            option: next(name + "_" * n for n in range(99) if name + "_" * n not in taken)
            for option, name in (("FID", "fid"), ("GEOMETRY_NAME", "geom"))
        }
        if self._format == ".shp" and geometry_type == "Unknown":
            raise InputError("A shapefile cannot mix points, lines and polygons. Write a .gpkg.")
        if self._format == ".gpkg" and self._layer.lower().startswith("gpkg"):
            raise InputError(f"A layer's name cannot start with gpkg. Rename {destination}.")

    def write(self, geometry: np.ndarray, fields: Mapping[str, np.ndarray]) -> None:
        self._batch.append((shapely.to_wkb(geometry), fields))
        self._batch_bytes += 16 * shapely.get_num_coordinates(geometry).sum() + 300 * len(geometry)
        self.count += len(geometry)
        if self._batch_bytes > _BATCH_BYTES:
            self._flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self._flush()
            self._export(self._staged)

    def _flush(self) -> None:
        wkb = np.concatenate([np.empty(0, object), *(wkb for wkb, _ in self._batch)])
        columns = [
            np.ma.concatenate([np.empty(0, dtype), *(each[name] for _, each in self._batch)])
            for name, dtype in self._fields.items()
        ]
        values = [
            np.asarray(column.data, dtype)
            for column, dtype in zip(columns, self._fields.values(), strict=True)
        ]
        if self._format == ".csv":
            values = [_defuse(column) if column.dtype == object else column for column in values]
        with self._write_errors():
            pyogrio.raw.write(
                str(self._spool),
                wkb if self._geometry_type else None,
                values,
                self._names,
                field_mask=[column.mask if np.ma.is_masked(column) else None for column in columns],
                layer="spool",
                geometry_type=self._geometry_type,
                crs=self._crs,
                promote_to_multi=str(self._geometry_type).startswith("Multi"),
                append=self._spool.exists(),
                layer_options={"SPATIAL_INDEX": "NO", **self._columns},
            )
        self._batch, self._batch_bytes = [], 0

    def _export(self, path: Path, append: bool = False) -> None:
        package = self._format == ".gpkg"
        options = self._columns | {"OVERWRITE": "YES"} if package else _OPTIONS.get(self._format)
        if (
            self._format == ".geojson"
            and self._crs
            and "id" not in pyproj.CRS(self._crs).to_json_dict()
        ):
            options = {"RFC7946": "YES"}  # GeoJSON cannot name this CRS, so write degrees.
        with self._write_errors():
            before = self._count_in(path) if append else 0
            with pyogrio.raw.open_arrow(str(self._spool), batch_size=8192) as (meta, stream):
                pyogrio.raw.write_arrow(
                    stream,
                    str(path),
                    layer=self._layer,
                    geometry_name=meta["geometry_name"] if self._geometry_type else None,
                    geometry_type=self._geometry_type,
                    crs=self._crs,
                    layer_metadata=self.metadata if package else None,
                    layer_options=options if self._geometry_type or package else None,
                    append=append,
                )
            if package and not append:
                self._store_style(path)
            elif self._style and self._geometry_type and self._format == ".shp":
                qml = self._style.to_qml(self._geometry_type)
                path.with_suffix(".qml").write_text(qml, encoding="utf-8")
            # Some drivers write their last bytes as they close, and report no failure there.
            if self._count_in(path) != before + self.count:
                raise DataLayerError("features are missing")

    def _count_in(self, path: Path) -> int:
        layer = self._layer if self._format == ".gpkg" else None
        return int(pyogrio.read_info(str(path), layer, force_feature_count=True)["features"])

    def _store_style(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as package, package:
            styled = package.execute("SELECT 1 FROM sqlite_master WHERE name = 'layer_styles'")
            if styled.fetchone():
                package.execute("DELETE FROM layer_styles WHERE f_table_name = ?", [self._layer])
            if self._style and self._geometry_type:
                package.execute(_STYLE_TABLE)
                package.execute(
                    "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier) "
                    "VALUES ('layer_styles', 'attributes', 'layer_styles')"
                )
                package.execute(
                    "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, "
                    "f_geometry_column, styleName, styleQML, useAsDefault) "
                    "VALUES ('', '', ?, ?, 'classes', ?, 1)",
                    [
                        self._layer,
                        self._columns["GEOMETRY_NAME"],
                        self._style.to_qml(self._geometry_type),
                    ],
                )

    def _publish(self, staged: Path, target: Path) -> None:
        if self._format != ".gpkg" or not target.exists() or not target.stat().st_size:
            replace_file(staged, target)
            return
        # The layer goes into a copy, which then replaces the contents in one transaction.
        with self._write_errors():
            staged.unlink()
            _copy_database(target, staged)
            self._export(staged, self._append)
            _copy_database(staged, target)

    @contextmanager
    def _write_errors(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                yield
        except (DataSourceError, DataLayerError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot write {self._destination} ({str(error)[-120:]}). Check that the disk has "
                "room and that no other program is editing the file, or write elsewhere."
            ) from error


def write_layer(
    job: Job, destination: str, layer: Layer, style: Style | None = None, made_from: str = ""
) -> None:
    """Write a whole layer, with the narrowest geometry type that holds all its shapes.

    It inherits the tags of the layer ``made_from``, which must be in the same CRS.
    """
    fields = {name: values.dtype for name, values in layer.fields.items()}
    with VectorWriter(job, destination, layer.crs, geometry_type(layer), fields, style) as writer:
        writer.write(layer.geometry, layer.fields)
        writer.metadata = tags.ours(read_metadata(made_from))


def geometry_type(layer: Layer) -> str:
    kinds = set(np.unique(shapely.get_type_id(layer.geometry))) - {-1}
    for name, single, multi in (("Polygon", 3, 6), ("Point", 0, 4), ("LineString", 1, 5)):
        if kinds <= {single, multi}:
            return f"Multi{name}" if multi in kinds else name
    return "Unknown"


def _distinct_names(names: list[str]) -> list[str]:
    """Few formats tell ``name`` from ``Name``, so the later one is numbered."""
    taken = {name.lower() for name in names}
    kept: dict[str, str] = {}
    for name in names:
        if name.lower() in kept:
            numbered = (f"{name}_{number}" for number in count(2))
            free = next(each for each in numbered if each.lower() not in taken)
            taken.add(free.lower())
            kept[free.lower()] = free
        else:
            kept[name.lower()] = name
    return list(kept.values())


def _copy_database(source: Path, target: Path) -> None:
    def give_up_if_locked(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("it is locked")

    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new, progress=give_up_if_locked)


def _defuse(texts: np.ndarray) -> np.ndarray:
    """Keep a spreadsheet from running text as a formula."""
    starts = ("=", "+", "-", "@", "\t", "\r")
    safe = [
        f"'{text}" if isinstance(text, str) and text.startswith(starts) else text for text in texts
    ]
    return np.array(safe, object)
