import numpy as np
import pytest
import shapely
from affine import Affine
from answer_fixtures import box, in_degrees, patches, point, rows, write_map
from imagery_fixtures import ORIGIN, write_features
from pytest import approx
from rasterio.warp import reproject, transform_bounds
from scipy import ndimage
from sklearn import metrics

from eo_dl_plugin.engine.answers import codes
from eo_dl_plugin.tools import AssessMap, InputError

NAMES = ["background", "building"]


def assert_equals_sklearn(results, true, mapped):
    assert results["COUNT"] == len(true)
    assert results["OA"] == approx(metrics.accuracy_score(true, mapped))
    assert results["AA"] == approx(
        metrics.recall_score(true, mapped, labels=np.unique(true), average="macro")
    )
    assert results["KAPPA"] == approx(metrics.cohen_kappa_score(true, mapped))
    assert results["MIOU"] == approx(metrics.jaccard_score(true, mapped, average="macro"))
    assert results["F1"] == approx(metrics.f1_score(true, mapped, average="macro"))


@pytest.fixture
def building(tmp_path):
    """A map of 20 x 20 pixels with one building of 10 x 8."""
    ids = np.zeros((20, 20))
    ids[4:12, 5:15] = 1
    return write_map(tmp_path / "map.tif", ids, NAMES)


@pytest.mark.parametrize(("dtype", "step"), [("uint8", 1), ("int16", -300), ("float32", 70000)])
def test_figures_equal_sklearn(tmp_path, dtype, step):
    true = patches(0, (40, 1100), 6)
    mapped = np.where(patches(1, true.shape, 3, 5) == 0, patches(2, true.shape, 7), true)
    mapped[mapped == 4] = 0  # Each side now has a class that the other lacks.
    true[:9, :200] = mapped[30:, 1000:] = 9
    results = AssessMap(
        write_map(tmp_path / "map.tif", mapped * step, dtype=dtype, nodata=9 * step),
        write_map(tmp_path / "true.tif", true * step, dtype=dtype, nodata=9 * step),
        output_table=tmp_path / "classes.csv",
    ).run()
    valid = (true != 9) & (mapped != 9)
    true, mapped = true[valid] * step, mapped[valid] * step
    assert_equals_sklearn(results, true, mapped)
    table = rows(tmp_path / "classes.csv")
    expected = metrics.precision_recall_fscore_support(true, mapped, zero_division=np.nan)
    for field, values in zip(["users", "producers", "f1", "reference"], expected, strict=True):
        assert [float(row[field] or "nan") for row in table] == approx(values, nan_ok=True)


@pytest.mark.parametrize("tolerance", [0, 2, 5, 100])
def test_boundary_f1_has_no_seams(tmp_path, tolerance):
    true = patches(0, (60, 1100), 11, 17 + tolerance // 4)
    mapped = np.where(patches(1, true.shape, 4, 13) == 0, 3, np.roll(true, 3, 1))
    true[20:40, 1010:1040] = 255
    valid = true != 255

    def outline(ids, value):
        return (ids == value) & valid & ndimage.binary_dilation((ids != value) & valid)

    def near(one, other):
        return ndimage.maximum_filter(other, 2 * tolerance + 1)[one].mean()

    expected = []
    for value in np.unique(true[valid]):
        one, other = outline(mapped, value), outline(true, value)
        expected.append(2 / (1 / near(one, other) + 1 / near(other, one)))
    paths = write_map(tmp_path / "a.tif", mapped), write_map(tmp_path / "b.tif", true, nodata=255)
    assert AssessMap(*paths, tolerance=tolerance).run()["BOUNDARY_F1"] == approx(np.mean(expected))


def test_classes_match_by_name_unless_told_otherwise(tmp_path):
    first = write_map(tmp_path / "a.tif", [[0, 1, 1, 1]], ["Open water", "forêt"])
    names = {0: "Fore\u0302ts ", 1: "open_water"}
    second = write_map(tmp_path / "b.tif", [[1, 0, 0, 1]], names)
    assert AssessMap(first, second).run()["OA"] == 0.75
    assert AssessMap(first, second, match="id").run()["OA"] == 0.25


def test_names_with_nothing_in_common_must_be_paired(tmp_path):
    first = write_map(tmp_path / "a.tif", [[0, 1, 2, 2]], ["oak", "pine", "lake"])
    second = write_map(tmp_path / "b.tif", [[0, 0, 0, 1]], ["forest", "water"])
    with pytest.raises(InputError, match=r"no class in common.*oak.*forest"):
        AssessMap(first, second).run()
    assert AssessMap(first, second, same_classes="oak=forest,pine=forest,2=1").run()["OA"] == 0.75


def test_a_mask_of_255_is_the_one_named_class(tmp_path, feedback):
    mask = write_map(tmp_path / "mask.tif", [[0, 255, 255, 0]])
    named = write_map(tmp_path / "named.tif", [[0, 1, 1, 1]], NAMES)
    plain = write_map(tmp_path / "plain.tif", [[0, 1, 1, 1]])
    assert AssessMap(named, mask).run()["OA"] == 0.75
    assert AssessMap(plain, mask).run()["OA"] == 0.75
    AssessMap(plain, mask, match="id").run(feedback)
    assert "Only the reference has class 255" in feedback.text
    assert AssessMap(plain, mask, same_classes="1=255").run()["OA"] == 0.75


def test_a_reference_on_other_pixels_is_resampled(tmp_path, monkeypatch):
    ids = patches(0, (60, 80), 4)
    mapped = write_map(tmp_path / "map.tif", ids)
    shifted = write_map(
        tmp_path / "a.tif", ids[5:, 9:], transform=ORIGIN @ Affine.translation(9, 5)
    )
    results = AssessMap(mapped, shifted).run()
    assert (results["OA"], results["COUNT"]) == (1, 55 * 71)

    left, bottom, right, top = transform_bounds(
        "EPSG:32633", "EPSG:4326", *box(0, 0, 80, 60).bounds
    )
    place = Affine((right - left) / 500, 0, left, 0, (bottom - top) / 400, top)
    fine = np.zeros((400, 500), "uint8")
    reproject(
        ids.astype("uint8"),
        fine,
        ORIGIN,
        None,
        None,
        "EPSG:32633",
        dst_transform=place,
        dst_crs="EPSG:4326",
    )
    monkeypatch.setattr(codes, "_MOST_PIXELS_READ", 20_000)
    results = AssessMap(
        mapped, write_map(tmp_path / "b.tif", fine, transform=place, crs="EPSG:4326")
    ).run()
    assert (results["OA"], results["COUNT"]) == (1, 60 * 80)


@pytest.mark.parametrize("fields", [{"class": ["Buildings"]}, {"class": [1]}, {}])
@pytest.mark.parametrize("names", [NAMES, None])
def test_ground_outside_footprints_is_background(tmp_path, fields, names):
    mapped = write_map(tmp_path / "map.tif", [[0, 1, 1, 0]] * 2, names)
    shapes = in_degrees([box(1, 0, 3, 2)])
    reference = write_features(tmp_path / "true.geojson", shapes, "EPSG:4326", **fields)
    assert_equals_sklearn(AssessMap(mapped, reference).run(), [0, 1, 1, 1] * 2, [0, 1, 1, 0] * 2)
    assert AssessMap(mapped, reference, unlabelled="ignore").run()["COUNT"] == 6


def test_land_cover_is_scored_only_under_its_polygons(tmp_path, feedback):
    mapped = write_map(tmp_path / "map.tif", [[0, 1, 2, 2]] * 4, ["crop", "forest", "water"])
    bow_tie = shapely.Polygon(shapely.get_coordinates(box(2, 0, 2, 4))[[0, 2, 1, 3]])
    shapes = [box(0, 0, 2, 1), bow_tie, None, box(0, 3, 1, 1)]
    reference = write_features(tmp_path / "true.gpkg", shapes, kind=["forest", "2", "crop", ""])
    results = AssessMap(mapped, reference, class_field="KIND").run(feedback)
    assert (results["COUNT"], results["OA"]) == (6, approx(5 / 6))
    assert "no usable shape at feature 3" in feedback.text
    assert "no kind at feature 4" in feedback.text


def test_area_limits_both_sides(tmp_path, building, feedback):
    reference = write_features(tmp_path / "true.gpkg", [box(5, 4, 5, 8), box(0, 18, 2, 2)])
    area = write_features(tmp_path / "area.gpkg", in_degrees([box(0, 0, 10, 15)]), "EPSG:4326")
    assert AssessMap(building, reference).run(feedback)["OA"] == 1 - 44 / 400
    assert "give the labelled ground as AREA" in feedback.text
    results = AssessMap(building, reference, area=area).run()
    assert (results["OA"], results["COUNT"], results["BOUNDARY_F1"]) == (1, 150, 1)


def test_points_from_a_csv_file(tmp_path, building, feedback):
    places = in_degrees([point(6.5, 5.5), point(1.5, 1.5), point(2.5, 2.5), point(50, 50)])
    truths = ["building", "building", "background", "building"]
    lines = [f"{p.y};{p.x};{name}" for p, name in zip(places, truths, strict=True)]
    (tmp_path / "points.csv").write_text("\n".join(["Latitude;Longitude;class", *lines]))
    results = AssessMap(building, str(tmp_path / "points.csv")).run(feedback)
    assert_equals_sklearn(results, [1, 1, 0], [1, 0, 0])
    assert "1 of 4 points are left out" in feedback.text


@pytest.mark.parametrize("kind", ["own field", "polygons", "points", "raster"])
def test_classified_features_with_top_k(tmp_path, kind):
    random = np.random.default_rng(0)
    names, true, scores = np.array(list("abcde")), random.integers(0, 5, 60), random.random((60, 5))
    ranked = np.argsort(-scores)
    cells = [box(2 * n, 0, 2, 2) for n in range(60)]
    fields = dict(zip(["class", "class_2", "class_3"], names[ranked.T], strict=False))
    features = write_features(tmp_path / "cells.gpkg", cells, **fields, in_class=names[true])
    shapes = in_degrees(cells if kind == "polygons" else shapely.centroid(cells))
    reference = write_features(
        tmp_path / "true.gpkg", shapes, "EPSG:4326", **{"class": names[true]}
    )
    if kind == "raster":
        reference = write_map(tmp_path / "true.tif", [true.repeat(2)] * 2, list("abcde"))
    results = AssessMap(features, None if kind == "own field" else reference).run()
    assert_equals_sklearn(results, true, ranked[:, 0])
    assert results["TOP_K"] == approx(metrics.top_k_accuracy_score(true, scores, k=3))


def test_the_report_owns_up_to_training_ground(tmp_path):
    tags = {"EO_DL_TRAINING_GROUND": in_degrees([box(-5, -5, 10, 50)])[0].wkt}
    ids = patches(0, (20, 20), 2)
    mapped, report = write_map(tmp_path / "a.tif", ids, tags=tags), tmp_path / "report.html"
    results = AssessMap(mapped, write_map(tmp_path / "b.tif", ids), output_report=report).run()
    assert results["TRAINING_SHARE"] == 0.25
    assert "25% of what is scored lies on the model" in report.read_text("utf-8")


def test_training_ground_on_the_far_side_of_the_world(tmp_path):
    tags = {"EO_DL_TRAINING_GROUND": shapely.box(104, 0, 106, 1).wkt}
    mapped = write_map(tmp_path / "a.tif", [[0, 1]], tags=tags)
    assert AssessMap(mapped, mapped).run()["TRAINING_SHARE"] == 0


def test_class_names_stay_text(tmp_path):
    mapped = write_map(tmp_path / "a.tif", [[0, 1, 2]], ["<script>x</script>", "=1+1", "숲"])
    report, table = tmp_path / "report.html", tmp_path / "table.csv"
    AssessMap(mapped, mapped, output_report=report, output_table=table).run()
    page = report.read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "숲" in page
    assert str(tmp_path) not in page
    assert rows(table)[1]["class"] == "'=1+1"


@pytest.mark.parametrize(
    ("shapes", "crs", "message"),
    [
        ([], "EPSG:32633", "REFERENCE is empty"),
        ([box(500, 0, 5, 5)], "EPSG:32633", "share no classified ground"),
        ([box(0, 0, 5, 5)], "EPSG:4326", "do not fit its CRS"),
        (
            [box(0, 0, 5, 5).exterior.interpolate(1), box(0, 0, 5, 5)],
            "EPSG:32633",
            "points and polygons",
        ),
        ([point(1, 1)], "EPSG:32633", "CLASS_FIELD"),
    ],
)
def test_unusable_references_are_named(tmp_path, building, shapes, crs, message):
    with pytest.raises(InputError, match=message):
        AssessMap(building, write_features(tmp_path / "true.gpkg", shapes, crs)).run()


def test_too_many_classes_are_refused(tmp_path):
    ids = write_map(tmp_path / "ids.tif", np.arange(300).repeat(9)[None], dtype="uint16")
    with pytest.raises(InputError, match="more than 255 classes"):
        AssessMap(ids, ids).run()
