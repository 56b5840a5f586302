"""The manual's eo-dl commands run, its links lead somewhere, and its reference is current."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from analyst_folder import ROOT, commands, fill
from imagery_fixtures import write_features, write_raster
from scene_fixtures import patchwork
from shapely import box
from test_network import small_unet

from builder import reference
from eo_dl_plugin.cli import main
from eo_dl_plugin.tools import ExportChips

PAGES = commands("eo-dl")
STAND_INS = {"tcp://10.0.0.5:8786": "local", "/data/province.vrt": "province.vrt"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    fill(folder := tmp_path_factory.mktemp("analyst"))
    ExportChips(folder / "town.tif", folder / "roofs.gpkg", size=64, output=folder / "chips").run()
    return folder


def prepare(words):
    """What the reader brings or draws before this command."""
    if "best_model.pth" in words:
        import segmentation_models_pytorch as smp
        import torch

        torch.save(smp.Unet("resnet18", encoder_weights=None, classes=2).state_dict(), words[2])
    if "labels_reviewed.gpkg" in words:
        for name, side in (("labels", 200), ("labels_reviewed", 600)):
            shape = box(500_200, 4_999_200, 500_200 + side, 4_999_200 + side)
            write_features(f"{name}.gpkg", [shape], **{"class": ["water"]})
    if "optimizemodel" in words:
        small_unet(Path(words[2]))
        write_raster("town.tif", patchwork(800, 800)[0])


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_run(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    for words in (each for each in PAGES[page] if isinstance(each, list)):
        prepare(words)
        brief = ["--steps", "1", "--batch-size", "2"] * words[1].startswith("train")
        code = main([*(STAND_INS.get(word, word) for word in words[1:]), *brief, "--quiet"])
        assert code == 0, (words, capsys.readouterr().err)
        named = [word for before, word in pairwise(words) if "--output" in before]
        assert all(Path(name).exists() for name in named)


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.render(), "Run python build.py docs."


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
