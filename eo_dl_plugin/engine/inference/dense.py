"""What ``segment`` and ``predict`` share: an answer for every pixel, stitched without seams.

Each window's margin, where the network lacked context, is cropped off.
"""

from __future__ import annotations

import numpy as np
from rasterio.windows import Window

from ..imagery.filling import cut_mirrored, mirror_gaps, resize
from ..imagery.grid import slices
from ..imagery.plan import Plan, Tile
from ..imagery.raster_writer import RasterWriter
from ..imagery.source import Pixels
from .ensemble import Member, View
from .scene import Scene


def predict_window(scene: Scene, tile: Tile, readings: list[Pixels]) -> list[np.ndarray]:
    """The graph's outputs over a tile's whole window, or their mean over the scene's views."""
    inside, members = tile.inside(scene.shape), scene.ensemble.members
    windows = [cut_mirrored(mirror_gaps(pixels), inside, tile.window) for pixels in readings]
    if scene.ensemble.plain:
        return _run(members[0], windows[0])
    total = sum(_run_view(members[v.member], v, windows[v.member]) for v in scene.views)
    return [np.divide(total, len(scene.views), dtype=np.float32)]


def core_of(values: np.ndarray, tile: Tile, upscale: int = 1) -> np.ndarray:
    return values[slices(_scaled(tile.core, upscale), _scaled(tile.window, upscale))]


class Canvas:
    """Where a scene's results lie: the area's bounds, on the source's own grid."""

    def __init__(self, scene: Scene, upscale: int = 1) -> None:
        self._scene, self._turn, self._upscale = scene, scene.frame.turn, upscale
        self._bounds = self._turn.undo_window(scene.area.window, scene.grid)
        part = scene.frame.native.part(self._bounds)
        self.grid = part.resized(part.width * upscale, part.height * upscale)

    def write(
        self, writer: RasterWriter, tile: Tile, values: np.ndarray, valid: np.ndarray
    ) -> None:
        col, row, width, height = self._turn.undo_window(tile.core, self._scene.grid).flatten()
        window = Window(col - self._bounds.col_off, row - self._bounds.row_off, width, height)
        if self._upscale > 1:
            valid = valid.repeat(self._upscale, 0).repeat(self._upscale, 1)
        writer.write(
            _scaled(window, self._upscale), self._turn.undo(values), self._turn.undo(valid)
        )


def _run(member: Member, data: np.ndarray) -> list[np.ndarray]:
    outputs = [output[0] for output in member.network.run(data[None])]
    if border := member.rule.border * member.network.card.upscale:
        outputs = [np.pad(each, ((0, 0), (border,) * 2, (border,) * 2), "edge") for each in outputs]
    return outputs


def _run_view(member: Member, view: View, data: np.ndarray) -> np.ndarray:
    turned, upscale = view.turn.apply(data), member.network.card.upscale
    values = _run_any_size(member, resize(turned, view.shape(*data.shape[1:])))
    values = resize(values, (turned.shape[1] * upscale, turned.shape[2] * upscale))
    return view.turn.undo(values)[member.order]


def _run_any_size(member: Member, data: np.ndarray) -> np.ndarray:
    shape, upscale = (data.shape[1], data.shape[2]), member.network.card.upscale
    if shape == member.rule.size:
        return _run(member, data)[0]
    whole = Window(0, 0, shape[1], shape[0])
    values = np.empty((len(member.order), shape[0] * upscale, shape[1] * upscale), np.float32)
    for tile in Plan(shape, member.rule):
        part = _run(member, cut_mirrored(data, whole, tile.window))[0]
        values[slices(_scaled(tile.core, upscale), _scaled(whole, upscale))] = core_of(
            part, tile, upscale
        )
    return values


def _scaled(window: Window, factor: int) -> Window:
    return Window(*(value * factor for value in window.flatten()))
