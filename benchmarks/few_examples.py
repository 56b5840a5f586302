"""Scores and times ``learn``, whole process: on points, on polygons and beside scikit-learn."""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import mosaics
import numpy as np
import rasterio
from drawn_examples import squares, write_labels
from measure import eo_dl, measure
from rasterio.features import rasterize
from sklearn.model_selection import StratifiedKFold

from eo_dl_plugin.engine.classes import MapClass
from eo_dl_plugin.engine.imagery.raster_file import open_raster
from eo_dl_plugin.engine.job import Job
from eo_dl_plugin.engine.learning.description import Description
from eo_dl_plugin.engine.learning.forests import add_forest
from eo_dl_plugin.engine.learning.methods import Samples, grow_forest
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.engine.vectors.writer import write_layer
from eo_dl_plugin.tools import AssessMap, Feedback, Learn

_SIDE, _SQUARE = 4096, 24
_BANDS_ALONE = ["--method", "forest", "--describe", "bands"]


def leipzig(shared: Path, work: Path) -> None:
    image, labels = (
        shared / f"data/multispectral/leipzig_{name}"
        for name in ("sentinel2.tif", "points.geojson")
    )
    output, points = work / "map.tif", read_layer(str(labels))
    seconds = measure(eo_dl("learn", image, "--labels", labels, "--output", output)).seconds
    spatial, rounds = Learn(image, labels, output=output).run()["OA"], []
    for seed in range(5):
        right, folds = 0, StratifiedKFold(3, shuffle=True, random_state=seed)
        for rows in folds.split(points.geometry, points.fields["class"]):
            taught, held = work / "taught.fgb", work / "held.fgb"
            with Job(Feedback()) as job:
                write_layer(job, str(taught), points.take(rows[0]))
                write_layer(job, str(held), points.take(rows[1]))
            Learn(image, taught, output=output).run()
            scores = AssessMap(output, held, output_report=work / "report.html").run()
            right += scores["OA"] * len(rows[1])
        rounds.append(f"{right / len(points):.1%}")
    print(f"Leipzig: {seconds:.1f} s. Spatial folds {spatial:.1%}; random {', '.join(rounds)}.")


def _town(shared: Path, work: Path) -> tuple[Path, np.ndarray]:
    image = mosaics.town(shared, work / "town.tif", _SIDE, _SIDE)
    with rasterio.open(mosaics.town_labels(shared, work / "truth.tif", _SIDE, _SIDE)) as file:
        return image, file.read(1)


def buildings(shared: Path, work: Path) -> None:
    image, truth = _town(shared, work)
    for seed in range(3):
        labels = write_labels(work / "drawn.gpkg", image, *squares(truth, _SQUARE, 5, seed))
        for name, options in (("default", []), ("forest on bands", _BANDS_ALONE)):
            output = work / "map.tif"
            run = measure(eo_dl("learn", image, "--labels", labels, "--output", output, *options))
            with rasterio.open(output) as file:
                found, true = file.read(1)[truth != 255] == 1, truth[truth != 255] == 1
            iou = (found & true).sum() / (found | true).sum()
            print(f"{name}: IoU {iou:.3f}, {run.seconds:.1f} s, {run.peak_mb:.0f} MB", flush=True)


def forest(shared: Path, work: Path) -> None:
    """One forest on the same pixels. Ours also starts up, and reads and writes the files."""
    image, truth = _town(shared, work)
    with rasterio.open(image) as file:
        picture, profile = file.read(), file.profile
    drawn = rasterize(squares(truth, _SQUARE, 5, 0)[0], truth.shape) > 0
    # In 16 bits no colour repeats, which takes one of our short cuts away.
    deep = picture * np.uint16(40) + np.random.default_rng(0).integers(0, 40, picture.shape, "u2")
    for data in (picture, deep):
        fitted = grow_forest(Samples(data[:, drawn].T.astype("f4"), truth[drawn], np.ones(3)))
        model, source, output = work / "forest.onnx", work / "source.tif", work / "map.tif"
        for side in (_SIDE, _SIDE // 2) if data is picture else (_SIDE // 2,):
            size = {"width": side, "height": side, "dtype": data.dtype}
            with rasterio.open(source, "w", **profile | size) as file:
                file.write(data[:, :side, :side])
            _save_forest(fitted.estimators_, source, model)
            run = measure(eo_dl("segment", source, "--model", model, "--output", output))
            print(f"{data.dtype}, {side} px: segment {run.seconds:.1f} s, {run.peak_mb:.0f} MB")
        with rasterio.open(output) as file:
            ours = file.read(1).ravel()
        pixels = data[:, :side, :side].reshape(3, -1).T.astype(np.float32, order="C")
        for jobs in (1, os.cpu_count()):
            start = time.perf_counter()
            alike = np.mean(ours == fitted.set_params(n_jobs=jobs).predict(pixels))
            print(f"predict, n_jobs={jobs}: {time.perf_counter() - start:.1f} s, {alike:.3%} alike")


def _save_forest(trees: list, image: Path, path: Path) -> None:
    with Job(Feedback()) as job:
        tool = Learn(image, "unused", output="unused.tif")
        description = Description(open_raster(image, job), tool, "bands")
    card = replace(description.card, classes=(MapClass.named(0), MapClass.named(1)))
    model = description.map_model(
        lambda graph, rows: add_forest(graph, rows, trees), card, lean=True, costly=True
    )
    path.write_bytes(model.SerializeToString())


def main() -> None:
    cases = {case.__name__: case for case in (leipzig, buildings, forest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.cases or cases:
            cases[name](options.shared, Path(folder))


if __name__ == "__main__":
    main()
