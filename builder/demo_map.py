"""Puts the demo's results in a QGIS project, and draws them. Runs in QGIS's Python."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QRect, QSize, Qt
from qgis.PyQt.QtGui import QColor, QFont, QImage, QPainter

_SIDE, _GAP, _CAPTION = 520, 10, 58


def main(folder: Path) -> None:
    town = QgsRasterLayer(str(folder / "rotterdam.tif"), "Rotterdam")
    cover = QgsRasterLayer(str(folder / "land_cover.tif"), "Land cover")
    forest = QgsRasterLayer(str(folder / "yellowstone.jpg"), "Yellowstone")
    trees = QgsVectorLayer(str(folder / "trees.gpkg"), "Trees")
    cover.setOpacity(0.6)
    _save_project(folder / "demo.qgz", [[cover, town], [trees, forest]])
    panels = [
        ([town], "Rotterdam at 0.5 m", "Imagery: SpaceNet and Maxar, CC BY-SA 4.0"),
        ([cover, town], "Map classes, with the model landcover", ""),
        (
            [trees, forest],
            f"Find objects: {trees.featureCount()} trees",
            "Yellowstone. Imagery: NEON",
        ),
    ]
    page = QImage(3 * _SIDE + 2 * _GAP, _SIDE + _CAPTION, QImage.Format.Format_RGB32)
    page.fill(QColor("white"))
    painter = QPainter(page)
    for number, (layers, title, note) in enumerate(panels):
        left = number * (_SIDE + _GAP)
        painter.drawImage(left, 0, _draw(layers))
        _write(painter, left, _SIDE + 6, title, 19)
        _write(painter, left, _SIDE + 33, note, 15)
    left = _SIDE + _GAP
    for item in cover.renderer().classes():
        painter.fillRect(left, _SIDE + 36, 14, 14, item.color)
        left += 30 + _write(painter, left + 18, _SIDE + 33, item.label, 15)
    painter.end()
    if not page.save(str(folder / "map.png")):
        raise OSError(f"Cannot write {folder / 'map.png'}")


def _save_project(path: Path, places: list[list[Any]]) -> None:
    project, first = QgsProject.instance(), places[0][-1]
    project.setCrs(first.crs())
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(first.extent(), first.crs()))
    for layers in places:
        group = project.layerTreeRoot().addGroup(layers[-1].name())
        for layer in layers:
            if not layer.isValid():
                raise OSError(f"QGIS cannot open {layer.source()}")
            group.addLayer(project.addMapLayer(layer, False))
    if not project.write(str(path)):
        raise OSError(project.error())


def _draw(layers: list[Any]) -> QImage:
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setOutputSize(QSize(_SIDE, _SIDE))
    settings.setExtent(layers[-1].extent())
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage()


def _write(painter: QPainter, left: int, top: int, text: str, size: int) -> int:
    """Returns the text's width."""
    font = QFont("sans-serif")
    font.setPixelSize(size)
    painter.setFont(font)
    painter.drawText(QRect(left, top, _SIDE, 2 * size), Qt.AlignmentFlag.AlignLeft, text)
    return int(painter.fontMetrics().horizontalAdvance(text))


if __name__ == "__main__":
    application = QgsApplication([], True)
    application.initQgis()
    main(Path(sys.argv[1]))
    application.exitQgis()
