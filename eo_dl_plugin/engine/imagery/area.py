"""The part of a grid that ``AREA`` and ``EXTENT`` ask for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyproj
import shapely
from affine import Affine
from rasterio.windows import Window

from ...tools import Extent, InputError
from .grid import Grid, apply_affine, grown, parse_crs, window_box
from .ground import reproject
from .painting import burn


class Area:
    """``shape`` is in pixels, and ``window`` holds the pixels whose centres may lie in it."""

    def __init__(self, grid: Grid, polygons: str | None = None, extent: Any = None) -> None:
        self.shape = window_box(grid.window)
        self.limited = bool(polygons or extent)
        if polygons:
            self._limit("AREA", grid, *_read_polygons(polygons))
        if isinstance(extent, Extent):
            box = shapely.box(extent.xmin, extent.ymin, extent.xmax, extent.ymax)
            self._limit("EXTENT", grid, np.array([box]), parse_crs(extent.crs))
        shapely.prepare(self.shape)
        self.window = _centres_within(self.shape)

    def _limit(self, name: str, grid: Grid, shapes: np.ndarray, crs: Any) -> None:
        if crs and grid.crs:
            shapes = _near_grid(shapes, crs, grid)
        shapes = shapely.make_valid(
            grid.to_pixels(shapes), method="structure", keep_collapsed=False
        )
        self.shape = shapely.intersection(self.shape, shapely.union_all(shapes))
        if not self.shape.area or 0 in _centres_within(self.shape).flatten()[2:]:
            raise InputError(
                f"{name} does not overlap the image. Check that it lies on the image, and that "
                "both have the right CRS."
            )

    def mask(self, window: Window) -> np.ndarray:
        """Which of a window's pixels have their centre inside."""
        part = self.part(window)
        return np.ones((window.height, window.width), bool) if part is None else burn(part, window)

    def part(self, window: Window) -> Any:
        """What lies on and just around a window, or ``None`` if that covers it."""
        if not self.limited or self.shape.covers(window_box(window)):
            return None
        return shapely.clip_by_rect(self.shape, *window_box(grown(window, 2)).bounds)


def _read_polygons(source: str) -> tuple[np.ndarray, Any]:
    from ..vectors.layer import read_layer, valid_polygons

    layer = read_layer(source, columns=[])
    shapes = valid_polygons(layer.geometry)
    shapes = shapes[shapely.area(shapes) > 0]
    if not len(shapes):
        raise InputError("AREA holds no polygons. Give a polygon layer, or leave it out.")
    return shapes, layer.crs


def _near_grid(shapes: np.ndarray, crs: Any, grid: Grid) -> np.ndarray:
    """Reproject only what lies near the grid, as far ground may have no place in its CRS."""
    footprint = grid.footprint
    west, _, east, _ = footprint.bounds
    in_degrees = grid.past_180 and pyproj.CRS(crs).is_geographic
    if in_degrees:  # What a layer has at -179 lies at 181 on this grid.
        turns = (Affine.translation(shift, 0) for shift in (-360, 0, 360))
        shapes = np.concatenate([apply_affine(turn, shapes) for turn in turns])
    near = reproject(shapely.segmentize(footprint, footprint.length / 64), grid.crs, crs)
    if np.isfinite(near.bounds).all():
        shapes = shapely.intersection(shapes, near.envelope.buffer(near.length / 100).envelope)
        shapes = shapely.segmentize(shapes[shapely.area(shapes) > 0], near.length / 256)
    shapes = reproject(shapes, crs, grid.crs)
    shapes = shapes[np.isfinite(shapely.bounds(shapes)).all(1)]
    if grid.past_180 and (east - west < 180 or not in_degrees):
        middle = (west + east) / 2
        shapes = shapely.transform(
            shapes, lambda x, y: (x - 360 * np.rint((x - middle) / 360), y), interleaved=False
        )
    return shapes


def _centres_within(shape: Any) -> Window:
    left, top, right, bottom = (math.floor(edge + 0.5) for edge in shape.bounds)
    return Window(left, top, right - left, bottom - top)
