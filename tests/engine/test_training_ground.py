"""Which ground teaches, which is set aside, and what is refused."""

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from imagery_fixtures import ORIGIN, UTM, write_features, write_raster
from rasterio.windows import Window
from training_fixtures import TRAINERS, Yard, classes_of, iou, material, objects_of

from eo_dl_plugin.engine.imagery.grid import apply_affine, window_box
from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.imagery.painting import paint
from eo_dl_plugin.engine.imagery.plan import WindowRule
from eo_dl_plugin.engine.inference.objects.objects import box_polygons
from eo_dl_plugin.engine.training.material.holding_out import CHECK, TEST, TRAIN
from eo_dl_plugin.engine.training.material.measures import object_sizes
from eo_dl_plugin.engine.training.material.sampling import STRENGTHS, Sampler, Strength, unscaled
from eo_dl_plugin.engine.training.material.things import Things
from eo_dl_plugin.engine.training.scoring.views import views
from eo_dl_plugin.tools import ExportChips, InputError

TURNING = Strength(True, 1.3, 0)


def ground_of(found, part):
    return [
        found.plates.all[found.cells.plates[cell]].grid.to_map(window_box(found.cells.window(cell)))
        for cell in np.flatnonzero(found.parts == part)
    ]


def test_names_shapes_and_crs_are_read_as_meant(tmp_path, feedback):
    yard = Yard(tmp_path)
    names = [[name, f" {name.upper()}s "][n % 2] for n, name in enumerate(yard.names)]
    shapes = list(yard.shapes)
    shapes[0] = shapely.MultiPolygon([shapes[0], shapely.box(0, 38, 6, 42)])
    shapes[1] = shapely.Polygon(shapely.get_coordinates(shapes[1])[[0, 2, 1, 3]])
    degrees = reproject(apply_affine(ORIGIN, np.array(shapes)), UTM, "EPSG:4326")
    fields = {"kind": np.array([*names[:-1], None], object)}
    labels = write_features(tmp_path / "odd.gpkg", degrees, "EPSG:4326", **fields)
    given = yard.layers | {"labels": labels, "class_field": "kind"}
    with material("detect", feedback, **given) as found:
        assert len(found.card.classes) == 2
        assert len(objects_of(found)) == len(shapes)  # One has two parts, and one has no class.
    assert "has no kind at" in feedback.text


def test_large_codes_are_kept(tmp_path):
    yard = Yard(tmp_path)
    labels = yard.write("codes.gpkg", yard.shapes, code=[(311, 512)[n % 2] for n in range(64)])
    with material("segment", **yard.layers | {"labels": labels, "class_field": "code"}) as found:
        assert classes_of(found) == {"background": 0, "class 311": 311, "class 512": 512}


@pytest.mark.parametrize("task", TRAINERS)
def test_labels_over_nodata_are_ignored(tmp_path, task):
    yard = Yard(tmp_path)
    yard.pixels[:, :, 160:] = 0
    image = write_raster(tmp_path / "half.tif", yard.pixels, nodata=0)
    with material(task, **yard.layers | {"input": image}) as found:
        assert found.cells.amounts.sum() == (160 * 320 if task == "segment" else 32)


@pytest.mark.parametrize("task", ["segment", "detect"])
@pytest.mark.parametrize("area", [False, True])
def test_objects_that_were_not_drawn_are_not_background(tmp_path, task, area):
    yard = Yard(tmp_path, ["car"])
    drawn = yard.boxes[:, 0] < 120
    given = {"input": yard.image, "labels": yard.write("some.gpkg", yard.shapes[drawn])}
    if area:
        given["area"] = yard.write("west.gpkg", [shapely.box(0, 0, 120, 320)])
    with material(task, **given) as found:
        (plate,) = found.plates.all
        known = found.plates.ground(plate) >= 0
    assert known[:, :120][yard.mask[:, :120] > 0].all()
    assert not known[:, 135:].any()
    assert known[:, :120].all() == area


def test_samples_of_several_classes_have_no_background(tmp_path):
    yard = Yard(tmp_path)
    with material("segment", input=yard.image, labels=yard.labels) as found:
        assert list(classes_of(found)) == ["car", "shed"]
        assert found.cells.amounts.sum() == np.count_nonzero(yard.mask)


@pytest.mark.parametrize("source", ["chips", "two dates"])
def test_no_ground_is_on_two_sides_or_scored_twice(tmp_path, source):
    yard = Yard(tmp_path, side=640)
    if source == "chips":
        ExportChips(**yard.layers, size=64, overlap=0.5, output=tmp_path / "chips").run()
        given = {"dataset": tmp_path / "chips"}
    else:
        later = write_raster(tmp_path / "b.tif", yard.pixels, ORIGIN @ Affine.translation(21, 13))
        given = yard.layers | {"input": [yard.image, later]}
    with material("segment", **given) as found:
        taught, held = ground_of(found, TRAIN), ground_of(found, CHECK) + ground_of(found, TEST)
    assert shapely.union_all(taught).area > 0.3 * 640**2
    assert shapely.union_all(held).area == pytest.approx(shapely.area(held).sum())
    assert shapely.union_all(taught).intersection(shapely.union_all(held)).area == 0
    assert len(held) > 4


@pytest.mark.parametrize("rule", [WindowRule((96, 96), 24), WindowRule((512, 512), 64, True, 32)])
def test_each_pixel_that_was_set_aside_is_scored_once(tmp_path, rule):
    with material("segment", **Yard(tmp_path, side=480).layers) as found:
        for part in (CHECK, TEST):
            scored = sum((view.ground >= 0).sum() for view in views(found, part, rule, 1e9))
            assert scored == found.amounts(part).sum() > 0


def test_ground_that_was_set_aside_is_never_seen(tmp_path):
    yard = Yard(tmp_path)
    with material("segment", **yard.layers) as found:
        held = found.cover(0, Window(0, 0, 320, 320), TRAIN, others=True)
    marked = np.concatenate([yard.pixels, 255 * held[None].astype(np.uint8)])
    image = write_raster(tmp_path / "marked.tif", marked, photometric="minisblack")
    with material("segment", **yard.layers | {"input": image}) as found:
        sampler, random = Sampler(found, TURNING, 96, 0.5), np.random.default_rng(0)
        seen = unscaled([sampler.draw(random) for _ in range(40)], found.card)
    assert held.mean() > 0.1
    assert seen[:, 3].max() == 114  # the padding's grey


@pytest.mark.parametrize("zoom", [0.5, 1, 2])
def test_labels_move_with_their_pixels(tmp_path, zoom):
    yard, random = Yard(tmp_path, ["car"]), np.random.default_rng(0)
    for task in ("segment", "detect"):
        with material(task, **yard.layers, validation=0) as found:
            samples = [Sampler(found, TURNING, 96, zoom).draw(random) for _ in range(30)]
            red = unscaled(samples, found.card)[:, 0] > 160
        if task == "segment":
            drawn = np.array([sample.ground == 1 for sample in samples])
        else:
            boxes = [box_polygons(sample.things.boxes) for sample in samples]
            drawn = np.array([paint(b, [1] * len(b), Window(0, 0, 96, 96)) == 1 for b in boxes])
            known = np.array([sample.ground >= 0 for sample in samples])
            red, drawn = red & known, drawn & known
        assert (red & drawn).sum() / (red | drawn).sum() > 0.88


def test_rare_classes_come_up_more_often(tmp_path):
    yard = Yard(tmp_path, ["car"] * 15 + ["shed"])
    with material("classify", input=yard.image, labels=yard.labels, validation=0) as found:
        sampler, random = Sampler(found, STRENGTHS["strong"], 32, 1), np.random.default_rng(0)
        assert 0.14 < np.mean([sampler.draw(random).tags for _ in range(400)]) < 0.3


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_deep_imagery_keeps_its_values(tmp_path, dtype):
    yard = Yard(tmp_path)
    data = np.concatenate([yard.pixels, yard.pixels, yard.pixels[:1] * 0 + 7]).astype(dtype) * 40
    names = ["blue", "green", "red", "nir", "B11", "B12", "flat"]
    image = write_raster(tmp_path / "deep.tif", data, names=names)
    with material("segment", **yard.layers | {"input": image}) as found:
        card, pixels = found.card, found.plates.pixels(found.plates.all[0])
        sample = Sampler(found, STRENGTHS["strong"], 64, 0.5).draw(np.random.default_rng(0))
    assert (card.values, card.bands[:4]) == ("raw", ("red", "green", "blue", "nir"))
    np.testing.assert_array_equal(pixels[..., 0], data[2])
    assert sample.pixels.shape == (64, 64, 7)
    assert np.abs(sample.pixels).max() < 200


def test_points_and_upright_boxes_say_nothing_of_the_angle(tmp_path):
    yard = Yard(tmp_path, ["car", "pool", "shed"])
    shapes = np.where(np.array(yard.names) == "shed", shapely.centroid(yard.shapes), yard.shapes)
    labels = yard.write("mixed.gpkg", shapes, **{"class": yard.names})
    with material("detect", **yard.layers | {"labels": labels}, width=18) as found:
        upright = object_sizes(found.plates, found.plates.all, 3).upright
        assert [found.card.classes[kind].name for kind in upright] == ["pool", "shed"]


def test_a_cut_object_is_taught_as_its_visible_part():
    boxes = np.array(
        [[0, 20, 30, 10, 0], [20, 50, 40, 8, np.pi / 2], [-14, 40, 30, 10, 0], [-90, 0, 9, 9, 1]]
    )
    cut = Things.of(box_polygons(boxes), [0] * 4).cut_to(60)
    assert cut.vague.tolist() == [False, False, True]
    expected = shapely.box([0, 16], [15, 30], [15, 24], [25, 60])
    assert iou(box_polygons(cut.boxes[:2]), expected).min() > 0.999


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0, 360), st.floats(0, 7), st.floats(0.2, 5), st.booleans())
def test_a_moved_box_is_the_box_of_the_moved_shape(turn, angle, scale, mirror):
    things = Things.of(box_polygons(np.array([[30, 9, 20, 7, angle]])), [0])
    moved = things.moved(Affine.rotation(turn) @ Affine.scale(scale * (1 - 2 * mirror), scale))
    inner = moved.shapes[0].buffer(-0.01)
    assert box_polygons(moved.boxes)[0].contains(inner)
    assert iou(box_polygons(moved.boxes)[0], inner) > 0.97


@pytest.mark.parametrize("task", TRAINERS)
@pytest.mark.parametrize("fault", ["few", "elsewhere", "nodata", "one class"])
def test_hopeless_labels_are_refused_before_training(tmp_path, feedback, task, fault):
    yard = Yard(tmp_path)
    given, message = yard.layers, "too few labels"
    if fault == "few":
        given["labels"] = yard.write("a.gpkg", yard.shapes[:2], **{"class": ["car", "shed"]})
    elif fault == "elsewhere":
        far = shapely.transform(yard.shapes, lambda points: points + 9000)
        given["labels"], message = yard.write("a.gpkg", far), "does not overlap the image"
    elif fault == "nodata":
        given["input"] = write_raster(tmp_path / "a.tif", yard.pixels * 0, nodata=0)
        message = "over nodata"
    elif task == "detect":
        given["classes"], message = "lorry", "CLASSES names lorry"
    else:
        halves = shapely.box([0, 160], 0, [160, 320], 320)
        given["labels"], message = yard.write("a.gpkg", halves), "one class only"
    with pytest.raises(InputError, match=message):
        TRAINERS[task](**given, output=tmp_path / "model.onnx").run(feedback)
    assert "Training" not in feedback.text
    assert not list(tmp_path.glob("*.onnx"))
