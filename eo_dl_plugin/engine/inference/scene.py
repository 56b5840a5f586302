"""One image, or one mosaic, made ready for the models of a run."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np
from rasterio.windows import Window

from ...tools import InputError
from ...tools.inference import ModelTool
from ...tools.parameters import Input, Output
from .. import tags
from ..cores import core_count
from ..imagery.area import Area
from ..imagery.filling import cut_mirrored, mirror_gaps
from ..imagery.frame import Frame
from ..imagery.grid import overlap, slices
from ..imagery.image import Image
from ..imagery.mosaic import Mosaic
from ..imagery.painting import burn
from ..imagery.plan import Plan, Tile, WindowRule
from ..imagery.source import Pixels, Source
from ..job import Job
from ..models.card import Card
from .blocks import Work, map_blocks
from .ensemble import Ensemble
from .records import Arrays

T = TypeVar("T")
TileWork = Callable[["Scene", Tile, list[Pixels]], Arrays]
#: A tile, and the part of the area on its core, which is None where that is all of it.
_Block = tuple[Tile, Any]

_CROP = 256
#: Trees, loops and thin networks spread badly over cores, so windows are worked side by side if
#: their largest tensor has fewer values than this.
_LIGHT_VALUES = 9_000_000
#: A network's largest tensor gets about this many values in the time that compiling takes.
_WORTH_COMPILING = 40_000_000


class Scene:
    """Args:
    photo: For one of a folder's separate images, its file name.
    """

    def __init__(
        self, source: Source, tool: ModelTool, ensemble: Ensemble, job: Job, photo: str = ""
    ) -> None:
        self.tool, self.ensemble, self.job, self.photo = tool, ensemble, job, photo
        if not tool.resolution:
            _refuse_coarse(source, ensemble.card)
        self.frame = Frame(source, ensemble.resolution)
        self.grid = self.frame.grid
        self.shape = self.grid.height, self.grid.width
        self.area = Area(self.grid, tool.area, tool.extent)
        self.views = ensemble.views(tool, self.frame.ground.known)
        self.images = [Image(self.frame, m.network.card, tool.bands) for m in ensemble.members]
        #: Whether to describe the run in the log, which a folder's later images do not.
        self.first, ensemble.described = not ensemble.described, True
        if self.first:
            job.log(self.frame.describe())
            for image in self.images:
                image.report(job)

    def map_tiles(
        self, work: TileWork, margin: int = 0
    ) -> Iterator[tuple[Tile, np.ndarray, Arrays]]:
        """Call ``work`` on each tile that has pixels, with each model's reading of its window.

        Yields, in the plan's order, the tile, which of its core's pixels are wanted and valid, and
        the result. Tiles within ``margin`` of the area are worked too.
        """
        plan, size = self._cheapest_plan(margin)
        first = next(iter(plan)).window
        self._describe_windows(len(plan), first)
        shrink = self.frame.source.grid.height / self.frame.native.height
        self.prepare(round(first.height * shrink), plan.pixels * shrink**2)
        traits = self.ensemble.members[0].network.traits
        light = traits.depth * first.width * first.height < _LIGHT_VALUES
        streams = _light_streams if light or self.ensemble.card.task == "detect" else _heavy_streams
        if streams is _heavy_streams and traits.rounded:
            streams = _int8_streams
        each = Work(_read_tile, partial(_run_tile, work, bool(margin)), streams, size)
        blocks = ((tile, self.area.part(tile.core)) for tile in plan)
        wanted = observed = 0
        for (tile, _), arrays in map_blocks(self, each, blocks, len(plan)):
            core, counts = tile.core, arrays.pop("counts").tolist()
            wanted, observed = wanted + counts[0], observed + counts[1]
            if arrays:
                valid = np.unpackbits(arrays.pop("valid"), count=core.width * core.height)
                yield tile, valid.view(bool).reshape(core.height, core.width), arrays
        self._report_gaps(observed, wanted)

    def prepare(self, rows: int, pixels: float) -> None:
        if not self.tool.scheduler:  # A cluster's workers read the source as it is.
            self.frame.source.prepare(self.job, rows, pixels)

    def track(self, items: Iterator[T], total: int) -> Iterator[T]:
        return items if self.photo else self.job.track("Running the model", items, total)

    def start(self, work: Work, most: int) -> int:
        """Start the networks if need be. Returns how many blocks to work on side by side."""
        streams = max(min(work.streams(core_count()), most, core_count()), 1)
        for number, member in enumerate(self.ensemble.members):
            if not member.network.started or member.network.size != work.size:
                member.network.start(
                    self.tool.device,
                    self.tool.precision,
                    streams,
                    lambda number=number: self._samples(number),  # type: ignore[misc]
                    work.size,
                )
        return streams

    def tags(self) -> dict[str, str]:
        """What made a result."""
        settings = {
            name.upper(): getattr(self.tool, name)
            for name, parameter in self.tool.parameters().items()
            if not isinstance(parameter, (Input, Output)) and name not in ("extent", "scheduler")
        }
        networks = [member.network for member in self.ensemble.members]
        made_by = tags.made_by(self.tool.id(), self.tool.input) | {
            tags.MODEL: ", ".join(network.model.path.name for network in networks),
            tags.SETTINGS: json.dumps({k: v for k, v in settings.items() if v is not None}),
        }
        if ground := self.ensemble.card.training_ground:
            made_by[tags.TRAINING_GROUND] = ground
        return made_by

    def _cheapest_plan(self, margin: int) -> tuple[Plan, tuple[int, int] | None]:
        """Larger windows overlap less, but need a graph compiled for their size, which is given."""
        member, card = self.ensemble.members[0], self.ensemble.card
        plan, traits = self._plan(member.rule, margin), member.network.traits
        one_size = self.ensemble.plain and not self.photo and card.task != "detect"
        if one_size and traits.compilable and plan.pixels * traits.depth > _WORTH_COMPILING:
            rule = traits.window_rule(card, self.tool.window, self.tool.overlap, fixed=True)
            larger = self._plan(rule, margin)
            if (plan.pixels - larger.pixels) * traits.depth > _WORTH_COMPILING:
                return larger, larger.size
        return plan, None

    def _plan(self, rule: WindowRule, margin: int) -> Plan:
        plan = Plan(self.shape, rule, self.area.window)
        if self.area.limited:
            plan.keep_near(self.area.shape, margin)
        source = self.frame.source
        if isinstance(source, Mosaic):
            plan.keep_near(self.grid.to_pixels(source.grid.to_map(source.coverage)), margin)
        if not len(plan):
            self._report_gaps(0, 1)
        return plan

    def _describe_windows(self, count: int, window: Window) -> None:
        if not self.first:
            return
        rule = self.ensemble.members[0].rule
        if self.tool.window and not rule.free and self.tool.window != max(rule.size):
            self.job.warn("This model takes one size of window, so WINDOW is not used.")
        views = f", each in {len(self.views)} passes" * (len(self.views) > 1)
        self.job.log(
            f"Windows: {count:,} of {window.width} x {window.height} px, sharing at least "
            f"{rule.overlap} px{views}."
        )

    def _report_gaps(self, observed: int, wanted: int) -> None:
        if not observed:
            where = "inside the area" if self.area.limited else "at all"
            raise InputError(
                f"{PurePath(self.frame.source.name).name} has no valid pixels {where}. "
                "Check its nodata value and its alpha band."
            )
        if isinstance(self.frame.source, Mosaic):  # Tiles between its files were never read.
            wanted = max(wanted, round(self.area.shape.area))
        if observed < 0.9995 * wanted and not self.photo:
            self.job.log(f"{1 - observed / wanted:.1%} of the area is nodata, and has no result.")

    def _samples(self, number: int) -> list[np.ndarray]:
        """A few small crops with the most going on in them, to check a runtime on."""
        member, region = self.ensemble.members[number], self.area.window
        crop = -(-_CROP // member.rule.align) * member.rule.align
        rows, cols = (crop, crop) if member.rule.free else member.rule.size
        places = {
            (
                region.col_off + max(round((region.width - cols) * across), 0),
                region.row_off + max(round((region.height - rows) * down), 0),
            )
            for across in (0.15, 0.5, 0.85)
            for down in (0.15, 0.5, 0.85)
        }
        crops = []
        for col, row in sorted(places):
            window = Window(col, row, cols, rows)
            inside = overlap(window, self.grid.window) or window
            data = mirror_gaps(self.images[number].read(inside))
            crops.append(cut_mirrored(data, inside, window)[None].copy())
        crops.sort(key=lambda data: -data[..., ::4, ::4].std(axis=(2, 3)).sum())
        return crops[: max(min(4, 2**21 // (rows * cols)), 1)]


def _heavy_streams(cores: int) -> int:
    """A large network's window takes much memory, and spreads well over several cores."""
    return cores // 4


def _int8_streams(cores: int) -> int:
    """Its layers are too quick to share a core with the reading, and bytes leave room for two."""
    return max(cores // 4, 2)


def _light_streams(cores: int) -> int:
    return max(cores // 4, 4)


def _read_tile(scene: Scene, block: _Block) -> tuple[np.ndarray, list[Pixels]]:
    tile, part = block
    core = tile.core
    inside = np.ones((core.height, core.width), bool) if part is None else burn(part, core)
    return inside, [image.read(tile.inside(scene.shape)) for image in scene.images]


def _run_tile(work: TileWork, nearby: bool, scene: Scene, block: _Block, reading: Any) -> Arrays:
    tile, (inside, readings) = block[0], reading
    valid = inside & readings[0].valid[slices(tile.core, tile.inside(scene.shape))]
    arrays = {"counts": np.array([np.count_nonzero(inside), np.count_nonzero(valid)])}
    if (readings[0].valid if nearby else valid).any():
        arrays |= work(scene, tile, readings) | {"valid": np.packbits(valid)}
    return arrays


def _refuse_coarse(source: Source, card: Card) -> None:
    if card.coarsest and (own := Frame(source)).ground.known:
        pixel = math.sqrt(math.prod(own.source_pixel))
        if pixel > card.coarsest * 1.01:
            raise InputError(
                f"The image's pixels are {pixel:.3g} m, and {card.name} needs {card.coarsest:g} m "
                "or finer to make out what it looks for. Use finer imagery, train a model on this, "
                "or set RESOLUTION to run it all the same."
            )
