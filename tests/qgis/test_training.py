"""Training from QGIS: a whole chain under qgis_process, and cancelling."""

import re
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from qgis_fixtures import (
    Log,
    box,
    chain,
    memory_layer,
    qgis_process,
    results_of,
    run,
    save,
    write_raster,
)

CORNERS = [(x, y) for x in range(8, 200, 40) for y in range(8, 200, 40)]


@pytest.fixture
def roofs(tmp_path):
    data = np.random.default_rng(0).integers(60, 90, (3, 200, 200), np.uint8)
    for x, y in CORNERS:
        data[0, y : y + 20, x : x + 24] = 220
    labels = memory_layer([box(x, y, x + 24, y + 20) for x, y in CORNERS])
    return write_raster(tmp_path / "roofs.tif", data), labels


def test_a_chain_from_labels_to_an_assessment(profile, roofs, tmp_path):
    image, labels = roofs[0], save(roofs[1], tmp_path / "labels.gpkg", "roofs")
    area = save(memory_layer([box(0, 0, 120, 200)]), tmp_path / "area.gpkg", "west")
    training = {"input": [image], "labels": labels, "area": area, "steps": 40, "batch_size": 4}
    east = save(memory_layer([box(120, 0, 200, 200)]), tmp_path / "area.gpkg", "east")
    model = chain(
        {
            "train": ("trainsegmenter", training),
            "map": ("segment", {"input": image, "model": ("train", "OUTPUT")}),
            "score": ("assessmap", {"input": ("map", "OUTPUT"), "reference": labels, "area": east}),
        },
        "OUTPUT_REPORT",
    )
    assert model.toFile(str(tmp_path / "chain.model3"))
    inputs = {"result": tmp_path / "report.html"}
    results = results_of(qgis_process(profile, "run", tmp_path / "chain.model3", inputs=inputs))
    page = Path(results["result"]).read_text("utf-8")
    assert float(re.search(r"Mean IoU</dt><dd>([\d.]+)%", page)[1]) > 85
    assert "own training ground" not in page


def test_a_model_with_no_file_of_its_own_outlives_qgis(profile, roofs, tmp_path):
    labels = save(roofs[1], tmp_path / "labels.gpkg", "roofs")
    inputs = {"INPUT": roofs[0], "LABELS": labels, "STEPS": 2, "OUTPUT": "TEMPORARY_OUTPUT"}
    results = results_of(qgis_process(profile, "run", "eodl:trainsegmenter", inputs=inputs))
    assert Path(results["OUTPUT"]).parent == profile / "profiles/default/trained_models"
    assert run("inspectmodel", input=results["OUTPUT"])["TASK"] == "segment"


class CancelAfterCheck(Log):
    def __init__(self):
        super().__init__()
        self.progressChanged.connect(lambda _: self.checked and self.cancel())
        self.checked = False

    def pushInfo(self, text):
        self.checked |= text.startswith("After")


def test_cancelling_leaves_the_best_model_so_far(roofs, tmp_path):
    (tmp_path / "out").mkdir()
    given = {"input": [roofs[0]], "labels": roofs[1], "batch_size": 2}
    feedback = CancelAfterCheck()
    with pytest.raises(QgsProcessingException):
        run("traindetector", feedback, **given, output=tmp_path / "out/model.onnx")
    feedback.progressChanged.disconnect()
    (kept,) = (tmp_path / "out").iterdir()
    assert kept.name == "model.onnx"
    assert run("inspectmodel", input=kept)["TASK"] == "detect"
