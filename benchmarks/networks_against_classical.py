"""SegNet, U-Net, PSPNet and their mean against classical methods, by F1 on Dubai's ``val``."""

from __future__ import annotations

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from drawn_examples import squares, write_labels
from validation_scores import score_masks

from eo_dl_plugin.tools import Learn, TrainSegmenter

_POINTS = 1000


def _side_by_side(part: Path, path: Path) -> np.ndarray:
    """Writes a part's images as one, since ``learn`` takes one, and returns its mask."""
    layers = []
    for kind, fill in (("images", 0), ("labels", 255)):
        each = [rasterio.open(file).read() for file in sorted((part / kind).iterdir())]
        widest = max(data.shape[2] for data in each)
        pads = [((0, 0), (0, 0), (0, widest - data.shape[2])) for data in each]
        layers.append(
            np.hstack(
                [np.pad(*pair, constant_values=fill) for pair in zip(each, pads, strict=True)]
            )
        )
    (_, height, width), layout = layers[0].shape, {"tiled": True, "nodata": 0}
    with rasterio.open(path, "w", "GTiff", width, height, 3, dtype="uint8", **layout) as file:
        file.write(layers[0])
    return layers[1][0]


def _row(name: str, learning: float, part: Path, model: Path, **settings) -> None:
    start = time.perf_counter()
    scores = score_masks(model, [part], **settings)
    f1 = [2 * iou / (1 + iou) for key, iou in scores.items() if key.startswith("IoU")]
    each, mapping = " | ".join(f"{value:.2f}" for value in f1), time.perf_counter() - start
    print(f"| {name} | {np.mean(f1):.3f} | {each} | {learning:.0f} | {mapping:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    parser.add_argument("--minutes", type=float, default=4, help="For each network.")
    options = parser.parse_args()
    logging.disable()
    train, val = (options.shared / f"data/landcover-dubai/{part}" for part in ("train", "val"))
    with tempfile.TemporaryDirectory() as folder:
        work, networks, total = Path(folder), [], 0.0
        truth = _side_by_side(train, image := work / "train.tif")
        labels = write_labels(work / "points.gpkg", image, *squares(truth, 1, _POINTS, 0))
        for method in ("tree", "forest", "svm"):
            start, model = time.perf_counter(), work / f"{method}.onnx"
            outputs = {"output": work / "map.tif", "output_model": model, "extent": "0,9,-9,0"}
            Learn(image, labels, method=method, describe="bands", **outputs).run()
            _row(method, time.perf_counter() - start, val, model)
        for name in ("segnet", "unet", "pspnet"):
            start, model = time.perf_counter(), work / f"{name}.onnx"
            settings = {"minutes": options.minutes, "zoom": "0.5", "validation": 0}
            TrainSegmenter(dataset=train, architecture=name, **settings, output=model).run()
            _row(name, seconds := time.perf_counter() - start, val, model)
            networks.append(model)
            total += seconds
        _row("their mean", total, val, networks[1], ensemble=networks[::2])


if __name__ == "__main__":
    main()
