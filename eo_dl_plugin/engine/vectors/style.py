"""The QGIS style that a result carries with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree  # nosec B405  # only writes

import numpy as np

from ..classes import MapClass

_SHADES = ("#ffffb2", "#fecc5c", "#fd8d3c", "#f03b20", "#bd0026")


@dataclass(frozen=True)
class Style:
    """One colour for each class name in ``field``. ``fill`` is the opacity inside polygons."""

    classes: Sequence[MapClass]
    field: str = "class"
    fill: float = 0.55

    def to_qml(self, geometry_type: str) -> str:
        root = ElementTree.Element("qgis", version="3.40", styleCategories="Symbology")
        renderer = ElementTree.SubElement(root, "renderer-v2")
        self._add_legend(renderer)
        symbols = ElementTree.SubElement(renderer, "symbols")
        for number, item in enumerate(self.classes):
            kind, painter, settings = self._symbol(item, geometry_type)
            symbol = ElementTree.SubElement(symbols, "symbol", name=str(number), type=kind)
            layer = ElementTree.SubElement(symbol, "layer", {"class": painter, "enabled": "1"})
            options = ElementTree.SubElement(layer, "Option", type="Map")
            for name, value in settings.items():
                ElementTree.SubElement(options, "Option", name=name, value=value, type="QString")
        return ElementTree.tostring(root, encoding="unicode")

    def _add_legend(self, renderer: ElementTree.Element) -> None:
        renderer.attrib.update(type="categorizedSymbol", attr=self.field)
        categories = ElementTree.SubElement(renderer, "categories")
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


@dataclass(frozen=True)
class Outlines(Style):
    """Lines of one colour, through which the image shows."""

    classes: Sequence[MapClass] = (MapClass(0, "", "#ffe600"),)
    fill: float = 0

    def _add_legend(self, renderer: ElementTree.Element) -> None:
        renderer.set("type", "RuleRenderer")
        ElementTree.SubElement(ElementTree.SubElement(renderer, "rules"), "rule", symbol="0")


@dataclass(frozen=True)
class Shading(Style):
    """One colour for each range of the numbers in ``field``, and the last for features with none.

    QGIS's graduated renderer would hide those features, so the ranges are rules.
    """

    tops: Sequence[float] = ()

    @staticmethod
    def of(values: np.ndarray, field: str, unit: str, missing: str) -> Shading:
        """Up to five ranges that hold about as many features each, after one for zero."""
        values = np.ma.filled(np.ma.array(values, float), np.nan)
        tops = [0.0] if (values == 0).any() else []
        if len(above := values[values > 0]):
            shares = np.linspace(0, 1, len(_SHADES) + 1 - len(tops))[1:]
            tops += sorted(set(map(_rounded_up, np.quantile(above, shares, method="inverted_cdf"))))
        shades = np.linspace(0, len(_SHADES) - 1, len(tops)).round().astype(int)
        classes = [
            MapClass(0, f"{'up to ' * (top > 0)}{top:,.12g} {unit}", _SHADES[shade])
            for top, shade in zip(tops, shades, strict=True)
        ]
        return Shading([*classes, MapClass(0, missing, "#9aa0a6")], field, 0.7, tops)

    def _add_legend(self, renderer: ElementTree.Element) -> None:
        renderer.set("type", "RuleRenderer")
        rules = ElementTree.SubElement(renderer, "rules")
        tests = [
            f'"{self.field}" > {low} AND "{self.field}" <= {top}'
            for low, top in zip([-1, *self.tops], self.tops, strict=False)
        ]
        for number, (item, test) in enumerate(zip(self.classes, [*tests, "ELSE"], strict=True)):
            ElementTree.SubElement(rules, "rule", filter=test, label=item.name, symbol=str(number))


def _rounded_up(value: float) -> float:
    """To three digits."""
    step = 10 ** (np.floor(np.log10(value)) - 2)
    return float(f"{np.ceil(value / step) * step:.3g}")
