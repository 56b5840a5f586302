"""What lies in each zone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ..imagery.grid import Grid
from ..imagery.ground import Ground
from ..job import Job
from ..vectors.measures import LocalFrames, ground_areas
from .codes import BLOCK, Codes, PolygonCodes, pixel_areas, tally
from .features import best_of_each, centres
from .pieces import pieces, shared_areas


@dataclass
class Tally:
    """One item for each zone and code that meet. Code 0 is nodata."""

    zone: np.ndarray
    code: np.ndarray
    count: np.ndarray
    area: np.ndarray

    def table(self, values: np.ndarray, zones: int, codes: int) -> np.ndarray:
        """``count`` or ``area`` as zones x codes."""
        cells = np.bincount(self.zone * codes + self.code, values, zones * codes)
        return cells.reshape(zones, codes)


def tally_pixels(source: Codes, grid: Grid, zones: np.ndarray, job: Job) -> Tally:
    """A pixel lies in the zones that hold its centre. ``zones`` are in the grid's CRS."""
    ground = Ground(grid.crs)
    sheets = [PolygonCodes(zones[rows], rows + 1, grid) for rows in _sheets(zones)]
    found = [(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))]
    for window in job.track("Adding up", grid.blocks(BLOCK), grid.block_count(BLOCK)):
        near = [sheet for sheet in sheets if sheet.touches(window)]
        if not near:
            continue
        codes, areas = source.read(window), pixel_areas(grid, ground, window)
        width = int(codes.max()) + 1
        for sheet in near:
            numbers = sheet.read(window)
            present = np.bincount(numbers.ravel()) > 0
            keys = ((np.cumsum(present) - 1) * width)[numbers] + codes
            pixels, area = tally(keys, areas, int(present.sum()) * width)
            cells = np.flatnonzero(pixels)
            zone = np.flatnonzero(present)[cells // width] - 1
            zone, cells = zone[zone >= 0], cells[zone >= 0]
            found.append((zone, cells % width, pixels[cells], area[cells]))
    return Tally(*map(np.concatenate, zip(*found, strict=True)))


def tally_objects(
    geometry: np.ndarray, codes: np.ndarray, zones: np.ndarray, ground: Ground
) -> tuple[Tally, int]:
    """An object counts where its centre lies, and its area is cut at the zones' borders.

    Also gives the number of objects that count in any zone.
    """
    zone, counted = zones_of(centres(geometry), zones)
    solid = np.flatnonzero(shapely.area(geometry) > 0)
    parts, owner = pieces(geometry[solid])
    cells, cell_zone = pieces(zones)
    shapely.prepare(cells)
    cell, part = shapely.STRtree(parts).query(cells, "intersects")
    parts, cells, cut, cut_zone = parts[part], cells[cell], solid[owner[part]], cell_zone[cell]
    crossing = ~shapely.contains_properly(cells, parts)
    parts[crossing] = shapely.intersection(parts[crossing], cells[crossing])
    area = ground_areas(parts, ground, LocalFrames(parts, ground))
    tally = Tally(
        np.r_[zone, cut_zone],
        codes[np.r_[counted, cut]],
        np.r_[np.ones(len(zone)), np.zeros(len(cut))],
        np.r_[np.zeros(len(zone)), area],
    )
    return tally, len(np.unique(counted))


def zones_of(points: np.ndarray, zones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a zone and a point in it. A point on the border of two zones is in one of them."""
    shapely.prepare(zones)
    zone, point = shapely.STRtree(points).query(zones, "intersects")
    places = shapely.get_coordinates(points[point])
    # A step of a few rounding errors, in a direction that no border is likely to have.
    step = np.abs(places).max(initial=1) * 1e-13
    keep = shapely.contains_xy(zones[zone], *(places + step * np.array([1, -0.618])).T)
    outer = np.flatnonzero(~np.isin(point, point[keep]))
    keep[outer[best_of_each(point[outer], -zone[outer])]] = True
    return zone[keep], point[keep]


def _sheets(zones: np.ndarray) -> list[np.ndarray]:
    """The zones' indices, in groups whose members do not overlap."""
    sheet = np.zeros(len(zones), int)
    i, j, _ = shared_areas(zones)
    order = np.argsort(j)
    later, starts = np.unique(j[order], return_index=True)
    for zone, earlier in zip(later, np.split(i[order], starts[1:]), strict=False):
        taken = set(sheet[earlier].tolist())
        sheet[zone] = min(set(range(len(taken) + 1)) - taken)
    return [np.flatnonzero(sheet == number) for number in np.unique(sheet)]
