"""The toolbar's one action, which tries a model on the map view through the usual algorithms."""

from __future__ import annotations

import html
from functools import partial
from typing import Any

from processing.gui.Postprocessing import handleAlgorithmResults
from processing.tools.dataobjects import createContext
from qgis.core import (
    QgsApplication,
    QgsProcessing,
    QgsProcessingAlgRunnerTask,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QMenu, QToolButton

from ..tools import TOOLS
from ..tools.inference import ModelTool
from . import known_models
from .algorithm import ICON

_TITLE = "Try a model on this view"
_TOOL_FOR = {
    task: tool.id()
    for tool in TOOLS.values()
    if issubclass(tool, ModelTool)
    for task in tool.parameters()["model"].tasks  # type: ignore[attr-defined]
}
#: Marks the layers that this made, which are never the image of the next try.
_TRIED = "eo_deep_learning/tried"


class _Feedback(QgsProcessingFeedback):
    """Passes on what the user must see, from the task's thread."""

    said = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.error = ""

    def reportError(self, error: str | None, fatalError: bool = False) -> None:
        self.error = self.error or error or ""

    def pushWarning(self, warning: str | None) -> None:
        self.said.emit(warning)

    def setProgressText(self, text: str | None) -> None:
        if text and (text.endswith(" left") or text.startswith("Installing")):
            self.said.emit(f"{text}.")


class TryButton(QObject):
    finished = pyqtSignal(bool)

    def __init__(self, iface: Any) -> None:
        super().__init__()
        self._iface, self.menu = iface, QMenu(_TITLE, iface.mainWindow())
        #: A task owns neither its context nor its feedback.
        self._running: dict[QgsProcessingAlgRunnerTask, tuple] = {}
        self.menu.setIcon(QIcon(ICON))
        self.menu.aboutToShow.connect(self._list_models)
        iface.addToolBarIcon(self.menu.menuAction())
        iface.rasterMenu().addMenu(self.menu)
        button = iface.pluginToolBar().widgetForAction(self.menu.menuAction())
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)

    def remove(self) -> None:
        for task in self._running:
            task.cancel()
        self._iface.removeToolBarIcon(self.menu.menuAction())
        self.menu.deleteLater()

    def _list_models(self) -> None:
        self.menu.clear()
        for text, model, task in known_models.suited_to(tuple(_TOOL_FOR)):
            action = self.menu.addAction(text.replace("&", "&&"))
            action.triggered.connect(lambda _, model=model, task=task: self.run(model, task))

    def run(self, model: str, task: str) -> None:
        canvas, image = self._iface.mapCanvas(), self._image()
        if image is None:
            self._say("Add an image to the map first, and zoom in on it.")
            return
        algorithm = QgsApplication.processingRegistry().algorithmById(f"eodl:{_TOOL_FOR[task]}")
        view = QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())
        output = QgsProcessingOutputLayerDefinition(
            QgsProcessing.TEMPORARY_OUTPUT, QgsProject.instance()
        )
        values = {"INPUT": image.id(), "MODEL": model, "EXTENT": view, "OUTPUT": output}
        feedback = _Feedback()
        feedback.said.connect(self._say)
        context = createContext(feedback)
        runner = QgsProcessingAlgRunnerTask(algorithm, values, context, feedback)
        self._running[runner] = algorithm, context, feedback
        runner.executed.connect(partial(self._finish, runner))
        QgsApplication.taskManager().addTask(runner)

    def _image(self) -> QgsRasterLayer | None:
        """The selected layer if that is imagery on the map, or else the topmost that is."""
        shown = self._iface.mapCanvas().layers()
        images = (
            layer
            for layer in (self._iface.activeLayer(), *shown)
            if layer in shown and isinstance(layer, QgsRasterLayer)
            if not layer.customProperty(_TRIED) and layer.renderer().type() != "paletted"
        )
        return next(images, None)

    def _finish(self, runner: QgsProcessingAlgRunnerTask, succeeded: bool, results: dict) -> None:
        algorithm, context, feedback = self._running.pop(runner)
        if succeeded:
            project = QgsProject.instance()
            before = set(project.mapLayers())
            handleAlgorithmResults(algorithm, context, feedback)
            for name in set(project.mapLayers()) - before:
                project.mapLayer(name).setCustomProperty(_TRIED, True)
            if results.get("COUNT") == 0:
                self._say("The model found nothing in this view.")
        elif not feedback.isCanceled():
            self._say(feedback.error)
        self.finished.emit(succeeded)

    def _say(self, message: str) -> None:
        bar = self._iface.messageBar()
        bar.pushMessage(_TITLE, html.escape(message), duration=15)
