"""Draws a similarity raster as a glow over the image, which grey would hide."""

from __future__ import annotations

from qgis.core import (
    QgsColorRampShader,
    QgsRasterLayer,
    QgsRasterShader,
    QgsSingleBandPseudoColorRenderer,
)
from qgis.PyQt.QtGui import QColor

#: Colours are #aarrggbb.
_STOPS = {0.2: "#003b0f70", 0.4: "#a08c2981", 0.6: "#e0f7705c", 0.8: "#fffcfd8f"}


def style_likeness(layer: object) -> None:
    """Leaves any other layer as it is."""
    if not isinstance(layer, QgsRasterLayer) or not layer.bandName(1).endswith(": similarity"):
        return
    ramp, shader = QgsColorRampShader(min(_STOPS), max(_STOPS)), QgsRasterShader()
    ramp.setColorRampItemList(
        [ramp.ColorRampItem(value, QColor(color), f"{value:g}") for value, color in _STOPS.items()]
    )
    shader.setRasterShaderFunction(ramp)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(min(_STOPS))
    renderer.setClassificationMax(max(_STOPS))
    layer.setRenderer(renderer)
