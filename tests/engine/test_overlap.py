"""Overlap, suppression, grouping and measures, against GEOS and brute force."""

import numpy as np
import pytest
import shapely
from imagery_fixtures import UTM
from scipy.sparse.csgraph import connected_components
from shapely import affinity

from eo_dl_plugin.engine.imagery.ground import Ground, reproject
from eo_dl_plugin.engine.vectors.aggregate import group_objects, merge_groups
from eo_dl_plugin.engine.vectors.measures import object_fields
from eo_dl_plugin.engine.vectors.overlap import overlapping_pairs, suppress

NOTHING = np.empty(0, object)


def shapes(seed, count=150, side=60):
    """Rotated boxes, upright ones that share edges, darts and discs, far from the origin."""
    random = np.random.default_rng(seed)
    made = []
    for x, y, size, angle, kind in random.uniform(0, [side, side, 6, 360, 5], (count, 5)):
        box = shapely.box(int(x), int(y), int(x + size + 1), int(y) + 3)
        dart = shapely.Polygon([(x, y), (x + 5, y + 2), (x, y + 4), (x + 2, y + 2)])
        turned = [affinity.rotate(each, angle) for each in (box, dart)]
        made.append([box, box.reverse(), *turned, box.centroid.buffer(2)][int(kind)])
    return shapely.transform(made, lambda xy: xy + np.array([500_000, 5_000_000]))


def all_intersections(a, b):
    return shapely.area(shapely.intersection(a[:, None], b))


@pytest.mark.parametrize("seed", range(3))
def test_shared_areas_equal_those_of_geos(seed):
    a, b = shapes(seed), shapes(seed + 10)
    for other, expected in (
        (b, all_intersections(a, b)),
        (a, all_intersections(a, a)),
        (None, np.triu(all_intersections(a, a), 1)),
    ):
        i, j, area = overlapping_pairs(a, other)
        assert len(i) == np.count_nonzero(expected > 1e-8) > 50
        np.testing.assert_allclose(area, expected[i, j], atol=1e-7)


def test_missing_and_empty_geometry_overlaps_nothing():
    odd = np.array([None, shapely.Polygon(), shapely.Point(1, 1), shapely.box(0, 0, 2, 2)])
    assert [part.tolist() for part in overlapping_pairs(odd, odd)] == [[3], [3], [4]]
    assert len(overlapping_pairs(NOTHING, odd)[0]) == len(overlapping_pairs(odd, NOTHING)[0]) == 0
    assert suppress(odd, np.ones(4), np.ones(4), 0.5).tolist() == [0, 1, 2, 3]
    assert group_objects(odd, np.ones(4), 1).tolist() == [0, 1, 2, 2]
    assert len(suppress(NOTHING, NOTHING, NOTHING, 0.5)) == 0
    assert len(merge_groups(NOTHING, group_objects(NOTHING, NOTHING, 1))) == 0


@pytest.mark.parametrize("limit", [0, 0.11, 0.47])
def test_suppression_equals_the_plain_greedy_loop(limit):
    geometry, random = shapes(1, 200, 25), np.random.default_rng(0)
    scores, classes = random.random(200), random.integers(0, 2, 200)
    shared, area = all_intersections(geometry, geometry), shapely.area(geometry)
    repeats = (shared / (area[:, None] + area - shared) > limit) & (classes[:, None] == classes)
    kept = []
    for index in np.argsort(-scores):
        if not repeats[index, kept].any():
            kept.append(index)
    assert suppress(geometry, scores, classes, limit).tolist() == sorted(kept)


@pytest.mark.parametrize(("distance", "side"), [(0, 60), (0, 12), (1.3, 90), (22, 60)])
def test_groups_are_the_chains_of_close_objects(distance, side):
    geometry = np.concatenate([shapes(2, side=side), shapes(3, 10, 400)])
    classes = np.arange(len(geometry)) % 2
    near = (shapely.distance(geometry[:, None], geometry) <= distance) & (
        classes[:, None] == classes
    )
    assert (group_objects(geometry, classes, distance) == connected_components(near)[1]).all()


def test_merged_shapes():
    geometry = shapes(4)
    labels = group_objects(geometry, np.zeros(len(geometry)), 0)
    unions = np.array([shapely.union_all(geometry[labels == each]) for each in np.unique(labels)])
    for shape, expected in (
        ("union", unions),
        ("hull", shapely.convex_hull(unions)),
        ("rectangle", shapely.oriented_envelope(unions)),
    ):
        merged = merge_groups(geometry, labels, shape)
        np.testing.assert_allclose(shapely.area(merged), shapely.area(expected), rtol=1e-3)
        assert shapely.covers(shapely.buffer(merged, 0.01), unions).all()


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "EPSG:32632"])
def test_objects_are_measured_on_the_ground_from_true_north(crs):
    upright = shapely.box(499_998, 4_999_995, 500_002, 5_000_005)
    boxes = [affinity.rotate(upright, -angle) for angle in (30, 90, 150)]
    geometry = np.array([*boxes, shapely.segmentize(boxes[0], 1), None])
    fields = object_fields(reproject(geometry, UTM, crs), Ground(crs))
    np.testing.assert_allclose(fields["angle"], [30, 90, 150, 30, np.nan], atol=0.01)
    for name, size in (("length_m", 10), ("width_m", 4), ("area_m2", 40)):
        np.testing.assert_allclose(fields[name], [size] * 4 + [np.nan], rtol=1e-3)
    assert len(object_fields(NOTHING, Ground(crs))["angle"]) == 0
