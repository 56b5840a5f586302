"""Small scenes with known objects, and a look at what a trainer would learn from."""

from contextlib import contextmanager

import numpy as np
import shapely
from imagery_fixtures import ORIGIN, write_features, write_raster
from rasterio.windows import Window

from eo_dl_plugin.engine.imagery.gdal import gdal_settings
from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.imagery.painting import paint
from eo_dl_plugin.engine.inference.objects.objects import box_polygons
from eo_dl_plugin.engine.job import Job
from eo_dl_plugin.engine.models.card import Card
from eo_dl_plugin.engine.training.material.material import gather
from eo_dl_plugin.tools import Feedback, TrainClassifier, TrainDetector, TrainSegmenter

TRAINERS = {"segment": TrainSegmenter, "detect": TrainDetector, "classify": TrainClassifier}
COLORS = {"car": (230, 60, 50), "shed": (60, 90, 235), "pool": (240, 240, 90)}
SIDES = {"car": (24, 11), "shed": (18, 18), "pool": (22, 14)}
#: Enough to go through every stage of a run, and no more.
BRIEF = {"steps": 2, "batch_size": 2, "pretrained": False}


class Yard:
    """Turned boxes on noisy ground, one in each square of 40 px. Pools are never turned."""

    def __init__(self, folder, names=("car", "shed"), side=320, seed=0, transform=ORIGIN):
        random = np.random.default_rng(seed)
        self.folder, self.side, self.transform = folder, side, transform
        centres = np.mgrid[20:side:40, 20:side:40].reshape(2, -1).T + random.uniform(-4, 4, 2)
        self.names = [names[n] for n in random.permutation(len(centres)) % len(names)]
        angles = random.uniform(0, np.pi, len(centres)) * (np.array(self.names) != "pool")
        self.boxes = np.column_stack([centres, [SIDES[name] for name in self.names], angles])
        self.shapes = box_polygons(self.boxes)
        numbers = [names.index(name) + 1 for name in self.names]
        self.mask = paint(self.shapes, numbers, Window(0, 0, side, side), 0, np.uint8)
        colors = np.array([(90, 120, 80), *(COLORS[name] for name in names)])
        noisy = colors[self.mask].transpose(2, 0, 1) + random.normal(0, 6, (3, side, side))
        self.pixels = noisy.clip(1, 255).astype(np.uint8)
        folder.mkdir(parents=True, exist_ok=True)
        self.image = write_raster(folder / "yard.tif", self.pixels, transform)
        self.labels = self.write("labels.gpkg", self.shapes, **{"class": self.names})
        self.area = self.write("area.gpkg", [shapely.box(0, 0, side, side)])

    def write(self, name, shapes, **fields):
        placed = apply_affine(self.transform, np.array(shapes, object))
        return write_features(self.folder / name, placed, **fields)

    @property
    def layers(self):
        return {"input": self.image, "labels": self.labels, "area": self.area}


@contextmanager
def material(task, feedback=None, **settings):
    tool = TRAINERS[task](output="unused.onnx", **settings)
    with gdal_settings(), Job(feedback or Feedback()) as job:
        yield gather(tool, job, Card(task))


def classes_of(found):
    return {item.name: item.id for item in found.card.classes}


def objects_of(found):
    """Each object's class name and its shape on the map, or in a photo's pixels with y up."""
    return [
        (found.card.classes[kind].name, plate.grid.to_map(shape))
        for plate in found.plates.all
        for things in [found.plates.things(plate)]
        for shape, kind in zip(things.shapes, things.kinds, strict=True)
    ]


def iou(one, other):
    return shapely.area(shapely.intersection(one, other)) / shapely.area(shapely.union(one, other))
