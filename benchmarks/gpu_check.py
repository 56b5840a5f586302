"""Checks this machine's GPU against ONNX Runtime on the CPU, and times it. Needs no other data."""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from measure import ROOT, eo_dl, measure
from rasterio.windows import Window

_SAMPLE = ROOT / "resources/samples/yellowstone.jpg"
_PIXELS = {"buildings": 0.15, "trees": 0.1, "vehicles": 0.1}


def mosaic(path: Path, side: int, pixel: float) -> Path:
    with rasterio.open(_SAMPLE) as sample:
        data = sample.read(window=Window(0, 0, 1024, 1024))
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "num_threads": "all_cpus"}
    place = {"crs": "EPSG:32612", "transform": Affine(pixel, 0, 500_000, 0, -pixel, 5_000_000)}
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, dtype="uint8", bigtiff="if_safer", **layout, **place
    ) as file:
        for row, col in np.ndindex(side // 1024, side // 1024):
            file.write(data, window=Window(1024 * col, 1024 * row, 1024, 1024))
    return path


def run(tool: str, image: Path, model: str, output: Path, device: str) -> dict:
    command = eo_dl(tool, image, "--model", model, "--output", output, "--device", device, "--json")
    command.remove("--quiet")
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    print(
        *(line for line in done.stderr.splitlines() if "Running with" in line or "arning" in line)
    )
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=32_768, help="Of the timed raster, in pixels.")
    parser.add_argument("--segmenter", default="buildings", help="Such as the reference U-Net.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work, devices = Path(folder), ("gpu", "reference")
        small, maps = mosaic(work / "small.tif", 2048, 0.1), []
        for device in devices:
            with rasterio.open(
                run("segment", small, "landcover", work / "a.tif", device)["OUTPUT"]
            ) as f:
                maps.append(f.read())
        print(f"The maps agree on {np.mean(maps[0] == maps[1]):.2%} of pixels.")
        counts = [run("detect", small, "trees", work / "a.fgb", d)["COUNT"] for d in devices]
        print(f"Trees: {counts[0]} against {counts[1]}.")
        for tool, model, name in (
            ("segment", options.segmenter, "a.tif"),
            ("detect", "vehicles", "a.fgb"),
        ):
            large = mosaic(work / "large.tif", options.side, _PIXELS.get(model, 0.15))
            timed = measure(eo_dl(tool, large, "--model", model, "--output", work / name))
            rate = options.side**2 / timed.seconds / 1e6
            print(f"{tool} with {model}: {rate:.1f} Mpx/s, {timed.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
