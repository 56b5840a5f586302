"""Times ``segment`` and ``detect``, whole process, beside the peers and the bare network."""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

import mosaics
import rasterio
import rasterio.shutil
from measure import Measurement, eo_dl, measure
from network_rate import precision, windows_a_second
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT


@dataclass
class Bench:
    shared: Path
    work: Path
    peers: Path | None
    qgis_process: str | None = None

    @property
    def unet(self) -> Path:
        return self.shared / "reference-models/unet-buildings.onnx"

    @property
    def yolo(self) -> Path:
        return self.shared / "reference-models/yolo11n-obb.onnx"

    def town(self, width: int, height: int, pixel: float = 0.15) -> Path:
        path = self.work / f"town_{width}_{height}_{pixel}.tif"
        return mosaics.town(self.shared, path, width, height, pixel)

    def harbours(self, side: int) -> Path:
        return mosaics.harbours(self.shared, self.work / f"harbours_{side}.tif", side, side)

    def segment(self, image: Path, *more: object) -> Measurement:
        output = self.work / "classes.tif"
        return measure(eo_dl("segment", image, "--model", self.unet, "--output", output, *more))

    def detect(self, image: Path, *more: object) -> Measurement:
        output = self.work / "objects.gpkg"
        return measure(eo_dl("detect", image, "--model", self.yolo, "--output", output, *more))


def row(name: str, pixels: float, run: Measurement) -> None:
    rate = pixels / run.seconds / 1e6
    print(f"| {name} | {run.seconds:.1f} s | {rate:.2f} Mpx/s | {run.peak_mb:.0f} MB |", flush=True)


def first_and_later(run: Callable[[], Measurement], count: int) -> list[Measurement]:
    """A run with an empty cache, which compiles and checks the model, and the median of more."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["EO_DL_CACHE"] = cache
        first, *later = (run() for _ in range(1 + count))
    del os.environ["EO_DL_CACHE"]
    return [first, sorted(later, key=attrgetter("seconds"))[count // 2]]


def rows(name: str, pixels: float, run: Callable[[], Measurement]) -> None:
    first, later = first_and_later(run, 3)
    row(name, pixels, later)
    row(f"{name}, first run", pixels, first)


def peer(name: str, pixels: float, command: list) -> None:
    row(name, pixels, min((measure(command) for _ in range(2)), key=attrgetter("seconds")))


def bare(name: str, model: Path, side: int) -> None:
    rate = windows_a_second(model) * side**2 / 1e6
    print(f"| {name} alone, {precision()} | | {rate:.2f} Mpx/s | |", flush=True)


def segment(bench: Bench) -> None:
    image = bench.town(6144, 6144)
    row("segment in fp32", 6144**2, bench.segment(image, "--precision", "fp32"))
    rows("segment, 6144 px", 6144**2, partial(bench.segment, image))
    bare("U-Net", bench.unet, 512)
    rounded, output = bench.work / "int8.onnx", bench.work / "int8.tif"
    calibration = measure(eo_dl("optimizemodel", bench.unet, "--image", image, "--output", rounded))
    command = eo_dl("segment", image, "--model", rounded, "--output", output)
    rows("in int8", 6144**2, partial(measure, command))
    with rasterio.open(output) as one, rasterio.open(bench.work / "classes.tif") as other:
        alike = (one.read() == other.read()).mean()
    print(f"| optimizemodel | {calibration.seconds:.1f} s | {alike:.2%} alike | |", flush=True)
    geodeep(bench, image)


def geodeep(bench: Bench, image: Path) -> None:
    if bench.peers:
        options = ["-t", "mask", "-o", bench.work / "g.tif"]
        peer("GeoDeep", 6144**2, [bench.peers / "geodeep", image, bench.unet, *options])


def ready(bench: Bench) -> None:
    """With no resampling."""
    image = bench.town(6144, 6144)
    for tool, model, output in (
        ("segment", "buildings", "classes.tif"),
        ("segment", "landcover", "classes.tif"),
        ("detect", "vehicles", "objects.gpkg"),
    ):
        options = ("--model", model, "--resolution", 0.15, "--output", bench.work / output)
        rows(model, 6144**2, partial(measure, eo_dl(tool, image, *options)))
    geodeep(bench, image)


def detect(bench: Bench) -> None:
    image = bench.harbours(12288)
    rows("detect, 12288 px", 12288**2, partial(bench.detect, image))
    bare("YOLO", bench.yolo, 1024)
    if bench.peers:
        script = Path(__file__).parent / "peers/run_sahi.py"
        command = [bench.peers / "python", script, image, bench.yolo, bench.work / "sahi.json"]
        peer("SAHI", 12288**2, command)


def small(bench: Bench) -> None:
    for name, run in (("segment", bench.segment), ("detect", bench.detect)):
        first, later = first_and_later(partial(run, bench.town(512, 512)), 5)
        print(f"| {name}, 512 px | {later.seconds:.2f} s; first run {first.seconds:.2f} s | | |")


def through_qgis(bench: Bench) -> None:
    if not bench.qgis_process:
        return
    for tool, model, output, large in (
        ("segment", bench.unet, "classes.tif", bench.town(3072, 3072)),
        ("detect", bench.yolo, "objects.gpkg", bench.harbours(6656)),
    ):
        for size, image in (("small", bench.town(512, 512)), ("large", large)):
            values = [f"INPUT={image}", f"MODEL={model}", f"OUTPUT={bench.work / output}"]
            direct = getattr(bench, tool)(image).seconds
            seconds = measure([bench.qgis_process, "run", f"eodl:{tool}", "--", *values]).seconds
            print(f"| {tool}, {size}, qgis_process | {seconds:.1f} s; eo-dl {direct:.1f} s | | |")


def memory(bench: Bench) -> None:
    for width, height in ((3776, 3776), (120_000, 1200)):
        run = bench.segment(bench.town(width, height), "--output-polygons", bench.work / "p.gpkg")
        row(f"segment with polygons, {width} x {height} px", width * height, run)


def resampled(bench: Bench) -> None:
    """Rates count the pixels that the network covers, at its own resolution."""
    for name, run, image, pixel in (
        ("segment", bench.segment, bench.town(3072, 3072), 0.15),
        ("detect", bench.detect, bench.harbours(6656), 0.3),
    ):
        with rasterio.open(image) as source:
            pixels = source.width * source.height
            finer = {"width": 2 * source.width, "height": 2 * source.height}
            finer["transform"] = source.transform @ source.transform.scale(0.5)
            variants = {"in degrees": {"crs": "EPSG:4326"}, "twice as fine": finer}
            row(f"{name}, as the model needs it", pixels, run(image))
            for variant, grid in variants.items():
                path = bench.work / f"{image.stem} {variant}.tif"
                if not path.exists():
                    with WarpedVRT(source, resampling=Resampling.bilinear, **grid) as warped:
                        rasterio.shutil.copy(
                            warped, path, tiled=True, compress="deflate", predictor=2, zlevel=1
                        )
                row(f"{name}, {variant}", pixels, run(path, "--resolution", pixel))


CASES = {
    case.__name__: case for case in (small, segment, detect, ready, memory, resampled, through_qgis)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument(
        "--shared", type=Path, required=True, help="holds data/ and reference-models/"
    )
    parser.add_argument("--peers", type=Path, help="the bin folder of the peers' environment")
    parser.add_argument("--work", type=Path, help="keeps the mosaics between runs")
    parser.add_argument("--qgis-process", help="its path, with the plugin enabled")
    options = parser.parse_args()
    os.environ.update(YOLO_OFFLINE="true", ORT_DISABLE_TELEMETRY="1")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            options.shared, options.work or Path(scratch), options.peers, options.qgis_process
        )
        print("| Run | Time | Rate | Peak memory |\n|---|---|---|---|")
        for name in options.cases or CASES:
            CASES[name](bench)


if __name__ == "__main__":
    main()
