"""Images and a layer of labels, cut into plates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from ....tools import InputError
from ...answers.legend import Label
from ...imagery.grid import grown, overlap, window_box
from ...imagery.image import Image
from ...inference.chips import Cutter
from ...preparation.sources import open_source
from ..datasets.tables import split_tags
from ..labelled_ground import LabelledGround, usual_margin
from ..labels import LabelLayer, Labels, OffImageError
from .intake import Intake
from .plates import SIDE, UNKNOWN
from .things import Things

#: Pixels of context that are kept around the labelled ground.
_CONTEXT = 128
_PICTURE_SIDES = (32, 64, 96, 128)


def read_layers(intake: Intake) -> None:
    tool, job, task = intake.tool, intake.job, intake.card.task
    sources = [open_source(each, job) for each in tool.input or ()]
    intake.suit(sources)
    layer = LabelLayer(tool.labels or "", tool.class_field, job)
    misses = []
    for source in sources:
        image = intake.open(source)
        try:
            labels = layer.on(image.frame.grid, getattr(tool, "width", None), task)
            (_add_pictures if task == "classify" else _add_ground)(intake, image, labels)
        except OffImageError as error:
            misses.append((source, error))
    if len(misses) == len(sources):
        raise misses[0][1]
    for source, miss in misses:
        job.warn(f"{source.name} is left out. {miss}")
    if not intake.plates.all:
        raise InputError("The labels lie over nodata. Check the image, and both layers' CRSs.")


def _add_ground(intake: Intake, image: Image, labels: Labels) -> None:
    tool, job, grid = intake.tool, intake.job, image.frame.grid
    objects, margin = intake.card.task == "detect", None
    if not tool.area:
        cover = not objects and len(set(labels.kinds)) > 1
        pixel = image.frame.ground.pixel_size(grid)[0]
        margin = usual_margin(getattr(tool, "margin", None), pixel, cover, job)
    ground = LabelledGround(labels, grid, tool.area, margin)
    own = [Label(item.id, Label.parse(item.name).name) for item in labels.classes]
    kinds = np.array([intake.catalogue.kind(label) for label in own])
    intake.regions += int(shapely.get_num_geometries(labels.shapes).sum())
    windows = list(_windows(ground, grid.window))
    image.frame.source.prepare(job, SIDE, sum(w.width * w.height for w in windows))
    for window in job.track("Reading the labelled ground", windows, len(windows)):
        painted, things = 0 if objects else kinds[labels.paint(window).clip(0)], None
        if objects:
            rows = labels.within(window)
            things = Things.of(labels.shapes[rows], kinds[labels.kinds[rows]])
            things = things.moved(Affine.translation(-window.col_off, -window.row_off))
        known = np.where(ground.mask(window), painted, UNKNOWN)
        intake.add(image, window, image.read(window), known, things)


def _windows(ground: LabelledGround, whole: Window) -> Iterator[Window]:
    for square in ground.windows(SIDE, SIDE):
        shape, inside = ground.shape(square), overlap(square, whole)
        if inside and shape.area:
            left, top, right, bottom = map(int, shape.bounds)
            near = grown(Window(left, top, right - left, bottom - top), _CONTEXT)
            if window := overlap(near, inside):
                yield window


def _add_pictures(intake: Intake, image: Image, labels: Labels) -> None:
    """Each feature is cut as ``classify`` will cut it."""
    job, grid, rows = intake.job, image.frame.grid, np.arange(len(labels.shapes))
    if intake.tool.area:
        inside = LabelledGround(labels, grid, intake.tool.area).shape(grid.window)
        rows = rows[shapely.intersects(inside, labels.shapes)]
    bounds, areas = shapely.bounds(labels.shapes), shapely.area(labels.shapes)
    if not any(intake.card.window):
        sides = (bounds[:, 2:] - bounds[:, :2]).max(1)[areas > 0]
        usual = np.median(sides) if len(sides) else 64
        side = next((side for side in _PICTURE_SIDES if side >= usual), 64)
        intake.card = replace(intake.card, window=(side, side))
    size, to_scale = intake.card.window, bool(intake.card.resolution and image.frame.ground.known)
    cutter = Cutter([image], size, size, to_scale)
    for row in job.track("Cutting pictures", rows, len(rows)):
        item, shape = labels.classes[labels.kinds[row]], labels.shapes[row]
        names = split_tags(item.name)
        tags = [Label(item.id, names[0].name)] if len(names) == 1 else names
        kinds = tuple(map(intake.catalogue.kind, tags))
        chips = list(cutter.of_feature(0, shape, bounds[row].tolist(), areas[row]))
        intake.regions += bool(chips)
        for chip in chips:
            if chip.weight >= max(each.weight for each in chips) / 4:
                seen = shapely.intersection(shape, window_box(chip.part)) if areas[row] else None
                place = grid.part(_around(seen) if seen else chip.part)
                intake.plates.add(intake.images, place, False, chip.picture(0, size), tags=kinds)


def _around(shape: shapely.Geometry) -> Window:
    left, top, right, bottom = map(round, shape.bounds)
    return Window(left, top, max(right - left, 1), max(bottom - top, 1))
