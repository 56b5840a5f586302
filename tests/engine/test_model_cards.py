"""Cards, sidecars and other descriptions, and the two tools that show and write them."""

import json
import zipfile

import numpy as np
import pytest
from onnx_fixtures import SIZE, convolution, deepness, giving, names, run, write_json

from eo_dl_plugin.engine.classes import MapClass
from eo_dl_plugin.engine.models.card import Card
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.tools import ImportModel, InputError, InspectModel
from eo_dl_plugin.tools.ready import CARD_KEY

EMD = {
    "ModelType": "ImageClassification",
    "InferenceFunction": "never_run.py",
    "ImageHeight": 64,
    "ImageWidth": 96,
    "Bands": ["Blue", "Green", "Red", "NIR"],
    "ExtractBands": [3, 2, 1],
    "IsMultispectral": True,
    "DoNormalize": True,
    "NormalizationStats": {
        "band_min_values": [0, 100, 200, 300],
        "band_max_values": [1000, 1100, 2200, 4300],
        "scaled_mean_values": [0.5, 0.5, 0.5, 0.25],
        "scaled_std_values": [0.1, 0.1, 0.1, 0.2],
    },
    "MinCellSize": {"x": 2, "y": 2, "spatialReference": {"wkid": 2263}},
    "Classes": [
        {"Value": 11, "Name": "Water", "Color": [0, 0, 255]},
        {"Value": 300, "Name": "Forêt", "Color": [0, 128, 0]},
    ],
}


def mlm(bands, scaling):
    tensor = {"shape": [-1, 3, 64, 96], "dim_order": ["batch", "channel", "height", "width"]}
    classes = [{"value": 1, "name": "crop", "color_hint": "FFCC00"}, {"value": 0, "name": "other"}]
    properties = {
        "mlm:name": "Fields",
        "mlm:tasks": ["semantic-segmentation"],
        "mlm:input": [{"bands": bands, "input": tensor, "value_scaling": scaling}],
        "mlm:output": [{"classification:classes": classes}],
        "gsd": 10,
    }
    return {"stac_version": "1.1.0", "properties": properties}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.onnx"


def test_a_full_card_is_read_back_as_written_with_no_probe(path, monkeypatch):
    monkeypatch.delattr("onnxruntime.InferenceSession")
    card = Card(
        task="segment",
        name="건물",
        classes=(MapClass(0, "background", "#000000"), MapClass(300, 'a "roof"', "#123456")),
        bands=("nir", "red", "green"),
        values="physical",
        mean=(0.1, 0.2, 0.3),
        std=(1.0, 2.0, 3.0),
        clip=((0.0, 1.0),) * 3,
        resolution=10.0,
        window=(128, 160),
        overlap=0,
        layout="map",
        activation="softmax",
        accuracy={"IoU": 0.5},
        training_ground="POINT (1 2)",
    )
    dynamic = ("batch", 3, "height", "width")
    model = open_model(convolution(path, 2, metadata={CARD_KEY: card.to_json()}, image=dynamic))
    assert (model.card, model.assumed, model.notes) == (card, [], [])


def test_a_card_needs_only_its_task(path):
    model = open_model(convolution(path, 1, metadata={CARD_KEY: Card("regress").to_json()}))
    assert (model.card.task, names(model), model.card.window) == ("regress", ["band 1"], SIZE)


@pytest.mark.parametrize("name", ["m.json", "m.onnx.json"])
def test_a_sidecar_overrides_only_what_it_names(path, name):
    convolution(path, 2, metadata=deepness(class_names=["a", "b"], resolution=10))
    sidecar = {"bands": ["blue", "green", "red"], "std": 2, "resolution": None}
    path.with_name(name).write_text(json.dumps(sidecar), encoding="utf-8-sig")
    card = open_model(path).card
    assert (card.bands[0], card.std, card.resolution) == ("blue", (2, 2, 2), None)
    assert card.classes[1].name == "b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 2}', "Update"),
        ('{"resolutoin": 1}', 'Did you mean "resolution"'),
        ('{"resolution": "30 cm"}', "metres above 0"),
        ('{"resolution": NaN}', "metres above 0"),
        ('{"std": [1, 0, 1]}', "above 0"),
        ('{"mean": [1, 2]}', "2 values for its 3 bands"),
        ('{"classes": [{"id": 1}, {"id": 1}]}', "different ids"),
        ('{"classes": [{"color": "red"}]}', "#e4572e"),
        ('{"output": 1}', "counts from 0"),
        ('{"task": "segment",}', "not valid JSON"),
        ("[]", "one JSON object"),
    ],
)
def test_a_faulty_sidecar_is_explained(path, text, message):
    path.with_suffix(".json").write_text(text)
    with pytest.raises(InputError, match=message):
        open_model(convolution(path, 2))


def test_an_emd_beside_the_model(path):
    write_json(path.with_suffix(".emd"), EMD)
    model = open_model(convolution(path, 3))
    card = model.card
    assert [each.id for each in card.classes] == [0, 11, 300]
    assert (card.classes[2], model.notes) == (MapClass(300, "Forêt", "#008000"), [])
    assert (card.bands, card.values) == (("NIR", "Red", "Green"), "raw")
    assert (card.mean, card.std) == ((1300, 1200, 600), (800, 200, 100))
    assert card.clip[0] == (300, 4300)
    assert card.resolution == pytest.approx(0.6096, abs=1e-4)


@pytest.mark.parametrize(
    ("bands", "step", "values", "mean", "std"),
    [
        (["B08", "B04", "B03"], {"type": "z-score", "mean": 900, "stddev": 50}, "raw", 900, 50),
        (["B08", "B04", "B03"], {"type": "scale", "value": 10000}, "raw", 0, 10000),
        (
            ["nir", "red", "green"],
            {"type": "z-score", "mean": 0.2, "stddev": 0.1},
            "physical",
            0.2,
            0.1,
        ),
        (
            ["red", "green", "blue"],
            {"type": "z-score", "mean": 0.4, "stddev": 0.2},
            "8bit",
            102,
            51,
        ),
        (
            ["red", "green", "blue"],
            {"type": "min-max", "minimum": 0, "maximum": 255},
            "8bit",
            0,
            255,
        ),
    ],
)
def test_mlm_scaling(path, bands, step, values, mean, std):
    write_json(path.with_suffix(".json"), mlm(bands, [step]))
    model = open_model(convolution(path, 2))
    card = model.card
    assert (card.values, card.mean, card.std) == (values, (mean,) * 3, (std,) * 3)
    assert (names(model), card.bands, card.resolution) == (["other", "crop"], tuple(bands), 10)


def test_mlm_scaling_by_code_is_reported(path):
    write_json(path.with_suffix(".json"), mlm([], [{"type": "processing", "expression": "x"}]))
    assert "never run" in open_model(convolution(path, 2)).notes[0]


def test_geoai_and_transformers_files(path):
    giving(path, {"logits": np.zeros((1, 2, 16, 24))}, name="pixel_values")
    sidecar = {"task": "semantic-segmentation", "id2label": {"1": "b", "0": "a"}, "num_labels": 2}
    write_json(path.with_name("m.onnx.json"), sidecar)
    write_json(path.with_name("preprocessor_config.json"), {"image_mean": 0.5, "image_std": 0.5})
    model = open_model(path)
    assert (names(model), model.card.mean) == (["a", "b"], (127.5,) * 3)


def test_another_models_config_is_not_read(path):
    write_json(path.with_name("config.json"), {"id2label": {"0": "cat", "1": "dog"}})
    assert names(open_model(convolution(path, 2))) == ["class 0", "class 1"]


def test_the_inspected_card_serves_as_a_sidecar(path, feedback):
    convolution(path, 1, "Sigmoid")
    first = InspectModel(input=path, output=path.with_suffix(".json")).run(feedback)
    second = InspectModel(input=path).run()
    assert "Assumed: Values are divided by 255." in feedback.messages
    assert (first["TASK"], second["CARD"]) == ("segment", first["CARD"])
    assert len(second["ASSUMED"]) < len(first["ASSUMED"])


def test_import_writes_the_form_and_keeps_assumptions_visible(path, tmp_path):
    convolution(path, 2, metadata=deepness(class_names=["a", "b"], resolution=10))
    output = tmp_path / "new.onnx"
    ImportModel(input=path, classes="sea,land", scaling="signed", credit="Ana", output=output).run()
    model = open_model(output)
    assert (names(model), model.card.mean[0], model.card.credit) == (["sea", "land"], 127.5, "Ana")
    assert model.card.resolution == 0.1
    assert "The bands are red, green, blue." in model.assumed
    assert run(model)[0].shape == (1, 2, *SIZE)


def test_correcting_the_task_corrects_the_activation(path, tmp_path):
    first, second, third = (tmp_path / f"{n}.onnx" for n in range(3))
    ImportModel(input=convolution(path, 1), output=first).run()
    ImportModel(input=first, task="regress", output=second).run()
    ImportModel(input=second, task="segment", output=third).run()
    activations = [open_model(each).card.activation for each in (first, second, third)]
    assert activations == ["sigmoid", "none", "sigmoid"]


def test_import_reads_a_dlpk_and_the_form_outranks_it(path, tmp_path):
    with zipfile.ZipFile(tmp_path / "esri.dlpk", "w") as archive:
        archive.writestr("model/land.emd", json.dumps(EMD))
    output = tmp_path / "new.onnx"
    description = tmp_path / "esri.dlpk"
    ImportModel(
        input=convolution(path, 3), description=description, resolution=2, output=output
    ).run()
    model = open_model(output)
    assert (names(model), model.card.resolution) == (["background", "Water", "Forêt"], 2)


def test_import_warns_of_a_sidecar_that_would_override_it(path, tmp_path, feedback):
    write_json(tmp_path / "new.json", {"resolution": 1})
    ImportModel(input=convolution(path, 2), output=tmp_path / "new.onnx").run(feedback)
    assert "overrides its card" in feedback.text


def test_pytorch_files_need_import_and_the_train_extra(tmp_path, monkeypatch):
    weights = tmp_path / "best.pth"
    weights.write_bytes(b"PK")
    with pytest.raises(InputError, match="importmodel"):
        open_model(weights)
    monkeypatch.setattr("eo_dl_plugin.engine.installation.find_spec", lambda name: None)
    with pytest.raises(InputError, match="train extra"):
        ImportModel(input=weights, output=tmp_path / "new.onnx").run()
