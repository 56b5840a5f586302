"""The windows through which a model is shown the ground of one part."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window, union

from ...imagery.grid import slices
from ...imagery.plan import Plan, Tile, WindowRule
from ..material.material import Material
from ..material.plates import UNKNOWN, Plate


@dataclass
class View:
    """``pixels`` and ``ground`` cover ``window``. The ground is negative where it is not scored."""

    plate: Plate
    tile: Tile
    window: Window
    pixels: np.ndarray
    ground: np.ndarray


def views(material: Material, part: int, rule: WindowRule, most_pixels: float) -> Iterator[View]:
    """Each pixel is scored in one view. Of more than ``most_pixels``, an even sample is taken."""
    tiles = [
        (number, tile)
        for number in np.unique(material.cells.plates[material.parts == part]).tolist()
        for region in _regions(material, number, part, rule)
        for tile in Plan(material.plates.all[number].shape, rule, region)
    ]
    pixels = sum(tile.window.width * tile.window.height for _, tile in tiles)
    for number, tile in tiles[:: max(math.ceil(pixels / most_pixels), 1)]:
        plate = material.plates.all[number]
        window = tile.inside(plate.shape)
        scored = np.zeros((window.height, window.width), bool)
        scored[slices(tile.core, window)] = material.cover(number, tile.core, part)
        ground = np.where(scored, material.plates.ground(plate, window), UNKNOWN)
        if (ground >= 0).any():
            data = np.moveaxis(material.plates.pixels(plate, window), 2, 0)
            yield View(plate, tile, window, data, ground)


def _regions(material: Material, plate: int, part: int, rule: WindowRule) -> list[Window]:
    """A plate's cells one by one, or all in one region if that is less work."""
    cells = material.cells.of_plate(plate)
    apart = [material.cells.window(cell) for cell in cells[material.parts[cells] == part]]

    def work(regions: list[Window]) -> int:
        shapes = ((each.height + rule.overlap, each.width + rule.overlap) for each in regions)
        return sum(max(math.prod(shape), math.prod(rule.size_for(shape))) for shape in shapes)

    return min([union(apart)], apart, key=work)
