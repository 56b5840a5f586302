"""Datasets in every layout, and as people really save them."""

import json
import shutil
import struct
import zipfile

import cv2
import numpy as np
import pytest
import shapely
from imagery_fixtures import ORIGIN, write_raster
from pycocotools import mask as coco_mask
from training_fixtures import Yard, classes_of, iou, material, objects_of

from eo_dl_plugin.engine.training.material.holding_out import TEST, TRAIN
from eo_dl_plugin.tools import ExportChips, InputError

WIDTH, HEIGHT = 80, 60
BOX = shapely.box(10, -40, 50, -20)
DOTA = "10 20 50 20 50 40 10 40 small car 0\n"
YOLO = "0 0.375 0.5 0.5 0.333333\n"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = cv2.imencode(path.suffix, content)[1].tobytes()
    elif not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    path.write_bytes(content)


def photos(root, label, content, image="images/{}.png", count=6):
    """The same label for each of several photos."""
    for number in range(count):
        save(root / image.format(number), np.full((HEIGHT, WIDTH, 3), 40 + number, np.uint8))
        save(root / label.format(number), content)
    return root


def mask_of(inside, outside=0, dtype=np.uint8):
    mask = np.full((HEIGHT, WIDTH, *np.shape(inside)), outside, dtype)
    mask[20:40, 10:50] = inside
    return mask


@pytest.mark.parametrize("layout", ["dota", "yolo", "yolo-obb", "coco", "voc", "masks"])
def test_what_exportchips_wrote_is_read_back(tmp_path, layout):
    yard = Yard(tmp_path)
    ExportChips(**yard.layers, format=layout, size=80, output=tmp_path / "chips").run()
    with material("detect", dataset=tmp_path / "chips") as found:
        assert list(classes_of(found)) == ["car", "shed"]
        assert found.card.resolution == pytest.approx(1, 0.01)
        assert found.amounts(TEST).sum() > 0
        objects = objects_of(found)
    true = shapely.transform(yard.shapes, lambda p: p * (1, -1) + (500_000, 5_000_000))
    true = shapely.envelope(true) if layout in ("yolo", "voc") else true
    assert len(objects) == len(true)
    for name, shape in objects:
        fits = iou(shape, true)
        assert fits.max() > 0.85
        assert yard.names[fits.argmax()] == name


def test_a_chip_with_few_classes_keeps_the_ids_of_the_whole_dataset(tmp_path):
    for number in range(6):
        save(tmp_path / f"images/{number}.png", mask_of((9, 9, 9)))
        save(tmp_path / f"masks/{number}.png", mask_of([3, 1, 2][number % 3]))
    with material("segment", dataset=tmp_path) as found:
        ids = np.array([item.id for item in found.card.classes])
        assert ids.tolist() == [0, 1, 2, 3]
        np.testing.assert_array_equal(ids[found.plates.ground(found.plates.all[0])], mask_of(3))


@pytest.mark.parametrize(
    ("label", "content"),
    [
        ("labelTxt/{}.txt", DOTA),
        ("labels/{}.txt", "\ufeffimagesource:GoogleEarth\r\ngsd:0.1\r\n\r\n" + DOTA + "\r\n"),
        ("labels/{}.txt", "10,20,50,20,50,40,10,40,Small_Car"),
        ("labels/{}.txt", "10,0\t20,0\t50,0\t20,0\t50,0\t40,0\t10,0\t40,0\tsmall-car\t0"),
        ("images/{}.txt", YOLO),
        ("labels/{}.txt", "0 0.125 0.333333 0.625 0.333333 0.625 0.666667 0.125 0.666667 0.9"),
        (
            "Annotations/{}.xml",
            "<annotation><size><width>160</width><height>120</height></size><object>"
            "<name> small car </name><bndbox><xmin>21</xmin><ymin>41</ymin><xmax>100.0</xmax>"
            "<ymax>80</ymax></bndbox></object></annotation>",
        ),
        (
            "Annotations/{}.xml",
            "<annotation><object><name>small car</name><robndbox><cx>30</cx><cy>30</cy><w>20</w>"
            "<h>40</h><angle>1.570796</angle></robndbox></object></annotation>",
        ),
        (
            "images/{}.json",
            {
                "shapes": [
                    {
                        "label": "small car",
                        "shape_type": "rectangle",
                        "points": [[50, 40], [10, 20]],
                    }
                ]
            },
        ),
        (
            "images/{}.json",
            {
                "shapes": [
                    {"label": "small car", "points": [[10, 20], [50, 20], [50, 40], [10, 40]]}
                ]
            },
        ),
    ],
)
def test_one_box_however_it_is_written(tmp_path, label, content):
    save(tmp_path / "data.yaml", "names:\n  0: small car\n")
    with material("detect", dataset=photos(tmp_path, label, content)) as found:
        objects = objects_of(found)
    assert len(objects) == 6
    for name, shape in objects:
        assert name.lower().replace("_", " ").replace("-", " ") == "small car"
        assert iou(shape, BOX) > 0.999


@pytest.mark.parametrize("kind", ["box", "polygon", "runs"])
def test_coco(tmp_path, kind):
    runs = coco_mask.encode(np.asfortranarray(mask_of(1)))
    outline = {
        "box": [],
        "polygon": [[10, 20, 50, 20, 50, 40, 10, 40]],
        "runs": runs | {"counts": runs["counts"].decode()},
    }[kind]
    entry = {"category_id": 7, "bbox": [10, 20, 40, 20], "segmentation": outline}
    document = {
        "images": [{"id": n, "file_name": f"C:\\old\\{n}.png"} for n in range(6)],
        "annotations": [entry | {"image_id": n} for n in range(6)],
        "categories": [{"id": 0, "name": "unused"}, {"id": 7, "name": "car"}],
    }
    for part in ("train", "valid"):
        photos(tmp_path / part, "_annotations.coco.json", document, "{}.png")
    with material("detect", dataset=tmp_path) as found:
        assert classes_of(found) == {"car": 7}
        assert found.amounts(TEST).sum() == 6
        assert [iou(shape, BOX) for _, shape in objects_of(found)] == [1] * 12
    with material("segment", dataset=tmp_path) as found:
        np.testing.assert_array_equal(found.plates.ground(found.plates.all[0]), mask_of(1))


def test_labels_of_a_photo_that_viewers_turn(tmp_path):
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    jpeg = cv2.imencode(".jpg", mask_of((255, 255, 255)))[1].tobytes()
    content = jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]
    shown = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    left, top, width, height = cv2.boundingRect((shown > 128).astype(np.uint8))
    assert shown.shape == (WIDTH, HEIGHT)
    for number in range(6):
        save(tmp_path / f"{number}.jpg", content)
        box = (
            (left + width / 2) / HEIGHT,
            (top + height / 2) / WIDTH,
            width / HEIGHT,
            height / WIDTH,
        )
        save(tmp_path / f"{number}.txt", " ".join(map(str, [0, *box])))
    with material("detect", dataset=tmp_path) as found:
        assert iou(objects_of(found)[0][1], BOX) > 0.99


@pytest.mark.parametrize(
    ("mask", "settings", "classes"),
    [
        (mask_of(1), {}, {"background": 0, "class 1": 1}),
        (mask_of(255), {}, {"background": 0, "class 1": 1}),
        (mask_of((255, 255, 255)), {}, {"background": 0, "class 1": 1}),
        (mask_of((0, 0, 255)), {}, {"background": 0, "#ff0000": 1}),
        (mask_of(300, 7, np.uint16), {}, {"class 7": 7, "class 300": 300}),
        (mask_of(1), {"classes": "roof"}, {"background": 0, "roof": 1}),
        (mask_of(1), {"classes": "background,roof"}, {"background": 0, "roof": 1}),
        (mask_of(1), {"classes": "land,water"}, {"land": 0, "water": 1}),
        (mask_of(4, 2), {"classes": "a,b,c,d,e"}, {"c": 2, "e": 4}),
        (mask_of(4, 2), {"classes": "land,water"}, {"land": 2, "water": 4}),
        (mask_of(4, 2), {"classes": "water=4,land=2"}, {"land": 2, "water": 4}),
    ],
)
def test_masks(tmp_path, mask, settings, classes):
    photos(tmp_path, "images/{}_mask.png", mask)
    with material("segment", dataset=tmp_path, **settings) as found:
        assert classes_of(found) == classes
        np.testing.assert_array_equal(found.plates.ground(found.plates.all[0]), mask_of(1))


def test_255_is_unlabelled_beside_other_classes(tmp_path):
    mask = mask_of(1)
    mask[:5] = 255
    with material("segment", dataset=photos(tmp_path, "labels/{}.png", mask)) as found:
        assert len(found.card.classes) == 2
        np.testing.assert_array_equal(found.plates.ground(found.plates.all[0]), mask.view(np.int8))


def test_a_mask_follows_an_image_that_is_turned_and_resampled(tmp_path):
    yard = Yard(tmp_path / "yard")
    south_up = yard.transform @ yard.transform.scale(1, -1)
    for name, data in (("images", yard.pixels), ("labels", yard.mask)):
        (tmp_path / "set" / name).mkdir(parents=True)
        write_raster(tmp_path / "set" / name / "a.tif", data, south_up, nodata=0)
    with material("segment", dataset=tmp_path / "set", resolution=0.5) as found:
        (plate,) = found.plates.all
        np.testing.assert_array_equal(
            found.plates.ground(plate), yard.mask[::-1].repeat(2, 0).repeat(2, 1)
        )
        assert found.plates.pixels(plate)[found.plates.ground(plate) == 1, 0].mean() > 210


def test_only_yolo_takes_an_image_with_no_label_file_to_be_empty(tmp_path, feedback):
    for name, content, plates in (("yolo", YOLO, 7), ("dota", DOTA, 6)):
        root = photos(tmp_path / name, "labels/{}.txt", content)
        shutil.copy(root / "images/0.png", root / "images/bare.png")
        with material("detect", feedback, dataset=root) as found:
            assert len(found.plates.all) == plates
    assert feedback.text.count("1 images with no labels are left out: bare.png") == 1


def test_classes_are_joined_and_picked_across_datasets(tmp_path):
    lines = "".join(DOTA.replace("small car", name) for name in ("Car", "bus", "person"))
    roots = [photos(tmp_path / "a", "{}.txt", lines, "{}.png")]
    roots.append(photos(tmp_path / "b", "labels/{}.txt", DOTA.replace("small car", "cars")))
    with material("detect", dataset=roots, classes="vehicle=car+bus") as found:
        assert [name for name, _ in objects_of(found)] == ["vehicle"] * 18


def test_class_folders_in_zip_files(tmp_path):
    for part in ("train", "val"):
        with zipfile.ZipFile(tmp_path / f"{part}.zip", "w") as archive:
            archive.writestr("__MACOSX/._0.jpg", "junk")
            for name in ("Forest", "Sea Lake"):
                for number in range(10):
                    content = cv2.imencode(".jpg", mask_of((number, 9, 9)))[1].tobytes()
                    archive.writestr(f"{part}/{name}/{number}.jpg", content)
    with material("classify", dataset=tmp_path) as found:
        assert list(classes_of(found)) == ["Forest", "Sea Lake"]
        assert found.amounts(TEST).tolist() == [10, 10]
        assert found.amounts(TRAIN).tolist() == [9, 9]


@pytest.mark.parametrize("resolution", [None, 2])
def test_a_classifier_knows_the_size_of_its_resized_pixels(tmp_path, resolution):
    for number in range(8):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        place = ORIGIN @ ORIGIN.translation(200 * number, 0)
        write_raster(
            tmp_path / f"{'ab'[number % 2]}/{number}.tif", np.ones((3, 100, 100), np.uint8), place
        )
    with material("classify", dataset=tmp_path, resolution=resolution) as found:
        assert found.card.resolution * found.card.window[0] == pytest.approx(100, 0.01)


@pytest.mark.parametrize(
    "table",
    [
        "image,labels\n" + "".join(f"{n}.png,{'road;' * (n % 2)}water\n" for n in range(6)),
        "sep=,\nSurvey\n\nLabels,id,File name\n"
        + "".join(f"{'road;' * (n % 2)}water,{9 - n},{n}.png\n" for n in range(6)),
        "\ufeffname;road;water\r\n" + "".join(f"{n};{n % 2};1\r\n" for n in range(6)) + ";;\r\n",
    ],
)
def test_a_table_gives_several_classes_to_a_picture(tmp_path, table):
    with material("classify", dataset=photos(tmp_path, "tags.csv", table)) as found:
        assert list(classes_of(found)) == ["road", "water"]
        assert [found.plates.tags(plate) for plate in found.plates.all] == [[1], [0, 1]] * 3


@pytest.mark.parametrize(
    ("label", "content", "message"),
    [
        ("labels/{}.txt", "1 2 3\n", r"line 1 of .*0.txt"),
        ("labels/{}.txt", DOTA + "10 20 x 20 50 40 10 40 car 0", r"line 2 of .*0.txt"),
        ("labels/{}.txt", DOTA.replace("50", "nan"), "not a number"),
        ("labels/{}.txt", DOTA.encode("utf-16"), "not UTF-8"),
        ("labels/{}.txt", "900 900 950 900 950 940 900 940 car 0", "all lie outside"),
        ("labels/{}.txt", "", "No label lies"),
        ("labels/{}.xml", "<annotation><object>", "Cannot read"),
        ("labels/{}.xml", "<annotation><object/></annotation>", "no 'bndbox/xmin'"),
        ("labels/{}.json", "[" * 100_000, "Cannot read"),
        ("labels/{}.png", np.zeros((9, 9), np.uint8), "same size"),
        ("notes/{}.md", "text", "No labels were found"),
    ],
    ids=range(11),
)
def test_bad_labels_are_named(tmp_path, label, content, message):
    photos(tmp_path, label, content)
    with pytest.raises(InputError, match=message), material("detect", dataset=tmp_path):
        pass
