"""``segmentimage``: homogeneous segments, as polygons with the statistics of each band.

Each block is cut up together with a margin, and writes whole every segment that reaches into it.
Later blocks leave those pixels alone, so no segment ends at a block's edge.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import shapely
import skimage
from affine import Affine
from rasterio.windows import Window

from ...tools import InputError, SegmentImage
from .. import tags
from ..cores import core_count
from ..imagery.area import Area
from ..imagery.bands import Band
from ..imagery.filling import mirror_gaps
from ..imagery.frame import Frame
from ..imagery.grid import Grid, overlap, slices, window_box
from ..imagery.source import Pixels
from ..job import Job
from ..pipeline import overlapped
from ..preparation.sources import given_bands, open_source
from ..vectors.measures import ground_areas
from ..vectors.style import Outlines
from ..vectors.tracing import trace
from ..vectors.writer import VectorWriter
from .codes import with_margin
from .guides import band_spreads
from .regions import Regions
from .slic import slic

BLOCK = 1024
_USUAL_SIZE, _SIZES = 20, (3, 100)
#: The margin, in segments' widths.
_MARGINS = {"slic": 3, "watershed": 3, "multiresolution": 6}
#: A segment has at least this share of the usual area.
_SMALLEST = 1 / 16
#: The heterogeneity that a merge may add, for each pixel of the usual area.
_MERGING = 0.1
_MOST_THREADS = 4
#: With _mean, as many letters as a shapefile's field can have.
_LONGEST_NAME = 5


def segment_image(tool: SegmentImage, job: Job) -> dict[str, int]:
    frame = Frame(open_source(tool.input, job), tool.resolution)
    job.log(frame.describe())
    grid, size = frame.grid, _size(tool, frame)
    bands = list(dict.fromkeys(given_bands(frame.source.bands, tool.bands)))
    indexes, area = [band.index for band in bands], Area(grid, tool.area, tool.extent)
    if bands[0].palette is not None:
        raise InputError("The image holds classes or a palette. Use polygonize, or expand it.")
    if not (sample := frame.source.sample(indexes).astype(float)).size:
        raise InputError("The image has no valid pixels. Check its nodata value.")
    usual, spreads = np.median(sample, axis=1), band_spreads(sample)
    margin, taken = _MARGINS[tool.method] * size, _Taken()
    frame.source.prepare(job, BLOCK + 2 * margin, area.window.width * area.window.height)
    blocks = [each for each in grid.blocks(BLOCK) if area.shape.intersects(window_box(each))]

    def read(block: Window) -> tuple[Window, Window, Pixels]:
        window = with_margin(grid, block, margin)[0]
        pixels = frame.read(window, indexes)
        return block, window, Pixels(pixels.data, pixels.valid & area.mask(window))

    def cut(item: tuple[Window, Window, Pixels]) -> tuple[Window, Window, np.ndarray, np.ndarray]:
        block, window, pixels = item
        if not pixels.valid.any():
            return block, window, pixels.data, pixels.valid
        image = ((mirror_gaps(pixels).T - usual) / spreads).T.astype(np.float32, order="C")
        origin = window.row_off, window.col_off
        labels = _METHODS[tool.method](image, pixels.valid, size, origin, tool.compactness)
        return block, window, image, (labels + 1) * pixels.valid

    names = _field_names(bands)
    fields = {"segment_id": np.int64, "area_m2": float} | dict.fromkeys(names, float)
    gains, offsets = np.array([(band.scale, band.offset) for band in bands]).T
    with VectorWriter(job, tool.output, grid.crs, "Polygon", fields, Outlines()) as writer:
        writer.metadata = tags.made_by(tool.id(), tool.input)
        results = overlapped(map(read, blocks), cut, min(core_count(), _MOST_THREADS) - 1)
        for block, window, image, labels in job.track("Segmenting", results, len(blocks)):
            labels = skimage.measure.label(labels * ~taken.mask(window), connectivity=1)
            if not labels.any():
                continue
            regions = Regions.of(labels, image).without_small(_SMALLEST * size**2)
            labels = regions.owners[labels]
            labels *= np.isin(labels, labels[slices(block, window)], kind="table")
            taken.add(window, labels > 0)
            means = (regions.means * spreads + usual) * gains + offsets
            figures = np.stack([means, regions.deviations * spreads * abs(gains)], 2)
            for codes, polygons in _polygons(labels, window, grid):
                ids = writer.count + 1 + np.arange(len(codes))
                own = {"segment_id": ids, "area_m2": ground_areas(polygons, frame.ground)}
                columns = figures[codes].reshape(len(codes), -1).T
                writer.write(polygons, own | dict(zip(names, columns, strict=True)))
    job.log(f"{writer.count:,} segments.")
    return {"COUNT": writer.count}


class _Taken:
    """The pixels that written segments hold, as far back as a later block can reach."""

    def __init__(self) -> None:
        self._masks: dict[Window, np.ndarray] = {}

    def add(self, window: Window, mask: np.ndarray) -> None:
        self._masks = {
            each: bits
            for each, bits in self._masks.items()
            if each.row_off + each.height > window.row_off
        }
        self._masks[window] = np.packbits(mask, axis=1) | self._masks.get(window, np.uint8(0))

    def mask(self, window: Window) -> np.ndarray:
        taken = np.zeros((window.height, window.width), bool)
        for other, bits in self._masks.items():
            if shared := overlap(window, other):
                theirs = np.unpackbits(bits, axis=1).view(bool)
                taken[slices(shared, window)] |= theirs[slices(shared, other)]
        return taken


def _size(tool: SegmentImage, frame: Frame) -> int:
    pixel = float(np.sqrt(np.prod(frame.ground.pixel_size(frame.grid))))
    size = round(tool.size / pixel) if tool.size else _USUAL_SIZE
    if not _SIZES[0] <= size <= _SIZES[1]:
        raise InputError(
            f"SIZE can be {_SIZES[0]} to {_SIZES[1]} pixels, which is {_SIZES[0] * pixel:.3g} to "
            f"{_SIZES[1] * pixel:.3g} m here. For larger segments, set a coarser RESOLUTION."
        )
    return size


def _field_names(bands: list[Band]) -> list[str]:
    names = [band.meaning or f"b{band.index}" for band in bands]
    if max(map(len, names)) > _LONGEST_NAME or len(set(names)) < len(names):
        names = [f"b{band.index}" for band in bands]
    return [f"{name}_{figure}" for name in names for figure in ("mean", "std")]


def _polygons(labels: np.ndarray, window: Window, grid: Grid) -> Iterator[tuple[np.ndarray, ...]]:
    """Placed by whole pixels first, so that neighbours from two blocks share their corners."""
    part = grid.part(window)
    for found in trace(part, [part.window], lambda _: labels):
        polygons = found.polygons(Affine.translation(window.col_off, window.row_off))
        yield found.codes, shapely.orient_polygons(grid.to_map(polygons))


def _slic(
    image: np.ndarray, valid: np.ndarray, size: int, origin: tuple[int, int], compactness: float
) -> np.ndarray:
    return slic(image, valid, size, origin, compactness / (1 - compactness))


def _watershed(
    image: np.ndarray, valid: np.ndarray, size: int, origin: tuple[int, int], compactness: float
) -> np.ndarray:
    """Floods the gradient from its lowest pixel in each square of the raster's own grid."""
    slopes = (cv2.Sobel(band, -1, *way, scale=1 / 8) for band in image for way in ((0, 1), (1, 0)))
    steepness = np.sqrt(sum(slope**2 for slope in slopes) / len(image))
    pads = [(at % size, -(at + side) % size) for at, side in zip(origin, valid.shape, strict=True)]
    calm = np.where(valid, cv2.GaussianBlur(steepness, (0, 0), size / 8), np.inf)
    squares = skimage.util.view_as_blocks(np.pad(calm, pads, constant_values=np.inf), (size, size))
    # Seeds keep to the middle of their squares, or neighbours would often touch.
    offsets = np.square(np.linspace(-1, 1, size))
    squares = (squares + 1e-3) * (1 + offsets + offsets[:, None])
    down, across = np.divmod(squares.reshape(*squares.shape[:2], -1).argmin(2), size)
    rows, cols = np.indices(down.shape) * size + [down - pads[0][0], across - pads[1][0]]
    seeded, seeds = np.isfinite(squares.min((2, 3))), np.zeros(valid.shape, np.int32)
    seeds[rows[seeded], cols[seeded]] = np.arange(1, seeded.sum() + 1)
    pull = compactness / (1 - compactness) / size / 12
    return skimage.segmentation.watershed(steepness, seeds, mask=valid, compactness=pull)


def _multiresolution(
    image: np.ndarray, valid: np.ndarray, size: int, origin: tuple[int, int], compactness: float
) -> np.ndarray:
    """Starts from the smallest superpixels, which is many times as fast as from pixels."""
    start = (slic(image, valid, max(size // 4, 2), origin, 0.08) + 1) * valid
    labels = skimage.measure.label(start, connectivity=1)
    longest = _MARGINS["multiresolution"] * size
    regions = Regions.of(labels, image, origin).merged(_MERGING * size**2, compactness, longest)
    return regions.owners[labels]


_METHODS: dict[str, Callable[..., np.ndarray]] = {
    "slic": _slic,
    "watershed": _watershed,
    "multiresolution": _multiresolution,
}
