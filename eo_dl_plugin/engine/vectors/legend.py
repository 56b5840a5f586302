"""The class fields and the style of a layer that is traced from a class map."""

from __future__ import annotations

from bisect import insort

import numpy as np

from ..classes import MapClass
from ..classical.codes import Codes
from .style import Style


class Legend:
    """The style grows as classes are met, which spares a pass over the raster to list them."""

    def __init__(self, codes: Codes) -> None:
        self._codes = codes
        self._met: dict[int, MapClass] = {}
        self._listed: list[MapClass] = []
        self.style = Style(self._listed)

    def fields(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        ids, rows = np.unique(codes - self._codes.shift, return_inverse=True)
        for class_id in ids.tolist():
            if class_id not in self._met:
                self._met[class_id] = self._codes.raster.describe(class_id)
                insort(self._listed, self._met[class_id], key=lambda item: item.id)
        names = np.array([self._met[class_id].name for class_id in ids.tolist()], object)
        return {"class": names[rows], "class_id": ids[rows]}
