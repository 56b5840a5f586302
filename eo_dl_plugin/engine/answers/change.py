"""The ``change`` tool, and its work on class maps."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ...tools import Change, InputError
from ...tools.parameters import RASTER_EXTENSIONS
from ...tools.values import split_layer
from ..classes import BACKGROUND, MapClass
from ..imagery.class_raster import open_classes
from ..imagery.ground import Ground
from ..imagery.raster_writer import RasterWriter
from ..job import Job
from .codes import BLOCK, RasterCodes, pixel_areas, tally
from .features import is_raster, write_table
from .legend import Legend, one_sided, raster_legend
from .object_change import NOT_OBSERVED, change_objects


def change(tool: Change, job: Job) -> dict[str, Any]:
    rasters = is_raster(tool.input)
    if rasters != is_raster(tool.after):
        raise InputError(
            "One of INPUT and AFTER is a raster and the other a vector layer. Polygonize the "
            "raster to compare objects."
        )
    extension = os.path.splitext(split_layer(tool.output)[0])[1][1:].lower()
    if rasters != (extension in RASTER_EXTENSIONS):
        kind, usual = ("class maps", "tif") if rasters else ("objects", "gpkg")
        raise InputError(f"OUTPUT cannot be .{extension} for {kind}. End its name in .{usual}.")
    return (_change_maps if rasters else change_objects)(tool, job)


def _change_maps(tool: Change, job: Job) -> dict[str, Any]:
    first, second = open_classes(tool.input, job), open_classes(tool.after, job)
    grid, ground = first.grid, Ground(first.grid.crs)
    legend = raster_legend(first, second, tool.match, tool.same_classes)
    before, after = RasterCodes(first, legend, 0, job), RasterCodes(second, legend, 1, job, grid)

    def pairs(step: str) -> Any:
        for window in job.track(step, grid.blocks(BLOCK), grid.block_count(BLOCK)):
            yield window, before.read(window).astype(np.uint16) << 8 | after.read(window)

    # The raster's legend and type depend on the transitions, so they are counted first.
    totals = sum(
        tally(keys, pixel_areas(grid, ground, w), 1 << 16) for w, keys in pairs("Comparing")
    )
    pixels, areas = np.reshape(totals, (2, 256, 256))
    pixels[0, 0] = areas[0, 0] = 0
    if not pixels[1:, 1:].any():
        raise InputError("INPUT and AFTER share no ground. Check that both have the right CRS.")
    old, new = np.nonzero(pixels)
    both = (old > 0) & (new > 0)
    for sentence in one_sided(legend, old[both], new[both], ("INPUT", "AFTER")):
        job.log(sentence)

    classes = _transitions(legend, old[both], new[both])
    values = np.zeros((256, 256), np.int64)
    values[old[both], new[both]] = [item.id for item in classes]
    ordered = sorted(classes, key=lambda item: item.id)
    with RasterWriter.of_classes(job, tool.output, grid, ordered) as writer:
        table = values.astype(writer.dtype)
        table[0] = table[:, 0] = writer.nodata
        for window, keys in pairs("Writing"):
            writer.write(window, table.take(keys))

    order = np.lexsort((values[old, new], ~both))
    old, new, both = old[order], new[order], both[order]
    columns = {
        "before": np.where(old > 0, legend.texts(old), NOT_OBSERVED),
        "after": np.where(new > 0, legend.texts(new), NOT_OBSERVED),
        "value": np.ma.array(values[old, new], mask=~both),
        "pixels": pixels[old, new].astype(int),
        "area_m2": areas[old, new],
    }
    write_table(job, tool.output_table, columns)
    moved = np.flatnonzero(both & (old != new))
    for row in moved[np.argsort(-columns["area_m2"][moved])][:5]:
        one, other = old[row], new[row]
        job.log(f"{legend.text(one)} to {legend.text(other)}: {areas[one, other]:,.0f} m²")
    return {
        "CHANGED_M2": columns["area_m2"][moved].sum(),
        "UNCHANGED_M2": np.trace(areas),
        "NOT_OBSERVED_M2": columns["area_m2"][~both].sum(),
    }


def _transitions(legend: Legend, old: np.ndarray, new: np.ndarray) -> list[MapClass]:
    """A value's digits are the two ids: 31 is from 3 to 1, and 1103 is from 11 to 3."""
    ids: dict[int, int] = {}
    order = legend.in_order(np.r_[old, new])
    spare = max(0, *(legend.labels[code - 1].id or 0 for code in order))
    # Codes of the first map come first, so that it is the other map's class that is renumbered.
    for code in sorted(order, key=lambda code: code not in old):
        own = legend.labels[code - 1].id
        if own is None or own < 0 or own in ids.values():
            own = spare = spare + 1
        ids[code] = own
    base = 10 ** len(str(max(ids.values())))
    if base > 10**4:  # Values of more than eight digits are not exact in every program.
        ids, base = {code: number for number, code in enumerate(order, 1)}, 1000
    classes = []
    for one, other in zip(old.tolist(), new.tolist(), strict=True):
        value, name = ids[one] * base + ids[other], legend.text(one)
        if one != other:
            classes.append(MapClass.named(value, f"{name} to {legend.text(other)}"))
        elif legend.labels[one - 1].key == BACKGROUND:
            classes.append(MapClass.named(value, name))
        else:  # Greys, so that the changes stand out.
            grey = f"{235 - order.index(one) % 6 * 14:02x}"
            classes.append(
                replace(MapClass.named(value, f"{name} unchanged"), color="#" + grey * 3)
            )
    return classes
