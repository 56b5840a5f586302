"""The fields that name a feature's class."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..classes import MapClass


def class_fields(classes: Sequence[MapClass], labels: np.ndarray) -> dict[str, np.ndarray]:
    """``labels`` are indices into ``classes``."""
    return {
        "class": np.array([item.name for item in classes], object)[labels],
        "class_id": np.array([item.id for item in classes], np.int32)[labels],
    }
