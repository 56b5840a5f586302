"""Tracing gives the same whole, valid regions whatever the blocks."""

import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage
from skimage.measure import label

from eo_dl_plugin.engine.imagery.grid import Grid
from eo_dl_plugin.engine.vectors.tracing import trace


def random_map(seed):
    random = np.random.default_rng(seed)
    noise = random.random((random.integers(2, 5), *random.integers(1, 48, 2)))
    return ndimage.gaussian_filter(noise, (0, *[seed % 4 * 0.7] * 2)).argmax(0), random


def traced(codes, block, weights=None, tolerance=None):
    grid = Grid(codes.shape[1], codes.shape[0], Affine.identity(), None)
    weigh = None if weights is None else lambda window: weights[window.toslices()]
    batches = trace(grid, grid.blocks(block), lambda w: codes[w.toslices()], weigh, tolerance)
    rows = [
        (each.polygons(grid.transform), each.codes, each.pixels, each.means) for each in batches
    ]
    return [np.concatenate(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("seed", range(40))
def test_one_valid_polygon_for_each_region_with_its_exact_pixels(seed):
    codes, random = random_map(seed)
    codes[0, 0] = 1
    weights = random.random(codes.shape)
    polygons, found, pixels, means = traced(codes, int(random.integers(3, 30)), weights)
    assert len(polygons) == label(codes, connectivity=1).max()
    assert shapely.is_valid(polygons).all()
    assert shapely.coverage_is_valid(polygons)
    assert (shapely.area(polygons) == pixels).all()
    numbers = rasterize(zip(polygons, range(1, 9999), strict=False), codes.shape, dtype="int32")
    assert (np.append(0, found)[numbers] == codes).all()
    expected = ndimage.mean(weights, numbers, np.arange(len(polygons)) + 1)
    np.testing.assert_allclose(means, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_simplified_polygons_still_tile_the_raster(seed):
    codes, random = random_map(seed)
    block, shift = int(random.integers(8, 50)), random.choice([0.8, 1.5, 4, 30])
    exact = traced(codes + 1, block)[0]
    simple = traced(codes + 1, block, tolerance=np.eye(2) / shift)[0]
    assert shapely.is_valid(simple).all()
    assert shapely.coverage_is_valid(simple)
    assert shapely.area(simple).sum() == shapely.union_all(simple).area == codes.size
    assert shapely.hausdorff_distance(exact, simple).max() <= shift + 1e-6
