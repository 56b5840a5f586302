"""Times polygonize beside gdal_polygonize, and aggregate, each at two sizes ten times apart."""

from __future__ import annotations

import argparse
import json
import shlex
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from measure import eo_dl, measure
from rasterio.windows import Window

CRS = "EPSG:32633"
#: Not a multiple of any block size, so that buildings fall on the seams.
TOWN = 2500


def box_corners(random: np.random.Generator, centres: np.ndarray, size: float) -> np.ndarray:
    """Turned boxes about ``size`` long, as complex numbers."""
    length, width, angle = random.uniform([0.6, 0.4, 0], [1.4, 0.7, np.pi], (len(centres), 3)).T
    upright = np.outer(length, [1, 1, -1, -1]) + 1j * np.outer(width, [1, -1, -1, 1])
    return centres[:, None] + upright * size / 2 * np.exp(1j * angle)[:, None]


def building_map(path: Path, width: int, height: int) -> None:
    """A town of 0.3 m pixels, about a quarter roofs, some of which touch."""
    random = np.random.default_rng(0)
    town = np.zeros((TOWN, TOWN), np.uint8)
    plots = (np.arange(25, TOWN, 55)[:, None] + 1j * np.arange(25, TOWN, 55)).ravel()
    plots += random.normal(0, 8, (len(plots), 2)) @ [1, 1j]
    for corners in box_corners(random, plots, 38):
        cv2.fillConvexPoly(town, corners.view(float).reshape(4, 2).astype(np.int32), 1)
    place = {"crs": CRS, "transform": Affine(0.3, 0, 5e5, 0, -0.3, 5e6)}
    layout = {"dtype": "uint8", "tiled": True, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", width, height, 1, **place, **layout) as file:
        file.update_tags(1, CLASS_NAMES=json.dumps({0: "background", 1: "building"}))
        for row in range(0, height, 256):
            rows = np.arange(row, min(row + 256, height)) % TOWN
            strip = np.tile(town[rows], -(-width // TOWN))[:, :width]
            file.write(strip, 1, window=Window(0, row, width, len(rows)))


def detections(path: Path, count: int) -> None:
    """Vehicles of three classes, each found once or twice, and some touching their neighbours."""
    random = np.random.default_rng(0)
    objects = count * 2 // 3
    centres = random.uniform(0, 20 * objects**0.5, (objects, 2)) @ [1, 1j] + (5e5 + 5e6j)
    found = random.permutation(np.arange(count) % objects)
    corners = box_corners(random, centres, 5)[found] + random.normal(0, 0.3, (count, 2)) @ [
        [1],
        [1j],
    ]
    boxes = shapely.polygons(corners.view(float).reshape(-1, 4, 2))
    classes = np.array(["car", "van", "truck"], object)[found % 3]
    pyogrio.raw.write(
        str(path),
        shapely.to_wkb(boxes),
        [classes, random.random(count)],
        ["class", "score"],
        geometry_type="Polygon",
        crs=CRS,
        layer_options={"SPATIAL_INDEX": "NO"},
    )


def report(label: str, command: list[object], output: Path) -> float:
    output.unlink(missing_ok=True)
    taken = measure(command)
    count = pyogrio.read_info(output, layer=0)["features"]
    print(f"| {label} | {taken.seconds:.1f} | {taken.peak_mb:.0f} | {count:,} |", flush=True)
    return taken.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gdal-polygonize", default="gdal_polygonize.py", help="its command")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full sizes")
    options = parser.parse_args()
    side, boxes = round(20_000 * options.scale**0.5), round(1_000_000 * options.scale)
    print("| Run | Seconds | Peak MB | Polygons |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        raster, layer, output = (Path(folder, name) for name in ("a.tif", "a.gpkg", "out.gpkg"))
        tracing, merging = [], []
        for width, height in ((round(side / 10**0.5),) * 2, (6 * side, side // 6), (side, side)):
            building_map(raster, width, height)
            command = eo_dl("polygonize", raster, "--output", output)
            tracing.append(report(f"polygonize, {width:,} x {height:,} px", command, output))
        # The mask spares GDAL the background, which polygonize leaves out too.
        gdal = [*shlex.split(options.gdal_polygonize), "-q", "-mask", raster, raster, output]
        report(f"gdal_polygonize, {side:,} x {side:,} px", gdal, output)
        for count in (boxes // 10, boxes):
            layer.unlink(missing_ok=True)
            detections(layer, count)
            command = eo_dl("aggregate", layer, "--output", output)
            merging.append(report(f"aggregate, {count:,} boxes", command, output))
        report(
            f"aggregate by suppression, {boxes:,} boxes", [*command, "--method=suppress"], output
        )
    print(f"\nTen times the input takes polygonize {tracing[-1] / tracing[0]:.1f} times as long,")
    print(f"and aggregate {merging[1] / merging[0]:.1f} times.")


if __name__ == "__main__":
    main()
