import re

import numpy as np
import onnx
import pytest
import rasterio
import shapely
from answer_fixtures import box, columns, in_degrees, point
from imagery_fixtures import read_band, write_features, write_raster
from scene_fixtures import patchwork, run_segment

from eo_dl_plugin.engine import tags
from eo_dl_plugin.engine.learning.methods import METHODS
from eo_dl_plugin.tools import Classify, Cluster, FindSimilar, InputError, Learn

NAMES = np.array(["a", "b", "c"])
CELL = 40
PICTURE, CLASSES = patchwork(280, 440, CELL)


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", PICTURE)


def drawn(folder, classes=CLASSES, each=5, shape=lambda x, y: box(x + 4, y + 4, 32, 32)):
    cells = classes[::CELL, ::CELL]
    places = np.vstack([np.argwhere(cells == kind)[:each] for kind in np.unique(cells)])
    shapes = in_degrees([shape(col * CELL, row * CELL) for row, col in places])
    fields = {"class": NAMES[cells[*places.T]]}
    return write_features(folder / "labels.gpkg", shapes, "EPSG:4326", **fields)


def learn(image, labels, folder, feedback=None, **settings):
    settings.setdefault("describe", "bands")
    results = Learn(image, labels, output=folder / "map.tif", **settings).run(feedback)
    return read_band(results["OUTPUT"]), results


def test_the_choices_are_the_methods():
    assert set(Learn.parameters()["method"].options) == {"auto", *METHODS}


@pytest.mark.parametrize("method", METHODS)
def test_each_method_maps_the_image_and_saves_a_model_for_others(image, tmp_path, method):
    model = tmp_path / "model.onnx"
    found, results = learn(image, drawn(tmp_path), tmp_path, method=method, output_model=model)
    np.testing.assert_array_equal(found, CLASSES + 1)
    assert (results["OA"], results["CLASSES"]) == (1, ["a", "b", "c"])
    onnx.checker.check_model(model, full_check=True)
    other, classes = patchwork(300, 90, seed=5)
    found, _ = run_segment(write_raster(tmp_path / "other.tif", other), model, tmp_path)
    np.testing.assert_array_equal(found, classes + 1)


@pytest.mark.parametrize("describe", ["texture", "network"])
@pytest.mark.parametrize("unit", ["pixels", "segments"])
def test_a_pattern_tells_classes_of_one_colour_apart(tmp_path, describe, unit):
    classes, random = CLASSES.clip(0, 1), np.random.default_rng(0)
    stripes = np.indices(classes.shape)[1] // 3 % 2
    grey = 80 + 80 * np.where(classes, stripes, random.integers(0, 2, classes.shape))
    image = write_raster(
        tmp_path / "a.tif", (grey + random.integers(0, 9, grey.shape)).astype("u2")
    )
    labels = drawn(tmp_path, classes)
    assert learn(image, labels, tmp_path)[1]["OA"] < 0.6
    found, results = learn(image, labels, tmp_path, describe=describe, unit=unit)
    assert np.mean(found == classes + 1) > 0.75 and results["OA"] > 0.8


def test_texture_leaves_no_seams(tmp_path):
    picture, classes = patchwork(200, 800, CELL)
    picture = picture // 8 + np.random.default_rng(0).integers(0, 200, picture.shape, np.uint8)
    image, model = write_raster(tmp_path / "a.tif", picture), tmp_path / "model.onnx"
    whole, _ = learn(
        image, drawn(tmp_path, classes), tmp_path, describe="texture", output_model=model
    )
    part, _ = run_segment(write_raster(tmp_path / "b.tif", picture[..., 101:]), model, tmp_path)
    assert np.mean(part[:, 16:] == whole[:, 117:]) > 0.9995


def test_scenes_label_cells_or_features_and_give_a_classifier(image, tmp_path):
    cells = [box(x, y, CELL, CELL) for y in range(0, 280, CELL) for x in range(0, 440, CELL)]
    parcels = write_features(tmp_path / "parcels.gpkg", cells, number=range(len(cells)))
    outputs = {"output_polygons": tmp_path / "out.gpkg", "output_model": tmp_path / "model.onnx"}
    found, _ = learn(image, drawn(tmp_path), tmp_path, features=parcels, **outputs)
    np.testing.assert_array_equal(found, CLASSES + 1)
    wanted = NAMES[CLASSES[::CELL, ::CELL]].ravel().tolist()
    assert columns(tmp_path / "out.gpkg")["class"] == wanted
    Classify(image, outputs["output_model"], features=parcels, output=tmp_path / "b.gpkg").run()
    assert columns(tmp_path / "b.gpkg")["class"] == wanted
    found, _ = learn(image, drawn(tmp_path), tmp_path, unit="scenes", describe="network")
    assert (found[:32, :32] == CLASSES[0, 0] + 1).all() and np.mean(found == CLASSES + 1) > 0.5


@pytest.mark.parametrize("method", METHODS)
def test_one_point_of_each_class_and_a_band_that_never_varies(tmp_path, feedback, method):
    image = write_raster(tmp_path / "a.tif", np.vstack([PICTURE, PICTURE[:1] * 0 + 7]).astype("f4"))
    labels = drawn(tmp_path, each=1, shape=lambda x, y: point(x + 9.5, y + 9.5))
    found, results = learn(image, labels, tmp_path, feedback, method=method)
    assert np.mean(found == CLASSES + 1) > (0.6 if method in ("tree", "forest") else 0.99)
    assert results["OA"] is None and "only one example of a, b, c" in feedback.text


def test_the_score_is_not_flattered_by_neighbours(tmp_path):
    """Each polygon has a colour of its own and any class, so its own pixels would give it away."""
    random = np.random.default_rng(0)
    colours = random.integers(0, 255, (3, 7, 11), np.uint8).repeat(CELL, 1).repeat(CELL, 2)
    image, labels = write_raster(tmp_path / "a.tif", colours), drawn(tmp_path, each=20)
    assert learn(image, labels, tmp_path, method="neighbours")[1]["OA"] < 0.55


def test_nodata_the_area_and_labels_off_the_image(tmp_path, feedback):
    picture = PICTURE.copy()
    picture[:, CLASSES == 2] = 0
    image, report = write_raster(tmp_path / "a.tif", picture, nodata=0), tmp_path / "a.html"
    area = write_features(tmp_path / "area.gpkg", [box(0, 0, 200, 280)])
    found, results = learn(
        image, drawn(tmp_path), tmp_path, feedback, area=area, output_report=report
    )
    np.testing.assert_array_equal(found, np.where(CLASSES == 2, 255, CLASSES + 1)[:, :200])
    assert "No example of c lies on valid pixels" in feedback.text
    assert "Producer" in report.read_text()
    with rasterio.open(results["OUTPUT"]) as result:
        assert shapely.from_wkt(result.tags()[tags.TRAINING_GROUND]).area > 0


@pytest.mark.parametrize(
    ("picture", "shapes", "message"),
    [
        (PICTURE, [point(-50, 5), point(900, 5)], "does not overlap"),
        (PICTURE, [point(5, 5), point(900, 5)], "only the class a"),
        (PICTURE * 0 + 9, [point(5, 5), point(50, 5)], "same values"),
        (PICTURE * 0, [point(5, 5), point(50, 5)], "no valid pixels"),
    ],
)
def test_what_cannot_teach_is_named(tmp_path, picture, shapes, message):
    image = write_raster(tmp_path / "a.tif", picture, nodata=0)
    labels = write_features(tmp_path / "labels.gpkg", shapes, **{"class": ["a", "b"]})
    with pytest.raises(InputError, match=message):
        learn(image, labels, tmp_path)
    assert not (tmp_path / "map.tif").exists()


@pytest.mark.parametrize(("method", "asked"), [("kmeans", 3), ("isodata", 2), ("isodata", 5)])
def test_clusters_are_the_classes(image, tmp_path, method, asked):
    results = Cluster(image, asked, method, output=tmp_path / "map.tif").run()
    pairs = np.unique([read_band(results["OUTPUT"]).ravel(), CLASSES.ravel()], axis=1)
    assert results["COUNT"] == 3 and pairs.shape == (2, 3)


def test_too_few_values_give_fewer_clusters_from_dark_to_bright(tmp_path, feedback):
    image = write_raster(tmp_path / "a.tif", (CLASSES * 9).astype("u1"))
    results = Cluster(image, output=tmp_path / "map.tif").run(feedback)
    np.testing.assert_array_equal(read_band(results["OUTPUT"]), CLASSES + 1)
    assert "only 3 different values" in feedback.text
    with pytest.raises(InputError, match="one value"):
        flat = write_raster(tmp_path / "b.tif", np.ones((9, 9), "u1"))
        Cluster(flat, output=tmp_path / "map.tif").run()


def test_similar_places_score_highest(image, tmp_path):
    examples = write_features(tmp_path / "a.gpkg", [point(20, 20)])
    found = read_band(FindSimilar(image, examples, output=tmp_path / "a.tif").run()["OUTPUT"])
    middles, alike = found[20::CELL, 20::CELL], CLASSES[::CELL, ::CELL] == CLASSES[0, 0]
    assert middles[alike].min() > middles[~alike].max()
    assert found.min() >= 0 and 0.5 < found[20, 20] <= 1
    with pytest.raises(InputError, match="None of EXAMPLES"):
        far = write_features(tmp_path / "b.gpkg", [point(-20, 20)])
        FindSimilar(image, far, output=tmp_path / "a.tif").run()
    with pytest.raises(InputError, match="cannot describe"):
        FindSimilar(image, examples, network="scenes", output=tmp_path / "a.tif").run()


def test_many_classes_of_many_points_are_thinned(image, tmp_path, feedback):
    places = np.random.default_rng(0).uniform(0, 280, (6000, 2))
    shapes, kinds = [point(*place) for place in places], np.arange(6000) % 20
    labels = write_features(tmp_path / "labels.gpkg", shapes, **{"class": kinds})
    learn(
        image,
        labels,
        tmp_path,
        feedback,
        method="neighbours",
        extent="500000,500009,4999990,5000000",
    )
    assert int(re.search(r"from ([\d,]+) samples", feedback.text)[1].replace(",", "")) < 2100
