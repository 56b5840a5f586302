from dataclasses import replace

import numpy as np
import pytest
import shapely
from affine import Affine
from answer_fixtures import PIXEL, box, columns, patches, point, rows, write_map
from hypothesis import given, settings
from hypothesis import strategies as st
from imagery_fixtures import ORIGIN, write_features
from pytest import approx

from eo_dl_plugin.engine.assessment.estimates import Design
from eo_dl_plugin.engine.assessment.sampling import allocate
from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import AssessMap, InputError, SamplePoints


def under(layer, ids):
    cols, lines = shapely.get_coordinates(apply_affine(~ORIGIN, layer.geometry)).astype(int).T
    return ids[lines, cols]


def label(path, layer, reference):
    fields = layer.fields | {"reference": np.array(reference, str)}
    return write_features(path, layer.geometry, **fields)


def figures(path, field):
    return np.array([float(row[field]) for row in rows(path)])


def test_the_worked_example_of_olofsson_2014(tmp_path):
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    areas = np.array([200_000, 150_000, 3_200_000, 6_450_000]) * 900.0
    mapped, true = np.divmod(np.arange(16).repeat(counts.ravel()), 4)
    points = write_features(
        tmp_path / "points.gpkg",
        [point(col + 0.5, 0.5) for col in mapped],
        reference=true,
        stratum_id=mapped,
        weight=(areas / counts.sum(1))[mapped],
        stratum_m2=areas[mapped],
        total_m2=np.full(640, areas.sum()),
    )
    table, report = tmp_path / "areas.csv", tmp_path / "report.html"
    raster = write_map(tmp_path / "map.tif", [[0, 1, 2, 3]])
    results = AssessMap(raster, points, output_table=table, output_report=report).run()
    assert (figures(table, "area_m2") / 1e4).round().tolist() == [21_158, 11_686, 285_770, 581_386]
    assert (figures(table, "area_ci") / 1e4).round().tolist() == [6_158, 3_756, 15_510, 16_282]
    assert figures(table, "users").round(2).tolist() == [0.88, 0.73, 0.93, 0.96]
    assert figures(table, "producers").round(2).tolist() == [0.75, 0.85, 0.93, 0.96]
    assert (results["OA"], results["OA_MARGIN"]) == approx((0.947, 0.018), abs=5e-4)
    assert "21,158" in report.read_text("utf-8")

    # The paper's equations 6 and 7.
    sizes, shares = counts.sum(1), counts / counts.sum(1, keepdims=True)
    variances = shares * (1 - shares) / (sizes - 1)[:, None]
    assert figures(table, "users_ci") == approx(1.96 * np.sqrt(variances.diagonal()))
    producers, terms = figures(table, "producers"), areas[:, None] ** 2 * variances
    spread = (1 - producers) ** 2 * terms.diagonal() + producers**2 * (
        terms.sum(0) - terms.diagonal()
    )
    assert figures(table, "prod_ci") == approx(1.96 * np.sqrt(spread) / (areas @ shares))


def test_intervals_hold_the_truth_95_times_in_100():
    """With strata from another map, and half of the ground left out."""
    random = np.random.default_rng(0)
    strata = random.choice(2, 50_000, p=[0.9, 0.1])
    true = np.where(random.random(50_000) < 0.25, 1 - strata, strata) + 1
    mapped = np.where(random.random(50_000) < 0.2, 3 - true, true) * (np.arange(50_000) % 2)
    members, sizes = [np.flatnonzero(strata == h) for h in (0, 1)], np.bincount(strata)
    wanted, held = (true == 2) & (mapped > 0), 0
    for _ in range(600):
        drawn = np.concatenate([random.choice(each, 150) for each in members])
        design = Design(strata[drawn], np.ones(300), sizes[strata[drawn]])
        margin = design.margins(mapped[drawn], true[drawn], [2]).area[0]
        held += abs(design.weight @ wanted[drawn] - wanted.sum()) <= margin
    assert 0.92 < held / 600 < 0.975


def test_points_are_drawn_labelled_and_assessed(tmp_path, feedback):
    true = (patches(0, (90, 1100), 12) == 0).astype(int)
    mapped = np.where(patches(1, true.shape, 10, 3) == 0, 1 - true, true)
    mapped[:10] = 255
    raster = write_map(tmp_path / "map.tif", mapped, ["other", "forest"], nodata=255)
    tool = SamplePoints(raster, 800, minimum=300, output=tmp_path / "points.gpkg")
    assert tool.run()["COUNT"] == 800
    layer = read_layer(tool.output)
    strata = layer.fields["stratum_id"]
    assert np.array_equal(under(layer, mapped), strata)
    assert np.bincount(strata).tolist() == [500, 300]
    assert len(set(layer.geometry)) == 800
    assert np.bincount(strata, layer.fields["weight"]) == approx(
        np.bincount(mapped[10:].ravel()) * PIXEL
    )
    with pytest.raises(InputError, match="reference of REFERENCE is empty"):
        AssessMap(raster, tool.output).run()

    # A tenth of the points could not be labelled.
    truths = np.where(np.arange(800) % 10, np.array(["Other", "1"])[under(layer, true)], "")
    table = tmp_path / "areas.csv"
    AssessMap(raster, label(tmp_path / "a.gpkg", layer, truths), output_table=table).run()
    area, margin = figures(table, "area_m2"), figures(table, "area_ci")
    assert area.sum() == approx(80 * 1100 * PIXEL)
    assert (
        abs(area[1] - true[10:].sum())
        < margin[1]
        < abs(figures(table, "mapped_m2")[1] - true[10:].sum())
    )

    one_stratum = label(tmp_path / "b.gpkg", layer, np.where(strata == 0, "other", ""))
    AssessMap(raster, one_stratum).run(feedback)
    assert "A stratum has no labelled point" in feedback.text

    again = replace(tool, output=str(tmp_path / "again.gpkg"))
    assert list(read_layer(again.run()["OUTPUT"]).geometry) == list(layer.geometry)
    assert list(read_layer(replace(again, seed=1).run()["OUTPUT"]).geometry) != list(layer.geometry)


def test_points_stay_inside_the_area(tmp_path):
    raster = write_map(tmp_path / "map.tif", patches(0, (50, 50), 3))
    area = write_features(tmp_path / "area.gpkg", [box(10, 20, 8, 5)])
    output = SamplePoints(raster, area=area, output=tmp_path / "points.shp").run()["OUTPUT"]
    assert shapely.within(read_layer(output).geometry, box(10, 20, 8, 5)).sum() == 40
    assert columns(output)["weight"] == approx([PIXEL] * 40)


def test_weights_follow_latitude(tmp_path):
    place = Affine(1, 0, 0, 0, -1, 90)
    raster = write_map(tmp_path / "map.tif", np.ones((90, 360)), transform=place, crs="EPSG:4326")
    layer = read_layer(SamplePoints(raster, output=tmp_path / "points.gpkg").run()["OUTPUT"])
    weight, latitude = layer.fields["weight"], np.radians(shapely.get_y(layer.geometry))
    assert weight.sum() == approx(510.0656e12 / 2, rel=1e-3)
    assert np.corrcoef(weight, np.cos(latitude))[0, 1] > 0.999


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 3000), min_size=1, max_size=8),
    st.integers(16, 2000),
    st.integers(2, 99),
)
def test_allocation_adds_up(pixels, count, minimum):
    pixels = np.array(pixels)
    sizes = allocate(pixels, count, minimum)
    assert sizes.sum() == min(count, pixels.sum())
    assert (sizes <= pixels).all()
    assert (sizes >= np.minimum(pixels, min(minimum, count // len(pixels)))).all()
