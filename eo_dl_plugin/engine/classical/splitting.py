"""Splits touching objects where their region narrows, and along valleys of low confidence."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.windows import Window
from scipy import ndimage
from skimage.segmentation import watershed

from ..classes import name_key
from .codes import Codes, Reader, with_margin
from .filters import classes_in

#: A neck is cut when it is narrower than this share of the thinner part beside it.
NECK = 0.6
#: A valley is at least this far below the confidence on both sides, and at most this wide.
VALLEY_DEPTH, VALLEY_WIDTH_M = 0.05, 2.0
#: No object is narrower or longer than these. The second also sets the margin around a block.
NARROWEST_M, LONGEST_M = 3.0, 60.0
#: The area of an object over the square of its width. Above this it is a strip, such as a road.
STRIP = 8.0
#: A class whose name's last word is one of these covers ground, and has no objects to tell apart.
_COVER = (
    "road",
    "street",
    "highway",
    "railway",
    "river",
    "water",
    "land",
    "soil",
    "sand",
    "grass",
    "vegetation",
    "forest",
)


@dataclass
class Splitter:
    """Numbers each object by a pixel of its own, so that neighbouring blocks agree on it."""

    codes: Codes
    read: Reader
    confidence: Reader | None
    fewest_pixels: int

    def __post_init__(self) -> None:
        pixel = self.codes.pixel_area**0.5 if self.codes.grid.crs else 0.2
        self._longest = int(np.clip(LONGEST_M / pixel, 64, 448))
        self._radius = float(np.clip(NARROWEST_M / pixel / 2, 1.5, 20))
        valley = int(np.clip(VALLEY_WIDTH_M / pixel / 2, 1, 20))
        self._valley = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * valley + 1,) * 2)

    def __call__(self, window: Window) -> np.ndarray:
        """The window's codes, with the object's number above their 32 bits."""
        outer, core = with_margin(self.codes.grid, window, self._longest + 64)
        codes = self.read(outer)
        numbers = np.zeros(codes.shape, np.int32)
        present = [code for code in classes_in(codes[core]).tolist() if self._has_objects(code)]
        sure = np.nan_to_num(self.confidence(outer)) if self.confidence and present else None
        for code in present:
            mask = codes == code
            regions = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1]
            height = self._height(mask, sure)
            boxes = ndimage.find_objects(regions)
            for label in classes_in(regions[core]):
                box = boxes[label - 1]
                place = box[0].start + outer.row_off, box[1].start + outer.col_off
                if regions[box].size > 8 * self._radius**2:
                    numbers[box] += self._objects(regions[box] == label, height[box], place)
        return codes[core] | numbers[core].astype(np.int64) << 32

    def _has_objects(self, code: int) -> bool:
        name = name_key(self.codes.raster.describe(code - self.codes.shift).name)
        return name.rpartition(" ")[2].removesuffix("s") not in _COVER

    def _height(self, mask: np.ndarray, confidence: np.ndarray | None) -> np.ndarray:
        """The distance to the outline or a valley. In a valley, minus its depth."""
        depth: np.ndarray = np.zeros(mask.shape, np.float32)
        if confidence is not None:
            own = np.where(mask, confidence, 0).astype(np.float32)
            depth = cv2.morphologyEx(own, cv2.MORPH_BLACKHAT, self._valley)
        solid = (mask & (depth < VALLEY_DEPTH)).view(np.uint8)
        distance = cv2.distanceTransform(solid, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return np.where(solid, np.minimum(distance, self._longest / 2), -depth)

    def _objects(
        self, region: np.ndarray, height: np.ndarray, place: tuple[int, int]
    ) -> np.ndarray:
        """Numbers for one region's objects, with 0 for what stays together as the rest."""
        height = np.where(region, height, np.float32(-2))
        summits = (height >= self._radius) & (height == cv2.dilate(height, np.ones((3, 3))))
        count, markers = cv2.connectedComponents(summits.view(np.uint8), connectivity=4)
        if count <= 2:
            return np.zeros(region.shape, np.int32)
        basins = watershed(-height, markers, mask=region)
        peaks = np.zeros(count)
        peaks[markers[summits]] = height[summits]
        pieces = self._merge(basins, height, peaks)[basins]
        areas = np.bincount(pieces.ravel(), minlength=count)
        numbers = np.zeros(count, np.int32)
        for piece, box in enumerate(ndimage.find_objects(pieces), 1):
            compact = areas[piece] <= STRIP * (2 * peaks[piece]) ** 2
            if box and compact and max(pieces[box].shape) <= self._longest:
                row, col = np.unravel_index(
                    np.argmax(np.where(pieces[box] == piece, height[box], -2)), pieces[box].shape
                )
                row, col = place[0] + box[0].start + row, place[1] + box[1].start + col
                numbers[piece] = 1 + (row % 4096) * 4096 + col % 4096
        return numbers[pieces]

    def _merge(self, basins: np.ndarray, height: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """For each basin, the highest one that it joins over a pass that is no neck."""
        parent, tops = list(range(len(peaks))), peaks.tolist()
        areas = np.bincount(basins.ravel(), minlength=len(peaks)).tolist()

        def root(basin: int) -> int:
            while parent[basin] != basin:
                parent[basin] = parent[parent[basin]]
                basin = parent[basin]
            return basin

        passes = _passes(basins, height)
        for fewest in (0, self.fewest_pixels):
            for first, second, level in passes:
                low, high = sorted((root(first), root(second)), key=tops.__getitem__)
                small = min(areas[low], areas[high]) < fewest
                if low != high and (small or level > NECK * tops[low]):
                    parent[low] = high
                    areas[high] += areas[low]
        return np.array([root(basin) for basin in range(len(peaks))])


def _passes(basins: np.ndarray, height: np.ndarray) -> list[tuple[int, int, float]]:
    """Each pair of touching basins and the highest point between them, highest first."""
    found = []
    for one, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        border = (basins[one] != basins[other]) & (basins[one] > 0) & (basins[other] > 0)
        pair = np.sort([basins[one][border], basins[other][border]], axis=0)
        found.append(np.vstack([pair, np.minimum(height[one][border], height[other][border])]))
    first, second, level = np.hstack(found)
    order = np.argsort(-level, kind="stable")
    order = order[np.sort(np.unique((first * 2**24 + second)[order], return_index=True)[1])]
    pairs = first[order].astype(int).tolist(), second[order].astype(int).tolist()
    return list(zip(*pairs, level[order].tolist(), strict=True))
