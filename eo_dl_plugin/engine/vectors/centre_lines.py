"""Connected centre lines of road-like regions."""

from __future__ import annotations

from collections import defaultdict

import cv2
import numpy as np
import shapely
from rasterio.windows import Window
from skimage.morphology import skeletonize

from ..classical.codes import Codes, Reader, with_margin
from ..classical.filters import classes_in
from ..imagery.ground import Ground
from ..job import Job
from .legend import Legend
from .measures import LocalFrames
from .writer import VectorWriter

#: Pixels of context around a block. Lines join across blocks in regions up to this wide.
_MARGIN = 192
#: A dead end shorter than this many half-widths of the road that it leaves is a bump in its edge.
_SPUR = 2.5
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))


def write_centre_lines(
    job: Job, codes: Codes, read: Reader, destination: str, simplify: float
) -> None:
    """Write lines that end at junctions, where they share their end points exactly."""
    # Until they are written, lines are in pixels, with the region's half-width as their height.
    pieces: dict[int, list[np.ndarray]] = defaultdict(list)
    for window in codes.windows("Finding centre lines"):
        outer, core = with_margin(codes.grid, window, _MARGIN)
        values = read(outer)
        for code in classes_in(values[core]).tolist():
            pieces[code].append(_skeleton_lines(values == code, outer, window))
    fields = {"class": object, "class_id": np.int32, "length_m": float, "width_m": float}
    ground, legend, pixel = Ground(codes.grid.crs), Legend(codes), codes.pixel_area**0.5
    with VectorWriter(job, destination, codes.grid.crs, "LineString", fields, legend.style) as out:
        for code, parts in pieces.items():
            lines = _without_spurs(_merged(np.concatenate(parts)))
            points, owners = shapely.get_coordinates(lines, include_z=True, return_index=True)
            widths = (2 * np.bincount(owners, points[:, 2]) / np.bincount(owners) - 1) * pixel
            lines = shapely.simplify(shapely.force_2d(lines), max(simplify / pixel, 1.5))
            lines = codes.grid.to_map(lines)
            lengths = shapely.length(LocalFrames(lines, ground).to_metres(lines))
            measured = {"length_m": lengths, "width_m": widths}
            out.write(lines, legend.fields(np.full(len(lines), code)) | measured)
    job.log(f"{out.count:,} centre lines.")


def _skeleton_lines(mask: np.ndarray, outer: Window, window: Window) -> np.ndarray:
    """The links that start in ``window``, between skeleton pixels of a mask covering ``outer``."""
    # Carried on outwards, a road runs to the raster's edge instead of forking short of it.
    pad = 32
    wider = np.pad(mask, pad, "edge")
    skeleton = np.pad(skeletonize(wider)[pad:-pad, pad:-pad], 1)
    radius = cv2.distanceTransform(wider.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    radius = np.minimum(radius[pad:, pad:], _MARGIN)
    top, left = window.row_off - outer.row_off, window.col_off - outer.col_off
    inner = skeleton[1 + top : 1 + top + window.height, 1 + left : 1 + left + window.width]
    rows, cols = np.nonzero(inner) + np.array([[top], [left]])
    crowded = cv2.boxFilter(skeleton.view(np.uint8), -1, (3, 3), normalize=False)[1:, 1:] > 3
    links, forking = [], []
    for down, across in _NEIGHBOURS:
        linked = skeleton[rows + 1 + down, cols + 1 + across]
        if down and across:  # A diagonal beside a corner would close a tiny triangle.
            linked &= ~skeleton[rows + 2, cols + 1] & ~skeleton[rows + 1, cols + 1 + across]
        row, col = rows[linked, None] + [0, down], cols[linked, None] + [0, across]
        place = [col + outer.col_off + 0.5, row + outer.row_off + 0.5, radius[row, col]]
        links.append(np.stack(place, axis=-1))
        forking.append(crowded[row, col].any(1))
    lines, at_fork = shapely.linestrings(np.concatenate(links)), np.concatenate(forking)
    # One branch of a fork may belong to another block, so forks are merged only at the end.
    return np.concatenate([_merged(lines[~at_fork]), lines[at_fork]])


def _merged(lines: np.ndarray) -> np.ndarray:
    if not len(lines):
        return lines
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines)))


def _without_spurs(lines: np.ndarray) -> np.ndarray:
    for _ in range(3):  # Removing a fork's prongs can leave its stem as a spur.
        ends = shapely.get_coordinates(shapely.get_point(lines[:, None], [0, -1]), include_z=True)
        _, nodes, degrees = np.unique(
            ends[:, 0] + 1j * ends[:, 1], return_inverse=True, return_counts=True
        )
        dead_end = (degrees[nodes] == 1).reshape(-1, 2).any(1)
        limit = _SPUR * ends[:, 2].reshape(-1, 2).max(1)
        short = shapely.length(lines) < limit
        lines = _merged(lines[~(short & (dead_end | shapely.is_closed(lines)))])
    return lines
