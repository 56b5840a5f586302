"""The box in which a model is chosen: a ready one, one of the user's own, or any file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from processing.gui.wrappers import DIALOG_STANDARD, WidgetWrapper
from qgis.gui import QgsFileWidget, QgsGui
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

from ..tools.ready import model_path, peek_card
from . import known_models


class Picker(QWidget):
    changed = pyqtSignal()

    def __init__(self, tasks: Sequence[str], optional: bool, described: bool) -> None:
        super().__init__()
        self.box, self.note, browse = QComboBox(), QLabel(), QToolButton()
        self.box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.box.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        if optional:
            self.box.addItem("", None)
        for text, value, _ in known_models.suited_to(tasks):
            self.box.addItem(text, value)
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


def _replace(file_box: QgsFileWidget, tasks: Sequence[str]) -> None:
    """Show a picker in the place of a file's box, which goes on holding the value."""
    for part in file_box.findChildren(QWidget):
        part.hide()
    picker = Picker(tasks, optional=True, described=True)
    file_box.layout().addWidget(picker)
    picker.choose(file_box.filePath())
    file_box.fileChanged.connect(picker.choose)
    picker.changed.connect(lambda: file_box.setFilePath(picker.value or ""))


class PickerWrapper(WidgetWrapper):
    """Processing makes it by name. A wrapper from a registered factory loses its Python half."""

    def __new__(cls, parameter: Any, dialog: Any, *_: Any, **__: Any) -> Any:
        if type(dialog).__name__ != "ModelerParametersDialog":
            return super().__new__(cls)
        # QGIS's own box also offers the chain's inputs, and the models that earlier steps train.
        registry = QgsGui.processingGuiRegistry()
        box = registry.createModelerParameterWidget(
            dialog.model, dialog.childId, parameter, dialog.context
        )
        box.setDialog(dialog)
        _replace(box.findChild(QgsFileWidget), parameter.metadata()["widget_wrapper"]["tasks"])
        return box

    def createWidget(self, tasks: Sequence[str] = (), optional: bool = False) -> QWidget:
        picker = Picker(tasks, optional, described=self.dialogType == DIALOG_STANDARD)
        picker.changed.connect(lambda: self.widgetValueHasChanged.emit(self))
        return picker

    def setValue(self, value: Any) -> None:
        self.widget.choose(value if isinstance(value, str) else None)

    def value(self) -> str | None:
        return self.widget.value
