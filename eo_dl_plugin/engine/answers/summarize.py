"""The ``summarize`` tool."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import shapely

from ...tools import Summarize
from ..imagery.class_raster import open_classes
from ..imagery.ground import Ground
from ..job import Job
from ..vectors.layer import Layer
from ..vectors.measures import ground_areas
from ..vectors.style import Shading
from ..vectors.writer import write_layer
from .codes import RasterCodes
from .features import (
    feature_ids,
    find_field,
    in_crs,
    is_raster,
    name_features,
    near_parts,
    numbers,
    read_features,
    read_polygons,
    write_table,
)
from .legend import ANY, Label, Legend, Side, listed
from .observed import observed_ground, share_inside
from .zonal import tally_objects, tally_pixels

#: A zone seen less fully than this cannot stand against an outside figure for the whole of it.
_WELL_OBSERVED = 0.9


@dataclass
class _Figures:
    """``counts`` and ``areas`` are zones x codes. ``observed`` is NaN where it is not known."""

    legend: Legend
    counts: np.ndarray | None
    areas: np.ndarray
    observed: np.ndarray
    total: int | None = None


def summarize(tool: Summarize, job: Job) -> dict[str, Any]:
    zones = read_polygons(tool.zones, "ZONES", job)
    compared = find_field(zones, tool.compare_field, [], "ZONES")
    outside = numbers(zones, compared) if compared else None
    figures = (_of_map if is_raster(tool.input) else _of_objects)(tool, zones, job)
    legend = figures.legend
    if unknown := legend.unknown(tool.classes):
        job.warn(
            f"INPUT has no {', '.join(unknown)}. It has: {listed(legend.labels) or 'nothing'}."
        )
    things = np.flatnonzero(legend.chosen(tool.classes))
    if not tool.classes and Label(0) in legend.labels and len(legend.labels) == 2:
        job.warn(
            "The totals include class 0. If that is the background, name the other in CLASSES."
        )
    shown = things if tool.classes or figures.counts is not None else range(len(legend.labels) + 1)
    codes = legend.in_order(list(shown))
    unseen = figures.observed == 0
    if figures.counts is not None:  # An object proves that someone looked.
        unseen &= figures.counts.sum(1) == 0
    if unseen.all():
        job.warn("ZONES all lie off the observed ground. Check that both have the right CRS.")
    elif unseen.any():
        job.warn(f"ZONES were not observed at {name_features(zones, unseen)}, which stay empty.")

    totals, by_class, long = _columns(
        figures, ground_areas(zones.geometry, Ground(zones.crs)), unseen, things
    )
    fields = totals | _class_fields(legend, codes, by_class, job)
    write_layer(job, tool.output, zones.with_fields(fields), _style(fields, figures, things))
    if tool.output_table:
        write_table(job, tool.output_table, _long_table(zones, figures, codes, long))

    results = {"COUNT": figures.total, "AREA_M2": np.nansum(totals["area_m2"])}
    if unseen.all():
        results = dict.fromkeys(results)
    if outside is not None:
        results |= _compare(outside, totals, job)
    return results


def _style(fields: dict[str, Any], figures: _Figures, things: np.ndarray) -> Shading:
    """By density or, for a map, by area: the largest class's if the classes cover every zone."""
    if figures.counts is not None:
        return Shading.of(fields["per_km2"], "per_km2", "per km²", "not observed")
    field, unit = "area_m2", "m²"
    if len(things) > 1 and np.allclose(
        figures.areas[:, things].sum(1), figures.areas[:, 1:].sum(1)
    ):
        # Class 0 of a mask with no names is the ground between the things.
        named = [code for code in things if figures.legend.labels[code - 1] != Label(0)]
        main = max(named, key=lambda code: figures.areas[:, code].sum())
        place = figures.legend.in_order(things).index(main)
        field = [name for name in fields if name.startswith("a_")][place]
        unit = f"m² of {figures.legend.text(main)}"
    return Shading.of(fields[field], field, unit, "not observed")


def _columns(
    figures: _Figures, zone_area: np.ndarray, unseen: np.ndarray, things: np.ndarray
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The zones' totals, then zones x codes by field prefix, and by field of the long table."""
    areas = np.where(unseen[:, None], np.nan, figures.areas)
    area = np.where(unseen, np.nan, areas[:, things].sum(1))
    totals = {"zone_m2": zone_area, "observed": figures.observed, "area_m2": area}
    if figures.counts is None:
        shares = areas / np.fmax(areas[:, 1:].sum(1, keepdims=True), 1e-300)
        return totals, {"a": areas, "p": shares}, {"area_m2": areas, "share": shares}
    seen_share = np.where(figures.observed > 0, figures.observed, 1)
    seen_km2 = np.where(unseen, np.nan, zone_area * seen_share / 1e6)
    counts = np.ma.array(figures.counts.astype(int), mask=np.isnan(areas))
    total = figures.counts[:, things].sum(1)
    totals |= {"count": np.ma.array(total.astype(int), mask=unseen), "per_km2": total / seen_km2}
    by_class = {"n": counts, "a": areas} if figures.areas.any() else {"n": counts}
    density = figures.counts / seen_km2[:, None]
    return totals, by_class, {"count": counts, "per_km2": density, "area_m2": areas}


def _of_map(tool: Summarize, zones: Layer, job: Job) -> _Figures:
    raster = open_classes(tool.input, job)
    grid = raster.grid
    legend = Legend(Side.of_raster(raster), Side([]))
    if len(raster.names) <= 32:  # A model's class gets its fields even where it was not found.
        for label in legend.sides[0].labels:
            legend.code(0, label)
    near = near_parts(zones.geometry, zones.crs, grid.footprint, grid.crs)
    shapes = in_crs(near, zones.crs, grid.crs, None)
    tally = tally_pixels(RasterCodes(raster, legend, 0, job), grid, shapes, job)
    size = len(zones), len(legend.labels) + 1
    pixels, areas = tally.table(tally.count, *size), tally.table(tally.area, *size)
    on_grid = share_inside(shapes, grid.footprint)
    on_grid *= shapely.area(near) / shapely.area(zones.geometry)
    if (small := (on_grid > 0) & (pixels.sum(1) == 0)).any():
        job.warn(f"ZONES hold the centre of no pixel at {name_features(zones, small)}.")
    observed = on_grid * pixels[:, 1:].sum(1) / np.maximum(pixels.sum(1), 1)
    return _Figures(legend, None, areas, observed)


def _of_objects(tool: Summarize, zones: Layer, job: Job) -> _Figures:
    objects = read_features(tool.input, "INPUT", job)
    side = Side.of_field(objects, find_field(objects, tool.class_field, ["class"], "INPUT"))
    legend = Legend(side, Side([]))
    codes = legend.codes(0)
    if not codes.all():
        codes[codes == 0] = legend.code(0, Label(None, "no class"))
    crs = zones.crs or objects.crs
    geometry = in_crs(objects.geometry, objects.crs, crs, "INPUT")
    wanted = legend.chosen(tool.classes)[codes]
    tally, total = tally_objects(geometry[wanted], codes[wanted], zones.geometry, Ground(crs))
    ground = observed_ground(tool.observed, tool.input, objects.crs, crs, job)
    if ground is None:
        observed = np.full(len(zones), np.nan)
        job.warn(
            "INPUT does not say what ground was observed, so a zone with no objects counts zero. "
            "Give the image as OBSERVED to tell such zones from those that were never seen."
        )
    else:
        observed = share_inside(zones.geometry, ground)
    if total < wanted.sum():
        job.log(f"{wanted.sum() - total:,} of {wanted.sum():,} objects lie in no zone.")
    size = len(zones), len(legend.labels) + 1
    counts, areas = tally.table(tally.count, *size), tally.table(tally.area, *size)
    return _Figures(legend, counts, areas, observed, total)


def _class_fields(
    legend: Legend, codes: list[int], tables: dict[str, Any], job: Job
) -> dict[str, np.ndarray]:
    """Such as ``n_ship``, cut to the ten bytes that a shapefile allows."""
    fields: dict[str, np.ndarray] = {}
    stems = set()
    for code in codes:
        label = legend.labels[code - 1]
        if label == ANY:
            continue
        whole = re.sub(r"\W+", "_", label.text.replace("class ", "")).lower()
        endings = ("" if number == 1 else str(number) for number in count(1))
        tries = (whole.encode()[: 8 - len(end)].decode(errors="ignore") + end for end in endings)
        stem = next(stem for stem in tries if stem not in stems)
        stems.add(stem)
        if stem != whole:
            job.log(f"The fields that end in _{stem} are for {label.text}.")
        fields |= {f"{prefix}_{stem}": table[:, code] for prefix, table in tables.items()}
    return fields


def _long_table(
    zones: Layer, figures: _Figures, codes: list[int], tables: dict[str, Any]
) -> dict[str, np.ndarray]:
    rows, columns = np.repeat(np.arange(len(zones)), len(codes)), np.tile(codes, len(zones))
    columns = columns.astype(int)
    fields = {
        "zone_fid": feature_ids(zones)[rows],
        "class": figures.legend.texts(columns),
        "observed": figures.observed[rows],
    }
    fields |= {name: table[rows, columns] for name, table in tables.items()}
    return zones.take(rows).with_fields(fields).fields


def _compare(outside: np.ndarray, totals: dict[str, Any], job: Job) -> dict[str, float]:
    used = np.isfinite(outside) & ~(totals["observed"] < _WELL_OBSERVED)
    if not used.all():
        job.warn(
            f"R² leaves out {(~used).sum():,} of {len(used):,} zones, which have no outside figure "
            f"or are less than {_WELL_OBSERVED:.0%} observed."
        )
    fits = {}
    for name, values in (
        ("R2", totals.get("count", totals["area_m2"])),
        ("R2_AREA", totals["area_m2"]),
    ):
        ours, theirs = np.asarray(values, float)[used], outside[used]
        fits[name] = np.nan
        if len(ours) > 2 and np.ptp(ours) and np.ptp(theirs):
            fits[name] = np.corrcoef(ours, theirs)[0, 1] ** 2
    if np.isnan(fits["R2"]):
        job.warn("R² needs at least three zones, with figures that differ.")
    return fits
