"""Polygons and centre lines from class rasters, through files."""

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from cleanup_fixtures import write_named_classes
from imagery_fixtures import ORIGIN, write_raster

from eo_dl_plugin.engine.vectors import polygonize
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import InputError, Polygonize

FINE = ORIGIN @ Affine.scale(0.25)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(polygonize, "BLOCK", 64)

    def run(ids, names=("background", "building", "road"), place=None, **options):
        source = write_named_classes(tmp_path / "in.tif", ids, names, **(place or {}))
        results = Polygonize(input=source, output=tmp_path / "out.gpkg", **options).run()
        layer = read_layer(results["OUTPUT"])
        assert results["COUNT"] == len(layer)
        assert shapely.is_valid(layer.geometry).all()
        return layer

    return run


def areas(layer):
    pairs = zip(layer.fields["class"], shapely.area(layer.geometry).tolist(), strict=True)
    return sorted(pairs)


def courtyard():
    ids = np.zeros((150, 150), np.uint8)
    ids[10:110, 10:110] = 1
    ids[60:70, 60:70] = 0
    ids[63:66, 63:66] = 2
    ids[20:50, 20:50] = 0
    ids[90:92, 90:92] = 255
    ids[130:132, 130:132] = 2
    return ids


def test_only_background_and_nodata_are_left_out(run):
    layer = run(courtyard())
    assert areas(layer) == [("building", 8996), ("road", 4), ("road", 9)]
    assert list(layer.fields) == ["class", "class_id", "area_m2"]
    assert shapely.total_bounds(layer.geometry).tolist() == [500010, 4999868, 500132, 4999990]
    unnamed = run(courtyard(), names=())
    assert shapely.area(unnamed.geometry).sum() == 150 * 150 - 4
    assert set(unnamed.fields["class_id"]) == {0, 1, 2}


def test_chosen_classes(run):
    assert areas(run(courtyard(), classes="Road")) == areas(run(courtyard(), classes="2"))
    assert areas(run(courtyard(), classes="2")) == [("road", 4), ("road", 9)]
    with pytest.raises(InputError, match=r"no class 'pond'.*building \(1\)"):
        run(courtyard(), classes="pond")


@pytest.mark.parametrize("value", [0, 255])
def test_a_map_with_nothing_in_it_gives_an_empty_layer(run, value, tmp_path):
    lines = str(tmp_path / "lines.gpkg")
    options = {"split": True, "simplify": 1, "min_area": 9, "fill_holes": 9, "output_lines": lines}
    assert len(run(np.full((70, 70), value, np.uint8), **options)) == 0
    assert len(read_layer(lines)) == 0


@pytest.mark.parametrize(
    ("dtype", "ids"), [("int16", [-5, 0]), ("uint16", [300, 65535]), ("float32", [1, 70000])]
)
def test_class_ids_are_kept_as_they_are(tmp_path, dtype, ids):
    source = write_raster(tmp_path / "in.tif", np.repeat(np.array([ids], dtype), 4, 1))
    output = Polygonize(input=source, min_area=2, output=tmp_path / "out.shp").run()["OUTPUT"]
    assert sorted(read_layer(output).fields["class_id"]) == ids


def test_areas_are_on_the_ground(run):
    at_sixty_north = {"crs": "EPSG:3857", "transform": Affine(2, 0, 0, 0, -2, 8_399_738)}
    layer = run(courtyard(), place=at_sixty_north, min_area=6)
    np.testing.assert_allclose(sorted(layer.fields["area_m2"]), [9, 8996], rtol=0.005)


def test_small_regions_join_their_neighbour_and_leave_no_gap(run):
    assert areas(run(courtyard(), min_area=9)) == [("building", 8996), ("road", 9)]
    cover = run(courtyard(), names=("grass", "building", "road"), min_area=10)
    assert areas(cover) == [("building", 8996), ("grass", 100), ("grass", 900), ("grass", 12500)]
    island = np.full((9, 9), 255, np.uint8)
    island[4, 4] = 1
    assert len(run(island, min_area=2)) == 0


def test_a_filled_hole_takes_its_contents_with_it_but_not_nodata(run):
    assert areas(run(courtyard(), fill_holes=101)) == [("building", 9096), ("road", 4)]


def test_mean_confidence(run, tmp_path):
    sure = np.where(courtyard() == 1, 0.75, 0.5).astype(np.float32)
    sure[10:20] = np.nan
    layer = run(courtyard(), confidence=write_raster(tmp_path / "sure.tif", sure))
    assert (layer.fields["confidence"] == np.where(layer.fields["class_id"] == 1, 0.75, 0.5)).all()
    with pytest.raises(InputError, match="not on the class raster's grid"):
        run(courtyard(), confidence=write_raster(tmp_path / "other.tif", sure, FINE))


def test_simplifying_is_in_metres_and_keeps_neighbours_joined(run):
    ids = cv2.circle(np.ones((120, 120), np.uint8), (60, 60), 50, 2, -1)
    exact = run(ids, place={"transform": FINE}).geometry
    simple = run(ids, place={"transform": FINE}, simplify=0.5).geometry
    assert shapely.get_num_coordinates(simple).sum() < shapely.get_num_coordinates(exact).sum() / 5
    assert 0.25 < shapely.hausdorff_distance(exact, simple).max() <= 0.5
    assert shapely.coverage_is_valid(simple)
    assert shapely.union_all(simple).area == shapely.area(simple).sum() == 900


def test_split_cuts_necks_but_not_roads_or_large_areas(run):
    ids = np.zeros((420, 420), np.uint8)
    for left in range(10, 400, 44):
        ids[40:80, left : left + 40] = 1
    ids[55:65, 10:400] = 1
    ids[100:124] = ids[100:, 30:54] = 2
    ids[140:410, 100:410] = 1
    layer = run(ids, ("background", "building", "strip"), {"transform": FINE}, split=True)
    sizes = [size for name, size in areas(layer) if name == "building"]
    np.testing.assert_allclose(sizes, [102] * 9 + [270 * 310 / 16], atol=2)
    assert list(layer.fields["class"]).count("strip") == 1
    assert shapely.area(layer.geometry).sum() == np.count_nonzero(ids) / 16
    assert len(run(ids, place={"transform": FINE}, split=True, min_area=150)) < 7
    assert len(run(ids, ("background", "Paved roads"), {"transform": FINE}, split=True)) == 3


def test_split_follows_valleys_of_confidence(run, tmp_path):
    ids = np.zeros((80, 160), np.uint8)
    ids[20:60, 20:140] = 1
    sure = np.full(ids.shape, 0.95, np.float32)
    sure[:, 59:61] = sure[:, 99:101] = 0.6
    confidence = write_raster(tmp_path / "sure.tif", sure, FINE)
    assert len(run(ids, place={"transform": FINE}, split=True)) == 1
    layer = run(ids, place={"transform": FINE}, split=True, confidence=confidence)
    np.testing.assert_allclose(shapely.area(layer.geometry), [100] * 3, atol=5)


def test_centre_lines_meet_at_junctions_across_blocks(run, tmp_path):
    ids = np.zeros((200, 300), np.uint8)
    ids[60:69] = ids[60:, 124:133] = 2
    ids[56:60, 200:206] = 2
    run(ids, output_lines=tmp_path / "lines.gpkg")
    lines = read_layer(str(tmp_path / "lines.gpkg"))
    np.testing.assert_allclose(sorted(lines.fields["length_m"]), [128, 135, 171], atol=2)
    np.testing.assert_allclose(lines.fields["width_m"], 9, atol=0.5)
    junction = shapely.intersection_all(lines.geometry)
    assert junction.distance(shapely.Point(ORIGIN @ (128.5, 64.5))) < 2
