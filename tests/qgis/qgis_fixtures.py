"""Small real layers, and ways to run an algorithm and look at what it gave."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QBuffer, QSize
from qgis.PyQt.QtGui import QImage

gdal.UseExceptions()

ROOT = Path(__file__).parents[2]
UTM = "EPSG:32633"
X, Y = 500_000, 5_000_000
RED, GREEN, BLUE = range(3)
Source = QgsProcessingModelChildParameterSource


def stripes(side=96):
    """Red, green and blue thirds from left to right."""
    data = np.full((3, side, side), 20, np.uint8)
    for band in range(3):
        data[band, :, band * side // 3 : (band + 1) * side // 3] = 100
    return data


def harbour():
    """Two cars and a boat, for the blob detector."""
    data = np.zeros((3, 200, 200), np.uint8)
    data[0, 10:20, 10:30], data[0, 100:110, 50:70], data[0, 150:180, 150:160] = 130, 132, 131
    return data


def write_raster(path, data, crs=UTM, driver="GTiff", nodata=None):
    count, height, width = data.shape
    memory = gdal.GetDriverByName("MEM").Create("", width, height, count)
    memory.WriteArray(data if count > 1 else data[0])
    if crs:
        memory.SetGeoTransform([X, 1, 0, Y, 0, -1])
        memory.SetProjection(crs)
    gdal.Translate(str(path), memory, format=driver, noData=nodata)
    return str(path)


def png(pixels):
    (height, width, _), buffer, data = pixels.shape, QBuffer(), pixels.tobytes()
    QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888).save(buffer, "PNG")
    return bytes(buffer.data())


def read_raster(path):
    return gdal.Open(str(path)).ReadAsArray()


def box(left, top, right, bottom):
    """A rectangle given in the pixels of ``write_raster``."""
    xs, ys = (X + left, X + right), (Y - top, Y - bottom)
    corners = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
    return QgsGeometry.fromWkt(f"POLYGON(({','.join(f'{xs[i]} {ys[j]}' for i, j in corners)}))")


def memory_layer(shapes, crs=UTM, name="zones"):
    layer = QgsVectorLayer(f"Polygon?crs={crs}&field=fid:integer&field=name:string", name, "memory")
    for number, shape in enumerate(shapes):
        feature = QgsFeature(layer.fields())
        feature.setGeometry(shape)
        feature.setAttributes([7 + number, f"zone {number}"])
        layer.dataProvider().addFeature(feature)
    return QgsProject.instance().addMapLayer(layer)


def save(layer, package, name):
    import processing

    target = f"ogr:dbname='{package}' table=\"{name}\" (geom)"
    processing.run(
        "native:extractbyexpression", {"INPUT": layer, "EXPRESSION": "1", "OUTPUT": target}
    )
    return f"{package}|layername={name}"


def column(layer, name):
    layer = QgsVectorLayer(str(layer)) if isinstance(layer, (str, Path)) else layer
    assert layer.isValid()
    return sorted(feature[name] for feature in layer.getFeatures())


def named(parameters):
    return {k.upper(): str(v) if isinstance(v, Path) else v for k, v in parameters.items()}


def run(tool, feedback=None, load=False, **parameters):
    import processing

    start = processing.runAndLoadResults if load else processing.run
    return start(f"eodl:{tool}", named(parameters), feedback=feedback)


def chain(steps, last_output):
    """``steps`` maps ids to a tool and its parameters, where a tuple names an earlier output."""
    model = QgsProcessingModelAlgorithm("test")
    for name, (tool, parameters) in steps.items():
        child = QgsProcessingModelChildAlgorithm(f"eodl:{tool}")
        child.setChildId(name)
        for key, value in named(parameters).items():
            linked = isinstance(value, tuple)
            source = Source.fromChildOutput(*value) if linked else Source.fromStaticValue(value)
            child.addParameterSources(key, [source])
        if name == list(steps)[-1]:
            output = QgsProcessingModelOutput("result", "result")
            output.setChildId(name)
            output.setChildOutputName(last_output)
            child.setModelOutputs({"result": output})
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    return model


def loaded(name):
    (layer,) = QgsProject.instance().mapLayersByName(name)
    return layer


def color_at(layer, x, y):
    """The colour that the layer paints on white at a place, drawn at a pixel for each metre."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setOutputSize(QSize(200, 200))
    settings.setExtent(box(0, 0, 200, 200).boundingBox())
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage().pixelColor(x, y)


class Log(QgsProcessingFeedback):
    """Calls ``on_step`` when the named step starts."""

    def __init__(self, step=None, on_step=None):
        super().__init__()
        self.steps, self._step, self._on_step = [], step, on_step

    def setProgressText(self, text):
        self.steps.append(text)
        if self._step is not None and text.startswith(self._step):
            (self._on_step or self.cancel)()


def qgis_process(profile, *arguments, inputs=None, engine=True):
    """Start qgis_process on a profile. Without ``engine``, it has to install its own."""
    environment = os.environ | {"QGIS_CUSTOM_CONFIG_PATH": str(profile)}
    if not engine:
        del environment["EO_DL_PYTHON"]
    request = profile / f"request-{time.monotonic_ns()}.json"
    request.write_text(json.dumps({"inputs": inputs}, default=str))
    with request.open() as stdin:
        return subprocess.Popen(
            ["qgis_process", *map(str, arguments), *["-"] * (inputs is not None)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            text=True,
        )


def results_of(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return json.loads(output)["results"]


def contents(folder):
    return [path.read_text() if path.is_file() else None for path in folder.iterdir()]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
