"""The numbers that describe each place of an image, and the model that goes from them to a map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx
from rasterio.windows import Window

from ...tools import InputError
from ...tools.learning import DescribingTool
from ..imagery.bands import RGB
from ..imagery.filling import cut_mirrored, mirror_gaps
from ..imagery.frame import Frame
from ..imagery.grid import grown, overlap, slices
from ..imagery.image import Image
from ..imagery.source import Source
from ..imagery.stretch import stretch_limits
from ..models.card import Card
from ..models.model import open_model, write_card
from ..training.imagery_card import with_bands_of
from . import basins, texture
from .builder import Builder, Step
from .pretrained import Pretrained

#: With pixels finer than this many metres, shape tells more than colour does.
_FINE = 3
#: The side of a window in which examples are read, of one that is mapped, and their margin.
_WINDOWS = {"bands": (96, 512, 0), "texture": (128, 384, 16), "network": (384, 768, 64)}
_CELL = 8
_PICTURE_SPREAD = 50


class Description:
    """Attributes:
    kind: bands, texture or network.
    cell: How many pixels a side share one description.
    """

    def __init__(self, source: Source, tool: DescribingTool, kind: str, unit: str = "pixels"):
        own, self._unit = Frame(source), unit
        card = with_bands_of(Card("segment"), [source], tool.bands)
        pixel = float(f"{min(own.source_pixel):.4g}") if own.ground.known else None
        self.kind = usual_kind(card, pixel) if kind == "auto" else kind
        self._network = Pretrained(open_model(tool.network)) if self.kind == "network" else None
        if self._network:  # Its weights go into the model.
            card = replace(
                card, licence=self._network.card.licence, credit=self._network.card.credit
            )
        # Finer pixels would show it only a part of each thing.
        if self._network and pixel and unit != "scenes":
            pixel = max(pixel, self._network.card.resolution or 0)
        card = replace(card, resolution=tool.resolution or pixel)
        self.frame = Frame(source, card.resolution)
        self.image = Image(self.frame, card, tool.bands)
        self._sample = self.image.sample().astype(float)
        if not self._sample.size:
            raise InputError("The image has no valid pixels. Check its nodata value.")
        means, spreads = self._sample.mean(1), self._sample.std(1)
        self._spreads = np.where(spreads > 0, spreads, 1)
        self.card = replace(
            card,
            mean=(0.0,) * len(means),
            std=(1.0,) * len(means),
            band_means=tuple(means.tolist()),
            band_stds=tuple(self._spreads.tolist()),
        )
        # Coarser imagery is enlarged for the network, whose finest maps have a value every 8 px.
        wanted = (self._network and self._network.card.resolution) or 0
        self._zoom = 2 if (card.resolution or np.inf) >= 1.5 * wanted else 1
        self.cell = _CELL // self._zoom if self._network else 1
        self._read_side, self._side, self._margin = _WINDOWS[self.kind]
        if self._network:
            self._side = self._side * self.cell // _CELL + 2 * self._margin
        if unit == "segments" and not self._network:
            self._read_side, self._side, self._margin = 192, 512, basins.REACH
        self._groups = [len(means), *(self._network.depths if self._network else ())]
        self._groups += texture.depths(len(means)) if self.kind == "texture" else []
        #: How many numbers describe a cell.
        self.depth = sum(self._groups)
        #: The side of the blocks that ``read`` takes.
        self.block = self._read_side - 2 * self._margin

    def scales(self, rows: np.ndarray) -> np.ndarray:
        """What makes each map count alike, however many columns it has, and the bands twice."""
        spreads, bands = rows.std(0, dtype=float), len(self.card.bands)
        varies = spreads > 1e-6 * np.abs(rows).max(0)
        if self._network:  # A channel that hardly fired here may fire strongly elsewhere.
            spreads[bands:] += spreads[bands:].mean() / 2
        weights = np.repeat(bands / np.array(self._groups), self._groups)
        weights[bands:] /= 2
        return varies * np.sqrt(weights) / np.where(varies, spreads, 1)

    def read(self, block: Window) -> tuple[np.ndarray, np.ndarray]:
        """A block's cells as rows x columns x numbers, and which of its pixels are valid."""
        block = Window(block.col_off, block.row_off, self.block, self.block)
        window = grown(block, self._margin)
        inside = overlap(window, self.frame.grid.window) or block
        pixels, valid = self.image.read(inside), np.zeros((self.block, self.block), bool)
        core = overlap(block, inside) or block
        valid[slices(core, block)] = pixels.valid[slices(core, inside)]
        if not valid.any():
            return np.zeros((*[self.block // self.cell] * 2, self.depth), np.float32), valid
        cells = self._reader(cut_mirrored(mirror_gaps(pixels), inside, window)[None])
        kept = slice(self._margin // self.cell, (self._margin + self.block) // self.cell)
        return cells[kept, kept], valid

    def of_pictures(self, pictures: np.ndarray) -> np.ndarray:
        """One row for each whole picture."""
        graph = Builder(["batch", *pictures.shape[1:]])
        run = graph.session(self._add_means(graph))
        return np.concatenate([run(pictures[n : n + 16]) for n in range(0, len(pictures), 16)])

    def map_model(
        self, step: Step, card: Card, lean: bool = False, costly: bool = False
    ) -> onnx.ModelProto:
        """``step`` takes rows of numbers. ``lean`` and ``costly`` are as for a ``Method``."""
        side, cells, count = self._side, self._side // self.cell, len(card.classes)
        graph = Builder([1, len(card.bands), side, side])
        rows = self._add_cells(graph, side)
        rows = graph.reshape(rows, -1, self.depth)

        def apply(graph: Builder, rows: str) -> str:
            return step(graph, rows) if lean else graph.in_parts(rows, self.depth, count, step)

        colours = (self.kind, self._unit, card.values) == ("bands", "pixels", "8bit")
        if costly and colours and self.depth <= 3:
            values = graph.once_for_each_colour(rows, self.depth, apply)
        else:
            values = apply(graph, rows)
        maps = graph.add("Transpose", graph.reshape(values, 1, cells, cells, -1), perm=[0, 3, 1, 2])
        proto = graph.finish(graph.enlarge(maps, self.cell), [1, count, side, side])
        fields = {"window": (side, side), "overlap": 2 * self._margin, "layout": "map"}
        write_card(proto, replace(card, activation="none", **fields))  # type: ignore[arg-type]
        return proto

    def picture_model(self, step: Step, card: Card) -> onnx.ModelProto:
        graph = Builder(["batch", len(card.bands), *card.window])
        proto = graph.finish(step(graph, self._add_means(graph)), ["batch", len(card.classes)])
        write_card(proto, replace(card, layout="scores", activation="none"))
        return proto

    @cached_property
    def _reader(self) -> Callable[[np.ndarray], np.ndarray]:
        graph = Builder([1, len(self.card.bands), self._read_side, self._read_side])
        return graph.session(self._add_cells(graph, self._read_side))

    def _add_means(self, graph: Builder) -> str:
        return graph.add("ReduceMean", self._add_maps(graph), axes=[2, 3], keepdims=0)

    def _add_cells(self, graph: Builder, side: int) -> str:
        cells = side // self.cell
        rows = graph.add("Transpose", self._add_maps(graph), perm=[0, 2, 3, 1])
        if self._unit == "segments":
            image, rows = graph.shrink(graph.input, self.cell), graph.reshape(rows, -1, self.depth)
            rows = basins.average_over_basins(graph, rows, self.depth, image, self._spreads, cells)
        return graph.reshape(rows, cells, cells, self.depth)

    def _add_maps(self, graph: Builder) -> str:
        if self.kind == "texture":
            return texture.add_texture(graph, graph.input, self._spreads)
        if self._network is None:
            return graph.input
        shown = np.resize(np.arange(min(len(self.card.bands), 3)), 3).tolist()
        picture = graph.add("Gather", graph.input, graph.integers(*shown), axis=1)
        if self.card.values != "8bit":
            low, high = stretch_limits(self._sample[shown])
            picture = graph.add("Sub", picture, graph.constant(low))
            picture = graph.add("Mul", picture, graph.constant(255 / (high - low)))
            picture = graph.add("Clip", picture, graph.constant(0), graph.constant(255))
        maps = self._network.add(graph, graph.enlarge(picture, self._zoom), _CELL)
        # With a picture's contrast, whatever their units, so that they do not drown the rest.
        gain = graph.constant(_PICTURE_SPREAD / self._spreads.mean())
        bands = graph.add("Mul", graph.shrink(graph.input, self.cell), gain)
        return graph.add("Concat", bands, *maps, axis=1)


def usual_kind(card: Card, pixel: float | None) -> str:
    """What measures best on this kind of imagery, in benchmarks/learning_defaults.py."""
    picture = card.bands[:3] == RGB or len(card.bands) == 1
    fine = pixel < _FINE if pixel else card.values == "8bit"
    return "network" if picture and fine else "texture"
