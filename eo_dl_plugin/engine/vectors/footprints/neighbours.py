"""Keeps squared footprints out of their neighbours."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import shapely
from shapely import affinity

from ..measures import LocalFrames
from .squaring import is_close

#: Footprints that shared more than this part of the smaller one were meant to overlap.
_MEANT = 0.1
#: A larger polygon is taken for the ground between buildings.
_GROUND_M2 = 50_000
#: Metres that a cut keeps clear of a neighbour, so that rounding leaves no overlap.
_CLEARANCE = 1e-4


def keep_apart(
    fits: np.ndarray,
    originals: np.ndarray,
    classes: np.ndarray,
    frames: LocalFrames,
    tolerance: float,
) -> np.ndarray:
    """The fits, in map units, each cut back from larger ones and from footprints with no fit.

    Only footprints of one class make way for each other, and none for the ground around it.
    One that would then stray too far from its original becomes ``None``.
    """
    fits, areas = fits.copy(), np.nan_to_num(shapely.area(originals))
    shapes = np.where(shapely.is_missing(fits), originals, fits)
    # These hold whatever a footprint becomes: its fit, a part of that, or its original.
    reaches = shapely.envelope(shapely.geometrycollections(np.c_[shapes, originals]))
    reaches[areas * frames.area_scale > _GROUND_M2] = None
    tree = shapely.STRtree(reaches)
    crowded = np.bincount(tree.query(reaches)[0], minlength=len(fits)) > 1
    order = np.argsort(areas, kind="stable")
    waiting = order[crowded[order]].tolist()
    settled = shapely.is_missing(fits)
    while waiting:
        row = waiting.pop()
        if fits[row] is None:
            continue
        settled[row] = True
        near = tree.query(reaches[row])
        near = near[settled[near] & (near != row) & (classes[near] == classes[row])]
        hit = near[shapely.relate_pattern(shapes[row], shapes[near], "2********")]
        shared = shapely.area(shapely.intersection(originals[row], originals[hit]))
        hit = hit[shared <= _MEANT * np.minimum(areas[row], areas[hit])]
        if not len(hit):
            continue
        local = np.r_[shapes[[row]], originals[[row]], shapes[hit]]
        fit, original, *others = frames.to_metres(local, np.full(len(local), row))
        cuts = _cut_back(fit, shapely.make_valid(others), tolerance)
        cut = next((cut for cut in cuts if is_close(cut, original, tolerance)), None)
        cut = frames.to_map(np.array([cut], object), [row])[0]
        if shapely.is_valid(cut):
            fits[row] = shapes[row] = cut
        else:
            fits[row], shapes[row] = None, originals[row]
            waiting += near.tolist()  # They must now give way to the original.
    return fits


def _cut_back(fit: shapely.Geometry, others: np.ndarray, tolerance: float) -> Iterator:
    """The fit less rectangles, in its own direction, around the overlaps. The plainest first."""
    first, second = shapely.get_coordinates(fit)[:2].view(complex)[:, 0]
    angle = np.degrees(np.angle(second - first))
    upright = shapely.set_precision(affinity.rotate(fit, -angle, (0, 0)), _CLEARANCE / 100)
    turned = shapely.make_valid([affinity.rotate(other, -angle, (0, 0)) for other in others])
    overlaps = shapely.intersection(turned, upright, grid_size=_CLEARANCE / 100)
    corners = shapely.get_coordinates(upright)
    for pieces in (overlaps, shapely.get_parts(overlaps)):
        for reach in (2 * tolerance, tolerance / 4):
            boxes = [_box(piece, corners, reach) for piece in pieces if not piece.is_empty]
            parts = shapely.get_parts(upright - shapely.union_all(boxes))
            largest = max(parts, key=shapely.area, default=None)
            if largest:
                yield affinity.rotate(largest.simplify(_CLEARANCE / 10), angle, (0, 0))


def _box(overlap: shapely.Geometry, corners: np.ndarray, reach: float) -> shapely.Polygon:
    """Lengthened to the corners within ``reach``, so that a whole wall moves and leaves no stub."""
    low, high = np.reshape(overlap.bounds, (2, 2))
    along = int(np.argmax(high - low))
    places = corners[:, along]
    places = places[(places > low[along] - reach) & (places < high[along] + reach)]
    low[along], high[along] = places.min(initial=low[along]), places.max(initial=high[along])
    return shapely.box(*(low - _CLEARANCE), *(high + _CLEARANCE))
