"""Pictures whose right classes and objects are known, and short ways to run a tool on them."""

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize

from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Detect, Segment


def patchwork(height, width, cell=20, seed=0):
    """A picture of patches, each with one bright band, and the index of that band."""
    random = np.random.default_rng(seed)
    cells = random.integers(0, 3, (height // cell + 1, width // cell + 1))
    classes = cells.repeat(cell, 0).repeat(cell, 1)[:height, :width]
    picture = random.integers(30, 60, (3, height, width)) + 150 * (
        classes == np.arange(3)[:, None, None]
    )
    return picture.astype(np.uint8), classes


def rectangle(x, y, length, width, degrees=0):
    """``degrees`` is clockwise on screen."""
    box = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return shapely.affinity.rotate(box, degrees)


def painted(height, width, shapes, values=None, angles=None):
    """Objects as ``blob_detector`` finds them: all cars, unless ``values`` has odd ones."""
    values = values or [128 + 2 * (i % 64) for i in range(len(shapes))]
    picture = np.full((3, height, width), 10, np.uint8)
    for shape, value, angle in zip(shapes, values, angles or [0] * len(shapes), strict=True):
        inside = rasterize([shape], (height, width), transform=Affine.identity()) > 0
        picture[:, inside] = [[value], [0], [angle]]
    return picture


def run_segment(image, model, folder, feedback=None, **settings):
    output = Segment(image, model, output=folder / "classes.tif", **settings).run(feedback)[
        "OUTPUT"
    ]
    with rasterio.open(output) as result:
        return result.read(1), result.transform


def run_detect(image, model, folder, feedback=None, **settings):
    Detect(image, model, output=folder / "objects.gpkg", **settings).run(feedback)
    return read_layer(str(folder / "objects.gpkg"))


def best_ious(found, expected):
    """For each expected shape, its highest IoU with a found one."""
    expected = np.array(expected)[:, None]
    shared = shapely.area(shapely.intersection(expected, found))
    return (shared / shapely.area(shapely.union(expected, found))).max(1)
