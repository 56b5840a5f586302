"""Sets blocks of ground aside for validation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from rasterio.windows import Window

Place = TypeVar("Place", bound=tuple)

#: With fewer blocks than this, the share for validation cannot be met well.
_ENOUGH_BLOCKS = 20
#: Counts a block's cells, as if they were one more class.
CELLS = -1


@dataclass(frozen=True)
class Split:
    """``blocks`` are the columns and rows of the validation squares, each ``side`` pixels wide."""

    side: int
    blocks: frozenset[tuple[int, int]]

    def touches_validation(self, window: Window) -> bool:
        col, row, width, height = window.flatten()
        return any(
            (across, down) in self.blocks
            for across in range(col // self.side, (col + width - 1) // self.side + 1)
            for down in range(row // self.side, (row + height - 1) // self.side + 1)
        )


def split_by_blocks(cells: Mapping[Window, Counter[int]], share: float, seed: int = 0) -> Split:
    """Give validation about ``share`` of the cells and of each class.

    Args:
        cells: Squares of one lattice with no overlap, and how much of each class they hold.
    """
    size = next(iter(cells)).width
    for side in (4 * size, 2 * size, size):
        blocks: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for cell, amounts in cells.items():
            blocks[cell.col_off // side, cell.row_off // side].update({**amounts, CELLS: 1})
        if len(blocks) >= _ENOUGH_BLOCKS:
            break
    return Split(side, frozenset(choose_blocks(blocks, share, seed)))


def choose_blocks(blocks: Mapping[Place, Counter[int]], share: float, seed: int = 0) -> list[Place]:
    """Blocks that hold about ``share`` of each class, and never all of one."""
    totals: Counter[int] = Counter()
    for amounts in blocks.values():
        totals.update(amounts)
    taken: Counter[int] = Counter()

    def cost(place: Place) -> float:
        """How much further from their shares the block would take its classes."""
        amounts = blocks[place]
        if any(taken[kind] + amounts[kind] == totals[kind] for kind in amounts):
            return np.inf
        return sum(
            ((taken[kind] + amount) / totals[kind] - share) ** 2
            - (taken[kind] / totals[kind] - share) ** 2
            for kind, amount in amounts.items()
        )

    places, chosen = sorted(blocks), []
    for number in np.random.default_rng(seed).permutation(len(places)):
        if cost(places[number]) < 0:
            chosen.append(places[number])
            taken.update(blocks[places[number]])
    if share and not chosen and np.isfinite(cost(best := min(places, key=cost))):
        chosen.append(best)
    return chosen
