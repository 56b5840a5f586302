"""What a VRT does not say through GDAL's reads: where its gaps are, and what it is made of."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree  # nosec B405  # parses only what GDAL itself serialised

import numpy as np
import rasterio
import shapely
from rasterio.errors import RasterioError
from rasterio.windows import Window

from .grid import window_box

_MAX_NESTING = 32
_SOURCE_BAND = re.compile(r"<SourceBand>\d+")


class VrtCoverage:
    """The rectangles that a VRT's sources fill. Between them it reads as valid black."""

    def __init__(self, boxes: np.ndarray) -> None:
        self._boxes = boxes
        self._index = shapely.STRtree(shapely.box(*boxes.T))

    @staticmethod
    def of_bands(dataset: Any) -> dict[int, VrtCoverage]:
        """For each band with gaps, if it is a VRT. Bands from the same files share one."""
        found: dict[str, VrtCoverage | None] = {}
        coverages = {}
        for band in dataset.indexes if dataset.driver == "VRT" else ():
            sources = "".join(dataset.tags(band, ns="vrt_sources").values())
            # A nested VRT's bands may differ too.
            key = sources if ".vrt<" in sources.lower() else _SOURCE_BAND.sub("", sources)
            if key not in found:
                found[key] = VrtCoverage._of(dataset, band)
            if coverage := found[key]:
                coverages[band] = coverage
        return coverages

    @staticmethod
    def _of(dataset: Any, band: int) -> VrtCoverage | None:
        boxes = _filled_boxes(dataset, band, _MAX_NESTING)
        if boxes is None:
            return None
        filled = shapely.union_all(shapely.box(*boxes.T))
        return (
            None if filled.covers(shapely.box(0, 0, *dataset.shape[::-1])) else VrtCoverage(boxes)
        )

    def mask(self, window: Window, shape: tuple[int, int]) -> np.ndarray:
        covered = np.zeros(shape, bool)
        origin = np.tile([window.col_off, window.row_off], 2)
        scale = np.tile([shape[1] / window.width, shape[0] / window.height], 2)
        near = self._boxes[self._index.query(window_box(window))]
        for left, top, right, bottom in np.rint((near - origin) * scale).clip(0).astype(int):
            covered[top:bottom, left:right] = True
        return covered


def gaps_read_as_black(dataset: Any) -> bool:
    """Whether it can have gaps that no rectangle describes, which show only as 0 in every band."""
    if dataset.driver != "VRT":
        return bool(dataset.driver == "GTI")
    sources = dataset.tags(1, ns="vrt_sources").values()
    warped = not sources and len(dataset.files) > 1
    return warped or any("<NODATA>" in text or "<UseMaskBand>true" in text for text in sources)


def _filled_boxes(dataset: Any, band: int, depth: int) -> np.ndarray | None:
    if dataset.driver != "VRT" or not depth:
        return None
    boxes = []
    for text in dataset.tags(band, ns="vrt_sources").values():
        source = ElementTree.fromstring(text)  # nosec B314
        target, origin = _rectangle(source, "DstRect"), _rectangle(source, "SrcRect")
        if target is None or origin is None:
            return None
        path, inner = source.findtext("SourceFilename", ""), None
        if path.lower().endswith(".vrt"):
            if source.find("SourceFilename[@relativeToVRT='1']") is not None:
                path = os.path.join(os.path.dirname(dataset.name), path)
            # Reading will name a missing file.
            with suppress(RasterioError), rasterio.open(path) as child:
                number = source.findtext("SourceBand", "1").removeprefix("mask,")
                inner = _filled_boxes(child, min(int(number), child.count), depth - 1)
        if inner is None:
            boxes.append(target[None])
            continue
        low, high = np.tile(origin[:2], 2), np.tile(origin[2:], 2)
        scale = np.tile(target[2:] - target[:2], 2) / (high - low)
        boxes.append((inner.clip(low, high) - low) * scale + np.tile(target[:2], 2))
    return np.concatenate(boxes) if boxes else None


def _rectangle(source: ElementTree.Element, tag: str) -> np.ndarray | None:
    element = source.find(tag)
    if element is None:
        return None
    x, y, width, height = (float(element.attrib[k]) for k in ("xOff", "yOff", "xSize", "ySize"))
    return np.array([x, y, x + width, y + height])


def source_files(dataset: Any, seen: set[str] | None = None) -> Iterator[str]:
    """Every file behind a dataset, through nested VRTs."""
    seen = {dataset.name} if seen is None else seen
    if "://" in dataset.name:
        return
    for path in dataset.files:
        yield path
        if path.lower().endswith(".vrt") and path not in seen and len(seen) < 100_000:
            seen.add(path)
            try:
                with rasterio.open(path) as nested:
                    yield from source_files(nested, seen)
            except RasterioError:
                continue  # Reading will name the missing file.
