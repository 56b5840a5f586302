"""A 10-gigapixel run with a kill on the way, a block's cost on a cluster, and the serial limit."""

from __future__ import annotations

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mosaics
import numpy as np
import psutil
import rasterio
from awkward_inputs import write_vrt
from measure import ROOT, eo_dl, measure

from eo_dl_plugin.tools import Feedback, Segment

sys.path.append(str(ROOT / "tests/engine"))
from model_fixtures import brightest_band

_TILE = 4096


def _vrt(shared: Path, work: Path, across: int, pixel: float) -> Path:
    """Of files that are all links to one."""
    tile, parts = mosaics.town(shared, work / "tile.tif", _TILE, _TILE), []
    for row, col in np.ndindex(across, across):
        if not (link := work / f"tile_{row}_{col}.tif").exists():
            os.link(tile, link)
        parts.append((link, _TILE, col * _TILE, row * _TILE))
    write_vrt(work / "mosaic.vrt", across * _TILE, pixel, parts)
    return work / "mosaic.vrt"


def province(shared: Path, work: Path, options: argparse.Namespace) -> None:
    image, output = _vrt(shared, work, 25, options.pixel), work / "cover.tif"
    command = eo_dl("segment", image, "--model", "landcover", "--output", output)
    os.environ["EO_DL_CACHE"] = str(work / "cache")
    first, peak, start = psutil.Popen(command, cwd=ROOT), 0, time.monotonic()
    while time.monotonic() - start < options.kill_after:
        peak = max(peak, first.memory_info().rss)
        time.sleep(0.2)
    first.kill()
    (journal,) = (work / "cache/resume").iterdir()
    print(f"Killed at {peak / 1e6:.0f} MB, with {journal.stat().st_size / 1e6:.0f} MB kept.")
    second = measure(command)
    with rasterio.open(output) as file:
        whole = all(file.read(1, window=window).max() < 255 for _, window in file.block_windows(1))
        print(f"The rest took {second.seconds:.0f} s and {second.peak_mb:.0f} MB.")
        print(f"The map has {file.width} x {file.height} px, and {'no' if whole else 'some'} gaps.")


class _Clock(Feedback):
    """The time, and this process's work, from the first block's result to the last's."""

    def __init__(self) -> None:
        self.marks: list[tuple[float, float, float]] = []

    def progress(self, step: str, fraction: float) -> None:
        if step == "Running the model" and fraction:
            self.marks.append((time.perf_counter(), time.process_time(), time.thread_time()))

    def each(self) -> np.ndarray:
        return np.subtract(self.marks[-1], self.marks[0]) / (len(self.marks) - 1) * 1000


def cluster(shared: Path, work: Path, _: argparse.Namespace) -> None:
    """One worker, so that the two runs have the same cores."""
    image, output = _vrt(shared, work, 4, 0.15), work / "roofs.tif"
    dask = [sys.executable, "-m", "dask"]
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address, quiet = "tcp://127.0.0.1:18786", {"stderr": subprocess.DEVNULL, "cwd": ROOT}
    scheduler = psutil.Popen([*dask, "scheduler", "--port", "18786", *private], **quiet)
    worker = psutil.Popen([*dask, "worker", address, "--no-nanny", *private], **quiet)
    try:
        Segment(image, "buildings", output=output).run(alone := _Clock())
        idle = sum(scheduler.cpu_times()[:2])
        time.sleep(5)
        before, start = sum(scheduler.cpu_times()[:2]), time.perf_counter()
        Segment(image, "buildings", scheduler=address, output=output).run(spread := _Clock())
        resting = (before - idle) / 5 * (time.perf_counter() - start)
        scheduling = (sum(scheduler.cpu_times()[:2]) - before - resting) / len(spread.marks) * 1000
    finally:
        worker.kill(), scheduler.kill()
    block, (on_worker, sender, _) = alone.each()[0], spread.each()
    print(f"{len(alone.marks)} blocks: {block:.0f} ms each alone, {on_worker:.0f} ms on a worker.")
    print(f"The sender works {sender:.1f} ms for each, and the scheduler {scheduling:.1f} ms.")
    gain = block / max(on_worker / 100, sender, scheduling)
    print(f"100 such workers would be at most {gain:.0f} times as fast as one process.")


def pipeline(shared: Path, work: Path, _: argparse.Namespace) -> None:
    """With a model that costs next to nothing, what is left is what a GPU would wait for."""
    image, model = mosaics.town(shared, work / "town.tif", 8192, 8192), work / "free.onnx"
    Segment(image, brightest_band(model), output=work / "map.tif").run(clock := _Clock())
    pixels = 8192**2 / len(clock.marks) / 1000
    rate, _, serial = pixels / clock.each()
    print(f"{rate:.0f} Mpx/s here. The one thread that reads and writes allows {serial:.0f} Mpx/s.")


def main() -> None:
    cases = {case.__name__: case for case in (province, cluster, pipeline)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    parser.add_argument("--pixel", type=float, default=0.5, help="The province's, in metres.")
    parser.add_argument("--kill-after", type=float, default=240, help="In seconds.")
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        cases[options.case](options.shared, Path(folder), options)


if __name__ == "__main__":
    main()
