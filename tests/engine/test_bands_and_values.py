"""What a model is shown, read back through a network that changes nothing."""

import numpy as np
import pytest
import rasterio
from imagery_fixtures import read_band, write_raster
from model_fixtures import COLORS, blob_detector, brightest_band, identity
from scene_fixtures import painted, patchwork, rectangle, run_detect, run_segment

from eo_dl_plugin.engine.imagery.bands import meaning_of
from eo_dl_plugin.tools import InputError, Predict, Raster

PICTURE, TRUTH = patchwork(80, 90)
RGBA = ["red", "green", "blue", "alpha"]
SENTINEL2 = [
    "B01",
    "B02",
    "B03",
    "B04",
    "B05",
    "B06",
    "B07",
    "B08",
    "B8A",
    "B09",
    "B10",
    "B11",
    "B12",
]


@pytest.fixture
def shown(tmp_path, feedback):
    def run(image, use=None, **card):
        model = identity(tmp_path / "m.onnx", **card)
        settings = {"bands": use, "precision": "fp32", "window": 64}
        Predict(image, model, output=tmp_path / "shown.tif", **settings).run(feedback)
        return read_band(tmp_path / "shown.tif", None)

    return run


def test_true_alpha_is_the_mask(tmp_path, shown):
    alpha = np.full((1, 80, 90), 255, np.uint8)
    alpha[:, :, :30] = 0
    values = shown(write_raster(tmp_path / "a.tif", np.vstack([PICTURE, alpha]), colorinterp=RGBA))
    assert np.isnan(values[:, :, :30]).all() and (values[:, :, 30:] == PICTURE[:, :, 30:]).all()


def test_near_infrared_tagged_as_alpha_is_data(tmp_path, shown):
    nir = np.random.default_rng(0).integers(0, 256, (1, 80, 90), np.uint8)
    image = write_raster(tmp_path / "a.tif", np.vstack([PICTURE, nir]), colorinterp=RGBA)
    assert (shown(image) == PICTURE).all()
    assert (shown(image, bands=["nir", "red"]) == [nir[0], PICTURE[0]]).all()


@pytest.mark.parametrize(
    "label", [{"colorinterp": COLORS[::-1]}, {"names": ["Blue", "GREEN", "Band 3 (red)"]}]
)
def test_bands_are_matched_by_meaning(tmp_path, shown, label):
    assert (shown(write_raster(tmp_path / "a.tif", PICTURE[::-1], **label)) == PICTURE).all()


@pytest.mark.parametrize(
    ("names", "red_green_blue"),
    [(SENTINEL2, [4, 3, 2]), (None, [4, 3, 2]), (["SR_B2", "SR_B3", "SR_B4", "SR_B5"], [3, 2, 1])],
)
def test_satellite_bands_are_found(tmp_path, shown, names, red_green_blue):
    data = np.arange(1, len(names or SENTINEL2) + 1, dtype=np.uint16)[:, None, None] * np.ones(
        (8, 8), np.uint16
    )
    image = write_raster(tmp_path / "a.tif", data * 1000, names=names)
    assert (shown(image, values="raw")[:, 0, 0] / 1000).tolist() == red_green_blue


@pytest.mark.parametrize(
    ("name", "meaning"),
    [("Red edge 1", "rededge1"), ("Red Edge", None), ("Near-Infrared", "nir"), ("B8A", "nir08")],
)
def test_band_names(name, meaning):
    assert meaning_of(name) == meaning


def test_a_card_may_pick_bands_by_number(tmp_path, shown):
    image = write_raster(tmp_path / "a.tif", np.vstack([PICTURE, PICTURE // 2]))
    assert (shown(image, bands=["band 5", "band 1"]) == [PICTURE[1] // 2, PICTURE[0]]).all()


def test_grey_and_palette_are_expanded(tmp_path, shown):
    assert (shown(write_raster(tmp_path / "grey.tif", PICTURE[0])) == PICTURE[0]).all()
    image = write_raster(tmp_path / "a.tif", TRUTH.astype(np.uint8))
    colors = [(200, 10, 20, 255), (5, 150, 6, 255), (1, 2, 3, 255)]
    with rasterio.open(image, "r+") as dataset:
        dataset.write_colormap(1, dict(enumerate(colors)))
    assert (shown(image) == np.transpose(colors)[:3, TRUTH]).all()


def test_a_palette_is_expanded_before_it_is_resampled(tmp_path, shown):
    image = write_raster(tmp_path / "a.tif", (np.indices((40, 40)).sum(0) % 2 * 2).astype(np.uint8))
    with rasterio.open(image, "r+") as dataset:
        dataset.write_colormap(1, {0: (10, 10, 10), 1: (255, 255, 255), 2: (30, 30, 30)})
    assert shown(image, resolution=2).max() <= 30


@pytest.mark.parametrize("resolution", [0.3, 0.7, 1.4, 2, 2.6, 3, 6.5])
def test_resampling_shifts_nothing(tmp_path, shown, resolution):
    centres = np.indices((301, 403), np.float32) + 0.5
    values = shown(
        write_raster(tmp_path / "a.tif", centres),
        bands=["y", "x"],
        values="raw",
        resolution=resolution,
    )
    scale = np.divide(centres.shape[1:], values.shape[1:])[:, None, None]
    expected = (np.indices(values.shape[1:]) + 0.5) * scale
    assert np.abs(values - expected)[:, 2:-2, 2:-2].max() < 0.05 * max(resolution, 1)


def test_two_bands_ask_for_bands(tmp_path, shown):
    image = write_raster(tmp_path / "a.tif", PICTURE[:2])
    with pytest.raises(InputError, match="Set BANDS"):
        shown(image)
    assert (shown(image, use="2,1,2") == PICTURE[[1, 0, 1]]).all()
    with pytest.raises(InputError, match="BANDS names '3'"):
        shown(image, use="1,2,3")


@pytest.mark.parametrize(("dtype", "step"), [("uint16", 1), ("uint16", 257), ("float32", 1 / 255)])
def test_a_picture_saved_deeper_comes_back_exactly(tmp_path, shown, dtype, step):
    deeper = (PICTURE.astype(float) * step).astype(dtype)
    assert (shown(write_raster(tmp_path / "a.tif", deeper)) == PICTURE).all()


def test_one_stretch_serves_all_and_ignores_cloud_and_collar(tmp_path, shown, feedback):
    ramp = np.tile(np.linspace(300, 3000, 200), (3, 200, 1)).astype(np.uint16)
    clear = shown(write_raster(tmp_path / "a.tif", ramp))
    assert np.abs(clear[0, 0] - np.linspace(0, 255, 200)).max() < 4
    assert "One stretch" in feedback.text
    ramp[:, :10] = np.random.default_rng(0).integers(7000, 12000, (10, 200))
    ramp[:, 150:] = 0
    spoilt = shown(write_raster(tmp_path / "b.tif", ramp))
    assert np.abs(spoilt - clear)[:, 10:150].max() <= 2


def test_the_stretch_keeps_colours_and_does_not_take_a_coast_for_cloud(tmp_path, shown):
    random = np.random.default_rng(0)
    scene = random.integers(0, 60, (3, 100, 100)) + np.array([200, 350, 500])[:, None, None]
    scene[:, :18] = random.integers(700, 2500, (3, 18, 100))
    values = shown(write_raster(tmp_path / "a.tif", scene.astype(np.uint16)))
    assert (values[:, 18:].argmax(0) == 2).all() and (values[:, :18] == 255).mean() < 0.05


def test_unlike_imagery_is_reported(tmp_path, shown, feedback):
    trained = {"band_means": [90, 100, 85], "band_stds": [40, 40, 40]}
    shown(write_raster(tmp_path / "a.tif", PICTURE), **trained)
    assert "trained on" not in feedback.text
    shown(
        write_raster(tmp_path / "b.tif", PICTURE // 2 + np.uint8([120, 30, 30])[:, None, None]),
        **trained,
    )
    assert "colour-infrared" in feedback.text


@pytest.mark.parametrize(("baseline", "value"), [("05.10", 0.15), ("03.01", 0.25)])
def test_the_sentinel2_offset_is_removed(tmp_path, shown, baseline, value):
    data = np.full((3, 20, 20), 2500, np.uint16)
    data[:, :5] = 0
    image = write_raster(tmp_path / "a.tif", data, names=["B4", "B3", "B2"])
    with rasterio.open(image, "r+") as dataset:
        dataset.update_tags(PROCESSING_BASELINE=baseline)
    values = shown(image, values="physical")
    assert np.isnan(values[:, :5]).all() and values[:, 5:] == pytest.approx(value)
    assert shown(image, values="raw")[:, 5:] == pytest.approx(value * 10_000)


def test_the_offset_is_read_from_the_product_around_a_band_file(tmp_path, shown):
    folder = tmp_path / "S2B.SAFE/GRANULE/L2A/IMG_DATA/R10m"
    folder.mkdir(parents=True)
    offset = '<BOA_ADD_OFFSET band_id="3">-1000</BOA_ADD_OFFSET>'
    (tmp_path / "S2B.SAFE/MTD_MSIL2A.xml").write_text(f"<product>{offset}</product>")
    data = np.full((40, 40), 2500, np.uint16)
    image = write_raster(folder / "T33_B04_10m.jp2", data, reversible="yes", quality=100)
    assert (shown(image, bands=["red"], values="raw") == 1500).all()


def test_deep_values_keep_their_depth_and_scale(tmp_path, shown):
    data = PICTURE.astype(np.uint16) * 200 + 1
    image = write_raster(tmp_path / "a.tif", data)
    assert (shown(image, values="raw") == data).all()
    with rasterio.open(image, "r+") as dataset:
        dataset.scales, dataset.offsets = [2.75e-5] * 3, [-0.2] * 3
    np.testing.assert_allclose(shown(image, values="physical"), data * 2.75e-5 - 0.2, atol=1e-6)


def with_gap(path, picture, gap, kind):
    """Save a picture whose ``gap`` is marked as nodata in one of the ways that files do it."""
    marks = {"value": 255, "nan": np.nan, "huge": -3.4e38, "mask": 255, "qgis": 255}
    data = picture.astype(np.float32 if kind in ("nan", "huge") else np.uint8)
    data[:, gap] = marks[kind]
    image = write_raster(path, data, nodata=marks[kind] if kind in ("value", "huge") else None)
    if kind == "mask":
        with rasterio.open(image, "r+") as dataset:
            dataset.write_mask(~gap)
    return Raster(image, nodata=[[[250, 255]]] * 3) if kind == "qgis" else image


@pytest.mark.parametrize("kind", ["value", "nan", "huge", "mask", "qgis"])
@pytest.mark.parametrize("resolution", [1, 2, 5])
def test_nodata_stays_nodata_and_leaves_no_rim(tmp_path, kind, resolution):
    picture = np.full((3, 100, 100), 100, np.uint8)
    picture[1] = 110
    gap = np.indices((100, 100)).sum(0) > 121
    model = brightest_band(tmp_path / "m.onnx", blur=7, resolution=resolution)
    image, confidence = with_gap(tmp_path / "a.tif", picture, gap, kind), tmp_path / "c.tif"
    classes, _ = run_segment(image, model, tmp_path, output_confidence=confidence)
    assert (
        classes
        == np.where(gap, 255, 1)[resolution // 2 :: resolution, resolution // 2 :: resolution]
    ).all()
    assert np.ptp(read_band(confidence)[classes == 1]) < 0.005


def test_no_objects_are_found_in_nodata(tmp_path):
    picture = painted(100, 100, [rectangle(20, 20, 10, 6), rectangle(80, 80, 10, 6)])
    image = write_raster(tmp_path / "a.tif", picture)
    with rasterio.open(image, "r+") as dataset:
        dataset.write_mask(np.indices((100, 100))[0] < 50)
    found = run_detect(image, blob_detector(tmp_path / "m.onnx"), tmp_path).geometry
    assert [round(each.centroid.x) for each in found] == [500_020]


def test_a_dark_pixel_is_not_nodata(tmp_path, shown):
    data = PICTURE.copy()
    data[0, :10], data[:, 70:] = 0, 0
    image = write_raster(tmp_path / "a.tif", data, nodata=0)
    values = shown(image)
    assert (values[:, :70] == data[:, :70]).all() and np.isnan(values[:, 70:]).all()
    assert (shown(Raster(image, use_source_nodata=False)) == data).all()


def test_an_image_of_nothing_but_nodata_is_refused(tmp_path, shown):
    with pytest.raises(InputError, match="no valid pixels"):
        shown(write_raster(tmp_path / "a.tif", PICTURE * 0, nodata=0))
