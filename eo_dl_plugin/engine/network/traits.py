"""What a graph allows, and the windows that follow from it."""

from __future__ import annotations

from dataclasses import dataclass

from ...tools import InputError
from ..imagery.plan import WindowRule
from ..models.card import Card

_LARGEST_WINDOW = 1152
# Windows shrink until their largest tensor has no more values than this, but not below a side.
_MAX_VALUES = 30_000_000
_SMALLEST_WINDOW = 512
# A graph that is compiled for one size needs two fifths less memory, so its windows may be larger.
_LARGEST_FIXED_WINDOW = 1664
_MAX_FIXED_VALUES = 45_000_000
# With half of this cropped off each window, a U-Net's map hardly depends on where windows fall.
_DENSE_OVERLAP = 128
# Objects larger than this are joined from their parts.
_OBJECT_OVERLAP = 64
_MIN_OBJECT_OVERLAP = 16
_USUAL_STRIDE = 32
#: With the ``sparse`` head, only boxes that score at least this are worked out.
SPARSE_FLOOR = 0.1


@dataclass(frozen=True)
class Traits:
    """Attributes:
    stride: Windows may be any multiple of this. ``None`` when their size is fixed.
    border: Pixels at each edge of a window for which there is no output.
    channels: Of the output, for any task but ``detect``.
    depth: The values in its largest tensor, for each input pixel.
    batched: Whether it is given several windows at once.
    common: Whether it holds only operators that need no check in fp32.
    rounded: Whether all its convolutions and matrix products are in int8.
    compilable: Whether a compiling runtime suits it.
    """

    stride: int | None
    border: int
    channels: int
    depth: float
    batched: bool
    common: bool
    compilable: bool
    int8: bool
    rounded: bool

    def window_rule(
        self, card: Card, window: int | None, overlap: int | None, fixed: bool = False
    ) -> WindowRule:
        """The rule for this model, with the user's ``WINDOW`` and ``OVERLAP`` where given.

        ``fixed`` is for a graph that will be compiled for the one size of window that a plan has.
        """
        size, align = card.window, self.stride or _USUAL_STRIDE
        if self.stride:
            values = _MAX_FIXED_VALUES if fixed else _MAX_VALUES
            largest = _LARGEST_FIXED_WINDOW if fixed else _LARGEST_WINDOW
            fitting = int((values / max(self.depth, len(card.classes))) ** 0.5)
            side = window or min(max(fitting, _SMALLEST_WINDOW), largest)
            size = (max(side // align, 1) * align,) * 2
        most = min(size) if overlap is None else 0.75 * min(size)
        if overlap is None:
            usual = _OBJECT_OVERLAP if card.task == "detect" else _DENSE_OVERLAP
            # A small window cannot afford as much: 96 px of 512 already costs half as long again.
            share = 1 / 4 if card.task == "detect" or self.stride else 3 / 16
            overlap = min(usual, int(min(size) * share)) if card.overlap is None else card.overlap
            overlap = min(overlap, min(size) // 2)
        overlap = max(overlap, 2 * self.border)
        if card.task == "detect":
            overlap = max(overlap, _MIN_OBJECT_OVERLAP)
        if overlap > min(most, min(size) - (self.stride or 1)):
            raise InputError(
                f"An overlap of {overlap} px leaves too little of a {min(size)} px window. "
                "Lower OVERLAP, or raise WINDOW."
            )
        return WindowRule(size, overlap, bool(self.stride), align, self.border)
