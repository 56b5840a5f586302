import numpy as np
import pytest
import rasterio
from affine import Affine
from answer_fixtures import PIXEL, box, columns, in_degrees, patches, point, rows, write_map
from imagery_fixtures import ORIGIN, UTM, read_band, write_features
from pytest import approx

from eo_dl_plugin.tools import Change, InputError


@pytest.fixture
def change(tmp_path, feedback):
    def run(before, after, crs=UTM, fields=None, after_fields=None, **options):
        before = before if crs == UTM else in_degrees(before)
        results = Change(
            write_features(tmp_path / "before.gpkg", before, crs, **(fields or {})),
            write_features(tmp_path / "after.gpkg", after, **(after_fields or {})),
            output=tmp_path / "out.gpkg",
            output_table=tmp_path / "table.csv",
            **options,
        ).run(feedback)
        return results | columns(results["OUTPUT"])

    return run


def test_from_to_raster(tmp_path):
    before, after = patches(0, (30, 1100), 3), patches(1, (30, 1000), 3)
    before[:5] = 255
    # The later map numbers the same classes the other way round, and starts 100 pixels along.
    place = ORIGIN @ Affine.translation(100, 0)
    results = Change(
        write_map(tmp_path / "a.tif", before, ["crop", "forest", "town"], nodata=255),
        write_map(
            tmp_path / "b.tif",
            302 - after,
            {300: "Town", 301: "Forest", 302: "Crop"},
            "uint16",
            transform=place,
        ),
        output=tmp_path / "out.tif",
        output_table=tmp_path / "table.csv",
    ).run()
    expected = np.full(before.shape, 255)
    expected[5:, 100:] = before[5:, 100:] * 10 + after[5:]
    assert np.array_equal(read_band(results["OUTPUT"]), expected)
    with rasterio.open(results["OUTPUT"]) as dataset:
        assert '"12": "forest to town"' in dataset.tags(1)["CLASS_NAMES"]
    assert results["CHANGED_M2"] == approx((before[5:, 100:] != after[5:]).sum() * PIXEL)
    assert results["NOT_OBSERVED_M2"] == approx((25 * 100 + 5 * 1000) * PIXEL)
    table = {(row["before"], row["after"]): row for row in rows(tmp_path / "table.csv")}
    assert int(table["forest", "town"]["pixels"]) == (expected == 12).sum()
    assert int(table["crop", "not observed"]["pixels"]) == (before[:, :100] == 0).sum()


def test_large_codes_keep_their_digits(tmp_path):
    before = write_map(tmp_path / "a.tif", [[311, 211]], dtype="uint16")
    after = write_map(tmp_path / "b.tif", [[112, 211]], dtype="uint16")
    output = Change(before, after, output=tmp_path / "out.tif").run()["OUTPUT"]
    assert read_band(output).tolist() == [[311112, 211211]]


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_a_register_against_merged_footprints(change, crs):
    terrace = [box(11 * n, 0, 10, 10) for n in range(5)]
    register = [
        *terrace,
        box(0, 30, 10, 10),
        box(30, 30, 10, 10),
        box(60, 30, 10, 10),
        box(90, 30, 10, 10),
    ]
    found = [
        box(-1, -1, 56, 12),  # the terrace as one polygon, with its alleys and eaves
        box(30, 30, 10, 50),  # five times the size
        box(60, 30, 2, 10),  # one house in two parts
        box(68, 30, 2, 10),
        box(94, 30, 10, 10),  # out of place, but no larger
        box(0, 60, 8, 8),
    ]
    results = change(register, found, crs, {"ref": [f"B{n}" for n in range(9)], "floors": range(9)})
    assert results["status"] == [*["kept"] * 5, "gone", "extended", "kept", "kept", "new"]
    assert (results["KEPT"], results["GONE"], results["EXTENDED"], results["NEW"]) == (7, 1, 1, 1)
    assert results["ref"][5:] == ["B5", "B6", "B7", "B8", None]
    assert results["floors"] == [*range(9), None]
    assert results["after_fid"][:7] == [1, 1, 1, 1, 1, None, 2]
    assert results["added_m2"][6] == approx(400, rel=0.01)


def test_the_table_counts_each_class_and_status(change, tmp_path):
    change([box(0, 0, 9, 9), box(20, 0, 5, 2)], [box(0, 0, 9, 9)])
    table = {row["status"]: row for row in rows(tmp_path / "table.csv")}
    assert [table[status]["count"] for status in ("kept", "gone", "new")] == ["1", "1", "0"]
    assert float(table["gone"]["area_m2"]) == approx(10 * PIXEL)


def test_an_extension_in_a_terrace_goes_to_its_own_house(change):
    terrace = [box(10 * n, 0, 10, 10) for n in range(3)]
    results = change(terrace, [box(0, 0, 30, 10).union(box(11, 10, 8, 6))])
    assert results["status"] == ["kept", "extended", "kept"]


def test_repeated_objects_cover_once(change):
    results = change([box(0, 0, 10, 10)], [box(0, 0, 2, 10)] * 3)
    assert (results["status"], results["covered"]) == (["gone"], [0.2])


def test_unseen_ground_is_neither_gone_nor_new(change, tmp_path):
    west = write_features(tmp_path / "west.gpkg", [box(0, 0, 50, 50)])
    before, after = (
        [box(0, 0, 9, 9), box(45, 0, 9, 9), box(70, 0, 9, 9)],
        [box(0, 20, 9, 9), box(70, 20, 9, 9)],
    )
    results = change(before, after, observed=west, observed_after=west)
    assert results["status"] == ["gone", "not observed", "not observed", "new", "not observed"]


def test_an_object_of_another_class_does_not_keep_one(change):
    shapes = [box(0, 0, 9, 9), box(20, 0, 9, 9)]
    classes = {
        "fields": {"class": ["building"] * 2},
        "after_fields": {"class": ["building", "road"]},
    }
    assert change(shapes, shapes, **classes)["status"] == ["kept", "gone", "new"]
    assert change(shapes, shapes, **classes, match="none")["status"] == ["kept", "kept"]


def test_a_register_of_points(change):
    register = [point(1, 1), point(5, 5), point(30, 0)]
    results = change(register, [box(0, 0, 9, 9), box(50, 0, 9, 9)])
    assert results["status"] == ["kept", "kept", "gone", "new"]
    assert change(register, [point(32, 0)], distance=3)["status"] == ["gone", "gone", "kept"]


def test_empty_layers(change):
    assert change([], [box(0, 0, 9, 9)])["status"] == ["new"]
    assert change([box(0, 0, 9, 9)], [])["status"] == ["gone"]
    assert change([], [])["status"] == []


def test_mismatched_kinds_are_named(tmp_path):
    raster = write_map(tmp_path / "a.tif", [[1]])
    far = write_map(tmp_path / "b.tif", [[1]], crs="EPSG:32634")
    objects = write_features(tmp_path / "a.gpkg", [box(0, 0, 1, 1)])
    for after, output, message in [
        (objects, "out.tif", "Polygonize"),
        (raster, "out.gpkg", r"End its name in \.tif"),
        (far, "out.tif", "share no ground"),
    ]:
        with pytest.raises(InputError, match=message):
            Change(raster, after, output=tmp_path / output).run()


def test_specks_can_be_left_out(change, feedback):
    before, after = [box(0, 0, 9, 9)], [box(0, 0, 9, 9), box(20, 0, 1, 1), box(30, 0, 3, 3)]
    assert change(before, after)["NEW"] == 2
    assert "MIN_AREA" in feedback.text
    assert change(before, after, min_area=5)["after_fid"] == [1, 3]
