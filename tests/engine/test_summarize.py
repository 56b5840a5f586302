import numpy as np
import pytest
import shapely
from affine import Affine
from answer_fixtures import (
    PIXEL,
    box,
    columns,
    in_degrees,
    patches,
    point,
    rows,
    write_map,
    write_with_metadata,
)
from imagery_fixtures import write_features, write_raster
from pyproj import Geod
from pytest import approx
from scipy.stats import linregress

from eo_dl_plugin.engine.answers.pieces import shared_areas
from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.tools import InputError, Summarize

ROW = [box(10 * n, 0, 10, 10) for n in range(3)]


@pytest.fixture
def summarize(tmp_path, feedback):
    def run(source, zones=ROW, crs="EPSG:32633", fields=None, **options):
        path = write_features(tmp_path / "zones.gpkg", zones, crs, **(fields or {}))
        results = Summarize(source, path, output=tmp_path / "out.gpkg", **options).run(feedback)
        return results | columns(results["OUTPUT"])

    return run


def test_an_object_on_a_border_counts_once(tmp_path, summarize):
    shapes = [
        box(1, 1, 2, 2),
        box(8, 4, 4, 2),
        box(19, 1, 4, 1),
        box(-1, 7, 2, 2),
        box(50, 0, 1, 1),
    ]
    objects = write_features(
        tmp_path / "a.gpkg", shapes, **{"class": ["Ship", "ship", "car", "car", "car"]}
    )
    zones = summarize(objects, fields={"count": [7, 8, 9]})
    assert (zones["COUNT"], zones["count"], zones["n_ship"]) == (4, [2, 1, 1], [1, 1, 0])
    assert zones["a_ship"] == approx([8 * PIXEL, 4 * PIXEL, 0])
    assert zones["per_km2"] == approx(np.array([2, 1, 1]) * 1e4 / PIXEL)
    assert zones["in_count"] == [7, 8, 9]
    assert zones["observed"] == [None] * 3


def test_points_on_every_corner_count_once_and_in_each_overlapping_zone(tmp_path, summarize):
    corners = [point(col, row) for col in range(0, 31, 5) for row in range(0, 11, 5)]
    points = write_features(tmp_path / "a.gpkg", corners)
    assert summarize(points)["COUNT"] == 21
    nested = summarize(points, [box(-1, -1, 40, 20), box(4, 4, 2, 2)])
    assert (nested["count"], nested["COUNT"]) == ([21, 1], 21)


@pytest.mark.parametrize("way", ["metadata", "image", "polygons"])
def test_unseen_zones_are_empty_and_not_zero(tmp_path, summarize, way):
    seen, observed = box(0, 0, 15, 10), None
    metadata = {"EO_DL_OBSERVED": seen.wkt} if way == "metadata" else None
    objects = write_with_metadata(tmp_path / "a.gpkg", [point(12, 5)], metadata)
    if way == "image":
        pixels = np.tile(np.arange(25) < 15, (3, 10, 1)).astype("uint8")
        observed = write_raster(tmp_path / "image.tif", pixels, nodata=0)
    elif way == "polygons":
        observed = write_features(tmp_path / "seen.shp", [seen])
    zones = summarize(objects, observed=observed)
    assert (zones["count"], zones["observed"]) == ([0, 1, None], [1, 0.5, 0])
    assert zones["per_km2"] == [0, approx(2e4 / PIXEL), None]


def test_class_areas_across_blocks_overlapping_zones_and_crss(tmp_path, summarize):
    ids = patches(0, (20, 1100), 3)
    ids[:, :50] = 255
    names = ["background", "forest, deciduous", "forest, dense"]
    raster = write_map(tmp_path / "map.tif", ids, names, nodata=255)
    shapes = [box(0, 0, 1050, 20), box(1000, 5, 200, 10), box(1020, 0, 9, 9), box(0, 50, 9, 9)]
    zones = summarize(raster, in_degrees(shapes), "EPSG:4326", output_table=tmp_path / "t.csv")
    parts = [ids[:, :1050], ids[5:15, 1000:], ids[:9, 1020:1029]]
    for value, field in enumerate(["a_backgrou", "a_forest_d", "a_forest_2"]):
        assert zones[field][:3] == approx([(part == value).sum() * PIXEL for part in parts])
        assert zones[field][3] is None
    assert zones["observed"] == approx([1000 / 1050, 0.5, 1, 0], abs=1e-3)
    assert zones["area_m2"][1] == approx((parts[1] > 0).sum() * PIXEL)
    assert zones["p_backgrou"][1] == approx((parts[1] == 0).mean())
    assert [row["class"] for row in rows(tmp_path / "t.csv")] == names * 4


def test_areas_in_degrees_are_true(tmp_path, summarize):
    place = Affine(0.1, 0, 0, 0, -0.1, 70)
    ids = np.arange(200).repeat(10).reshape(200, 10) // 100
    raster = write_map(tmp_path / "map.tif", ids, transform=place, crs="EPSG:4326")
    zones = summarize(raster, [shapely.box(0, 50, 1, 70)], "EPSG:4326")
    for field, south in (("a_0", 60), ("a_1", 50)):
        outline = shapely.segmentize(shapely.box(0, south, 1, south + 10), 0.01)
        assert zones[field] == approx(
            [Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]], rel=1e-4
        )


def test_r2_leaves_out_unseen_zones_and_missing_figures(tmp_path, summarize, feedback):
    counts, power = [1, 4, 2, 6, 3, 0], [10, 35, 28, 61, np.nan, 500]
    shapes = [point(10 * n + 5, 1 + k) for n, size in enumerate(counts) for k in range(size)]
    kinds = {"class": ["panel"] * len(shapes) + ["pool"]}
    metadata = {"EO_DL_OBSERVED": box(0, 0, 52, 10).wkt}
    objects = write_with_metadata(tmp_path / "a.gpkg", [*shapes, point(5, 5)], metadata, **kinds)
    zones = [box(10 * n, 0, 10, 10) for n in range(6)]
    results = summarize(
        objects, zones, fields={"gwh": power}, compare_field="gwh", classes="Panels"
    )
    assert results["R2"] == approx(linregress(counts[:4], power[:4]).rvalue ** 2)
    assert "leaves out 2 of 6 zones" in feedback.text
    with pytest.raises(InputError, match="'1,200' at feature 1"):
        summarize(objects, zones[:1], fields={"gwh": ["1,200"]}, compare_field="gwh")


def test_empty_and_misplaced_layers(tmp_path, summarize, feedback):
    nothing = write_features(tmp_path / "none.geojson", [])
    assert summarize(nothing, output_table=tmp_path / "t.csv")["count"] == [0, 0, 0]
    with pytest.raises(InputError, match="ZONES is empty"):
        summarize(nothing, [])
    with pytest.raises(InputError, match="ZONES holds points"):
        summarize(nothing, [point(0, 0)])
    assert summarize(write_map(tmp_path / "map.tif", [[1]]), [box(50, 50, 5, 5)])["AREA_M2"] is None
    assert "off the observed ground" in feedback.text


def test_zones_too_wide_for_the_maps_crs(tmp_path, summarize):
    world = [shapely.box(-180, 0, 180, 90), shapely.box(-180, -90, 180, 0)]
    zones = summarize(write_map(tmp_path / "map.tif", np.ones((5, 5))), world, "EPSG:4326")
    assert zones["a_1"] == [approx(25 * PIXEL), None]


def test_intricate_polygons_are_measured_in_pieces(tmp_path, summarize):
    ring = point(15, 5).buffer(12, quad_segs=500) - point(14, 5).buffer(3, quad_segs=300)
    zones = [*ROW, point(10, 0).buffer(9, quad_segs=400)]
    results = summarize(write_features(tmp_path / "a.gpkg", [ring]), zones)
    assert results["area_m2"] == approx(shapely.area(shapely.intersection(ring, zones)) * PIXEL)
    shapes = np.array([ring, *zones])
    i, j, area = shared_areas(shapes)
    assert len(i) == 6
    assert area == approx(shapely.area(shapely.intersection(shapes[i], shapes[j])))


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_a_country_has_its_true_area(tmp_path, summarize, crs):
    country = shapely.box(10, 40, 50, 75) - shapely.box(20, 45, 30, 50)
    outline = shapely.orient_polygons(shapely.segmentize(country, 0.05))
    area, _ = Geod(ellps="WGS84").geometry_area_perimeter(outline)
    shapes = [reproject(country, "EPSG:4326", crs)]
    zones = summarize(write_features(tmp_path / "a.gpkg", shapes, crs), shapes, crs)
    assert zones["zone_m2"] + zones["area_m2"] == approx([area, area], rel=1e-4)
    assert zones["per_km2"] == approx([1e6 / area], rel=1e-4)


def test_a_zone_that_is_a_collection_fits_a_shapefile(tmp_path):
    mixed = shapely.GeometryCollection([shapely.MultiPolygon(ROW[::2]), point(50, 50)])
    zones = write_features(tmp_path / "zones.gpkg", [mixed])
    objects = write_features(tmp_path / "a.gpkg", [point(5, 5), point(50, 50)])
    found = columns(Summarize(objects, zones, output=tmp_path / "out.shp").run()["OUTPUT"])
    assert (found["count"], found["zone_m2"]) == ([1], approx([200 * PIXEL]))


def test_ground_across_the_antimeridian_with_zones_in_degrees(tmp_path, summarize):
    fiji, place = "EPSG:32760", Affine(100, 0, 810_000, 0, -100, 8_150_000)
    source = write_map(tmp_path / "a.tif", np.ones((200, 200)), crs=fiji, transform=place)
    island = shapely.box(810_000, 8_130_000, 830_000, 8_150_000)
    objects = write_features(tmp_path / "a.gpkg", [island], fiji)
    zones = [shapely.box(170, -20, 180, -10), shapely.box(-180, -20, -170, -10)]
    by_map, by_objects = (summarize(each, zones, "EPSG:4326") for each in (source, objects))
    assert by_objects["COUNT"] == 1
    assert by_objects["AREA_M2"] == approx(island.area, rel=0.003)
    assert by_map["area_m2"] == approx(by_objects["area_m2"], rel=0.003)
    assert min(by_map["area_m2"]) > island.area / 4
