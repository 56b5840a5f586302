"""The models that come with the plugin."""

import json
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from imagery_fixtures import read_band, write_raster
from training_fixtures import Yard

from builder import archive
from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.tools import Classify, Detect, InputError, Segment, TrainDetector
from eo_dl_plugin.tools.ready import peek_card, ready_models

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "resources/samples"
NAMES = ["buildings", "landcover", "scenes", "ships", "trees", "turbines", "vehicles"]


def test_all_are_there_and_the_plugin_stays_small(tmp_path):
    assert list(ready_models()) == NAMES
    packed = archive.write(tmp_path)
    assert packed.stat().st_size < 25e6
    assert sum(name.endswith(".onnx") for name in zipfile.ZipFile(packed).namelist()) == len(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_the_card_is_whole_and_follows_the_recipe(name):
    model = open_model(name)
    card, peeked = model.card, peek_card(model.path)
    assert not model.assumed + model.notes
    assert peeked == json.loads(card.to_json())
    recipe = tomllib.loads((ROOT / f"models/recipes/{name}.toml").read_text("utf-8"))
    assert recipe["card"].items() <= peeked.items()
    assert all([card.summary, card.limits, card.licence, card.credit, card.training_data])
    assert card.resolution < card.coarsest
    assert all(any(where in key for key in card.accuracy) for where in ("on val", "elsewhere"))


def test_they_find_what_is_in_the_samples(tmp_path):
    Segment(SAMPLES / "rotterdam.tif", "landcover", output=tmp_path / "map.tif").run()
    classes = read_band(tmp_path / "map.tif")
    names = {item.id: item.name for item in open_model("landcover").card.classes}
    lawn, terrace = classes[145:165, 225:245], classes[15:45, 255:295]
    assert names[np.bincount(lawn.ravel()).argmax()] == "vegetation"
    assert names[np.bincount(terrace.ravel()).argmax()] == "building"
    found = tmp_path / "found.gpkg"
    assert 40 < Detect(SAMPLES / "yellowstone.jpg", "trees", output=found).run()["COUNT"] < 250
    assert Detect(SAMPLES / "rotterdam.tif", "turbines", output=found).run()["COUNT"] == 0


def test_imagery_that_is_far_too_coarse_is_refused(tmp_path):
    with rasterio.open(SAMPLES / "rotterdam.tif") as sample:
        image = write_raster(tmp_path / "a.tif", sample.read()[:, :40, :40])
    with pytest.raises(InputError, match=r"pixels are 1 m, and vehicles needs 0\.4 m or finer"):
        Detect(image, "vehicles", output=tmp_path / "a.gpkg").run()
    assert "COUNT" in Detect(image, "vehicles", resolution=0.5, output=tmp_path / "a.gpkg").run()


def test_a_name_that_is_no_model_lists_them(tmp_path):
    with pytest.raises(InputError, match=r"no model roofs.*buildings, landcover"):
        Classify(SAMPLES / "rotterdam.tif", "roofs", output=tmp_path / "a.gpkg").run()


def test_one_is_fine_tuned_by_name_and_never_overwritten(tmp_path):
    yard = Yard(tmp_path, ["car"], transform=Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000))
    settings = yard.layers | {"base_model": "vehicles", "steps": 1, "batch_size": 2}
    settings["labels"] = yard.write("plain.gpkg", yard.shapes)
    with pytest.raises(InputError, match="would overwrite the input"):
        TrainDetector(**settings, output=ready_models()["vehicles"]).run()
    card = open_model(TrainDetector(**settings, output=tmp_path / "a.onnx").run()["OUTPUT"]).card
    assert [item.name for item in card.classes] == ["vehicle"]
    assert "fine-tuned from vehicles" in card.training_data
    assert card.licence == open_model("vehicles").card.licence


def test_a_file_that_is_not_a_model_has_no_card(tmp_path):
    for content in (b"", b"\xff" * 99, ready_models()["trees"].read_bytes()[:1000]):
        (tmp_path / "a.onnx").write_bytes(content)
        assert peek_card(tmp_path / "a.onnx") == {}
