"""The refine tool: one method over a class map, in blocks whose margins hide the seams."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from ...tools import InputError, Refine
from ..imagery.class_raster import open_classes
from ..imagery.raster_writer import RasterWriter
from ..job import Job
from . import filters, guided
from .codes import Codes, with_margin
from .guides import confidence_reader, image_reader
from .sieve import sieve

BLOCK = 1024
#: In pixels, chosen on the tuning images of benchmarks/cleanup_accuracy.py.
DEFAULT_RADII = {"majority": 3, "morphology": 1, "open": 1, "close": 1, "superpixels": 2, "crf": 8}
DEFAULT_SIEVE = 100
LARGEST_RADIUS = 32
_MOST_CRF_CLASSES = 64
_GUIDED = ("superpixels", "crf")


class _Method(NamedTuple):
    #: How far from a pixel anything can lie that changes its class.
    margin: int
    apply: Callable[[np.ndarray, Window], np.ndarray]


def refine(tool: Refine, job: Job) -> dict[str, float]:
    name = _method_name(tool)
    unused = {
        "RADIUS": tool.radius and name == "sieve",
        "MIN_AREA": tool.min_area and name != "sieve",
        "IMAGE": tool.image and name not in _GUIDED,
        "CONFIDENCE": tool.confidence and name not in _GUIDED,
    }
    for parameter in filter(unused.get, unused):
        job.warn(f"{parameter} has no effect on {name}. Choose another METHOD to use it.")
    raster = open_classes(tool.input, job)
    codes = Codes(raster, job, BLOCK)
    if name == "sieve":
        sieve(codes, DEFAULT_SIEVE * codes.pixel_area if tool.min_area is None else tool.min_area)
        method = _Method(0, lambda values, _: values)
    else:
        radii = _radii(tool, name, codes, job)
        method = (
            _guided(tool, name, codes, radii, job)
            if name in _GUIDED
            else _plain(name, codes, radii, job)
        )
    if (widest := max((abs(item.id) for item in raster.classes), default=0)) >= 2**31 - 1:
        raise InputError(
            f"{raster.name} holds {widest}, too large for a class number. If it marks missing "
            "data, set it as nodata."
        )
    changed = mapped = 0
    tags = raster.file.dataset.tags() | {"REFINED_BY": name}
    with RasterWriter.of_classes(job, tool.output, codes.grid, raster.classes, tags) as writer:
        for window in codes.windows("Refining"):
            outer, core = with_margin(codes.grid, window, method.margin)
            values = codes.read(outer)
            values = (method.apply(values, outer) if values[core].any() else values)[core]
            ids = values.astype(np.int32) - codes.shift
            before, valid = raster.read(window)
            _check_listed(ids[valid], writer, raster.name)
            writer.write(window, ids, valid)
            changed += int(np.count_nonzero((ids != before) & valid))
            mapped += int(np.count_nonzero(valid))
    job.log(f"{name} changed {changed:,} of {mapped:,} pixels.")
    return {"CHANGED": changed / max(mapped, 1)}


def _method_name(tool: Refine) -> str:
    name = tool.method
    if name == "auto":
        name = "sieve" if tool.min_area is not None else "majority"
    if name in _GUIDED and not tool.image:
        raise InputError(f"{name} follows the image's edges. Give IMAGE, or another METHOD.")
    return name


def _check_listed(ids: np.ndarray, writer: RasterWriter, name: str) -> None:
    """The output's type was chosen from the legend, which a stray value may not fit."""
    limits = np.iinfo(writer.dtype)
    if ids.size and (ids.min() < limits.min or ids.max() >= limits.max):
        raise InputError(
            f"{name} holds values from {ids.min()} to {ids.max()}, beyond its legend. Add them to "
            "its attribute table, or set them as nodata."
        )


def _radii(tool: Refine, name: str, codes: Codes, job: Job) -> np.ndarray:
    """The radius in columns and in rows."""
    pixel = np.hypot(*codes.axes)
    radius = tool.radius or DEFAULT_RADII[name] * pixel.min()
    if radius > (LARGEST_RADIUS + 0.5) * pixel.min():
        raise InputError(
            f"RADIUS can be {LARGEST_RADIUS} pixels at most, which is "
            f"{LARGEST_RADIUS * pixel.min():.3g} m here. To remove larger patches, use sieve."
        )
    radii = np.maximum(radius / pixel, 1).round(1)
    job.log(f"{name} with a radius of {radii.max():g} pixels ({radii.max() * pixel.min():.3g} m).")
    return radii


def _plain(name: str, codes: Codes, radii: np.ndarray, job: Job) -> _Method:
    kernel = filters.disc(radii)
    reach = max(kernel.shape) // 2
    if name == "majority":
        return _Method(reach, lambda values, _: filters.majority(values, kernel))
    named = [item.id for item in codes.raster.classes if item.is_background]
    if name == "close" and not named and all(item.id for item in codes.raster.classes):
        job.warn("close fills gaps of background or class 0, and the map has neither. Try open.")
    background = np.array(named or [0]) + codes.shift

    def apply(values: np.ndarray, _: Window) -> np.ndarray:
        if name != "open":  # To close the objects is to open the background.
            values = filters.without_thin_parts(values, kernel, background)
        if name != "close":
            objects = np.setdiff1d(filters.classes_in(values), background)
            values = filters.without_thin_parts(values, kernel, objects)
        return values

    return _Method(6 * reach, apply)


def _guided(tool: Refine, name: str, codes: Codes, radii: np.ndarray, job: Job) -> _Method:
    image = image_reader(tool.image or "", codes.grid, job)
    given = confidence_reader(tool.confidence, codes.grid, job) if tool.confidence else None
    class_count = max(len(codes.raster.classes), 2)
    if name == "crf" and class_count > _MOST_CRF_CLASSES:
        raise InputError(f"crf takes up to {_MOST_CRF_CLASSES} classes. Use superpixels.")
    size = round(2 * radii.max())

    def apply(values: np.ndarray, window: Window) -> np.ndarray:
        pixels = image(window)
        sure = given(window) if given else np.full(values.shape, np.nan, np.float32)
        sure = np.nan_to_num(sure, nan=guided.ASSUMED_CONFIDENCE)
        seen = values * pixels.valid
        if name == "crf":
            refined = guided.crf(seen, pixels.data, sure, radii, class_count)
        else:
            origin = window.row_off, window.col_off
            refined = guided.superpixel_vote(seen, pixels.data, sure, size, origin)
        return np.where(pixels.valid, refined, values)

    reach = guided.CRF_ROUNDS * round(radii.max()) if name == "crf" else guided.SLIC_REACH * size
    return _Method(reach + 1, apply)
