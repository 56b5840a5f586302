"""The ZIP against the plugin repository's rules, and the wheel outside the checkout."""

import configparser
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import PurePosixPath

import pytest

from builder import archive, listing
from builder.environments import ROOT, tool_program

REQUIRED = ("name", "description", "version", "qgisMinimumVersion", "author", "email", "about")


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)


def test_the_zip_meets_the_repositorys_rules(tmp_path, capsys):
    options = [
        "--author",
        "A",
        "--email",
        "a@example.org",
        "--repository",
        "https://a.example/b%20c",
    ]
    path = archive.write(tmp_path, listing.from_options(options, tmp_path))
    assert not capsys.readouterr().err
    assert path.stat().st_size < 25e6
    with zipfile.ZipFile(path) as packed:
        names = [PurePosixPath(name) for name in packed.namelist()]
        metadata = configparser.ConfigParser()
        metadata.read_string(packed.read(f"{archive.FOLDER}/metadata.txt").decode())
    (top,) = {name.parts[0] for name in names}
    assert top.isidentifier() and "plugin" not in top
    first = {name.name for name in names if len(name.parts) == 2}
    assert first >= {"__init__.py", "metadata.txt", "LICENSE", ".bandit", ".secrets.baseline"}
    assert not {name.suffix for name in names} & {".pyc", ".so", ".dll", ".exe"}
    assert not {part for name in names for part in name.parts} & {"__pycache__", ".git"}
    assert all(metadata["general"][key] for key in REQUIRED)
    assert metadata["general"]["tracker"] == "https://a.example/b%20c/issues"


@pytest.mark.parametrize(
    ("remote", "page"),
    [
        ("git@forge.example:team/eo.git", "https://forge.example/team/eo"),
        ("https://me:token@forge.example/team/eo.git", "https://forge.example/team/eo"),
        ("ssh://git@forge.example:2222/team/eo", "https://forge.example/team/eo"),
        ("/srv/git/eo.git", None),
    ],
)
def test_addresses_come_from_the_remote_or_stay_out(tmp_path, capsys, remote, page):
    git(tmp_path, "init")
    git(tmp_path, "remote", "add", "origin", remote)
    found = listing.from_options([], tmp_path)
    assert found.get("repository") == page and "email" not in found
    assert "--email" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["file", "git"])
def test_the_wheel_runs_a_ready_model_outside_the_checkout(tmp_path, source):
    clone, site = tmp_path / "clone", tmp_path / "site"
    for name in ("eo_dl_plugin", "models"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    uv, python = [tool_program("uv"), "--quiet", "--system-certs"], ["--python", sys.executable]
    if source == "git":
        for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
            git(clone, *words)
        wheel = f"git+{clone.as_uri()}"
    else:
        subprocess.run([*uv, "build", "--wheel", *python, "-o", tmp_path, clone], check=True)
        (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*uv, "pip", "install", "--no-deps", *python, "--target", site, wheel], check=True
    )
    shutil.rmtree(clone)
    image = ROOT / "resources/samples/yellowstone.jpg"
    command = [
        site / "bin/eo-dl",
        "detect",
        image,
        "--model",
        "trees",
        "--output",
        "a.gpkg",
        "--json",
    ]
    printed = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
    )
    assert json.loads(printed)["COUNT"] > 50
