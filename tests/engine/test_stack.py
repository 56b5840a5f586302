import json
import shutil
import tracemalloc
from contextlib import closing

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from imagery_fixtures import ORIGIN, UTM, write_raster
from product_fixtures import SENTINEL2, landsat, sentinel2

from eo_dl_plugin.cli import main
from eo_dl_plugin.engine.imagery.bands import choose_bands
from eo_dl_plugin.engine.imagery.raster_file import RasterFile
from eo_dl_plugin.tools import InputError, Raster, Stack

RANDOM = np.random.default_rng(0)


@pytest.fixture
def stack(tmp_path, feedback):
    def run(source, **settings):
        """Each band's physical values, with NaN for nodata."""
        path = Stack(source, output=tmp_path / "out.tif", **settings).run(feedback)["OUTPUT"]
        with rasterio.open(path) as file:
            assert not any(file.offsets)
            values = file.read(masked=True).astype(float).filled(np.nan)
            return dict(zip(file.descriptions, (values.T * file.scales).T, strict=True))

    return run


@pytest.fixture
def rgb(tmp_path):
    return write_raster(tmp_path / "rgb.tif", RANDOM.integers(0, 256, (3, 40, 50), np.uint8))


@pytest.mark.parametrize(("baseline", "level"), [("03.01", "2A"), ("04.00", "2A"), ("05.09", "1C")])
def test_sentinel2_has_no_offset_or_cloud_left(tmp_path, stack, baseline, level):
    bands = stack(sentinel2(tmp_path, baseline, level))
    hidden = np.zeros((120, 120), bool)
    hidden[:12, :12] = hidden[-12:] = True
    wanted = [value for code, (_, value) in SENTINEL2.items() if (level, code) != ("2A", "B10")]
    for values, value in zip(bands.values(), wanted, strict=True):
        assert (np.isnan(values) == hidden).all()
        assert values[~hidden] == pytest.approx(value / 10_000)
    with closing(RasterFile(Raster(str(tmp_path / "out.tif")))) as file:
        chosen, assumed = choose_bands(file.bands, ["B04", "nir", "B8A", "swir1"], None)
        assert [band.name for band in chosen] == ["red", "nir", "nir08", "swir16"]
        assert not assumed and not any(band.shift for band in file.bands)


def test_a_product_as_an_archive_a_metadata_file_or_band_files(tmp_path, stack):
    root = sentinel2(tmp_path, "04.00")
    archive = shutil.make_archive(str(tmp_path / "scène"), "zip", tmp_path, root.name)
    for source in (archive, root / "MTD_MSIL2A.xml"):
        bands = stack(source, bands="B04,nir", indices="NDVI", mask_clouds=False)
        assert list(bands) == ["red", "nir", "ndvi"]
        assert bands["ndvi"][:100] == pytest.approx(2500 / 3500)
    red, nir = (next(root.rglob(f"*_{band}_10m.jp2")) for band in ("B04", "B08"))
    bands = stack(red, extra=[nir], indices="ndvi")
    assert [band[50, 50] for band in bands.values()] == pytest.approx([0.05, 0.3, 2500 / 3500])


def test_a_product_with_no_cloud_raster_says_so(tmp_path, stack, feedback):
    assert stack(sentinel2(tmp_path, "02.09", "1C"))["red"][0, 0] == pytest.approx(0.05)
    assert "not masked" in feedback.text


@pytest.mark.parametrize(("mission", "level", "red"), [(8, 2, 4), (9, 1, 4), (7, 2, 3)])
def test_landsat_is_reflectance_without_cloud(tmp_path, stack, mission, level, red):
    root = landsat(tmp_path, mission, level)
    archive = shutil.make_archive(str(tmp_path / "scene"), "tar", root)
    for source in (root, next(root.glob("*_MTL.txt")), archive):
        bands = stack(source, indices="ndvi")
        assert np.isnan(bands["red"][:3]).all()
        assert bands["red"][3:] == pytest.approx(red / 20, abs=1e-4)
        assert bands["ndvi"][3:] == pytest.approx(1 / (2 * red + 1), abs=1e-3)
    files = [next(root.glob(f"*_B{number}.TIF")) for number in (red, red + 1)]
    assert list(stack(files[0], extra=files[1:])) == ["red", "nir"]


def test_broken_products_are_named(tmp_path, stack):
    metadata = next(landsat(tmp_path).glob("*_MTL.txt"))
    metadata.write_text(metadata.read_text()[:300])
    with pytest.raises(InputError, match="Collection 2"):
        stack(metadata)
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match=r"cut\.zip is cut off"):
        stack(tmp_path / "cut.zip")


def test_a_layer_in_degrees_lands_on_the_right_ground(tmp_path, stack):
    image = write_raster(tmp_path / "image.tif", np.ones((30, 1100), np.uint8))
    to_utm = pyproj.Transformer.from_crs("EPSG:4326", UTM, always_xy=True)
    lon, lat = to_utm.transform(499_950, 5_000_050, direction="INVERSE")
    place = Affine(4e-5, 0, lon, 0, -3e-5, lat)
    x, y = to_utm.transform(*(place @ np.meshgrid(np.arange(400) + 0.5, np.arange(50) + 0.5)))
    ramps = np.float32([x - 500_000, 5_000_000 - y])
    extra = write_raster(tmp_path / "ramps.tif", ramps, place, "EPSG:4326", names=["x", "y"])
    bands = stack(image, extra=[extra])
    rows, cols = np.indices((30, 1100)) + 0.5
    assert np.abs(bands["x"] - cols).max() < 0.1
    assert np.abs(bands["y"] - rows).max() < 0.1


def test_height_from_a_finer_surface_and_a_coarser_terrain(tmp_path, stack, rgb):
    surface = np.full((160, 200), 103, np.float32)
    surface[40:80, 40:80], surface[120:] = 115, -9999
    fine, coarse = ORIGIN @ Affine.scale(0.25), ORIGIN @ Affine.scale(10)
    bands = stack(
        rgb,
        surface=write_raster(tmp_path / "dsm.tif", surface, fine, nodata=-9999),
        terrain=write_raster(tmp_path / "dtm.tif", np.full((4, 5), 103, np.int16), coarse),
    )
    assert bands["ndsm"][11:19, 11:19] == pytest.approx(12)
    assert bands["ndsm"][21:30] == pytest.approx(0, abs=1e-4)
    assert np.isnan(bands["ndsm"][30:]).all() and np.isfinite(bands["red"]).all()


def test_two_dates_keep_their_depth_and_their_own_names(tmp_path, rgb, capsys):
    later = shutil.copy(rgb, tmp_path / "later.tif")
    out = str(tmp_path / "out.tif")
    assert main(["stack", rgb, "--extra", str(later), "--output", out, "--json"]) == 0
    names = json.loads(capsys.readouterr().out)["BANDS"]
    with closing(RasterFile(Raster(out))) as file, rasterio.open(rgb) as first:
        assert [band.index for band in choose_bands(file.bands, names, None)[0]] == [*range(1, 7)]
        assert file.dataset.dtypes[0] == "uint8"
        assert (file.dataset.read([4, 5, 6]) == first.read()).all()
    with pytest.raises(InputError, match="overwrite"):
        Stack(rgb, extra=[later], output=later).run()


def test_a_band_offset_is_folded_in(tmp_path, stack):
    path = write_raster(tmp_path / "a.tif", np.full((2, 9, 9), 1500, np.uint16), names=["r", "nir"])
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = (1e-4, 2e-4), (-0.1, -0.1)
    bands = stack(path, indices="ndvi")
    assert [band[0, 0] for band in bands.values()] == pytest.approx([0.05, 0.2, 0.6])


@pytest.mark.parametrize(("kind", "expected"), [("power", -20), ("amplitude", -40)])
def test_only_radar_bands_become_decibels(tmp_path, stack, rgb, kind, expected):
    power = np.full((40, 50), 0.01, np.float32)
    power[0] = 0
    bands = stack(rgb, extra=[write_raster(tmp_path / "s1a-iw-vv.tif", power)], decibels=kind)
    assert bands["vv"][1:] == pytest.approx(expected)
    assert np.isnan(bands["vv"][0]).all() and bands["red"].max() == 255
    with pytest.raises(InputError, match="already"):
        stack(write_raster(tmp_path / "vh.tif", power - 12), decibels=kind)


def test_histogram_matching_undoes_a_curve(tmp_path, stack, rgb):
    with rasterio.open(rgb) as file:
        truth = file.read()
    curved = ((truth[::-1] / 255) ** 1.5 * 9000 + 200).astype(np.uint16)
    dark = write_raster(tmp_path / "dark.tif", curved, names=["blue", "green", "red"])
    bands = stack(dark, reference=rgb)
    assert np.abs(np.array([bands["red"], bands["green"], bands["blue"]]) - truth).max() <= 1


def test_indices_do_not_mix_units(tmp_path, stack, rgb):
    red = write_raster(tmp_path / "red.tif", np.full((9, 9), 0.05, np.float32))
    nir = write_raster(tmp_path / "nir.tif", np.full((9, 9), 2000, np.uint16))
    bands = stack(red, extra=[nir], reference=rgb, indices="ndvi")
    assert bands["red"].min() > 1 and bands["ndvi"] == pytest.approx(0.6)


def test_extent_and_resolution(stack, rgb):
    bands = stack(rgb, resolution=2, extent="500010,500030,4999970,4999980")
    assert bands["red"].shape == (5, 10)


def test_memory_does_not_grow_with_the_image(tmp_path):
    peaks = []
    for width in (2048, 12_288):
        data = np.ones((4, 64, width), np.uint8)
        path = write_raster(
            tmp_path / "wide.tif",
            data,
            names=["r", "g", "b", "nir"],
            tiled=True,
            photometric="minisblack",
        )
        tracemalloc.start()
        Stack(path, indices="ndvi", output=tmp_path / "out.tif").run()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_refusals(tmp_path, stack, rgb):
    far = ORIGIN @ Affine.translation(9000, 0)
    far = write_raster(tmp_path / "far.tif", np.ones((9, 9), np.uint8), far)
    for settings, message in [
        ({"indices": "ndvi"}, "needs nir"),
        ({"indices": "evi"}, "INDICES takes"),
        ({"extra": [far]}, "far.tif does not overlap"),
        ({"surface": rgb}, "both SURFACE and TERRAIN"),
        ({"names": "a,b"}, "2 names for 3 bands"),
        ({"decibels": "power"}, "radar bands"),
    ]:
        with pytest.raises(InputError, match=message):
            stack(rgb, **settings)
    assert not (tmp_path / "out.tif").exists()
