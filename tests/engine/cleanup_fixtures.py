"""Class rasters that carry their names."""

import json

import rasterio
from imagery_fixtures import write_raster

from eo_dl_plugin.engine.imagery.raster_writer import CLASS_TAG


def write_named_classes(path, ids, names, **place):
    write_raster(path, ids, nodata=255, **place)
    if names:
        with rasterio.open(path, "r+") as dataset:
            dataset.update_tags(1, **{CLASS_TAG: json.dumps(dict(enumerate(names)))})
    return str(path)
