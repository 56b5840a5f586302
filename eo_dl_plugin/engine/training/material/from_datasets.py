"""Datasets, cut into plates."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window

from ....tools import InputError, Raster
from ...classes import BACKGROUND
from ...imagery.filling import mirror_gaps, resize
from ...imagery.frame import Frame
from ...imagery.grid import PHOTO_TRANSFORM, Grid, apply_affine, grown, window_box
from ...imagery.image import Image
from ...imagery.painting import paint
from ...imagery.raster_file import RasterFile
from ...imagery.turn import Turn
from ...vectors.layer import valid_polygons
from ..datasets.dataset import Dataset
from ..datasets.example import Example
from ..outlines import outlines
from .catalogue import NOTHING
from .intake import Intake
from .masks import Mask
from .plates import SIDE, UNKNOWN
from .things import Things

_SAMPLED_IMAGES = 16
_LARGEST_PICTURE = 224
_EDGE = 3
#: How a viewer turns a photo, for each value of its EXIF orientation.
_EXIF_TURNS = {
    "2": Turn(flip_x=True),
    "3": Turn(flip_y=True, flip_x=True),
    "4": Turn(flip_y=True),
    "5": Turn(transpose=True),
    "6": Turn(transpose=True, flip_x=True),
    "7": Turn(transpose=True, flip_y=True, flip_x=True),
    "8": Turn(transpose=True, flip_y=True),
}


def read_datasets(intake: Intake) -> None:
    job, pictures = intake.job, intake.card.task == "classify"
    datasets = [Dataset(source, job, pictures) for source in intake.tool.dataset or ()]
    examples = [(dataset, example) for dataset in datasets for example in dataset.examples]
    # Or GDAL lists the whole folder for each file that it opens.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        _suit(intake, datasets)
        for dataset, example in job.track("Reading the dataset", examples, len(examples)):
            with closing(RasterFile(Raster(str(example.image)))) as file:
                try:
                    image = intake.open(file)
                except InputError as error:
                    raise InputError(f"{example.image}: {error}") from None
                (_add_picture if pictures else _add_ground)(intake, dataset, example, image)


def _suit(intake: Intake, datasets: list[Dataset]) -> None:
    with ExitStack() as files:
        sources = [
            files.enter_context(closing(RasterFile(Raster(str(example.image)))))
            for dataset in datasets
            for example in dataset.examples[:: math.ceil(len(dataset.examples) / _SAMPLED_IMAGES)]
        ]
        first = datasets[0]
        intake.suit(sources, first.description(first.examples[0].image).resolution)
        if intake.card.task == "classify":
            grids = (Frame(source, intake.card.resolution).grid for source in sources)
            usual = np.median([max(grid.width, grid.height) for grid in grids])
            side = max(min(round(usual / 32) * 32, _LARGEST_PICTURE), 32)
            if not any(intake.card.window):
                intake.card = replace(intake.card, window=(side, side))
            # Whole pictures are resized, so the model's pixels are that much larger.
            if intake.card.resolution:
                resolution = float(intake.card.resolution * usual / intake.card.window[0])
                intake.card = replace(intake.card, resolution=resolution)


def _add_picture(intake: Intake, dataset: Dataset, example: Example, image: Image) -> None:
    """With no class of its own, a picture has those of its shapes or its mask."""
    grid, size = image.frame.grid, intake.card.window
    if example.tags is not None:
        kinds = [intake.catalogue.kind(label) for label in example.tags]
    elif example.shapes:
        kinds = _things(intake, example, image).kinds.tolist()
    else:
        with closing(_mask(intake, dataset, example, image)) as mask:
            kinds = [k for window in _windows(grid) for k in np.unique(mask.read(window)).tolist()]
    large = grid.width * grid.height > 16 * math.prod(size)
    pixels = image.read(grid.window, (2 * size[0], 2 * size[1]) if large else None)
    if pixels.valid.any():
        intake.regions += 1
        tags = tuple(sorted(set(kinds) - {UNKNOWN}))
        data = resize(mirror_gaps(pixels), size)
        intake.plates.add(intake.images, grid, example.held_out, data, tags=tags)


def _add_ground(intake: Intake, dataset: Dataset, example: Example, image: Image) -> None:
    objects = intake.card.task == "detect"
    with ExitStack() as stack:
        mask = drawn = None
        if example.shapes and (objects or not example.mask):
            drawn = _things(intake, example, image)
            intake.regions += len(drawn)
        else:
            mask = stack.enter_context(closing(_mask(intake, dataset, example, image)))
        for window in _windows(image.frame.grid):
            if drawn is not None:
                ground, things = _from_shapes(intake, drawn, window, objects)
            elif mask is not None:
                ground, things = _from_mask(intake, mask.read(window), objects)
            intake.add(image, window, image.read(window), ground, things, example.held_out)


def _from_shapes(
    intake: Intake, drawn: Things, window: Window, objects: bool
) -> tuple[np.ndarray, Things | None]:
    things = drawn.take(shapely.intersects(drawn.shapes, window_box(window)))
    if objects:
        things = things.moved(Affine.translation(-window.col_off, -window.row_off))
        return np.zeros((window.height, window.width), np.int16), things
    things = things.take(np.argsort(-shapely.area(things.shapes), kind="stable"))
    kinds = np.where(things.vague, UNKNOWN, things.kinds)
    return paint(things.shapes, kinds, window, intake.catalogue.kind(NOTHING)), None


def _from_mask(
    intake: Intake, kinds: np.ndarray, objects: bool
) -> tuple[np.ndarray, Things | None]:
    intake.regions += bool((kinds != kinds[0, 0]).any())
    if not objects:
        return kinds, None
    present = [kind for kind in np.unique(kinds).tolist() if kind >= 0]
    regions = [(shape, kind) for kind in present for shape in outlines(kinds == kind)]
    return kinds.clip(max=0), Things.of([r[0] for r in regions], [r[1] for r in regions])


def _mask(intake: Intake, dataset: Dataset, example: Example, image: Image) -> Mask:
    assert example.mask is not None  # nosec B101
    return Mask(example.mask, image.frame, dataset.description(example.mask), intake.catalogue)


def _things(intake: Intake, example: Example, image: Image) -> Things:
    """Labelling programs show a photo turned as its EXIF says, and GDAL reads it as stored."""
    source = image.frame.source
    assert example.shapes is not None and isinstance(source, RasterFile)  # nosec B101
    photo = source.grid.transform == PHOTO_TRANSFORM
    orientation = source.dataset.tags().get("EXIF_Orientation") if photo else None
    shown = _EXIF_TURNS.get(orientation or "", Turn()).grid(source.grid)
    drawn = example.shapes(shown.width, shown.height)
    drawn = [each for each in drawn if each.label.key != BACKGROUND]
    shapes = valid_polygons(np.array([each.shape for each in drawn], object))
    shapes = apply_affine(~image.frame.grid.transform @ shown.transform, shapes)
    kinds = np.array([intake.catalogue.kind(each.label) for each in drawn], int)
    solid = shapely.area(shapes) > 0
    if solid.any() and not shapely.intersects(shapes, window_box(image.frame.grid.window)).any():
        raise InputError(
            f"The labels of {example.image} all lie outside it. They must be in its pixels, or "
            "for YOLO in fractions of its size."
        )
    vague = np.array([each.vague for each in drawn], bool)
    things = Things.of(shapes[solid], kinds[solid], vague[solid])
    # Among rotated boxes, an upright one at the image's edge is how the visible part was marked.
    if things.leaning.any():
        inner = window_box(grown(image.frame.grid.window, -_EDGE))
        return replace(things, upright=things.upright & shapely.within(things.shapes, inner))
    return things


def _windows(grid: Grid) -> Iterator[Window]:
    rows, cols = (
        pairwise(np.linspace(0, side, math.ceil(side / SIDE) + 1).astype(int).tolist())
        for side in (grid.height, grid.width)
    )
    for (top, bottom), (left, right) in product(rows, cols):
        yield Window(left, top, right - left, bottom - top)
