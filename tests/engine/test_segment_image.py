import cv2
import numpy as np
import pytest
import shapely
from answer_fixtures import PIXEL, box
from imagery_fixtures import ORIGIN, write_features, write_raster
from rasterio.features import rasterize
from scene_fixtures import patchwork

from eo_dl_plugin.engine.classical import segment_image
from eo_dl_plugin.engine.classical.regions import Regions
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import InputError, SegmentImage

METHODS = SegmentImage.parameters()["method"].options


def cut(picture, folder, profile=None, **settings):
    image = write_raster(folder / "a.tif", picture, **profile or {})
    layer = read_layer(SegmentImage(image, output=folder / "a.gpkg", **settings).run()["OUTPUT"])
    pairs = zip(layer.geometry, range(1, len(layer) + 1), strict=True)
    return layer, rasterize(pairs, picture.shape[1:], transform=ORIGIN, dtype="int32") - 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(2))
def test_segments_tile_the_valid_ground_and_hold_its_statistics(
    tmp_path, monkeypatch, method, seed
):
    monkeypatch.setattr(segment_image, "BLOCK", 64)
    picture, classes = patchwork(150, 170, 23, seed)
    picture[:, 50:80, 40:100] = 0
    layer, labels = cut(picture, tmp_path, {"nodata": 0}, method=method, size=8)
    valid = picture[0] > 0
    np.testing.assert_array_equal(labels >= 0, valid)
    assert shapely.is_valid(layer.geometry).all()
    assert shapely.area(layer.geometry).sum() == valid.sum()
    counts, green = np.bincount(labels[valid]), picture[1][valid].astype(float)
    means = np.bincount(labels[valid], green) / counts
    spreads = np.sqrt(np.bincount(labels[valid], (green - means[labels[valid]]) ** 2) / counts)
    np.testing.assert_allclose(layer.fields["green_mean"], means, atol=1e-3)
    np.testing.assert_allclose(layer.fields["green_std"], spreads, atol=1e-3)
    np.testing.assert_allclose(layer.fields["area_m2"], counts * PIXEL, rtol=1e-5)
    shares = np.array([np.bincount(labels[valid], classes[valid] == kind) for kind in range(3)])
    assert shares.max(0).sum() > 0.95 * valid.sum()


@pytest.mark.parametrize("method", METHODS)
def test_blocks_leave_no_seams(tmp_path, monkeypatch, method):
    noise = np.random.default_rng(0).normal(size=(200, 200, 3))
    picture = np.moveaxis(cv2.GaussianBlur(noise, (0, 0), 3), 2, 0).astype("f4")
    whole = np.diff(cut(picture, tmp_path, method=method, size=10)[1]) != 0
    monkeypatch.setattr(segment_image, "BLOCK", 47)
    parts = np.diff(cut(picture, tmp_path, method=method, size=10)[1]) != 0
    assert np.mean(whole == parts) > 0.99
    assert parts[:, 46::47].mean() < 1.5 * parts.mean()


def test_merging_makes_large_segments_of_even_ground(tmp_path):
    picture, _ = patchwork(120, 240, 6)
    picture[..., 120:] = 100
    labels = cut(picture, tmp_path, method="multiresolution", size=10)[1]
    assert len(np.unique(labels[:, :110])) > 3 * len(np.unique(labels[:, 130:]))


@pytest.mark.parametrize("seed", range(3))
def test_joined_regions_have_the_measures_of_their_pixels(seed):
    random = np.random.default_rng(seed)
    labels = np.arange(1, 37).reshape(6, 6).repeat(3, 0).repeat(2, 1)
    image = random.normal(size=(2, *labels.shape))
    regions = Regions.of(labels, image)
    joined = regions.joined(regions.pairs[:, random.random(len(regions.borders)) < 0.3])
    again = Regions.of(joined.owners[labels], image)
    for name in ("totals", "bounds", "pairs", "borders"):
        np.testing.assert_allclose(getattr(joined, name), getattr(again, name))


def test_an_area_a_flat_image_and_a_wrong_size(tmp_path):
    flat, area = (
        np.ones((1, 90, 90), "u1"),
        write_features(tmp_path / "b.gpkg", [box(9, 9, 50, 40)]),
    )
    for method in METHODS:
        layer, _ = cut(flat, tmp_path, method=method, area=area)
        assert shapely.union_all(layer.geometry).equals(box(9, 9, 50, 40))
    with pytest.raises(InputError, match="SIZE can be 3 to 100 pixels"):
        cut(flat, tmp_path, size=500)
