"""A layer of labels as shapes in a grid's pixels, with one list of classes."""

from __future__ import annotations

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


def read_labels(
    source: str,
    class_field: str | None,
    grid: Grid,
    job: Job,
    width: float | None = None,
    objects: bool = False,
) -> Labels:
    """Lines and points are grown to ``width`` metres. Without one, a point labels its pixel.

    With ``objects``, every shape needs a size, and a feature's separate parts are an object each.
    """
    layer = read_features(source, "LABELS", job)
    if not len(layer):
        raise InputError("LABELS is empty. Draw some labels, and save the layer.")
    side = Side.of_layer(layer, class_field, "LABELS", job)
    classes, kinds = _classes(side)
    shapes = in_crs(layer.geometry, layer.crs, grid.crs, "LABELS")
    dimensions = shapely.get_dimensions(shapes)
    thin = (dimensions == LINES) | ((dimensions == POINTS) & objects)
    if width:
        shapes = _widened(shapes, width, Ground(grid.crs))
    elif thin.any():
        raise InputError(
            f"LABELS has lines or points at {name_features(layer, thin)}. Give WIDTH: how many "
            "metres wide are they?"
        )
    shapes = grid.to_pixels(shapes)
    kept = (kinds >= 0) & shapely.intersects(window_box(grid.window), shapes)
    if not kept.any():
        raise InputError("LABELS does not overlap the image. Check that both have the right CRS.")
    if outside := np.count_nonzero(~kept & (kinds >= 0)):
        job.log(f"{outside:,} labels lie off the image.")
    shapes, kinds = _solid(shapes[kept]), kinds[kept]
    if objects:
        shapes, kinds = _separated(shapes, kinds)
    return Labels(shapes, kinds, classes)


def _classes(side: Side) -> tuple[list[MapClass], np.ndarray]:
    """The classes of the whole layer, so that every image of it gets the same list."""
    labels = {label.key: label for label in reversed(side.labels)}
    if len(labels) > MAX_CLASSES:
        raise InputError(f"LABELS has over {MAX_CLASSES} classes. Check CLASS_FIELD.")
    labels.setdefault(BACKGROUND, Label(None, BACKGROUND))
    ids: dict[str, int] = {}
    taken: set[int] = set()
    # Bare numbers have first claim, since the number is all that names them.
    for key, label in sorted(labels.items(), key=lambda item: item[1].name is not None):
        usurps = label.id == 0 and label.name is not None and key != BACKGROUND
        if label.id is not None and label.id not in taken and not usurps:
            ids[key] = label.id
            taken.add(label.id)
    for key in sorted(labels.keys() - ids.keys(), key=lambda key: (key != BACKGROUND, key)):
        ids[key] = next(number for number in count(int(key != BACKGROUND)) if number not in taken)
        taken.add(ids[key])
    keys = sorted(labels, key=lambda key: (key != BACKGROUND, ids[key]))
    places = {key: place for place, key in enumerate(keys)}
    kinds = np.array([*(places[label.key] for label in side.labels), -1])[side.rows]
    return [MapClass.named(ids[key], " ".join(labels[key].text.split())) for key in keys], kinds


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
