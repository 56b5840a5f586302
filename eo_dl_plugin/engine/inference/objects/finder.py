"""Finds the objects in one window."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from ...imagery.filling import flat_gaps, resize
from ...imagery.grid import slices
from ...imagery.plan import Plan, Tile, WindowRule
from ...imagery.source import Pixels
from ...models.card import Card
from ...models.detections import Detections
from ...vectors.overlap import suppress
from ..ensemble import Member, View
from ..scene import Scene
from .crowds import without_straddlers
from .fusion import fuse
from .objects import Objects, box_polygons
from .seams import SeamMerger

USUAL_CONFIDENCE = 0.25
_USUAL_OVERLAP = 0.5
# For a model that has already chosen among its boxes, and for the boxes around masks.
_LOOSE_OVERLAP = 0.7
_LETTERBOX_GREY = 114
_SMALLEST_PART = 32


def lowest_score(confidence: float, plain: bool) -> float:
    """Of several passes, one that is half as sure can still lift the mean over the confidence."""
    return confidence if plain else confidence / 2


class Finder:
    def __init__(self, scene: Scene, confidence: float, max_overlap: float | None) -> None:
        self._scene, self._confidence, self._max_overlap = scene, confidence, max_overlap
        self._floor = lowest_score(confidence, scene.ensemble.plain)
        #: Whether the model gave all the objects it can, even on the smallest part of a window.
        self.overflowed = False

    def find(self, tile: Tile, readings: list[Pixels]) -> Objects:
        """In the pixel coordinates of the whole scene."""
        members = self._scene.ensemble.members
        passes = [
            self._in_view(members[v.member], v, readings[v.member]) for v in self._scene.views
        ]
        found = passes[0]
        if len(passes) > 1:
            found = fuse(passes)
            found = found.take(found.scores >= self._confidence)
            found = _distinct(found, self._max_overlap, _USUAL_OVERLAP)
        return found.moved(Affine.translation(tile.cols.start, tile.rows.start))

    def _in_view(self, member: Member, view: View, pixels: Pixels) -> Objects:
        data, valid = view.turn.apply(pixels.data), view.turn.apply(pixels.valid)
        (rows, cols), shape = valid.shape, view.shape(*pixels.valid.shape)
        if shape != valid.shape:
            data = resize(
                flat_gaps(Pixels(data, valid), (rows, cols), padding_color(member.network.card)),
                shape,
            )
            valid = resize(valid[None].astype(np.uint8), shape)[0] > 0
        fits = shape[0] <= member.rule.size[0] and shape[1] <= member.rule.size[1]
        seen = Pixels(data, valid)
        found = self._in_window(member, seen) if fits else self._in_parts(member, seen, member.rule)
        back = view.turn.back(cols, rows) @ Affine.scale(cols / shape[1], rows / shape[0])
        found = found if back.is_identity else found.moved(back)
        return replace(found, labels=np.argsort(member.order)[found.labels])

    def _in_window(self, member: Member, pixels: Pixels) -> Objects:
        network, size = member.network, member.rule.size_for(pixels.valid.shape)
        outputs = network.run(flat_gaps(pixels, size, padding_color(network.card))[None])
        detections = network.model.decode(outputs, size, self._floor)
        if detections.capped:
            side = max(pixels.valid.shape)
            if side > _SMALLEST_PART:
                shared = min(member.rule.overlap, side // 4)
                part = (side + shared + 1) // 2
                return self._in_parts(member, pixels, WindowRule((part, part), shared))
            self.overflowed = True
        return distinct_objects(network.card, detections, pixels.valid, self._max_overlap)

    def _in_parts(self, member: Member, pixels: Pixels, rule: WindowRule) -> Objects:
        rows, cols = pixels.valid.shape
        merger, found = SeamMerger(), []
        for tile in Plan((rows, cols), rule):
            part = slices(tile.inside((rows, cols)), Window(0, 0, cols, rows))
            if pixels.valid[part].any():
                objects = self._in_window(member, Pixels(pixels.data[part], pixels.valid[part]))
                shift = Affine.translation(tile.cols.start, tile.rows.start)
                found.append(merger.add(tile, objects.moved(shift)))
        return Objects.join([*found, merger.finish()])


def distinct_objects(
    card: Card, detections: Detections, valid: np.ndarray, max_overlap: float | None = None
) -> Objects:
    """The distinct objects whose centres lie on valid pixels."""
    rows, cols = valid.shape
    x, y = np.floor(detections.boxes[:, :2]).astype(int).T
    inside = np.flatnonzero((x >= 0) & (y >= 0) & (x < cols) & (y < rows))
    detections = detections.take(inside[valid[y[inside], x[inside]]])
    boxes = detections.boxes.astype(float)
    rotated = boxes[:, 4].any()
    if not rotated:  # An upright box can be cut to the image and stay a rectangle.
        low = np.maximum(boxes[:, :2] - boxes[:, 2:4] / 2, 0)
        high = np.minimum(boxes[:, :2] + boxes[:, 2:4] / 2, (cols, rows))
        boxes[:, :2], boxes[:, 2:4] = (low + high) / 2, high - low
    found = Objects(box_polygons(boxes), detections.scores, detections.labels)
    usual = card.max_overlap or (_LOOSE_OVERLAP if card.max_objects else _USUAL_OVERLAP)
    if detections.outline is None:
        found = _distinct(found, max_overlap, usual)
        chosen = max_overlap is not None or usual != _USUAL_OVERLAP
        return without_straddlers(found) if rotated and not chosen else found
    limit = max(_LOOSE_OVERLAP, max_overlap or 0)
    kept = suppress(found.geometry, found.scores, found.labels, limit)
    outlines = np.array([detections.outline(row) for row in kept], object)
    past = (shapely.bounds(outlines)[:, 2:] > (cols, rows)).any(1)
    outlines[past] = shapely.buffer(
        shapely.intersection(outlines[past], shapely.box(0, 0, cols, rows)), 0
    )
    found = Objects(outlines, found.scores[kept], found.labels[kept], outlines=True)
    return _distinct(found.take(shapely.area(outlines) > 0), max_overlap, usual)


def _distinct(found: Objects, max_overlap: float | None, usual: float) -> Objects:
    limit = usual if max_overlap is None else max_overlap
    return found.take(suppress(found.geometry, found.scores, found.labels, limit))


def padding_color(card: Card) -> np.ndarray:
    """The colour that detectors are trained to see as padding."""
    return np.broadcast_to(_LETTERBOX_GREY if card.values == "8bit" else card.mean, len(card.bands))
