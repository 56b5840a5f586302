"""Trains with the default settings, and scores on ``val``. Each part but ``rate`` takes minutes."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path

from measure import ROOT, eo_dl, measure

sys.path.insert(0, str(ROOT))

from validation_scores import detections, read_dota, score_masks, score_objects, score_scenes

BUILDINGS = ("buildings-accra", "buildings-hot")


def train(options: argparse.Namespace, tool: str, name: str, *datasets: str) -> Path:
    model = options.work / f"{name}.onnx"
    given = [word for each in datasets for word in ("--dataset", options.data / each)]
    outputs = ("--output", model, "--output-report", model.with_suffix(".html"))
    run = measure(eo_dl(tool, *given, "--minutes", options.minutes, *outputs))
    print(f"{name}: {run.seconds:.0f} s, {run.peak_mb:.0f} MB", flush=True)
    return model


def buildings(options: argparse.Namespace) -> None:
    model = train(options, "trainsegmenter", "buildings", *BUILDINGS)
    for names in (BUILDINGS, BUILDINGS[:1], BUILDINGS[1:]):
        print(*names, score_masks(model, [options.data / name / "val" for name in names]))


def cars(options: argparse.Namespace) -> None:
    model = train(options, "traindetector", "cars", "hituav-thermal-obb")
    part = options.data / "hituav-thermal-obb/val"
    print(score_objects(detections(model, part), read_dota(part / "labels"), {"car": "car"}))


def scenes(options: argparse.Namespace) -> None:
    model = train(options, "trainclassifier", "scenes", "scenes-eurosat")
    print(score_scenes(model, options.data / "scenes-eurosat/val.zip"))


def against_yolo(options: argparse.Namespace) -> None:
    dataset, work = options.data / "nwpu-vhr10-obb", options.work / "yolo"
    true = read_dota(dataset / "val/labels")
    model = train(options, "traindetector", "nwpu", dataset.name)
    print("ours", score_objects(detections(model, dataset / "val"), true))
    if not (work / "found").exists():
        script = ROOT / "benchmarks/peers/train_yolo.py"
        measure([options.peers / "bin/python", script, dataset, work, options.minutes])
    print("YOLO11n-obb", score_objects(read_dota(work / "found"), true))


def rate(options: argparse.Namespace) -> None:
    """Samples a second, in turns with a plain loop on the same network, data and batches."""
    dataset, steps = options.data / BUILDINGS[0] / "train", 33
    ours = eo_dl("trainsegmenter", "--dataset", dataset, "--steps", steps, "--json")
    ours += ["--validation", "0", "--output", str(options.work / "rate.onnx")]
    plain = [sys.executable, str(ROOT / "benchmarks/peers/plain_loop.py"), str(dataset)]
    for _ in range(3):
        for name, command in (("ours", ours), ("plain", plain)):
            said = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
            rates = {k: round(v, 1) for k, v in json.loads(said).items() if "RATE" in k}
            print(name, rates, flush=True)


def memory(options: argparse.Namespace) -> None:
    """The same steps on a dataset, and on twenty copies of it."""
    for copies in (1, 20):
        given = ("--dataset", options.data / BUILDINGS[0] / "train") * copies
        output = ("--output", options.work / "memory.onnx")
        run = measure(eo_dl("trainsegmenter", *given, "--steps", 10, *output))
        print(f"{copies} x: {run.seconds:.0f} s, {run.peak_mb:.0f} MB", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (cars, buildings, scenes, against_yolo, rate, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(parts)}. By default all.")
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    parser.add_argument("--work", type=Path, required=True, help="Where models and reports go.")
    parser.add_argument("--peers", type=Path, help="An environment with peers/requirements.txt.")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    options.data = options.shared.resolve() / "data"
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.parts or parts:
        parts[name](options)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
