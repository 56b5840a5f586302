"""What the parts of one run of an algorithm share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProperty,
    QgsVariantUtils,
)

from .reporter import Reporter


@dataclass
class Run:
    """``scratch`` is a folder that goes when the run ends."""

    algorithm: Any
    parameters: dict[str, Any]
    context: QgsProcessingContext
    reporter: Reporter
    scratch: Path

    def given(self, name: str) -> Any:
        """A parameter's value with any expression evaluated, or ``None`` if it is empty."""
        return self.evaluate(self.parameters.get(name))

    def evaluate(self, value: Any) -> Any:
        if isinstance(value, QgsProperty):
            value = value.value(self.context.expressionContext())[0]
        empty = value in ("", []) if isinstance(value, (str, list)) else False
        return None if empty or QgsVariantUtils.isNull(value) else value

    def read(self, kind: str, name: str, *more: Any) -> Any:
        """Call the algorithm's ``parameterAs<kind>``."""
        method = getattr(self.algorithm, f"parameterAs{kind}")
        return method(self.parameters, name, self.context, *more)


def crs_text(crs: QgsCoordinateReferenceSystem) -> str | None:
    if not crs.isValid():
        return None
    code = crs.authid()
    return code if code.startswith("EPSG:") else crs.toWkt(Qgis.CrsWktVariant.Preferred)
