"""Rasters and polygons as blocks of legend codes on one grid, and tallies of those blocks."""

from __future__ import annotations

import math
from typing import Any, Protocol

import cv2
import numpy as np
import shapely
from rasterio.warp import reproject as warp
from rasterio.windows import Window

from ..imagery.class_raster import ClassRaster, distinct
from ..imagery.grid import Grid, grown, overlap, slices, window_box
from ..imagery.ground import Ground, reproject
from ..imagery.painting import paint
from ..job import Job
from .features import same_crs
from .legend import MAX_CODES, Label, Legend

BLOCK = 1024
_MOST_PIXELS_READ = 1 << 23
#: Pixel areas that differ by less than this share within a block are taken as equal.
_EVEN = 1e-4


class Codes(Protocol):
    def read(self, window: Window) -> np.ndarray:
        """Codes, with 0 where there is no class."""


class RasterCodes:
    """One side of a legend on ``grid``, by nearest pixel. That is the raster's own by default."""

    def __init__(
        self, raster: ClassRaster, legend: Legend, side: int, job: Job, grid: Grid | None = None
    ) -> None:
        self._raster, self._legend, self._side = raster, legend, side
        own = raster.grid
        self._grid = grid = grid or own
        self._table = np.zeros(256, np.uint8)
        self._one_crs = not (own.crs and grid.crs) or same_crs(own.crs, grid.crs)
        self._shift = _whole_shift(grid, own) if self._one_crs else None
        # Once glibc has freed a large buffer it keeps the memory of smaller ones for reuse.
        # Otherwise half of the time goes on fresh pages for each block's temporary arrays.
        np.empty(30 << 20, np.uint8)
        # Two rasters share GDAL's cache, so each gets half of it.
        raster.file.prepare(job, 2 * BLOCK, own.width * own.height * 2)

    def read(self, window: Window) -> np.ndarray:
        codes = np.zeros((window.height, window.width), np.uint8)
        if self._shift is None:
            self._resample(window, codes)
            return codes
        col, row, width, height = window.flatten()
        source = Window(col + self._shift[0], row + self._shift[1], width, height)
        if inside := overlap(source, self._raster.grid.window):
            codes[slices(inside, source)] = self._encode(inside)
        return codes

    def _resample(self, window: Window, codes: np.ndarray) -> None:
        own = self._raster.grid
        source = self._source_window(window)
        if source is None:
            return
        if source.width * source.height > _MOST_PIXELS_READ and codes.size > 1:
            for part in _halves(window):
                self._resample(part, codes[slices(part, window)])
            return
        warped = np.zeros(codes.shape, np.uint8)
        # The warper wants a CRS even to resample within one.
        source_crs, crs = ("EPSG:3857",) * 2 if self._one_crs else (own.crs, self._grid.crs)
        warp(
            self._encode(source),
            warped,
            src_transform=own.part(source).transform,
            src_crs=source_crs,
            dst_transform=self._grid.part(window).transform,
            dst_crs=crs,
        )
        codes[:] = warped

    def _source_window(self, window: Window) -> Window | None:
        own = self._raster.grid
        outline = shapely.segmentize(window_box(window), (window.width + window.height) / 32)
        moved = reproject(self._grid.to_map(outline), self._grid.crs, own.crs)
        points = shapely.get_coordinates(moved)
        points = points[np.isfinite(points).all(1)]
        if not len(points):
            return None
        left, top, right, bottom = map(
            math.floor, own.to_pixels(shapely.multipoints(points)).bounds
        )
        return overlap(grown(Window(left, top, right - left, bottom - top), 2), own.window)

    def _encode(self, window: Window) -> np.ndarray:
        ids, valid = self._raster.read(window)
        if ids.dtype != np.uint8:
            return self._encode_runs(ids, valid)
        codes = cv2.LUT(ids, self._table) * valid.view(np.uint8)
        if np.count_nonzero(codes) < np.count_nonzero(valid):
            for value in distinct(ids, valid & (codes == 0)).tolist():
                self._table[value] = self._code(value)
            codes = cv2.LUT(ids, self._table) * valid.view(np.uint8)
        return codes

    def _encode_runs(self, ids: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Wide values have no table, but neighbours mostly share theirs."""
        values, real = ids.ravel(), valid.ravel()
        starts = np.flatnonzero(np.r_[True, (values[1:] != values[:-1]) | (real[1:] != real[:-1])])
        firsts, real = values[starts], real[starts]
        found = np.unique(firsts[real])
        table = np.array([*map(self._code, found.tolist()), 0], np.uint8)
        codes = table[np.searchsorted(found, firsts)] * real
        return np.repeat(codes, np.diff(starts, append=values.size)).reshape(ids.shape)

    def _code(self, value: int) -> int:
        return self._legend.code(self._side, Label(value, self._raster.names.get(value)))


class PolygonCodes:
    """The value of the polygon that holds each pixel's centre. The smaller of two lies on top."""

    def __init__(self, geometry: np.ndarray, values: np.ndarray, grid: Grid, fill: int = 0) -> None:
        order = np.argsort(-shapely.area(geometry), kind="stable")
        self._shapes, self._values = grid.to_pixels(geometry[order]), values[order]
        self._tree = shapely.STRtree(self._shapes)
        self._fill = fill
        self._dtype = np.uint8 if values.max(initial=0) <= MAX_CODES else np.int32

    def touches(self, window: Window) -> bool:
        return bool(len(self._tree.query(window_box(window))))

    def read(self, window: Window) -> np.ndarray:
        near = np.sort(self._tree.query(window_box(window)))
        return paint(self._shapes[near], self._values[near], window, self._fill, self._dtype)


def values_at(source: Codes, grid: Grid, points: np.ndarray) -> np.ndarray:
    """The code under each point, and 0 off the grid."""
    places = np.floor(shapely.bounds(grid.to_pixels(points))[:, :2])
    on_grid = np.flatnonzero(((places >= 0) & (places < (grid.width, grid.height))).all(1))
    cols, rows = places[on_grid].astype(int).T
    tiles = rows // 256 * grid.width + cols // 256
    order = np.argsort(tiles)
    codes = np.zeros(len(points), int)
    for group in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(order) else ():
        col, row = cols[group] - cols[group].min(), rows[group] - rows[group].min()
        window = Window(
            *map(int, (cols[group].min(), rows[group].min(), col.max() + 1, row.max() + 1))
        )
        codes[on_grid[group]] = source.read(window)[row, col]
    return codes


def cross_count(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How many pixels of a block have each pair of codes, as a 256 x 256 table."""
    return cv2.calcHist([first, second], [0, 1], None, [256, 256], [0, 256, 0, 256]).astype(int)


def pixel_areas(grid: Grid, ground: Ground, window: Window) -> Any:
    """Square metres: one number, or one for each pixel where the scale varies, as in degrees."""
    cols, rows = (np.linspace(0, size - 1, 17) for size in (window.width, window.height))
    x, y = np.meshgrid(cols + 0.5, rows + 0.5)
    points = shapely.get_coordinates(grid.part(window).to_map(shapely.points(x, y)))
    areas = np.abs(np.linalg.det(ground.axes(points)) * grid.transform.determinant).reshape(17, 17)
    if np.ptp(areas) < _EVEN * areas.max():
        return float(areas.mean())
    down, across = (
        np.array([np.interp(np.arange(size), knots, unit) for unit in np.eye(17)])
        for size, knots in ((window.height, rows), (window.width, cols))
    )
    return down.T @ areas @ across


def tally(keys: np.ndarray, areas: Any, size: int) -> np.ndarray:
    """For each key below ``size``, the pixels that have it and their area, as 2 x size."""
    pixels = np.bincount(keys.ravel(), minlength=size)
    even = np.ndim(areas) == 0
    return np.stack(
        [pixels, pixels * areas if even else np.bincount(keys.ravel(), areas.ravel(), size)]
    )


def _whole_shift(grid: Grid, own: Grid) -> tuple[int, int] | None:
    """The columns and rows from one grid to another, if they have the same pixels."""
    corners = np.array([[0, grid.width, 0], [0, 0, grid.height]])
    shifts = np.array((~own.transform @ grid.transform) @ tuple(corners)) - corners
    whole = np.rint(shifts[:, :1])
    return (int(whole[0, 0]), int(whole[1, 0])) if np.abs(shifts - whole).max() < 0.01 else None


def _halves(window: Window) -> tuple[Window, Window]:
    col, row, width, height = window.flatten()
    if width > height:
        half = width // 2
        return Window(col, row, half, height), Window(col + half, row, width - half, height)
    half = height // 2
    return Window(col, row, width, half), Window(col, row + half, width, height - half)
