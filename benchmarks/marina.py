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

# Moves by the network's stride shift only the window borders. Others also change what the network
# computes, with or without windows.
_STEPS = {"multiples of 32 px": 32, "any number of pixels": 1}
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


def score(shared: Path, margins: tuple[int, ...], folder: Path, **settings: object) -> float:
    """``margins`` are pixels of grey on the left, above, on the right and below."""
    left, top, right, bottom = margins
    scenes = shared / "data/dota-samples-obb/val"
    with rasterio.open(scenes / "images/P0706.jpg") as photo:
        data = np.pad(photo.read(), ((0, 0), (top, bottom), (left, right)), constant_values=114)
    image, output = folder / "marina.tif", str(folder / "ships.gpkg")
    size = {"count": 3, "height": data.shape[1], "width": data.shape[2]}
    with rasterio.open(image, "w", dtype="uint8", **size) as moved:
        moved.write(data)
    model = shared / "reference-models/yolo11n-obb.onnx"
    Detect(image, model, classes=["ship"], output=output, **settings).run()
    ships = read_layer(output)
    found = shapely.transform(ships.geometry, lambda points: points * (1, -1) - (left, top))
    return average_precision(found, ships.fields["score"], read_ships(scenes / "labels/P0706.txt"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True)
    shared = parser.parse_args().shared
    random = np.random.default_rng(7)
    print("| Marina moved by | Lowest AP50 | Highest | Spread |\n|---|---|---|---|")
    for name, step in _STEPS.items():
        placements = random.integers(0, 900 // step, (_PLACEMENTS, 4)) * step
        with tempfile.TemporaryDirectory() as folder:
            scores = [score(shared, margins, Path(folder)) for margins in placements.tolist()]
        print(f"| {name} | {min(scores):.3f} | {max(scores):.3f} | {np.ptp(scores):.3f} |")


if __name__ == "__main__":
    main()
