"""Divides an image into the windows that a network sees."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from ...tools import InputError
from .grid import overlap

MAX_WINDOWS = 50_000_000


@dataclass(frozen=True)
class WindowRule:
    """What a network asks of its windows.

    Attributes:
        size: Rows and columns; the most, if ``free``.
        overlap: The least that neighbours share.
        free: Whether smaller windows will do, in multiples of ``align``.
        align: Windows start at multiples of this, so that each meets the network's stride alike.
        border: Pixels at each edge of a window for which the network gives no output.
    """

    size: tuple[int, int]
    overlap: int
    free: bool = False
    align: int = 1
    border: int = 0

    def size_for(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The smallest window that holds a picture, which must not be larger than ``size``."""
        rows, cols = (_round_up(side, self.align) for side in shape)
        return (rows, cols) if self.free else self.size


@dataclass(frozen=True)
class Span:
    """A window along one axis, and the part of it that it answers for."""

    start: int
    stop: int
    core_start: int
    core_stop: int
    #: Where the window before it stops and the one after it starts; ``None`` at the ends.
    before: int | None
    after: int | None


@dataclass(frozen=True)
class Tile:
    rows: Span
    cols: Span

    @property
    def window(self) -> Window:
        """What the network sees, which may reach past the image."""
        rows, cols = self.rows, self.cols
        return Window(cols.start, rows.start, cols.stop - cols.start, rows.stop - rows.start)

    @property
    def core(self) -> Window:
        """The cores of a plan tile its region."""
        rows, cols = self.rows, self.cols
        width, height = cols.core_stop - cols.core_start, rows.core_stop - rows.core_start
        return Window(cols.core_start, rows.core_start, width, height)

    def inside(self, shape: tuple[int, int]) -> Window:
        """The part of the window that an image of this shape has."""
        return overlap(self.window, Window(0, 0, shape[1], shape[0])) or self.core


class Plan:
    """The tiles that cover ``region`` of an image, row by row, with context around it."""

    def __init__(self, shape: tuple[int, int], rule: WindowRule, region: Window | None = None):
        region = region or Window(0, 0, shape[1], shape[0])
        steps = [max(size - rule.overlap, 1) for size in rule.size]
        if (region.height / steps[0]) * (region.width / steps[1]) > MAX_WINDOWS:
            raise InputError(
                f"This would take over {MAX_WINDOWS:,} windows. Check the image's CRS and "
                "RESOLUTION, or run a part of it with AREA."
            )
        self.rows = _spans(shape[0], region.row_off, region.height, rule.size[0], rule)
        self.cols = _spans(shape[1], region.col_off, region.width, rule.size[1], rule)
        self._wanted = np.ones((len(self.rows), len(self.cols)), bool)

    @property
    def size(self) -> tuple[int, int]:
        """The rows and columns that every window has."""
        return self.rows[0].stop - self.rows[0].start, self.cols[0].stop - self.cols[0].start

    @property
    def pixels(self) -> int:
        """How many the network sees in all."""
        return len(self) * self.size[0] * self.size[1]

    def keep_near(self, shape: Any, margin: int) -> None:
        """Drop the tiles whose cores lie further than ``margin`` from a shape in pixels."""
        shapely.prepare(shape)
        left, right = np.array([(span.core_start, span.core_stop) for span in self.cols]).T
        for wanted, row in zip(self._wanted, self.rows, strict=True):
            top, bottom = row.core_start - margin, row.core_stop + margin
            wanted &= shapely.intersects(
                shape, shapely.box(left - margin, top, right + margin, bottom)
            )

    def __len__(self) -> int:
        return int(self._wanted.sum())

    def __iter__(self) -> Iterator[Tile]:
        for wanted, row in zip(self._wanted, self.rows, strict=True):
            for index in np.flatnonzero(wanted):
                yield Tile(row, self.cols[index])


def _spans(length: int, first: int, count: int, size: int, rule: WindowRule) -> list[Span]:
    """The fewest windows, spread evenly, and for a free rule no larger than they need be."""
    align = rule.align if size % rule.align == 0 and size - rule.overlap >= rule.align else 1
    shared = _round_up(rule.overlap, align)
    low = (max(first - rule.overlap // 2, 0) // align) * align - rule.border
    high = min(first + count + rule.overlap // 2, length) + rule.border
    total = _round_up(high - low, align)
    windows = max(-(-(total - shared) // (size - shared)), 1)
    if rule.free:
        shared *= 2 if windows == 2 else 1  # On a small image, a better seam costs little time.
        size = min(size, _round_up(-(-(total + (windows - 1) * shared) // windows), align))
    elif total < size:  # Spend the spare room on context rather than on padding.
        centred = max(min(low - (size - total) // 2, length - size + align - 1), 0) // align * align
        low = centred if centred <= low and centred + size >= high else low
    room = (total - size) // align
    starts = [low + i * room // max(windows - 1, 1) * align for i in range(windows)]
    seams = [(after + before + size) // 2 for before, after in pairwise(starts)]
    edges = np.clip([first, *seams, first + count], first, first + count).tolist()
    kept = [i for i in range(windows) if edges[i] < edges[i + 1]]
    return [
        Span(
            starts[i],
            starts[i] + size,
            edges[i],
            edges[i + 1],
            before=starts[i - 1] + size if i > kept[0] else None,
            after=starts[i + 1] if i < kept[-1] else None,
        )
        for i in kept
    ]


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
