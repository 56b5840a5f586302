"""The scores on each ready model's card: on ``val``, and on imagery from elsewhere."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.features import rasterize
from rasterio.vrt import WarpedVRT
from validation_scores import detections, read_dota, score_masks, score_objects, score_scenes

from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Classify, Detect, Segment

Figures = dict[str, float]

_TOWNS = ("austin_aerial", "zanzibar_drone", "atlanta_pan_uint16", "vegas_wgs84", "banepa_drone")
_VEHICLES = ("vehicle", "car", "bus", "truck", "minibus", "other-vehicle")
_VEHICLES += ("small-vehicle", "large-vehicle")
_LAND_USES = {
    "forest": ("Forest",),
    "pasture": ("Pasture", "HerbaceousVegetation", "AnnualCrop", "PermanentCrop"),
    "urban": ("Residential", "Industrial", "Highway"),
    "water": ("River", "SeaLake"),
}


@contextmanager
def _quietly() -> Iterator[Path]:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
    logging.disable(logging.NOTSET)


def _footprints(data: Path, town: str) -> tuple[np.ndarray, rasterio.DatasetReader]:
    """A town's buildings as a mask, and its open image."""
    image = rasterio.open(data / f"orthophotos/{town}.tif")
    labels = next(data.glob(f"orthophotos/{town.removesuffix('_uint16')}_buildings.*"))
    if labels.suffix == ".tif":
        with rasterio.open(labels) as mask:
            return mask.read(1) == 1, image
    shapes = read_layer(str(labels)).to_crs(image.crs).geometry
    return rasterize(shapes, image.shape, transform=image.transform) > 0, image


def _building_iou(model: Path, data: Path, town: str, work: Path) -> float:
    true, image = _footprints(data, town)
    Segment(image.name, model, output=work / "map.tif").run()
    grid = {name: getattr(image, name) for name in ("crs", "transform", "width", "height")}
    with image, rasterio.open(work / "map.tif") as result, WarpedVRT(result, **grid) as placed:
        found = placed.read(1) == 1
    return round(float((found & true).sum() / (found | true).sum()), 4)


def _resized(part: Path, scale: float, work: Path, holding: str = "") -> dict[str, list]:
    """Writes a part's images at another scale, and returns their objects at that scale."""
    (work / "images").mkdir(parents=True)
    objects = read_dota(part / "labels")
    objects = {k: v for k, v in objects.items() if not holding or any(r[1] == holding for r in v)}
    for stem in objects:
        picture = cv2.imread(str(next(part.glob(f"images/{stem}.*"))))
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=method)
        cv2.imwrite(str(work / f"images/{stem}.png"), picture)
    return {
        stem: [(shapely.transform(shape, lambda p: p * scale), *rest) for shape, *rest in rows]
        for stem, rows in objects.items()
    }


def _ap(model: Path, part: Path, true: dict | None = None, names: tuple = (), **settings) -> float:
    classes = dict.fromkeys(names, names[0]) if names else None
    true = true or read_dota(part / "labels")
    return score_objects(detections(model, part), true, classes, **settings)["AP50"]


def buildings(model: Path, data: Path) -> Figures:
    parts = [data / f"buildings-{name}/val" for name in ("accra", "hot")]
    with _quietly() as work:
        return {"IoU on val": score_masks(model, parts)["IoU 1"]} | {
            f"IoU elsewhere: {town}": _building_iou(model, data, town, work) for town in _TOWNS[:3]
        }


def landcover(model: Path, data: Path) -> Figures:
    with _quietly() as work:
        return {
            "Mean IoU on val": score_masks(model, [data / "landcover-dubai/val"])["MIOU"],
            "Building IoU elsewhere: austin_aerial": _building_iou(model, data, _TOWNS[0], work),
        }


def scenes(model: Path, data: Path) -> Figures:
    with _quietly() as work:
        image, points = (
            data / f"multispectral/leipzig_{n}" for n in ("sentinel2.tif", "points.geojson")
        )
        Classify(image, model, features=points, output=work / "a.fgb").run()
        fields = read_layer(str(work / "a.fgb")).fields
        pairs = zip(fields["class"], fields["in_class"], strict=True)
        right = np.mean([found in _LAND_USES[true] for found, true in pairs])
        return {
            "Accuracy on val": score_scenes(model, data / "scenes-eurosat/val.zip")["OA"],
            "Accuracy elsewhere: 97 points in Leipzig, in four classes": round(float(right), 4),
        }


def vehicles(model: Path, data: Path) -> Figures:
    with _quietly() as work:
        rotated = _resized(data / "nwpu-vhr10-obb/val", 1, work / "a", "vehicle")
        depot = _resized(data / "dota-samples-obb/train", 2, work / "b")
        return {
            "AP50 on val: thermal": _ap(model, data / "hituav-thermal-obb/val", None, _VEHICLES),
            "AP50 on val: RGB, by envelopes": _ap(
                model, data / "aerial-cars/val", None, _VEHICLES, envelopes=True
            ),
            "Rotated AP50 elsewhere: NWPU VHR-10": _ap(model, work / "a", rotated, _VEHICLES),
            "Rotated AP50 elsewhere: a DOTA bus depot": _ap(model, work / "b", depot, _VEHICLES),
        }


def ships(model: Path, data: Path) -> Figures:
    with _quietly() as work:
        true = _resized(data / "nwpu-vhr10-obb/val", 0.25, work, "ship")
        return {
            "AP50 on val": _ap(model, data / "sentinel2-ships-obb/val"),
            "AP50 elsewhere: NWPU VHR-10 at a quarter size": _ap(model, work, true, ("ship",)),
        }


def turbines(model: Path, data: Path) -> Figures:
    with _quietly() as work:
        towns = (data / f"orthophotos/{town}.tif" for town in _TOWNS)
        alarms = sum(Detect(town, model, output=work / "a.fgb").run()["COUNT"] for town in towns)
        others = detections(model, data / "nwpu-vhr10-obb/val", confidence=None)
        return {
            "AP50 on val": _ap(model, data / "naip-wind-turbines/val"),
            "False alarms elsewhere: five towns": alarms,
            f"False alarms elsewhere: {len(others)} NWPU VHR-10 images": sum(
                map(len, others.values())
            ),
        }


def trees(model: Path, data: Path) -> Figures:
    with _quietly() as work:
        on_roofs = []
        for town in _TOWNS[:2]:
            roofs, image = _footprints(data, town)
            with image:
                Detect(image.name, model, points=True, output=work / "a.fgb").run()
                centres = shapely.get_coordinates(read_layer(str(work / "a.fgb")).geometry)
                on_roofs += [roofs[image.index(x, y)] for x, y in centres]
        part = data / "neon-trees/val"
        scores = score_objects(detections(model, part), read_dota(part / "labels"), iou=0.4)
        return {
            "11-point AP at IoU 0.4 on val": scores["AP_VOC"],
            "Trees found elsewhere: Austin and Zanzibar": len(on_roofs),
            "Of those, on a roof": int(sum(on_roofs)),
        }


SCORES: dict[str, Callable[[Path, Path], Figures]] = {
    each.__name__: each for each in (buildings, landcover, scenes, vehicles, ships, turbines, trees)
}
