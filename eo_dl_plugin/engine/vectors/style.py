"""The QGIS style that a result carries with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree  # nosec B405: only writes

from ..classes import MapClass


@dataclass(frozen=True)
class Style:
    """One colour for each class name in ``field``. ``fill`` is the opacity inside polygons."""

    classes: Sequence[MapClass]
    field: str = "class"
    fill: float = 0.55

    def to_qml(self, geometry_type: str) -> str:
        root = ElementTree.Element("qgis", version="3.40", styleCategories="Symbology")
        renderer = ElementTree.SubElement(
            root, "renderer-v2", type="categorizedSymbol", attr=self.field
        )
        categories = ElementTree.SubElement(renderer, "categories")
        symbols = ElementTree.SubElement(renderer, "symbols")
        for number, item in enumerate(self.classes):
            ElementTree.SubElement(
                categories,
                "category",
                value=item.name,
                label=item.name,
                symbol=str(number),
                render="true",
                type="string",
            )
            kind, painter, settings = self._symbol(item, geometry_type)
            symbol = ElementTree.SubElement(symbols, "symbol", name=str(number), type=kind)
            layer = ElementTree.SubElement(symbol, "layer", {"class": painter, "enabled": "1"})
            options = ElementTree.SubElement(layer, "Option", type="Map")
            for name, value in settings.items():
                ElementTree.SubElement(options, "Option", name=name, value=value, type="QString")
        return ElementTree.tostring(root, encoding="unicode")

    def _symbol(self, item: MapClass, geometry_type: str) -> tuple[str, str, dict[str, str]]:
        rgb = ",".join(map(str, item.rgba[:3]))
        if "Point" in geometry_type:
            settings = {"color": f"{rgb},255", "outline_color": "255,255,255,255", "size": "2"}
            return "marker", "SimpleMarker", settings
        if "Line" in geometry_type:
            return "line", "SimpleLine", {"line_color": f"{rgb},255", "line_width": "0.6"}
        inside = f"{rgb},{round(self.fill * item.rgba[3])}"
        settings = {"color": inside, "outline_color": f"{rgb},255", "outline_width": "0.35"}
        return "fill", "SimpleFill", settings
