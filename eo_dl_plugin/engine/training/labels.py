"""A layer of labels as shapes in a grid's pixels, with one list of classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import shapely
from rasterio.windows import Window

from ...tools import InputError
from ..answers.features import LINES, POINTS, POLYGONS, in_crs, name_features, read_features
from ..answers.legend import Label, Side
from ..classes import BACKGROUND, MapClass
from ..imagery.class_raster import MAX_CLASSES
from ..imagery.grid import Grid, window_box
from ..imagery.ground import Ground
from ..imagery.painting import paint
from ..job import Job
from ..vectors.measures import LocalFrames


@dataclass
class Labels:
    """``kinds`` holds each shape's index in ``classes``, of which the first is the background."""

    shapes: np.ndarray
    kinds: np.ndarray
    classes: list[MapClass]
    _tree: shapely.STRtree = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._tree = shapely.STRtree(self.shapes)

    def within(self, window: Window) -> np.ndarray:
        return np.sort(self._tree.query(window_box(window), "intersects"))

    def paint(self, window: Window) -> np.ndarray:
        """Each pixel's index in ``classes``, or -1. Where shapes overlap, the smaller is on top."""
        rows = self.within(window)
        rows = rows[np.argsort(-shapely.area(self.shapes[rows]), kind="stable")]
        return paint(self.shapes[rows], self.kinds[rows], window)


class OffImageError(InputError):
    """Among several images, that is no fault of the labels."""


class LabelLayer:
    """Holds the classes of the whole layer, so that every image of it gets the same list."""

    def __init__(self, source: str, class_field: str | None, job: Job) -> None:
        self._layer, self._job = read_features(source, "LABELS", job), job
        if not len(self._layer):
            raise InputError("LABELS is empty. Draw some labels, and save the layer.")
        side = Side.of_layer(self._layer, class_field, "LABELS", job)
        if len({label.key for label in side.labels}) > MAX_CLASSES:
            raise InputError(f"LABELS has over {MAX_CLASSES} classes. Check CLASS_FIELD.")
        self._classes, places = number_classes(side.labels)
        self._kinds = np.array([*places, -1])[side.rows]

    def on(self, grid: Grid, width: float | None, task: str) -> Labels:
        """Lines and points are grown to ``width`` metres.

        To ``segment``, a point may also label its pixel. To ``detect``, every shape needs a size,
        and a feature's separate parts are an object each. To ``classify``, any shape will do.
        """
        layer, kinds = self._layer, self._kinds
        shapes = grid.wrapped(in_crs(layer.geometry, layer.crs, grid.crs, "LABELS"))
        dimensions = shapely.get_dimensions(shapes)
        thin = (dimensions == LINES) | ((dimensions == POINTS) & (task == "detect"))
        if width:
            shapes = _widened(shapes, width, Ground(grid.crs))
        elif thin.any() and task != "classify":
            raise InputError(
                f"LABELS has lines or points at {name_features(layer, thin)}. Give WIDTH: how many "
                "metres wide are they?"
            )
        shapes = grid.to_pixels(shapes)
        kept = (kinds >= 0) & shapely.intersects(window_box(grid.window), shapes)
        if not kept.any():
            raise OffImageError(
                "LABELS does not overlap the image. Check that both have the right CRS."
            )
        if outside := np.count_nonzero(~kept & (kinds >= 0)):
            self._job.log(f"{outside:,} labels lie off the image.")
        shapes, kinds = shapes[kept], kinds[kept]
        if task != "classify":
            shapes = _solid(shapes)
        if task == "detect":
            shapes, kinds = _separated(shapes, kinds)
        return Labels(shapes, kinds, self._classes)


def number_classes(
    given: Sequence[Label], background: bool = True
) -> tuple[list[MapClass], list[int]]:
    """The distinct classes, any background first, and each label's index in them."""
    labels = {label.key: label for label in reversed(given)}
    if background:
        labels.setdefault(BACKGROUND, Label(None, BACKGROUND))
    ids: dict[str, int] = {}
    taken: set[int] = set()
    # Bare numbers have first claim, since the number is all that names them.
    for key, label in sorted(labels.items(), key=lambda item: item[1].name is not None):
        usurps = label.id == 0 and label.name and key != BACKGROUND and BACKGROUND in labels
        if label.id is not None and label.id not in taken and not usurps:
            ids[key] = label.id
            taken.add(label.id)
    for key in sorted(labels.keys() - ids.keys(), key=lambda key: (key != BACKGROUND, key)):
        ids[key] = next(number for number in count(int(key != BACKGROUND)) if number not in taken)
        taken.add(ids[key])
    keys = sorted(labels, key=lambda key: (key != BACKGROUND, ids[key]))
    places = {key: place for place, key in enumerate(keys)}
    classes = [MapClass.named(ids[key], " ".join(labels[key].text.split())) for key in keys]
    return classes, [places[label.key] for label in given]


def _widened(shapes: np.ndarray, width: float, ground: Ground) -> np.ndarray:
    shapes, dimensions = shapes.copy(), shapely.get_dimensions(shapes)
    for dimension, end in ((LINES, "round"), (POINTS, "square")):
        if (rows := dimensions == dimension).any():
            frames = LocalFrames(shapes[rows], ground)
            grown = shapely.buffer(frames.to_metres(shapes[rows]), width / 2, cap_style=end)
            shapes[rows] = frames.to_map(grown)
    return shapes


def _solid(shapes: np.ndarray) -> np.ndarray:
    """Turn each point into the pixel that holds it."""
    for row in np.flatnonzero(shapely.get_dimensions(shapes) != POLYGONS):
        x, y = np.floor(shapely.get_coordinates(shapes[row])).T
        shapes[row] = shapely.union_all(shapely.box(x, y, x + 1, y + 1))
    return shapes


def _separated(shapes: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Parts that touch stay together, as the halves of a repaired outline must."""
    multi = shapely.get_num_geometries(shapes) > 1
    groups, owners = shapely.get_parts(shapely.buffer(shapes[multi], 0.25), return_index=True)
    parts = shapely.intersection(shapes[multi][owners], groups)
    return np.append(shapes[~multi], parts), np.append(kinds[~multi], kinds[multi][owners])
