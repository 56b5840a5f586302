"""The box in which a model is chosen: a ready one by name, or a file."""

from __future__ import annotations

from typing import Any

from qgis.gui import (
    QgsAbstractProcessingParameterWidgetWrapper,
    QgsGui,
    QgsProcessingParameterWidgetFactoryInterface,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QFileDialog,
    QGridLayout,
    QLabel,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from ..tools.ready import model_path, peek_card, ready_models
from .definitions import MODEL_WIDGET


class Picker(QWidget):
    changed = pyqtSignal()

    def __init__(self, tasks: list[str], optional: bool, described: bool) -> None:
        super().__init__()
        self.box, self.note, browse = QComboBox(), QLabel(), QToolButton()
        self.box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        if optional:
            self.box.addItem("", None)
        for name, path in ready_models().items():
            card = peek_card(path)
            if not tasks or card.get("task") in tasks:
                self.box.addItem(f"{name}: {card.get('summary', '')}", name)
        self.note.setTextFormat(Qt.TextFormat.PlainText)
        self.note.setWordWrap(True)
        browse.setText("…")
        browse.setToolTip("Choose an ONNX file")
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.box, 0, 0)
        layout.addWidget(browse, 0, 1)
        layout.setColumnStretch(0, 1)
        if described:
            layout.addWidget(self.note, 1, 0, 1, 2)
        self._described = described
        browse.clicked.connect(self._browse)
        self.box.currentIndexChanged.connect(self._describe)
        self._describe()

    @property
    def value(self) -> str | None:
        return self.box.currentData() or None

    def choose(self, value: str | None) -> None:
        if value and self.box.findData(value) < 0:
            self.box.addItem(value, value)
        self.box.setCurrentIndex(max(self.box.findData(value), 0))

    def _browse(self) -> None:
        files = "ONNX models (*.onnx);;All files (*)"
        if path := QFileDialog.getOpenFileName(self, "Choose a model", "", files)[0]:
            self.choose(path)

    def _describe(self) -> None:
        self.note.setText(_note(peek_card(model_path(self.value))) if self.value else "")
        self.note.setVisible(self._described and bool(self.note.text()))
        self.changed.emit()


def _note(card: dict[str, Any]) -> str:
    try:
        names = [each["name"] if isinstance(each, dict) else each for each in card["classes"]]
        listed = ", ".join(map(str, names[:12])) + ", …" * (len(names) > 12)
        pixel = f" Made for pixels of {card['resolution']:g} m." if "resolution" in card else ""
    except (KeyError, TypeError, ValueError):  # The run will say what is wrong with the card.
        return ""
    return f"Classes: {listed}.{pixel} {card.get('limits', '')}"[:600]


class PickerWrapper(QgsAbstractProcessingParameterWidgetWrapper):
    def createWidget(self) -> QWidget:
        settings = self.parameterDefinition().metadata()["widget_wrapper"]
        in_dialog = (
            getattr(self.type(), "value", self.type()) == 0
        )  # and not a batch or the modeler
        self._picker = Picker(list(settings["tasks"]), settings["optional"], in_dialog)
        self._picker.changed.connect(lambda: self.widgetValueHasChanged.emit(self))
        return self._picker

    def setWidgetValue(self, value: Any, context: Any) -> None:
        self._picker.choose(value if isinstance(value, str) else None)

    def widgetValue(self) -> str | None:
        return self._picker.value


class PickerFactory(QgsProcessingParameterWidgetFactoryInterface):
    def parameterType(self) -> str:
        return MODEL_WIDGET

    def createWidgetWrapper(self, parameter: Any, kind: Any) -> PickerWrapper:
        return PickerWrapper(parameter, kind)

    def compatibleParameterTypes(self) -> list[str]:
        return ["file", "string"]

    def compatibleOutputTypes(self) -> list[str]:
        return ["outputFile", "outputString"]

    def register(self) -> None:
        QgsGui.processingGuiRegistry().addParameterWidgetFactory(self)

    def unregister(self) -> None:
        if not sip.isdeleted(self):
            QgsGui.processingGuiRegistry().removeParameterWidgetFactory(self)
