"""The plugin and its Processing provider."""

from __future__ import annotations

from typing import Any

from osgeo import gdal
from qgis.core import QgsApplication, QgsProcessingProvider, QgsRasterFileWriter
from qgis.PyQt.QtGui import QIcon

from ..tools import TOOLS
from ..tools.parameters import RasterOutput
from .algorithm import ICON, algorithm_for
from .chains import shipped_chains
from .child import Child


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "eodl"

    def name(self) -> str:
        return "EO Deep Learning"

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def loadAlgorithms(self) -> None:
        for tool in TOOLS.values():
            self.addAlgorithm(algorithm_for(tool))
        for chain in shipped_chains():
            self.addAlgorithm(chain)

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        declared = (
            parameter for tool in TOOLS.values() for parameter in tool.parameters().values()
        )
        rasters = (parameter for parameter in declared if isinstance(parameter, RasterOutput))
        return list(dict.fromkeys(ending for raster in rasters for ending in raster.extensions))

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """What QGIS 4 asks for in place of the extensions alone."""
        endings = self.supportedOutputRasterLayerExtensions()
        return [(QgsRasterFileWriter.driverForExtension(ending), ending) for ending in endings]


class Plugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self.button: Any = None
        self._provider: Provider | None = None

    def initProcessing(self) -> None:
        gdal.UseExceptions()  # as Processing's own GDAL provider does
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        from .toolbar import TryButton  # Only here, so that qgis_process loads no widgets.

        self.initProcessing()
        self.button = TryButton(self._iface)

    def unload(self) -> None:
        if self.button is not None:
            self.button.remove()
            self.button = None
        Child.stop_all()
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider("eodl")
            self._provider = None
