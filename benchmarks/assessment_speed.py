"""Times assessobjects and assessmap as whole processes, each at two sizes ten times apart.

Run it as ``python benchmarks/assessment_speed.py``. The inputs are synthetic and seeded.
"""

from __future__ import annotations

import argparse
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
CLASSES = 6
PATTERN = 2048


def write_objects(folder: Path, count: int) -> list[Path]:
    """Crowded rotated boxes, and as many found ones that are each a little off."""
    random = np.random.default_rng(0)
    centres = random.uniform(0, 25 * count**0.5, (count, 2)) + np.array([500_000, 5_000_000])
    sizes, angles = random.uniform((8, 3), (24, 8), (count, 2)), random.uniform(0, np.pi, count)
    names = np.array([f"kind {n}" for n in range(CLASSES)], object)[np.arange(count) % CLASSES]
    paths = [folder / f"{name}-{count}.gpkg" for name in ("found", "true")]
    for path, error in zip(paths, (1, 0), strict=True):
        turn = np.exp(1j * (angles + error * random.normal(0, 0.05, count)))
        corners = sizes @ np.array([[-1, 1, 1, -1], [-1j, -1j, 1j, 1j]]) / 2 * turn[:, None]
        middles = centres + error * random.normal(0, 0.7, (count, 2))
        boxes = shapely.polygons(np.dstack([corners.real, corners.imag]) + middles[:, None])
        fields = {"class": names, "score": random.random(count)}
        wkb, values = shapely.to_wkb(boxes), list(fields.values())
        pyogrio.raw.write(str(path), wkb, values, list(fields), geometry_type="Polygon", crs=CRS)
    return paths


def write_maps(folder: Path, side: int) -> list[Path]:
    """Compressed maps of rounded patches about 30 pixels across, which mostly agree."""
    random = np.random.default_rng(0)
    seeds = random.random((CLASSES, PATTERN // 32, PATTERN // 32), "float32")
    paths = [folder / f"{name}-{side}.tif" for name in ("map", "true")]
    for path, error in zip(paths, (0.15, 0), strict=True):
        fields = seeds + error * random.random(seeds.shape, "float32")
        smooth = [cv2.resize(f, (PATTERN, PATTERN), interpolation=cv2.INTER_CUBIC) for f in fields]
        pattern = np.argmax(smooth, 0).astype("uint8")
        place = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)
        with rasterio.open(
            path,
            "w",
            "GTiff",
            side,
            side,
            1,
            CRS,
            place,
            "uint8",
            255,
            tiled=True,
            compress="deflate",
            zlevel=1,
        ) as dataset:
            for row in range(0, side, PATTERN):
                for col in range(0, side, PATTERN):
                    part = pattern[: side - row, : side - col]
                    dataset.write(part, 1, window=Window(col, row, *part.shape[::-1]))
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=100_000, help="in each larger layer")
    parser.add_argument("--side", type=int, default=30_000, help="of the larger maps, in pixels")
    arguments = parser.parse_args()
    print("| Tool | Input | Seconds | Rate | Peak MB | Time for 10 times the input |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report = ["--output-report", folder / "report.html"]
        cases = [
            ("assessobjects", write_objects, arguments.objects, 1, ["--output", folder / "o.gpkg"]),
            ("assessmap", write_maps, arguments.side, 2, []),
        ]
        for tool, write, largest, power, outputs in cases:
            earlier = None
            for size in (round(largest / 10 ** (1 / power)), largest):
                result, reference = write(folder, size)
                run = measure(eo_dl(tool, result, "--reference", reference, *report, *outputs))
                if tool == "assessmap":
                    what, rate = f"{size:,} px square", f"{size**2 / run.seconds / 1e6:.0f} Mpx/s"
                else:
                    what, rate = f"{size:,} against {size:,}", f"{size / run.seconds:,.0f} a second"
                growth = f"{run.seconds / earlier:.1f} times" if earlier else ""
                cells = tool, what, f"{run.seconds:.1f}", rate, f"{run.peak_mb:.0f}", growth
                print(f"| {' | '.join(cells)} |")
                earlier = run.seconds


if __name__ == "__main__":
    main()
