"""Ship AP50 in a packed marina, as window borders are moved across it."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import shapely
from measure import ROOT

sys.path.insert(0, str(ROOT))

from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Detect

_PLACEMENTS = 10


def read_ships(labels: Path) -> np.ndarray:
    rows = [line.split() for line in labels.read_text().splitlines()]
    corners = np.array([row[:8] for row in rows if row[8] == "ship"], float)
    return shapely.polygons(corners.reshape(-1, 4, 2))


def average_precision(found: np.ndarray, scores: np.ndarray, truth: np.ndarray) -> float:
    """The area under the precision envelope at polygon IoU 0.5, by GEOS alone."""
    tree, taken, hits = shapely.STRtree(truth), set(), []
    for shape in found[np.argsort(-scores, kind="stable")]:
        near = [index for index in tree.query(shape) if index not in taken]
        shared = shapely.area(shapely.intersection(shape, truth[near]))
        iou = shared / (shape.area + shapely.area(truth[near]) - shared)
        hits.append(iou.max(initial=0) >= 0.5)
        if hits[-1]:
            taken.add(near[iou.argmax()])
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / len(truth))


def score(shared: Path, margins: list[int], side: int | None = None) -> tuple[float, int]:
    """AP50 and the count, with pixels of grey to the left, above, right and below.

    With ``side``, only a square of the marina is used.
    """
    left, top, right, bottom = margins
    scenes = shared / "data/dota-samples-obb/val"
    with rasterio.open(scenes / "images/P0706.jpg") as photo:
        data = photo.read()[:, :side, :side]
    truth = read_ships(scenes / "labels/P0706.txt")
    if side:
        truth = truth[(shapely.get_coordinates(shapely.centroid(truth)) < side).all(1)]
    data = np.pad(data, ((0, 0), (top, bottom), (left, right)), constant_values=114)
    with tempfile.TemporaryDirectory() as folder:
        image, output = Path(folder, "marina.tif"), f"{folder}/ships.gpkg"
        with rasterio.open(image, "w", "GTiff", *data.shape[::-1], dtype="uint8") as moved:
            moved.write(data)
        model = shared / "reference-models/yolo11n-obb.onnx"
        Detect(image, model, classes=["ship"], output=output).run()
        ships = read_layer(output)
    found = shapely.transform(ships.geometry, lambda points: points * (1, -1) - (left, top))
    return average_precision(found, ships.fields["score"], truth), len(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True)
    shared, random = parser.parse_args().shared, np.random.default_rng(7)
    shape = (_PLACEMENTS, 4)
    # Moves by the network's stride shift only the window borders. Others also change what the
    # network computes, as the last case shows with no border at all.
    cases = {
        "multiples of 32 px": (random.integers(0, 28, shape) * 32, None),
        "any number of pixels": (random.integers(0, 900, shape), None),
        "0 to 31 px, a 960 px part in one window": (random.integers(0, 32, shape), 960),
    }
    print(
        "| Marina moved by | Lowest AP50 | Highest | Spread | Mean count |\n|---|---|---|---|---|"
    )
    for name, (placements, side) in cases.items():
        scores, counts = np.transpose([score(shared, each, side) for each in placements.tolist()])
        figures = " | ".join(f"{each(scores):.3f}" for each in (np.min, np.max, np.ptp))
        print(f"| {name} | {figures} | {counts.mean():.0f} |")


if __name__ == "__main__":
    main()
