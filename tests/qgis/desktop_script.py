"""Runs inside the QGIS desktop: presses Run in the dialogs, and notes what came of it."""

import faulthandler
import json
import os
import sys
from pathlib import Path

import processing
from processing.core.ProcessingResults import resultsList
from qgis.core import QgsApplication, QgsProject
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.utils import iface, plugins

from_test = json.loads(os.environ["DESKTOP_TEST"])
# QGIS would show a failure in a window that nobody sees.
sys.excepthook, sys.stderr = sys.__excepthook__, sys.__stderr__
faulthandler.enable()


def press_run(tool, **parameters):
    dialog, loop = processing.createAlgorithmDialog(f"eodl:{tool}", parameters), QEventLoop()
    dialog.show()  # QGIS deletes a hidden dialog when its run ends.
    dialog.algorithmFinished.connect(loop.quit)
    QTimer.singleShot(0, dialog.runButton().click)
    loop.exec()
    dialog.close()


def try_on_the_view(text):
    button, loop = plugins["eo_deep_learning"].button, QEventLoop()
    QgsApplication.processEvents()  # The canvas takes up new layers a moment later.
    button.finished.connect(loop.quit)
    button.menu.aboutToShow.emit()
    next(action for action in button.menu.actions() if action.text().startswith(text)).trigger()
    loop.exec()


def main():
    project = QgsProject.instance()
    try:
        press_run("detect", INPUT_FOLDER=from_test["folder"], MODEL=from_test["detector"])
        iface.addRasterLayer(from_test["image"], "town")
        press_run("segment", MODEL=from_test["segmenter"])
        press_run("assessmap", INPUT="town classes", REFERENCE="town classes")
        press_run("change", INPUT="town classes", AFTER="town classes")
        try_on_the_view("segment:")
        for algorithm in QgsApplication.processingRegistry().providerById("eodl").algorithms():
            processing.createAlgorithmDialog(algorithm.id()).close()
        layers = sorted((x.name(), x.renderer().type()) for x in project.mapLayers().values())
        reports = [Path(result.filename).suffix for result in resultsList.getResults()]
        Path(from_test["answer"]).write_text(json.dumps([layers, reports]))
    finally:
        project.clear()
        iface.actionExit().trigger()


QTimer.singleShot(0, main)
