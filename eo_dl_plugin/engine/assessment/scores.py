"""What scoring a map gives, whichever kind of reference it had."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from ..answers.features import in_crs
from ..answers.legend import Legend
from ..answers.observed import merged
from ..tags import TRAINING_GROUND
from .estimates import Margins


@dataclass
class MapScores:
    """Matrices have the map's classes down and the reference's across, both in ``codes`` order.

    Attributes:
        unit: What ``counts`` counts: pixels, points or features.
        areas: The matrix in square metres, as a stratified sample estimates it.
        top_k: The share right within the best class, the best two, and so on.
    """

    legend: Legend
    codes: list[int]
    unit: str
    counts: np.ndarray
    training_share: float | None = None
    boundary_f1: np.ndarray | None = None
    areas: np.ndarray | None = None
    margins: Margins | None = None
    top_k: list[float] = field(default_factory=list)


def training_ground(tags: dict[str, str], crs: Any) -> Any:
    """The ground that the model behind a result was trained on, in ``crs``, if it says."""
    if not crs or not tags.get(TRAINING_GROUND):
        return None
    parts = shapely.get_parts(shapely.make_valid(shapely.from_wkt(tags[TRAINING_GROUND])))
    # Ground on the far side of the world may have no place in this CRS, which is no fault.
    return merged(in_crs(parts, "EPSG:4326", crs, None))


def training_warning(share: float | None) -> list[str]:
    if not share:
        return []
    part = f"{share:.0%}" if share >= 0.01 else "A little"
    return [
        f"{part} of what is scored lies on the model's own training ground, so these figures "
        "flatter it. Give an AREA that it has not seen."
    ]
