"""Polygons from a class raster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from ...tools import InputError, Polygonize
from ...tools.values import RasterLike
from .. import tags
from ..classes import name_key
from ..classical.codes import Codes, Reader
from ..classical.guides import confidence_reader
from ..classical.sieve import sieve
from ..imagery.class_raster import ClassRaster, open_classes
from ..imagery.grid import window_box
from ..imagery.ground import Ground
from ..imagery.observed import Observed
from ..job import Job
from .legend import Legend
from .measures import ground_areas
from .tracing import Regions, trace
from .writer import VectorWriter

BLOCK = 1024
_BACKLOG_BYTES = 32 << 20


def polygonize(tool: Polygonize, job: Job) -> dict[str, int]:
    count = write_polygons(
        job,
        tool.input,
        tool.output,
        confidence=tool.confidence,
        split=tool.split,
        classes=tool.classes,
        min_area=tool.min_area,
        fill_holes=tool.fill_holes,
        simplify=tool.simplify,
        lines=tool.output_lines,
    )
    return {"COUNT": count}


def write_polygons(
    job: Job,
    raster_path: RasterLike,
    destination: str,
    *,
    confidence: RasterLike | None = None,
    split: bool = False,
    classes: Sequence[str] | None = None,
    min_area: float = 0,
    fill_holes: float = 0,
    simplify: float = 0,
    lines: str | None = None,
) -> int:
    """Write one polygon for each region, and return their number.

    The options are those of the ``polygonize`` tool, with ``lines`` for its ``OUTPUT_LINES``.
    """
    codes = Codes(open_classes(raster_path, job), job, BLOCK)
    observed = Observed(codes.grid)
    read = _wanted(codes, classes, observed)
    weights = confidence_reader(confidence, codes.grid, job) if confidence else None
    sieve(codes, min_area)
    if fill_holes:
        _fill_holes(codes, read, fill_holes)
    if lines:
        from .centre_lines import write_centre_lines

        write_centre_lines(job, codes, read, lines, simplify)
    fewest = codes.pixels_in(min_area)
    if split:
        from ..classical.splitting import Splitter

        read = Splitter(codes, read, weights, fewest)
    fields: dict[str, Any] = {"class": object, "class_id": np.int32, "area_m2": float}
    fields |= {"confidence": float} if weights else {}
    tolerance = codes.axes / simplify if simplify else None
    ground, legend = Ground(codes.grid.crs), Legend(codes)

    def write(found: Regions) -> None:
        # What the sieve left has no neighbour to join: it lies alone in nodata.
        large = found.pixels >= fewest
        polygons = found.polygons(codes.grid.transform)[large]
        measured = {"area_m2": ground_areas(polygons, ground), "confidence": found.means[large]}
        writer.write(polygons, legend.fields(found.codes[large] & 0xFFFFFFFF) | measured)

    with VectorWriter(job, destination, codes.grid.crs, "Polygon", fields, legend.style) as writer:
        _alongside(trace(codes.grid, codes.windows("Tracing"), read, weights, tolerance), write)
        writer.metadata = tags.ours(codes.raster.file.dataset.tags()) | observed.tag()
    job.log(f"{writer.count:,} polygons.")
    return writer.count


def _alongside(batches: Iterator[Regions], write: Callable[[Regions], None]) -> None:
    """Write in order on a second thread, while this one traces a bounded way ahead."""
    waiting: deque[tuple[Future[None], int]] = deque()
    with ThreadPoolExecutor(1) as pool:
        for found in batches:
            waiting.append((pool.submit(write, found), found.corners.nbytes + (1 << 19)))
            while sum(size for _, size in waiting) > _BACKLOG_BYTES:
                waiting.popleft()[0].result()
        for task, _ in waiting:
            task.result()


def _wanted(codes: Codes, classes: Sequence[str] | None, observed: Observed) -> Reader:
    """A reader that gives 0 for the classes that get no polygons, and notes what is not nodata."""
    raster = codes.raster
    chosen = [_class_id(raster, word) + codes.shift for word in classes or ()]
    background = [
        each + codes.shift for each in raster.names if raster.describe(each).is_background
    ]

    def read(window: Window) -> np.ndarray:
        values = codes.read(window)
        observed.add(window, values != 0)
        if chosen:
            return values * np.isin(values, chosen, kind="sort")
        for code in background:
            values *= values != code
        return values

    return read


def _class_id(raster: ClassRaster, word: str) -> int:
    by_name = {name_key(item.name): item.id for item in raster.classes}
    by_id = {str(item.id): item.id for item in raster.classes}
    found = by_name.get(name_key(word), by_id.get(word))
    if found is None:
        listed = ", ".join(f"{item.name} ({item.id})" for item in raster.classes[:20])
        raise InputError(f"{raster.name} has no class {word!r}. Choose from: {listed}.")
    return found


def _fill_holes(codes: Codes, read: Reader, area: float) -> None:
    """Paint small holes, and all that lies in them but nodata, in the class around them."""
    from rasterio.features import rasterize

    # A polygon is traced after all its blocks, so painting never touches what is yet to be read.
    for found in trace(codes.grid, codes.windows("Filling holes"), read):
        rings, owners = shapely.get_rings(found.polygons(Affine.identity()), return_index=True)
        inner = np.diff(owners, prepend=-1) == 0
        holes, fills = shapely.polygons(rings[inner]), found.codes[owners[inner]]
        sizes = shapely.area(holes)
        # Smallest first, so that of nested holes the outer one is painted last.
        order = np.argsort(sizes)[: np.count_nonzero(sizes < codes.pixels_in(area))]
        holes, fills = holes[order], fills[order]
        if not len(holes):
            continue
        left, top, right, bottom = shapely.total_bounds(holes).astype(int).tolist()
        reach, tree = Window(left, top, right - left, bottom - top), shapely.STRtree(holes)
        for part in codes.grid.part(reach).blocks(BLOCK):
            window = Window(left + part.col_off, top + part.row_off, part.width, part.height)
            near = np.sort(tree.query(window_box(window)))
            if len(near):
                values = codes.read(window)
                shapes = zip(holes[near], fills[near].tolist(), strict=True)
                corner = Affine.translation(window.col_off, window.row_off)
                codes.write(
                    window,
                    rasterize(shapes, out=values.astype(np.int32), transform=corner) * (values > 0),
                )
