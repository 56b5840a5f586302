"""What refine, split and regularize do to accuracy. Prints the tables of docs/cleanup.md.

With --tune it sweeps each default instead, on other images than those of the tables.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from eo_dl_plugin.engine.classical import guided, splitting
from eo_dl_plugin.engine.imagery.grid import Grid
from eo_dl_plugin.engine.vectors.layer import read_layer, valid_polygons
from eo_dl_plugin.engine.vectors.overlap import overlapping_pairs
from eo_dl_plugin.tools import Polygonize, Refine, Regularize, Segment

UNLABELLED = 255
METHODS = ("majority", "open", "close", "morphology", "sieve", "superpixels", "crf")


@dataclass
class Case:
    """An image, a map made from it with its confidence, and the true classes."""

    image: Path
    classes: Path
    confidence: Path
    truth: np.ndarray
    pixel: float


def read(path: Path | str) -> np.ndarray:
    with rasterio.open(path) as dataset:
        return dataset.read()


def write(path: Path, data: np.ndarray, pixel: float) -> Path:
    count, height, width = data.shape
    place = {"crs": "EPSG:32633", "transform": Affine(pixel, 0, 5e5, 0, -pixel, 5e6)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=data.dtype, **place) as file:
        file.write(data)
    return path


def labels_of(image: Path) -> np.ndarray:
    return read(next((image.parents[1] / "labels").glob(f"{image.stem}.*")))[0]


def segmented(image: Path, shared: Path, work: Path) -> tuple[Path, Path]:
    classes, confidence = work / f"{image.stem}_map.tif", work / f"{image.stem}_sure.tif"
    if not classes.exists():
        model = shared / "reference-models/unet-buildings.onnx"
        Segment(input=image, model=model, output=classes, output_confidence=confidence).run()
    return classes, confidence


def building_cases(shared: Path, work: Path, tune: bool) -> Iterator[Case]:
    """The U-Net's validation chips: of each site, the first half tunes and the second reports."""
    for site in ("accra", "banepa", "zanzibar"):
        chips = sorted(shared.glob(f"data/buildings-*/val/images/{site}_*"))
        for chip in chips[: len(chips) // 2] if tune else chips[len(chips) // 2 :]:
            image = write(work / f"{chip.stem}.tif", read(chip), 0.15)
            yield Case(image, *segmented(image, shared, work), labels_of(chip), 0.15)


def pixel_features(image: np.ndarray) -> np.ndarray:
    color = image.astype(np.float32)
    mean, squares = (ndimage.uniform_filter(each, (1, 5, 5)) for each in (color, color**2))
    return np.concatenate([color, mean - mean.mean(0), squares - mean**2]).reshape(9, -1).T


def cover_cases(shared: Path, work: Path, tune: bool) -> Iterator[Case]:
    """A forest that labels single pixels. It learns from the first row of each scene's parts."""
    folder, forest = shared / "data/landcover-dubai/val/images", None
    parts = sorted(folder.glob("tile1_*" if tune else "tile6_*"))
    for part in parts[3:]:
        image = write(work / f"{part.stem}.tif", read(part), 1)
        classes, confidence = work / f"{part.stem}_map.tif", work / f"{part.stem}_sure.tif"
        if not classes.exists():
            if forest is None:
                features = np.concatenate([pixel_features(read(each))[::53] for each in parts[:3]])
                labels = np.concatenate([labels_of(each).ravel()[::53] for each in parts[:3]])
                forest = RandomForestClassifier(20, min_samples_leaf=10, random_state=0)
                forest.fit(features[labels != UNLABELLED], labels[labels != UNLABELLED])
            pixels = read(image)
            votes = forest.predict_proba(pixel_features(pixels)).reshape(1, *pixels.shape[1:], -1)
            write(classes, forest.classes_[votes.argmax(-1)], 1)
            write(confidence, votes.max(-1).astype(np.float32), 1)
        yield Case(image, classes, confidence, labels_of(part), 1)


def class_ious(
    cases: list[Case], work: Path, method: str | None, sure: bool = False, **pixels: float
) -> np.ndarray:
    counts = np.zeros((5, 5))
    for case in cases:
        result = case.classes
        if method:
            sizes = {k: v * case.pixel ** (1 if k == "radius" else 2) for k, v in pixels.items()}
            result = work / "refined.tif"
            guides = {"image": case.image, "confidence": case.confidence if sure else None}
            Refine(input=case.classes, method=method, output=result, **guides, **sizes).run()
        known = case.truth != UNLABELLED
        pairs = case.truth[known] * 5 + read(result)[0][known]
        counts += np.bincount(pairs, minlength=25).reshape(5, 5)
    return counts.diagonal() / np.maximum(counts.sum(0) + counts.sum(1) - counts.diagonal(), 1)


def refine_table(shared: Path, work: Path, tune: bool) -> None:
    buildings, cover = (list(cases(shared, work, tune)) for cases in (building_cases, cover_cases))
    print(
        f"| Method | U-Net, {len(buildings)} chips: IoU | Forest, {len(cover)} images: mean IoU |"
    )

    def row(label: str, method: str | None, sure: bool = False, **pixels: float) -> None:
        first, second = (
            class_ious(each, work, method, sure, **pixels) for each in (buildings, cover)
        )
        print(f"| {label} | {first[1]:.4f} | {second.mean():.4f} |", flush=True)

    row("none", None)
    for method in METHODS:
        if not tune:
            row(method, method)
            if method in ("superpixels", "crf"):
                row(f"{method} with confidence", method, True)
        elif method == "sieve":
            for size in (25, 50, 100, 200, 400):
                row(f"sieve {size}", method, min_area=size)
        else:
            for size in (4, 8, 12, 16) if method == "crf" else (1, 2, 3, 4, 6, 8):
                row(f"{method} {size}", method, radius=size)
    for method, name, values in (
        ("superpixels", "COMPACTNESS", (0.25, 1, 2)),
        ("crf", "COLOR_SCALE", (0.25, 0.5, 1, 2)),
        ("crf", "STRENGTH", (3, 6, 12)),
    ):
        for value in values if tune else ():
            with patch.object(guided, name, value):
                row(f"{name} {value}", method)
                row(f"{name} {value} with confidence", method, True)


def footprint_table(shared: Path, work: Path, tune: bool) -> None:
    """Banepa's north half tunes and its south half reports. The U-Net was trained on both."""
    image = shared / "data/orthophotos/banepa_drone.tif"
    classes, confidence = segmented(image, shared, work)
    with rasterio.open(image) as file:
        grid = Grid(file.width, file.height, file.transform, file.crs)

    def in_half(geometry: np.ndarray) -> np.ndarray:
        north = shapely.get_y(shapely.centroid(geometry)) > grid.footprint.centroid.y
        return north == tune

    drawn = read_layer(str(image.with_name("banepa_drone_buildings.geojson"))).to_crs(grid.crs)
    truth = shapely.intersection(valid_polygons(drawn.geometry), grid.footprint)
    truth = truth[shapely.area(truth) > 0]
    west, south, east, north = grid.footprint.bounds
    middle = (south + north) / 2
    half = (
        shapely.box(west, middle, east, north) if tune else shapely.box(west, south, east, middle)
    )
    true_cover = shapely.union_all(truth) & half
    print(
        f"\n| {in_half(truth).sum()} footprints | Polygons | F1 | Area IoU | Vertices | Squared |"
    )

    def row(label: str, tolerance: float = 0, **options: object) -> None:
        path = Polygonize(input=classes, output=work / "traced.gpkg", **options).run()["OUTPUT"]
        if tolerance:
            tool = Regularize(input=path, tolerance=tolerance, output=work / "squared.gpkg")
            path = tool.run()["OUTPUT"]
        layer = read_layer(path)
        found, cover = layer.take(in_half(layer.geometry)), shapely.union_all(layer.geometry) & half
        i, j, area = overlapping_pairs(found.geometry, truth)
        hits = area / (shapely.area(found.geometry[i]) + shapely.area(truth[j]) - area) > 0.5
        f1 = 2 * hits.sum() / (len(found) + in_half(truth).sum())
        iou = (cover & true_cover).area / (cover | true_cover).area
        vertices = np.median(shapely.get_num_coordinates(found.geometry)) - 1
        squared = f"{found.fields['squared'].mean():.0%}" if tolerance else ""
        print(f"| {label} | {len(found)} | {f1:.3f} | {iou:.4f} | {vertices:.0f} | {squared} |")

    split = {"split": True, "confidence": confidence}
    row("traced")
    row("split", split=True)
    row("split with confidence", **split)
    row("then simplified by 0.3 m", simplify=0.3, **split)
    for tolerance in (0.5, 1, 1.5, 2) if tune else (Regularize.tolerance,):
        row(f"or squared within {tolerance:g} m", tolerance, **split)
    for name, values in (
        ("NECK", (0.4, 0.5, 0.6, 0.7, 0.8)),
        ("VALLEY_DEPTH", (0.002, 0.005, 0.01, 0.02, 0.05, 0.1)),
        ("VALLEY_WIDTH_M", (1, 2, 3)),
        ("NARROWEST_M", (1, 2, 3)),
    ):
        for value in values if tune else ():
            with patch.object(splitting, name, value):
                row(f"{name} {value}", **split)


def squaring_table(shared: Path, work: Path, tune: bool) -> None:
    """Ground that the U-Net has not seen, where the labels are masks."""
    cases = list(building_cases(shared, work, tune))
    print(f"\n| {len(cases)} chips | IoU | Squared |")
    for tolerance in (0, 0.5, 1, 1.5, 2) if tune else (0, Regularize.tolerance):
        shared_pixels = all_pixels = squared = count = 0
        for case in cases:
            options = {"split": True, "confidence": case.confidence, "min_area": 4}
            results = Polygonize(input=case.classes, output=work / "traced.gpkg", **options).run()
            count += results["COUNT"]
            if tolerance:
                tool = Regularize(
                    input=results["OUTPUT"], tolerance=tolerance, output=work / "s.gpkg"
                )
                results = tool.run()
                squared += results["SQUARED"]
            shapes, mask = read_layer(results["OUTPUT"]).geometry, np.zeros_like(case.truth)
            if len(shapes):
                with rasterio.open(case.classes) as file:
                    rasterize(shapes, out=mask, transform=file.transform)
            shared_pixels += np.sum((mask == 1) & (case.truth == 1))
            all_pixels += np.sum((mask == 1) & (case.truth == 0)) + np.sum(case.truth == 1)
        print(
            f"| within {tolerance:g} m | {shared_pixels / all_pixels:.4f} | {squared} of {count} |"
        )


def main() -> None:
    tables = {"refine": refine_table, "footprints": footprint_table, "squaring": squaring_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shared", type=Path, required=True, help="holds data/ and reference-models/"
    )
    parser.add_argument("--work", type=Path, help="keeps the predictions between runs")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    with tempfile.TemporaryDirectory() as temporary:
        for name in [options.only] if options.only else tables:
            tables[name](options.shared, options.work or Path(temporary), options.tune)


if __name__ == "__main__":
    main()
