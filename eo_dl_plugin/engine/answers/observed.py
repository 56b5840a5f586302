"""The ground that was looked at, which tells "nothing there" from "not observed"."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
from rasterio.features import shapes

from .. import tags
from ..imagery.raster_file import open_raster
from ..job import Job
from ..vectors.layer import Layer, read_metadata
from .features import in_crs, is_raster, read_polygons

#: The side, in cells, at which an image's nodata is traced.
_TRACE_SIZE = 2048


def observed_ground(given: Any, source: Any, source_crs: Any, crs: Any, job: Job) -> Any:
    """One shape in ``crs``: the user's, or else the one in the objects' file, or else ``None``."""
    if given and is_raster(given):
        parts, parts_crs = _imaged_ground(given, job)
    elif given:
        layer = read_polygons(given, "The observed ground", job)
        parts, parts_crs = layer.geometry, layer.crs
    elif text := read_metadata(source).get(tags.OBSERVED):
        parts, parts_crs = shapely.make_valid(shapely.from_wkt([text])), source_crs
    else:
        return None
    return merged(in_crs(parts, parts_crs, crs, "the observed ground"))


def in_area(points: np.ndarray, crs: Any, area: Layer) -> np.ndarray:
    """The points go to the polygons' CRS, as a large polygon may not fit in theirs."""
    return shapely.intersects(merged(area.geometry), in_crs(points, crs, area.crs, None))


def merged(parts: np.ndarray) -> Any:
    """The union, prepared for many tests."""
    shape = shapely.union_all(parts)
    shapely.prepare(shape)
    return shape


def share_inside(geometry: np.ndarray, ground: Any) -> np.ndarray:
    """The share of each polygon that lies on the ground, and 0 or 1 for a point."""
    if ground is None:
        return np.ones(len(geometry))
    share = shapely.intersects(ground, geometry).astype(float)
    area = shapely.area(geometry)
    cut = (share > 0) & (area > 0) & ~shapely.contains_properly(ground, geometry)
    share[cut] = shapely.area(shapely.intersection(geometry[cut], ground)) / area[cut]
    return share.round(9)


def _imaged_ground(value: Any, job: Job) -> tuple[np.ndarray, Any]:
    image = open_raster(value, job)
    whole = image.grid
    grid = whole.resized(min(whole.width, _TRACE_SIZE), min(whole.height, _TRACE_SIZE))
    bands = [band.index for band in image.bands[:4]]
    valid = image.read(whole.window, bands, (grid.height, grid.width)).valid
    traced = shapes(valid.view(np.uint8), valid, transform=grid.transform)
    return np.array([shapely.geometry.shape(outline) for outline, _ in traced], object), grid.crs
