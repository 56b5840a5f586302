"""Trains a ready model from its recipe with the product's own tools, scores it and saves it.

Only the datasets' ``train`` parts are given to the trainers.
"""

from __future__ import annotations

import argparse
import json
import logging
import sys
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

FOLDER = Path(__file__).resolve().parent
sys.path[:0] = [str(FOLDER.parent), str(FOLDER.parent / "benchmarks")]

from scores import SCORES  # noqa: E402

from eo_dl_plugin.tools import TOOLS, ImportModel  # noqa: E402

_PATCHES_ACROSS = 4
_GREENER_BY = 4.0


def train(name: str, data: Path, work: Path) -> None:
    """A stage whose model is already in ``work`` is not trained again."""
    recipe = tomllib.loads((FOLDER / f"recipes/{name}.toml").read_text(encoding="utf-8"))
    model = None
    for number, stage in enumerate(recipe["stages"], 1):
        datasets = [_train_part(data / each) for each in recipe["datasets"]]
        if empty := stage.pop("empty_ground", None):
            datasets.append(work / f"{name}_{number}_empty")
            _write_empty_ground(empty, data, datasets[-1], recipe["tool"] == "trainsegmenter")
        if towns := stage.pop("green_towns", None):
            datasets.append(work / f"{name}_{number}_towns")
            _write_green_towns(**towns, data=data, folder=datasets[-1])
        base, model = model, work / f"{name}_{number}.onnx"
        if not model.exists():
            outputs = {"output": model, "output_report": model.with_suffix(".html")}
            TOOLS[recipe["tool"]](dataset=datasets, base_model=base, **stage, **outputs).run()
    card, finished = work / f"{name}_card.json", work / f"{name}.onnx"
    fields = recipe["card"] | {"name": name}
    for last in (False, True):  # It is scored as it is shipped, and then given its scores.
        fields["accuracy"] = SCORES[name](finished, data) if last else {}
        card.write_text(json.dumps(fields), encoding="utf-8")
        ImportModel(model, card, output=FOLDER / finished.name if last else finished).run()
    print(name, json.dumps(fields["accuracy"], indent=1))


def _train_part(dataset: Path) -> Path:
    return next(dataset.glob("train*"))


def _write_empty_ground(sets: dict[str, dict], data: Path, folder: Path, masks: bool) -> None:
    """Images of other sets that hold none of the model's things, brought near its resolution."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for name, settings in sets.items():
        for number, picture in enumerate(_pictures(_train_part(data / name), settings["count"])):
            scale = settings.get("scale", 1)
            small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            # Named so that the sets alternate, since neighbours by name are set aside together.
            stem = f"{number:03}_{name}"
            cv2.imwrite(str(folder / f"images/{stem}.png"), small)
            if masks:
                cv2.imwrite(str(folder / f"labels/{stem}.png"), np.zeros(small.shape[:2], np.uint8))
            else:
                (folder / f"labels/{stem}.txt").touch()


def _write_green_towns(
    sets: list[str], scale: float, building: int, vegetation: int, data: Path, folder: Path
) -> None:
    """The building sets as land cover: their roofs, and what is plainly green. No more is known."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for part in (_train_part(data / name) for name in sets):
        for path in sorted((part / "images").iterdir()):
            picture, roofs = (
                cv2.resize(each, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
                for each in (
                    cv2.imread(str(path)),
                    np.float32(cv2.imread(str(next(part.glob(f"labels/{path.stem}.*"))), -1) == 1),
                )
            )
            green = picture[..., 1] > picture[..., ::2].max(2) + _GREENER_BY
            labels = np.select([roofs > 0.5, green], [building, vegetation], 255)
            cv2.imwrite(str(folder / f"images/{path.stem}.png"), picture)
            cv2.imwrite(str(folder / f"labels/{path.stem}.png"), np.uint8(labels))


def _pictures(part: Path, count: int) -> Iterator[np.ndarray]:
    """The small patches in a ZIP file are joined into larger pictures."""
    random = np.random.default_rng(0)
    if part.is_dir():
        for path in random.permutation(sorted((part / "images").iterdir()))[:count]:
            yield cv2.imread(str(path))
        return
    with zipfile.ZipFile(part) as archive:
        names = [name for name in archive.namelist() if name.endswith(".jpg")]
        for chosen in random.choice(names, (count, _PATCHES_ACROSS, _PATCHES_ACROSS), False):
            files = [[np.frombuffer(archive.read(n), np.uint8) for n in row] for row in chosen]
            yield np.vstack([np.hstack([cv2.imdecode(each, 1) for each in row]) for row in files])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SCORES)
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    parser.add_argument("--work", type=Path, default=FOLDER.parent / "dist/training")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("eo_dl").setLevel(logging.INFO)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    train(options.name, options.shared / "data", options.work)


if __name__ == "__main__":
    main()
