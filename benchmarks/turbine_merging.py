"""Wind-turbine AP on a mosaic with half-overlapping windows, merged in three ways."""

from __future__ import annotations

import argparse
import logging
import math
import sys
import tempfile
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import shapely
from measure import ROOT

sys.path.insert(0, str(ROOT))

from validation_scores import detections, read_dota, score_objects

from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Detect

CHIP, WINDOW = 300, 256


def moved(rows: list, left: int, top: int) -> list:
    return [
        (shapely.transform(shape, lambda p: np.add(p, (left, top))), *rest) for shape, *rest in rows
    ]


def write_mosaic(part: Path, folder: Path) -> tuple[np.ndarray, list]:
    labels, true = read_dota(part / "labels"), []
    across = math.ceil(len(labels) ** 0.5)
    mosaic = np.full((across * CHIP, across * CHIP, 3), 114, np.uint8)
    for number, (stem, rows) in enumerate(labels.items()):
        chip = cv2.imread(str(part / f"images/{stem}.jpg"))
        top, left = (CHIP * each for each in divmod(number, across))
        mosaic[top : top + chip.shape[0], left : left + chip.shape[1]] = chip
        true += moved(rows, left, top)
    (folder / "images").mkdir(parents=True)
    cv2.imwrite(str(folder / "images/mosaic.png"), mosaic)
    return mosaic, true


def unmerged(mosaic: np.ndarray, folder: Path, **settings) -> list:
    """Each window as an image of its own, with suppression only inside it."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for top, left in product(range(0, len(mosaic) - WINDOW // 2, WINDOW // 2), repeat=2):
        window = mosaic[top : top + WINDOW, left : left + WINDOW]
        cv2.imwrite(str(folder / f"images/{left}_{top}.png"), window)
    output = Detect(folder / "images", "turbines", output=folder / "a.fgb", **settings).run()[
        "OUTPUT"
    ]
    layer, rows = read_layer(output), []
    shapes = shapely.transform(layer.geometry, lambda p: p * (1, -1))
    for shape, name, score in zip(
        shapes, layer.fields["image"], layer.fields["score"], strict=True
    ):
        rows += moved([(shape, "wind-turbine", score)], *map(int, Path(name).stem.split("_")))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    part = parser.parse_args().shared / "data/naip-wind-turbines/val"
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        whole, windows = Path(folder, "whole"), Path(folder, "windows")
        mosaic, true = write_mosaic(part, whole)
        settings = {"window": WINDOW, "overlap": WINDOW // 2, "confidence": 0.2}
        found = {"none": unmerged(mosaic, windows, **settings)}
        for merge in ("suppress", "aggregate"):
            found[merge] = detections("turbines", whole, merge=merge, **settings)["mosaic"]
        for name, rows in found.items():
            scores = score_objects({"mosaic": rows}, {"mosaic": true}, envelopes=True)
            print(f"| {name} | {len(rows)} for {len(true)} | {scores['AP50']:.3f} |")


if __name__ == "__main__":
    main()
