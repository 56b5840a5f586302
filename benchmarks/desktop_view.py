"""Times the toolbar's run on a 1024 px view, until its layer is in the project.

Run it in the desktop, with the plugin enabled: IMAGE=town.tif qgis --code desktop_view.py
"""

import os
import sys
import time

from qgis.core import QgsApplication, QgsRectangle
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.utils import iface, plugins


def main():
    layer, canvas = iface.addRasterLayer(os.environ["IMAGE"], "image"), iface.mapCanvas()
    QgsApplication.processEvents()
    button, loop = plugins["eo_deep_learning"].button, QEventLoop()
    button.finished.connect(lambda worked: loop.exit(not worked))
    for model, task in (("buildings", "segment"), ("trees", "detect")):
        times = []
        # Each view is of other ground, in the shape of the canvas.
        for step in range(6):
            pixel, shape = layer.rasterUnitsPerPixelX(), (canvas.width() / canvas.height()) ** 0.5
            x, y = layer.extent().xMinimum() + 300 * step * pixel, layer.extent().yMinimum()
            canvas.setExtent(QgsRectangle(x, y, x + 1024 * pixel * shape, y + 1024 * pixel / shape))
            canvas.waitWhileRendering()
            start = time.perf_counter()
            button.run(model, task)
            if loop.exec():
                raise RuntimeError("The run failed.")
            times.append(f"{time.perf_counter() - start:.2f}")
        print(model, *times, file=sys.__stdout__, flush=True)


def run_and_leave():
    try:
        main()
    finally:
        os._exit(0)


QTimer.singleShot(0, run_and_leave)
