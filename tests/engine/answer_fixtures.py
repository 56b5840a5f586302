"""Class maps and shapes on the fixtures' one-metre grid."""

import csv
import json

import numpy as np
import pyogrio
import rasterio
import shapely
from imagery_fixtures import ORIGIN, UTM, write_raster

from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.layer import read_layer

#: The square metres of ground in one pixel, at UTM's scale on the central meridian.
PIXEL = 1 / 0.9996**2


def write_map(path, ids, names=None, dtype="uint8", tags=None, **profile):
    path = write_raster(path, np.asarray(ids, dtype), **profile)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(**(tags or {}))
        if names:
            names = names if isinstance(names, dict) else dict(enumerate(names))
            dataset.update_tags(1, CLASS_NAMES=json.dumps(names))
    return path


def box(col, row, width, height):
    return apply_affine(ORIGIN, shapely.box(col, row, col + width, row + height))


def point(col, row):
    return apply_affine(ORIGIN, shapely.Point(col, row))


def in_degrees(shapes):
    return reproject(np.array(shapes, object), UTM, "EPSG:4326")


def patches(seed, shape, classes, size=7):
    coarse = np.random.default_rng(seed).integers(0, classes, [-(-side // size) for side in shape])
    return coarse.repeat(size, 0).repeat(size, 1)[: shape[0], : shape[1]]


def columns(path):
    """A layer's fields as lists, with None for null."""
    fields = read_layer(str(path)).fields
    return {
        name: [None if value != value else value for value in np.ma.array(values).tolist()]
        for name, values in fields.items()
    }


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_with_metadata(path, shapes, metadata, **fields):
    values = [
        np.array(column, object if isinstance(column[0], str) else None)
        for column in fields.values()
    ]
    wkb = shapely.to_wkb(np.array(shapes, object))
    pyogrio.raw.write(
        str(path),
        wkb,
        values,
        list(fields),
        geometry_type="Unknown",
        crs=UTM,
        layer_metadata=metadata,
    )
    return str(path)
