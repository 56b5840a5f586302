import numpy as np
import pytest
import shapely
from answer_fixtures import box, columns, in_degrees, point, write_with_metadata
from imagery_fixtures import write_features
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pytest import approx
from shapely.affinity import rotate

from eo_dl_plugin.tools import AssessObjects, InputError


@pytest.fixture
def assess(tmp_path, feedback):
    def run(found, true, scores=None, classes=None, true_classes=None, **options):
        fields = {"score": scores, "class": classes}
        fields = {name: values for name, values in fields.items() if values is not None}
        labels = {} if true_classes is None else {"class": true_classes}
        return AssessObjects(
            write_features(tmp_path / "found.gpkg", found, **fields),
            write_features(tmp_path / "true.gpkg", true, **labels),
            output=tmp_path / "outcomes.gpkg",
            output_report=tmp_path / "report.html",
            output_table=tmp_path / "table.csv",
            **options,
        ).run(feedback)

    return run


def tally(results):
    return results["HITS"], results["MISSES"], results["FALSE_ALARMS"]


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_equals_pycocotools(assess, seed):
    random = np.random.default_rng(seed)
    true = np.c_[random.integers(0, 90, (150, 2)), random.integers(10, 25, (150, 2))]
    true_classes, source = random.integers(0, 4, 150), random.integers(0, 150, 300)
    found, scores = true[source] + random.integers(-2, 3, (300, 4)), random.random(300).round(2)
    classes = np.where(random.random(300) < 0.1, 4, true_classes[source] % 3)

    def records(boxes, classes):
        return [
            {"id": n, "image_id": 1, "category_id": c, "bbox": b, "area": b[2] * b[3], "iscrowd": 0}
            for n, (b, c) in enumerate(zip(boxes.tolist(), classes.tolist(), strict=True), 1)
        ]

    coco = COCO()
    coco.dataset = {
        "images": [{"id": 1}],
        "categories": [{"id": n} for n in range(5)],
        "annotations": records(true, true_classes),
    }
    coco.createIndex()
    scored = [r | {"score": s} for r, s in zip(records(found, classes), scores, strict=True)]
    judge = COCOeval(coco, coco.loadRes(scored), "bbox")
    judge.params.maxDets = [1000]
    judge.evaluate()
    judge.accumulate()
    expected = judge.eval["precision"][:, :, :4, 0, 0]
    results = assess(
        [box(*b) for b in found], [box(*b) for b in true], scores, classes, true_classes
    )
    assert results["AP"] == approx(expected.mean(), abs=1e-9)
    assert results["AP50"] == approx(expected[0].mean(), abs=1e-9)
    assert results["AP75"] == approx(expected[5].mean(), abs=1e-9)


def test_a_case_worked_by_hand(assess):
    true = [box(20 * n, 0, 10, 10) for n in range(4)]
    found = [true[0], box(1, 0, 10, 10), true[1], true[2], box(0, 50, 5, 5)]
    scores = [0.9, 0.8, 0.7, 0.6, 0.5]
    results = assess(found, true, scores)
    assert tally(results) == (3, 1, 2)
    assert (results["PRECISION"], results["RECALL"]) == (0.6, 0.75)
    assert results["AP_VOC"] == approx((3 * 1 + 5 * 0.75) / 11)
    assert (results["BEST_CONFIDENCE"], results["BEST_F1"]) == (0.6, 0.75)
    layer = columns(results["OUTPUT"])
    assert layer["outcome"] == ["hit", "false alarm", "hit", "hit", "false alarm", "miss"]
    assert layer["ref_fid"] == [1, None, 2, 3, None, 4]
    assert layer["iou"] == [1, None, 1, 1, None, None]
    strict = assess(found, true, np.float32(scores), confidence=0.7)
    assert (tally(strict), strict["AP"]) == ((2, 2, 1), results["AP"])


def test_voc_gives_no_second_choice(assess):
    true = [box(0, 0, 10, 10), box(3, 0, 10, 10)]
    results = assess([true[0], box(1, 0, 10, 10)], true, [0.9, 0.8])
    assert (results["AP50"], results["AP_VOC"]) == (1, approx(6 / 11))


def test_rotated_boxes_with_the_same_envelope_differ(assess):
    ship = box(0, 0, 40, 4)
    assert tally(assess([rotate(ship, 45)], [rotate(ship, -45)])) == (0, 1, 1)
    assert tally(assess([rotate(ship, 45)], [rotate(ship, 47)])) == (1, 0, 0)


def test_without_scores_the_order_does_not_matter(assess):
    found, true = [box(0, 0, 5, 5), box(0, 50, 5, 5)], [box(0, 0, 5, 5)]
    for results in (assess(found, true), assess(found[::-1], true)):
        assert (results["AP50"], results["BEST_CONFIDENCE"]) == (0.5, None)


def test_a_point_matches_one_object(assess):
    found = [box(0, 0, 10, 10), box(20, 0, 10, 10)]
    results = assess(found, [point(5, 5), point(6, 6), point(31, 5)], [0.9, 0.8])
    assert (tally(results), results["AP"]) == ((1, 2, 1), None)
    assert tally(assess(found, [point(5, 5), point(31, 5)], distance=1.5)) == (2, 0, 0)


def test_distances_are_ground_metres(tmp_path):
    layers = {"a": [point(0, 0), point(100, 0)], "b": [point(2.9, 0), point(100, 3.1)]}
    paths = [
        write_features(tmp_path / f"{name}.gpkg", in_degrees(points), "EPSG:4326")
        for name, points in layers.items()
    ]
    assert tally(AssessObjects(*paths, distance=3).run()) == (1, 1, 1)
    with pytest.raises(InputError, match="DISTANCE"):
        AssessObjects(*paths).run()


def test_a_pair_across_the_edge_of_the_area_is_not_split(assess, tmp_path):
    area = write_features(tmp_path / "area.gpkg", in_degrees([box(0, 0, 50, 99)]), "EPSG:4326")
    true = [box(44, 0, 10, 10), box(46, 20, 10, 10), box(70, 0, 9, 9)]
    found = [box(46, 0, 10, 10), box(44, 20, 10, 10), box(70, 50, 9, 9)]
    assert tally(assess(found, true, area=area)) == (1, 0, 0)


def test_observed_and_training_ground_come_with_the_layer(tmp_path, feedback):
    true = [box(0, 0, 5, 5), box(20, 0, 5, 5), box(90, 0, 5, 5)]
    metadata = {
        "EO_DL_OBSERVED": box(0, 0, 50, 50).wkt,
        "EO_DL_TRAINING_GROUND": in_degrees([box(0, 0, 10, 10)])[0].wkt,
    }
    found = write_with_metadata(tmp_path / "found.gpkg", true[:1], metadata, score=[0.5])
    reference = write_features(tmp_path / "true.geojson", in_degrees(true), "EPSG:4326")
    results = AssessObjects(found, reference).run(feedback)
    assert (tally(results), results["TRAINING_SHARE"]) == ((1, 1, 0), 0.5)
    assert "own training ground" in feedback.text


def test_classes(assess, feedback):
    shapes = [box(0, 0, 5, 5), box(20, 0, 5, 5)]
    named = {"classes": ["Small-Vehicle", "<b>truck"], "true_classes": ["small vehicle"] * 2}
    results = assess(shapes, shapes, [0.9, 0.8], **named)
    assert tally(results) == (1, 1, 1)
    assert "Only the result has <b>truck" in feedback.text
    with open(results["OUTPUT_REPORT"], encoding="utf-8") as page:
        assert "<b>" not in page.read()
    assert tally(assess(shapes, shapes, **named, match="none")) == (2, 0, 0)
    assert tally(assess(shapes, shapes, **named, same_classes="<b>truck=small vehicle")) == (
        2,
        0,
        0,
    )
    assert tally(assess(shapes, shapes, classes=named["classes"])) == (2, 0, 0)
    with pytest.raises(InputError, match="no class in common"):
        assess(shapes, shapes, classes=["car"] * 2, true_classes=["vehicle"] * 2)


def test_empty_layers(assess):
    one = [box(0, 0, 5, 5)]
    results = assess([], one, true_classes=["ship"])
    assert (tally(results), results["AP"], results["PRECISION"]) == ((0, 1, 0), 0, None)
    results = assess(one, [], [0.5], ["ship"])
    assert (tally(results), results["AP"], results["PRECISION"]) == ((0, 0, 1), None, 0)
    assert tally(assess([], [])) == (0, 0, 0)


def test_invalid_outlines_are_repaired(assess):
    bow_tie = shapely.Polygon(shapely.get_coordinates(box(0, 0, 10, 10))[[0, 2, 1, 3]])
    assert columns(assess([box(0, 0, 10, 10)], [bow_tie])["OUTPUT"])["iou"] == [0.5]
