"""What scoring a model gives, whatever its task."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ...models.card import Card

MOST_EXAMPLES = 6


@dataclass
class Scores:
    """Attributes:
    figures: By name. The first is the one by which the best model is chosen.
    by_class: Columns of shares. The first is each class's part of the first figure.
    amounts: How many ``unit`` of each class were scored.
    matrix: The model's classes down, and the labels' across.
    threshold: The confidence with the best F1.
    examples: Captions, and pictures as rows x columns x red, green and blue.
    """

    figures: dict[str, float]
    by_class: dict[str, np.ndarray]
    amounts: np.ndarray
    unit: str
    matrix: np.ndarray | None = None
    threshold: float | None = None
    examples: list[tuple[str, np.ndarray]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return next(iter(self.figures))

    @property
    def noise(self) -> float:
        """About how far the score may be off by chance."""
        return (
            0.015 if self.unit == "pixels" else max(0.5 / max(self.amounts.sum(), 1) ** 0.5, 0.01)
        )

    @property
    def value(self) -> float:
        return float(np.nan_to_num(self.figures[self.name]))


def as_picture(pixels: np.ndarray, card: Card) -> np.ndarray:
    """From bands x rows x columns in the model's units."""
    bands = [0, 1, 2] if len(pixels) >= 3 else [0, 0, 0]
    shown = np.moveaxis(pixels[bands], 0, 2)
    if card.values != "8bit":
        means, stds = (np.array(each)[bands] for each in (card.band_means, card.band_stds))
        shown = (112 + 50 * (shown - means) / np.maximum(stds, 1e-12)).clip(0, 255)
    return np.ascontiguousarray(shown, np.uint8)
