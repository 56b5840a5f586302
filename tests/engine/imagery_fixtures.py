"""Small rasters and layers, written as real files."""

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine

UTM = "EPSG:32633"
#: One-metre pixels on the zone's central meridian, where grid north is true north.
ORIGIN = Affine(1, 0, 500_000, 0, -1, 5_000_000)


def write_raster(path, data, transform=ORIGIN, crs=UTM, colorinterp=None, names=None, **profile):
    data = data.reshape(-1, *data.shape[-2:])
    count, height, width = data.shape
    with rasterio.open(
        path,
        "w",
        width=width,
        height=height,
        count=count,
        dtype=data.dtype,
        transform=transform,
        crs=crs,
        **profile,
    ) as dataset:
        if colorinterp:
            dataset.colorinterp = [rasterio.enums.ColorInterp[name] for name in colorinterp]
        if names:
            dataset.descriptions = names
        dataset.write(data)
    return str(path)


def read_band(path, band=1):
    with rasterio.open(path) as dataset:
        return dataset.read(band)


def write_features(path, geometry, crs=UTM, layer=None, **fields):
    columns = [np.array(values) for values in fields.values()]
    pyogrio.raw.write(
        str(path),
        shapely.to_wkb(np.array(geometry, object)),
        [column.astype(object) if column.dtype.kind == "U" else column for column in columns],
        list(fields),
        layer=layer,
        geometry_type="Unknown",
        crs=crs,
    )
    return str(path)
