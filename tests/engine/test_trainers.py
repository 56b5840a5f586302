"""Whole runs: what is learnt, fine-tuning, cancelling and the report."""

import json
import shutil

import numpy as np
import onnx
import pytest
import shapely
from affine import Affine
from conftest import RecordedFeedback
from imagery_fixtures import ORIGIN, read_band
from model_fixtures import brightest_band
from training_fixtures import BRIEF, Yard, iou

from eo_dl_plugin.cli import main
from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.engine.int8.layers import stored_weights
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import (
    AssessMap,
    Classify,
    Detect,
    InputError,
    Segment,
    TrainClassifier,
    TrainDetector,
    TrainSegmenter,
)

ELSEWHERE = ORIGIN @ Affine.translation(5000, 0)
SHORT = {"batch_size": 4, "zoom": "1"}


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return Yard(tmp_path_factory.mktemp("yard"))


@pytest.fixture(scope="module")
def segmenter(yard):
    outputs = {"output": yard.folder / "모델 é.onnx", "output_report": yard.folder / "report.html"}
    return TrainSegmenter(**yard.layers, **SHORT, steps=60, int8=True, **outputs).run()


def weights_of(path):
    return stored_weights(onnx.load(path))


def test_a_segmenter_maps_other_ground(segmenter, tmp_path):
    other = Yard(tmp_path, seed=1, transform=ELSEWHERE)
    result = Segment(other.image, segmenter["OUTPUT"], output=tmp_path / "map.tif").run()
    assert (read_band(result["OUTPUT"]) == other.mask).mean() > 0.97
    assert segmenter["MIOU"] > 0.85
    assert segmenter["CLASSES"] == ["background", "car", "shed"]


def test_the_card_and_the_report_say_what_was_done(segmenter, yard):
    card = open_model(segmenter["OUTPUT"]).card
    assert (card.resolution, card.bands) == (1, ("red", "green", "blue"))
    assert card.accuracy["Mean IoU"] == pytest.approx(segmenter["MIOU"], abs=1e-4)
    assert str(yard.folder) not in card.to_json()
    page = (yard.folder / "report.html").read_text("utf-8")
    assert "<polyline" in page
    assert "data:image/jpeg" in page
    assert f"{segmenter['MIOU']:.1%}" in page
    assert not list(yard.folder.glob("*best_so_far*"))


def test_an_assessment_on_the_training_ground_says_so(segmenter, yard, tmp_path):
    other = Yard(tmp_path, seed=1, transform=ELSEWHERE)
    for scene in (yard, other):
        feedback = RecordedFeedback()
        result = Segment(scene.image, segmenter["OUTPUT"], output=tmp_path / "map.tif").run()
        AssessMap(result["OUTPUT"], scene.labels, output_report=tmp_path / "r.html").run(feedback)
        assert ("own training ground" in feedback.text) == (scene is yard)


def test_an_int8_model_is_fine_tuned_with_a_new_class(segmenter, tmp_path, feedback):
    assert onnx.load(segmenter["OUTPUT"]).ByteSize() < 4e6
    more = Yard(tmp_path, ["shed", "pool"], seed=2, transform=ELSEWHERE)
    names = [name.replace("pool", "<b>pool") for name in more.names]
    given = more.layers | {"labels": more.write("new.gpkg", more.shapes, **{"class": names})}
    outputs = {"output": tmp_path / "new.onnx", "output_report": tmp_path / "report.html"}
    base = segmenter["OUTPUT"]
    result = TrainSegmenter(**given, **SHORT, base_model=base, steps=50, **outputs).run(feedback)
    assert result["MIOU"] > 0.8 > 0.67 > result["BASE_SCORE"] > 0.45
    ids = {item.name: item.id for item in open_model(result["OUTPUT"]).card.classes}
    assert ids["shed"] == 2
    assert "The labels have no car" in feedback.text
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "of the base model" in page
    assert "<b>pool" not in page


def test_fine_tuning_starts_where_the_base_model_was(segmenter, yard, tmp_path):
    base, settings = segmenter["OUTPUT"], {"steps": 1, "learning_rate": 0.0001, "batch_size": 4}
    result = TrainSegmenter(
        **yard.layers, **settings, base_model=base, output=tmp_path / "a.onnx"
    ).run()
    assert result["MIOU"] == pytest.approx(result["BASE_SCORE"], abs=0.02)


def test_another_program_s_model_cannot_be_fine_tuned(yard, tmp_path):
    base = brightest_band(tmp_path / "base.onnx")
    with pytest.raises(InputError, match="not made by these trainers"):
        TrainSegmenter(**yard.layers, base_model=base, output=tmp_path / "a.onnx").run()


def test_a_detector_learns_angles_squares_too_and_keeps_upright_classes_so(tmp_path):
    names = ["car", "shed", "pool"]
    yard, model = Yard(tmp_path / "a", names, 480), tmp_path / "model.onnx"
    start = {"base_model": "vehicles", "resolution": 1, "learning_rate": 0.002}  # to save time
    TrainDetector(**yard.layers, **SHORT, **start, steps=240, output=model).run()
    other = Yard(tmp_path / "b", names, 1040, seed=1)
    found = read_layer(Detect(other.image, model, output=tmp_path / "a.gpkg").run()["OUTPUT"])
    assert len(found) == pytest.approx(26**2, 0.02)  # far more than a list of the best would hold
    fits = iou(found.geometry[:, None], apply_affine(ORIGIN, other.shapes))
    kinds, angles = found.fields["class"], found.fields["angle"]
    assert (np.array(other.names)[fits.argmax(1)] == kinds).mean() > 0.98
    assert np.median(fits.max(1)) > 0.75
    errors = np.abs((angles - np.degrees(other.boxes[fits.argmax(1), 4]) + 45) % 90 - 45)
    assert np.median(errors[kinds == "car"]) < 6
    assert np.median(errors[kinds == "shed"]) < 8  # A guess would be 22 degrees off.
    upright = found.geometry[kinds == "pool"]
    assert len(upright) > 200
    np.testing.assert_allclose(shapely.area(upright), shapely.area(shapely.envelope(upright)), 1e-3)


def test_a_classifier_labels_features_and_teaches_another(yard, tmp_path):
    other, teacher = Yard(tmp_path, seed=1), tmp_path / "teacher.onnx"
    settings = {"input": yard.image, "labels": yard.labels, "steps": 30, "batch_size": 8}
    assert TrainClassifier(**settings, output=teacher).run()["OA"] == 1
    pupil = TrainClassifier(**settings, teacher=teacher, output=tmp_path / "pupil.onnx").run()
    for model in (teacher, pupil["OUTPUT"]):
        features = other.write("plain.gpkg", other.shapes)
        result = Classify(other.image, model, features=features, output=tmp_path / "a.gpkg").run()
        assert read_layer(result["OUTPUT"]).fields["class"].tolist() == other.names
    one, two = (weights_of(each)["network.scores.weight"] for each in (teacher, pupil["OUTPUT"]))
    assert not np.allclose(one, two)  # Only the teacher sets the two runs apart.
    given = settings | {"labels": Yard(tmp_path / "pools", ["car", "pool"]).labels}
    with pytest.raises(InputError, match="TEACHER does not know pool"):
        TrainClassifier(**given, teacher=teacher, output=tmp_path / "b.onnx").run()


def test_several_classes_on_a_feature(yard, tmp_path):
    tags = [{"car": "red; solid", "shed": "solid"}[name] for name in yard.names]
    labels = yard.write("tags.gpkg", yard.shapes, **{"class": tags})
    model = tmp_path / "model.onnx"
    TrainClassifier([yard.image], labels, steps=40, batch_size=8, output=model).run()
    result = Classify(yard.image, model, features=labels, output=tmp_path / "a.gpkg").run()
    assert read_layer(result["OUTPUT"]).fields["labels"].tolist() == tags


class Interrupting(RecordedFeedback):
    """Stops the run at the first step after a check."""

    def progress(self, step, fraction):
        if step == "Training" and "After" in self.text:
            raise KeyboardInterrupt


def test_cancelling_keeps_the_best_so_far_and_the_run_resumes(yard, tmp_path, monkeypatch):
    monkeypatch.setattr("eo_dl_plugin.engine.training.loop._FIRST_CHECK_SECONDS", 0)
    settings = yard.layers | BRIEF | {"steps": 4, "validation": 0}
    whole = weights_of(TrainSegmenter(**settings, output=tmp_path / "whole.onnx").run()["OUTPUT"])
    model, feedback = tmp_path / "model.onnx", RecordedFeedback()
    with pytest.raises(KeyboardInterrupt):
        TrainSegmenter(**settings, output=model).run(Interrupting())
    assert open_model(model).card.task == "segment"
    TrainSegmenter(**settings | {"seed": 1}, output=tmp_path / "other.onnx").run(feedback)
    assert "Resuming" not in feedback.text
    copied = shutil.copy(yard.labels, tmp_path)
    TrainSegmenter(**settings | {"labels": copied}, output=model).run(feedback)
    assert "Resuming" in feedback.text
    for name, values in weights_of(model).items():
        np.testing.assert_allclose(values, whole[name], atol=1e-5)
    earlier, feedback = model.read_bytes(), Interrupting()
    with pytest.raises(KeyboardInterrupt):
        TrainSegmenter(**settings, output=model).run(feedback)
    assert "Resuming" not in feedback.text
    assert model.read_bytes() == earlier
    assert str(open_model(tmp_path / "model_best_so_far.onnx").path) in feedback.text


def test_the_command_takes_several_images_and_mixed_precision(yard, tmp_path, capsys):
    other = Yard(tmp_path, transform=ELSEWHERE)
    words = [yard.image, other.image, "--labels", yard.labels, "--output", tmp_path / "a.onnx"]
    words += ["--precision", "bf16", "--device", "gpu", "--steps", "1", "--batch-size", "2"]
    assert main(["traindetector", *map(str, words), "--json"]) == 0
    output, log = capsys.readouterr()
    assert json.loads(output)["CLASSES"] == ["car", "shed"]
    assert "in bf16" in log
    assert "yard.tif is left out" in log
    assert main(["traindetector", "--output", str(tmp_path / "b.onnx")]) == 2
