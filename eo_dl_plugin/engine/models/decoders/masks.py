"""Instance masks as outlines. Only the pixels in an object's box are ever computed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .layout import Size

if TYPE_CHECKING:
    from shapely import Geometry

Outline = Callable[[int], "Geometry"]


def prototype_outlines(
    boxes: np.ndarray, coefficients: np.ndarray, prototypes: np.ndarray, size: Size
) -> Outline:
    """YOLO's masks: a weighted sum of coarse maps of the window, above 0 and inside the box."""

    def outline(row: int) -> Geometry:
        def logits(rows: slice, columns: slice) -> np.ndarray:
            return np.tensordot(coefficients[row], prototypes[:, rows, columns], 1)

        within = np.ceil(_corners(boxes[row]))  # as Ultralytics crops
        return _trace(logits, prototypes.shape[1:], _whole(size), within, size, 0)

    return outline


def window_outlines(masks: np.ndarray, rows: np.ndarray, size: Size, cut: float) -> Outline:
    """Masks that each cover the window, at any resolution."""

    def outline(row: int) -> Geometry:
        mask = masks[rows[row]]
        inside = mask > cut
        ys, xs = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
        used = np.array([xs[0] - 1, ys[0] - 1, xs[-1] + 2, ys[-1] + 2] if len(xs) else [0] * 4)
        within = used * np.tile(np.divide(size, mask.shape)[::-1], 2)
        return _trace(lambda *part: mask[part], mask.shape, _whole(size), within, size, cut)

    return outline


def mask_outlines(boxes: np.ndarray, masks: np.ndarray, rows: np.ndarray, size: Size) -> Outline:
    """Maps of probabilities that have the window's size, or are small and cover their box."""
    if masks.shape[1:] == tuple(size):
        return window_outlines(masks, rows, size, 0.5)

    def outline(row: int) -> Geometry:
        mask, box = masks[rows[row]], _corners(boxes[row])
        return _trace(lambda *part: mask[part], mask.shape, box, box, size, 0.5)

    return outline


def _whole(size: Size) -> np.ndarray:
    return np.array([0, 0, size[1], size[0]])


def _corners(box: np.ndarray) -> np.ndarray:
    return np.concatenate([box[:2] - box[2:4] / 2, box[:2] + box[2:4] / 2])


def _trace(
    read: Callable[[slice, slice], np.ndarray],
    shape: tuple[int, ...],
    covers: np.ndarray,
    within: np.ndarray,
    size: Size,
    cut: float,
) -> Geometry:
    """Outline the pixels in ``within`` where a map that spans ``covers`` is above the cut."""
    import shapely
    from rasterio import Affine, features

    left, top, right, bottom = np.clip(np.round(within), 0, _whole(size)[[2, 3, 2, 3]]).astype(int)
    if right <= left or bottom <= top:
        return shapely.Polygon()
    rows, down = _bilinear(top, bottom, covers[1], covers[3], shape[0])
    columns, across = _bilinear(left, right, covers[0], covers[2], shape[1])
    mask = (cut < across(down(read(rows, columns)).T).T).astype(np.uint8, order="C")
    traced = features.shapes(mask, mask, transform=Affine.translation(left, top))
    parts = [
        shapely.Polygon(rings[0], rings[1:]) for rings in (s["coordinates"] for s, _ in traced)
    ]
    outline = parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)
    return outline if outline.is_valid else shapely.make_valid(outline, method="structure")


def _bilinear(
    start: int, stop: int, low: float, high: float, count: int
) -> tuple[slice, Callable[[np.ndarray], np.ndarray]]:
    """The cells, of ``count`` from ``low`` to ``high``, that pixels need, and how to mix them."""
    places = (np.arange(start, stop) + 0.5 - low) * count / (high - low) - 0.5
    places = places.clip(0, count - 1)
    before = places.astype(int)
    after = np.minimum(before + 1, count - 1)
    share, first = (places - before).astype(np.float32)[:, None], before[0]
    return (
        slice(first, after[-1] + 1),
        lambda cells: cells[before - first] * (1 - share) + cells[after - first] * share,
    )
