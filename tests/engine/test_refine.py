"""The refine tool, through files."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from cleanup_fixtures import write_named_classes
from imagery_fixtures import ORIGIN, read_band, write_raster
from scipy import ndimage
from skimage.measure import label

from eo_dl_plugin.engine.classical import refine, sieve
from eo_dl_plugin.tools import InputError, Refine

METHODS = ["majority", "morphology", "open", "close", "sieve", "superpixels", "crf"]


@pytest.fixture
def run(tmp_path):
    def run(ids, picture=None, place=None, **options):
        source = write_named_classes(tmp_path / "in.tif", ids, ("background", "roof", "road"))
        if picture is not None:
            options["image"] = write_raster(tmp_path / "image.tif", picture, **(place or {}))
        return read_band(
            Refine(input=source, output=tmp_path / "out.tif", **options).run()["OUTPUT"]
        )

    return run


def scene():
    """True classes, a speckled map of them with some nodata, and an image."""
    random = np.random.default_rng(0)
    truth = ndimage.gaussian_filter(random.random((3, 190, 230)), (0, 9, 9)).argmax(0)
    image = np.eye(3)[truth].transpose(2, 0, 1) * 90 + random.uniform(0, 60, (3, *truth.shape))
    ids = np.where(random.random(truth.shape) < 0.1, random.integers(0, 3, truth.shape), truth)
    ids[40:50, 60:130] = truth[40:50, 60:130] = 255
    return truth, ids.astype(np.uint8), image.astype(np.uint8)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_removes_speckle_keeps_nodata_and_has_no_seams(run, method, monkeypatch):
    truth, ids, image = scene()
    options = {"method": method} | ({} if method == "sieve" else {"radius": 2})
    whole = run(ids, image, **options)
    assert (whole != ids).mean() > 0.02
    if method not in ("open", "close"):  # These favour one side.
        assert (whole != truth).sum() < 0.7 * (ids != truth).sum()
    assert ((whole == 255) == (ids == 255)).all()
    monkeypatch.setattr(refine, "BLOCK", 67)
    assert (run(ids, image, **options) == whole).all()


@pytest.mark.parametrize("method", METHODS)
def test_tiny_and_empty_maps(run, method):
    for ids in ([[1]], [[1, 1, 255, 1]], [[255], [255]]):
        ids = np.array(ids, np.uint8)
        assert (run(ids, np.ones_like(ids), method=method) == ids).all()


def test_majority_counts_its_neighbours_and_a_tie_changes_nothing(run):
    ids = np.random.default_rng(1).integers(0, 3, (30, 30)).astype(np.uint8)
    box = np.ones((3, 3))
    votes = np.stack([ndimage.convolve(1.0 * (ids == n), box, mode="constant") for n in range(3)])
    own = np.take_along_axis(votes, ids[None], 0)[0]
    expected = np.where(own == votes.max(0), ids, votes.argmax(0))
    assert (run(ids, method="majority", radius=1) == expected).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_sieve_changes_small_regions_alone_and_leaves_none(run, seed, monkeypatch):
    monkeypatch.setattr(refine, "BLOCK", 37)
    monkeypatch.setattr(sieve, "_GROWTH", 5)
    ids = scene()[1]
    ids[70:150, 20:90] = np.random.default_rng(seed).integers(0, 3, (80, 70))
    ids[44, 70] = 2

    def small(classes):
        regions = label(classes, background=255, connectivity=1)
        return np.bincount(regions.ravel())[regions] < 30 * (seed + 1)

    sieved = run(ids, method="sieve", min_area=30 * (seed + 1))
    assert (sieved == ids)[~small(ids)].all()
    assert np.argwhere(small(sieved)).tolist() == [[44, 70]]
    assert sieved[44, 70] == 2


def test_open_removes_thin_objects_and_close_fills_thin_gaps(run):
    plain = np.zeros((40, 40), np.uint8)
    plain[10:30, 10:30] = 1
    cracked, wired = plain.copy(), plain.copy()
    cracked[10:30, 20], wired[35] = 0, 2
    both = cracked | (wired & 2)
    assert (run(both, method="open", radius=1) == cracked).all()
    assert (run(both, method="close", radius=1) == wired).all()
    assert (run(both, method="morphology", radius=1) == plain).all()


@pytest.mark.parametrize("method", ["superpixels", "crf"])
@pytest.mark.parametrize("image_grid", ["same", "finer", "other crs"])
def test_guided_methods_move_an_edge_to_the_image(run, method, image_grid):
    truth = np.zeros((90, 90), np.uint8)
    truth[:, 43:] = 1
    image, place = truth * 900.0, {}
    if image_grid == "finer":
        image, place = image.repeat(2, 0).repeat(2, 1), {"transform": ORIGIN @ Affine.scale(0.5)}
    elif image_grid == "other crs":
        place = {"crs": "EPSG:32733", "transform": Affine.translation(0, 1e7) @ ORIGIN}
    assert (
        run(np.pad(truth[:, 2:], ((0, 0), (0, 2)), "edge"), image, place, method=method, radius=8)
        == truth
    ).all()


def test_sure_pixels_resist_the_crf(run, tmp_path):
    ids = np.zeros((60, 60), np.uint8)
    ids[26:34, 26:34] = 1
    for confidence, kept in ((0.6, False), (1.0, True)):
        sure = write_raster(tmp_path / "sure.tif", np.where(ids, confidence, 0.9))
        assert run(ids, np.ones_like(ids), method="crf", confidence=sure, radius=10).any() == kept


def test_the_grid_and_the_legend_are_kept(run, tmp_path):
    run(scene()[1])
    with rasterio.open(tmp_path / "in.tif") as old, rasterio.open(tmp_path / "out.tif") as new:
        assert (new.transform, new.crs, new.nodata) == (old.transform, old.crs, 255)
        assert new.tags(1) == old.tags(1)


def test_refusals(run):
    _, ids, image = scene()
    with pytest.raises(InputError, match="Give IMAGE"):
        run(ids, method="crf")
    with pytest.raises(InputError, match="does not overlap"):
        run(ids, image, {"transform": Affine.translation(9000, 0) @ ORIGIN}, method="crf")
    with pytest.raises(InputError, match="32 pixels at most, which is 32 m"):
        run(ids, radius=500)


def test_auto_picks_by_what_is_given(run):
    _, ids, image = scene()
    assert (run(ids) == run(ids, method="majority")).all()
    assert (run(ids, image, min_area=9) == run(ids, method="sieve", min_area=9)).all()
