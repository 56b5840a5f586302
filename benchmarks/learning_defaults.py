"""Compares the methods and descriptions of ``learn``, on images that its goals are not scored on.

Each class has 5, 20 and 60 small squares in three rounds, and 15 points in a fourth. The figure is
the mean IoU on a sample of all other pixels.
"""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

import numpy as np
import rasterio
import shapely
from drawn_examples import squares
from rasterio.features import rasterize

from eo_dl_plugin.engine.imagery.raster_file import open_raster
from eo_dl_plugin.engine.job import Job
from eo_dl_plugin.engine.learning.builder import Builder
from eo_dl_plugin.engine.learning.description import Description
from eo_dl_plugin.engine.learning.methods import METHODS, Samples
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Feedback, InputError, Learn

#: The image, its labels, and a square's side in pixels.
SETS = {
    "pictures": [
        ("orthophotos/austin_aerial.tif", "orthophotos/austin_aerial_buildings.*", 16),
        ("orthophotos/atlanta_pan_uint16.tif", "orthophotos/atlanta_pan_buildings.*", 10),
        (
            "landcover-dubai/train/images/tile5_part1.*",
            "landcover-dubai/train/labels/tile5_part1.*",
            12,
        ),
        (
            "landcover-dubai/train/images/tile2_part5.*",
            "landcover-dubai/train/labels/tile2_part5.*",
            8,
        ),
    ],
    "multispectral": [
        ("multispectral/train/images/*", "multispectral/train/labels/*", 4),
        ("multispectral/slovenia_sentinel2.tif", "multispectral/slovenia_landuse.tif", 3),
    ],
}
_ROUNDS, _TAUGHT, _SCORED = (5, 20, 60, 0), 1500, 4000


def read_truth(image: Path, labels: Path) -> np.ndarray:
    if labels.suffix != ".geojson":
        with rasterio.open(labels) as file:
            return file.read(1)
    with rasterio.open(image) as file:
        shapes = read_layer(str(labels)).to_crs(file.crs).geometry
        return rasterize(shapes, file.shape, transform=file.transform).astype(np.uint8)


def read_all(description: Description) -> np.ndarray:
    grid, side = description.frame.grid, description.block
    cells = [description.read(block)[0] for block in grid.blocks(side)]
    across = -(-grid.width // side)
    return np.vstack([np.hstack(cells[n : n + across]) for n in range(0, len(cells), across)])


def scores(description: Description, truth: np.ndarray, side: int, methods: list[str]) -> list:
    cells, found = read_all(description), []
    for seed, each in enumerate(_ROUNDS):
        shapes, kinds = squares(truth, side if each else 1, each or 15, seed)
        drawn = rasterize(shapely.get_parts(shapes), truth.shape) > 0
        others = np.argwhere(np.isin(truth, kinds) & ~drawn)
        tested = np.random.default_rng(0).permutation(others)[:_SCORED].T
        taught = np.argwhere(drawn)
        taught = taught[np.unique(taught // description.cell, axis=0, return_index=True)[1]]
        taught = np.random.default_rng(0).permutation(taught)[:_TAUGHT].T
        rows, unseen = (cells[*(each // description.cell)] for each in (taught, tested))
        known, wanted = (np.searchsorted(np.unique(kinds), truth[*e]) for e in (taught, tested))
        samples, ious = Samples(rows, known, description.scales(rows)), []
        for name in methods:
            graph = Builder(["rows", rows.shape[1]])
            try:
                step = METHODS[name].fit(samples)
            except InputError:
                ious.append(np.nan)
                continue
            given = graph.session(step(graph, graph.input))(unseen).argmax(1)
            pairs = [(given == kind, wanted == kind) for kind in np.unique(wanted)]
            ious.append(np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs]))
        found.append(ious)
    return np.mean(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    data = parser.parse_args().shared / "data"
    warnings.simplefilter("ignore")
    print("| Imagery | Described by |", " | ".join(METHODS), "|")
    for imagery, sets in SETS.items():
        for kind in ("bands", "texture", "network"):
            each = []
            for *patterns, side in sets:
                image, labels = (min(data.glob(pattern)) for pattern in patterns)
                with Job(Feedback()) as job:
                    tool = Learn(image, labels, output="unused.tif")
                    description = Description(open_raster(image, job), tool, kind)
                    each.append(scores(description, read_truth(image, labels), side, [*METHODS]))
            figures = " | ".join(f"{value:.3f}" for value in np.nanmean(each, axis=0))
            print(f"| {imagery} | {kind} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
