import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from answer_fixtures import box, in_degrees, point
from hypothesis import given, settings
from hypothesis import strategies as st
from imagery_fixtures import ORIGIN, read_band, write_features, write_raster
from rasterio.windows import Window

from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.training.split import split_by_blocks
from eo_dl_plugin.tools import ExportChips, Feedback, InputError

SIDE, SIZE = 256, 64
GREY = np.full((3, SIDE, SIDE), 100, np.uint8)


@pytest.fixture
def export(tmp_path, feedback):
    def run(shapes, names=None, image=None, whole=True, crs="EPSG:32633", ids=None, **settings):
        fields = ({"class": names} if names else {}) | ({"class_id": ids} if ids else {})
        labels = write_features(tmp_path / "labels.gpkg", shapes, crs, **fields)
        if whole:
            area = box(0, 0, SIDE, SIDE) if whole is True else whole
            settings["area"] = write_features(tmp_path / "area.gpkg", [area])
        image = image or write_raster(tmp_path / "image.tif", GREY)
        settings = {"size": SIZE, "output": tmp_path / "données", "feedback": feedback} | settings
        listener = settings.pop("feedback")
        return Path(ExportChips(image, labels, **settings).run(listener)["OUTPUT"])

    return run


def corner(path):
    row, col = map(int, re.findall(r"\d+", Path(path).stem))
    return col, row


def pasted(root, pattern="*/labels/*.tif", fill=255):
    """The chips, put back where they came from."""
    whole = np.full((SIDE + SIZE, SIDE + SIZE), fill, int)
    for path in root.glob(pattern):
        col, row = corner(path)
        whole[row : row + SIZE, col : col + SIZE] = read_band(path)
    return whole[:SIDE, :SIDE]


def classes(root):
    return {c["name"]: c["id"] for c in json.loads((root / "dataset.json").read_text())["classes"]}


def lines(root, pattern):
    for path in sorted(root.glob(pattern)):
        for line in path.read_text().splitlines():
            yield corner(path), line.split()


def dota(root):
    return [
        (shapely.Polygon(np.array(words[:8], float).reshape(4, 2) + start), *words[8:])
        for start, words in lines(root, "*/labelTxt/*.txt")
    ]


def test_one_class_map_for_all_chips(export):
    root = export([box(5, 5, 9, 9), box(70, 5, 9, 9), box(200, 200, 9, 9)], ["a", "b", "c"])
    assert classes(root) == {"background": 0, "a": 1, "b": 2, "c": 3}
    expected = np.zeros((SIDE, SIDE))
    expected[5:14, 5:14], expected[5:14, 70:79], expected[200:209, 200:209] = 1, 2, 3
    assert (pasted(root) == expected).all()


def test_untidy_labels_are_read_as_meant(export, feedback):
    bow_tie = apply_affine(ORIGIN, shapely.Polygon([(10, 10), (30, 30), (30, 10), (10, 30)]))
    two = shapely.MultiPolygon([box(70, 10, 10, 10), box(100, 10, 10, 10)])
    shapes = in_degrees([bow_tie, two, box(10, 70, 9, 9), box(10, 140, 9, 9)])
    names = np.array(["Small car", " small_CAR ", None, "bus"], object).tolist()
    root = export(shapes, names, crs="EPSG:4326", format="dota")
    assert classes(root) == {"bus": 1, "Small car": 2}
    found = sorted((name, round(shape.area)) for shape, name, _ in dota(root))
    assert found == [("Small-car", 100), ("Small-car", 100), ("Small-car", 400), ("bus", 81)]
    assert "no class at feature 3" in feedback.text


def test_numeric_codes_above_254_are_kept(export):
    shapes = [box(5, 5, 9, 9), box(70, 5, 9, 9), box(140, 5, 9, 9)]
    mask = pasted(export(shapes, [255.0, 311.0, 7.0], whole=False), fill=65535)
    assert Counter(mask.ravel().tolist()) == {255: 81, 311: 81, 7: 81, 65535: SIDE**2 - 243}


def test_a_class_numbered_0_is_not_the_background(export):
    shapes = [box(5, 5, 9, 9), box(70, 5, 9, 9)]
    assert classes(export(shapes, [0, 1])) == {"background": 2, "class 0": 0, "class 1": 1}
    named = classes(export(shapes, ["car", "bus"], ids=[0, 300]))
    assert named == {"background": 0, "car": 1, "bus": 300}


def test_labels_over_nodata_are_ignored(tmp_path, export):
    data = GREY.copy()
    data[:, :, 100:] = 0
    image = write_raster(tmp_path / "half.tif", data, nodata=0)
    shapes = [box(90, 10, 20, 10), box(110, 40, 9, 9), box(200, 200, 9, 9)]
    mask = pasted(export(shapes, image=image))
    assert (mask[:, 100:] == 255).all() and (mask == 1).sum() == 100
    ((shape, *_),) = dota(export(shapes, image=image, format="dota"))
    assert shape.bounds == (90, 10, 100, 20)
    with pytest.raises(InputError, match="nodata"):
        export(shapes[1:], image=image)


def test_unlabelled_ground_is_not_background(export):
    cars = [box(20, 20, 8, 8), box(150, 150, 8, 8)]
    near = np.zeros((SIDE, SIDE), bool)
    near[12:36, 12:36] = near[142:166, 142:166] = True
    mask = pasted(export(cars, whole=False))
    assert (mask[~near] == 255).all() and (mask == 0).sum() > 800 and (mask == 1).sum() == 128
    shown = pasted(export(cars, whole=False, format="yolo"), "images/*/*.tif", 0)
    assert ((shown > 0) == (mask != 255)).all()
    assert (pasted(export(cars, whole=False, margin=0)) != 255).sum() == 128


def test_only_the_area_teaches(export):
    cars, area = [box(20, 20, 8, 8), box(110, 20, 8, 8)], box(0, 0, 100, 50)
    mask = pasted(export(cars, whole=area))
    assert (mask[:50, :100] != 255).all() and (mask != 255).sum() == 5000
    assert len(dota(export(cars, whole=area, format="dota"))) == 1


def test_overlapping_chips_stay_on_one_side_of_the_split(export):
    cars = [box(x, y, 8, 8) for x in range(5, SIDE, 32) for y in range(5, SIDE, 32)]
    root = export(cars, size=32, overlap=0.5)
    times = {part: np.zeros((SIDE, SIDE), int) for part in ("train", "val")}
    for path in root.glob("*/images/*.tif"):
        col, row = corner(path)
        times[path.parts[-3]][row : row + 32, col : col + 32] += 1
    assert times["val"].max() == 1 and times["train"].max() == 4
    assert ((times["train"] > 0) != (times["val"] > 0)).all()
    assert times["val"].mean() == pytest.approx(0.2, abs=0.02)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.dictionaries(st.tuples(*[st.integers(0, 20)] * 2), st.integers(0, 4), min_size=1),
    st.floats(0, 0.9),
)
def test_training_keeps_every_class(places, share):
    cells = {Window(x * 8, y * 8, 8, 8): Counter([kind]) for (x, y), kind in places.items()}
    split = split_by_blocks(cells, share)
    trained = {kind for cell in cells if not split.touches_validation(cell) for kind in cells[cell]}
    assert trained == set(places.values())


@pytest.mark.parametrize("angle", [0, 20, 44, 70])
def test_nearly_square_boxes_keep_their_angle_when_cut(export, angle):
    shapes = [shapely.affinity.rotate(box(x, 20, 20, 21), angle) for x in (15, 122)]
    found = sorted(dota(export(shapes, format="dota")), key=lambda item: item[0].centroid.x)
    assert found[0][0].hausdorff_distance(apply_affine(~ORIGIN, shapes[0])) < 0.02
    assert [difficult for *_, difficult in found] == ["0", "1", "0"]
    yolo = lines(export(shapes, format="yolo-obb"), "labels/*/*.txt")
    boxes = [np.array(words[1:], float).reshape(4, 2) for _, words in yolo]
    for corners in [*boxes, *(shape.exterior.coords for shape, *_ in found)]:
        x, y = np.diff(corners[:2], axis=0)[0]
        assert (np.degrees(np.arctan2(-y, x)) - angle + 1) % 90 == pytest.approx(1, abs=0.2)


def test_every_box_format_holds_the_same_box(export):
    shapes, names = [box(70, 10, 20, 8), box(5, 200, 9, 9)], ["van: <a>/../b", "bus"]
    root = export(shapes, names, format="yolo")
    found = dict(lines(root, "labels/*/*.txt"))[64, 0]
    assert np.array(found, float) * SIZE == pytest.approx([SIZE, 16, 14, 20, 8], abs=1e-3)
    assert f"names: {json.dumps(names[::-1])}" in (root / "data.yaml").read_text()
    found = dict(lines(export(shapes, names, format="yolo-obb"), "labels/*/*.txt"))[64, 0]
    expected = [6, 10, 26, 10, 26, 18, 6, 18]
    assert np.array(found[1:], float) * SIZE == pytest.approx(expected, abs=1e-3)
    root = export(shapes, names, format="voc")
    item = ElementTree.parse(root / "Annotations/r000000_c000064.xml").find("object")
    assert item.findtext("name") == names[0]
    assert [int(edge.text) for edge in item.find("bndbox")] == [7, 11, 26, 18]
    root = export(shapes, names, format="coco")
    coco = json.loads((root / "annotations/instances_train.json").read_text())
    first = coco["annotations"][0]
    assert (first["bbox"], first["category_id"]) == ([6, 10, 20, 8], 2)
    file = next(each["file_name"] for each in coco["images"] if each["id"] == first["image_id"])
    assert corner(file) == (64, 0) and (root / "train" / file).exists()


def test_a_courtyard_stays_open_in_coco(export):
    root = export([box(10, 10, 30, 30) - box(20, 20, 10, 10)], format="coco")
    (item,) = json.loads((root / "annotations/instances_train.json").read_text())["annotations"]
    rings = [shapely.Polygon(np.reshape(ring, (-1, 2))) for ring in item["segmentation"]]
    assert shapely.union_all(rings).area == item["area"] == 800


def test_class_folders(export):
    shapes = [box(0, 0, 140, 64), point(10, 200), point(70, 200), point(80, 200)]
    root = export(shapes, ["../wood land", "farm", "farm", "pond"], whole=False, format="folders")
    found = sorted((path.parent.name, corner(path)) for path in root.glob("*/*/*.tif"))
    assert found == [("farm", (0, 192)), ("wood-land", (0, 0)), ("wood-land", (64, 0))]


def test_lines_are_widened_in_ground_metres(tmp_path, export):
    x, y = reproject(point(0, 0), "EPSG:32633", "EPSG:3857").coords[0]
    place = Affine(1, 0, x, 0, -1, y)
    image = write_raster(tmp_path / "mercator.tif", GREY, place, "EPSG:3857")
    road = [apply_affine(place, shapely.LineString([(0, 100), (SIDE, 100)]))]
    mask = pasted(export(road, image=image, whole=False, crs="EPSG:3857", width=14))
    assert (mask[90:110] == 1).all() and (mask == 1).sum() == 20 * SIDE
    with pytest.raises(InputError, match=r"feature 1\. Give WIDTH"):
        export(road, image=image, whole=False, crs="EPSG:3857")


def test_a_south_up_image_of_many_deep_bands(tmp_path, export):
    data = np.full((5, 100, 100), 1500, np.uint16)
    data[:, 10:20, 30:50] = 9000
    image = write_raster(tmp_path / "deep.tif", data, Affine(1, 0, 500_000, 0, 1, 4_999_900))
    with rasterio.open(image, "r+") as file:
        file.update_tags(PROCESSING_BASELINE="04.00")
    root = export([box(30, 80, 20, 10)], image=image)
    values, mask = pasted(root, "*/images/*.tif", 0), pasted(root)
    assert set(values[mask == 1]) == {8000} and set(values[mask == 0]) == {500}
    assert (mask != 255).sum() == 100 * 100
    with rasterio.open(next(root.glob("*/images/r000064_c000000.tif"))) as chip:
        assert (chip.count, chip.transform) == (5, ORIGIN @ Affine.translation(0, 64))
    root = export([box(30, 80, 20, 10)], image=image, png=True, bands="3,2,1")
    picture = cv2.imdecode(np.fromfile(next(root.glob("*/*/r000064_c000000.png")), np.uint8), -1)
    assert picture.shape == (SIZE, SIZE, 3) and picture[20, 35, 0] == 255 > picture[0, 0, 0]


def test_labels_that_miss_are_refused(export):
    with pytest.raises(InputError, match="does not overlap"):
        export([box(900, 0, 9, 9)])
    with pytest.raises(InputError, match="inside AREA"):
        export([box(90, 0, 9, 9)], whole=box(0, 0, 50, 50))


def test_only_an_untouched_export_is_replaced(tmp_path, export):
    shapes = [box(5, 5, 9, 9)]
    export(shapes)
    root = export(shapes, format="yolo")
    assert not (root / "train").exists()
    label = root / "labels/train/r000000_c000000.txt"
    original = label.read_bytes()
    for path in (label, root / "notes.txt"):
        path.write_text("mine")
        with pytest.raises(InputError, match=path.name):
            export(shapes)
        assert path.read_text() == "mine"
        label.write_bytes(original)
    for output, message in ((tmp_path, "holds an input"), (label, "is a file")):
        with pytest.raises(InputError, match=message):
            export(shapes, output=output)


def test_a_cancelled_export_leaves_the_earlier_one(tmp_path, export):
    class Cancelling(Feedback):
        def progress(self, step, fraction):
            if step == "Writing chips" and fraction > 0.5:
                raise KeyboardInterrupt

    root = export([box(5, 5, 9, 9)])
    before = sorted(tmp_path.rglob("*"))
    for output in (root, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            export([box(5, 5, 9, 9)], format="voc", feedback=Cancelling(), output=output)
    assert sorted(tmp_path.rglob("*")) == before
