"""Runs a model on a dataset's ``val`` part, and scores it with the assess tools.

The images are laid side by side on one plane with no CRS, so that one assessment pools them.
"""

from __future__ import annotations

import tempfile
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window

from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import AssessMap, AssessObjects, Classify, Detect, Segment

warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
warnings.filterwarnings("ignore", "'crs' was not provided")
_PITCH = 10_000


def score_masks(model: Path, parts: Sequence[Path], **settings) -> dict[str, float]:
    """``parts`` are folders with ``images`` and ``labels``. Gives each class id's IoU too."""
    found, true = [], []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for image in _images(parts):
            Segment(input=image, model=model, output=work / "map.tif", **settings).run()
            with (
                rasterio.open(next(_labels(image, "*"))) as mask,
                rasterio.open(work / "map.tif") as m,
            ):
                true.append(mask.read(1))
                found.append(m.read(1, out_shape=mask.shape))
        paths = [_write_column(work / f"{n}.tif", each) for n, each in enumerate((found, true))]
        pair = {"input": paths[0], "reference": paths[1], "match": "id"}
        results = AssessMap(**pair, output_report=work / "report.html").run()
        scores = {"OA": results["OA"], "MIOU": results["MIOU"]}
    found, true = (np.concatenate([each.ravel() for each in side]) for side in (found, true))
    found, true = found[true != 255], true[true != 255]
    for kind in np.unique(true):
        scores[f"IoU {kind}"] = ((found == kind) & (true == kind)).sum() / (
            (found == kind) | (true == kind)
        ).sum()
    return {name: round(float(value), 4) for name, value in scores.items()}


def detections(model: Path, part: Path, **settings) -> dict[str, list]:
    """For each image's stem, rows of a polygon in its pixels, a class and a score."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "found.fgb")
        for image in _images([part]):
            Detect(input=image, model=model, output=output, **{"confidence": 0.02} | settings).run()
            layer = read_layer(str(output))
            with rasterio.open(image) as file:
                place = Affine.scale(1, -1) if file.transform.is_identity else ~file.transform
            shapes = shapely.transform(layer.geometry, lambda p, t=place: np.transpose(t @ p.T))
            fields = (layer.fields.get(name, ()) for name in ("class", "score"))
            found[image.stem] = list(zip(shapes, *fields, strict=True))
    return found


def read_dota(folder: Path) -> dict[str, list]:
    """As ``detections`` gives them. The last column is a score, or whether it is difficult."""
    return {
        path.stem: [
            (shapely.Polygon(np.array(row[:8], float).reshape(4, 2)), row[8], float(row[9]))
            for row in map(str.split, path.read_text().splitlines())
        ]
        for path in sorted(folder.glob("*.txt"))
    }


def score_objects(
    found: Mapping[str, list],
    true: Mapping[str, list],
    classes: Mapping[str, str] | None = None,
    envelopes: bool = False,
    **settings,
) -> dict[str, float]:
    """``classes`` renames those that it lists, on both sides, and leaves out all others."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("found.fgb", "true.fgb")]
        for path, side in zip(paths, (found, true), strict=True):
            rows = [
                (shapely.transform(shape, lambda p, n=number: p + n * _PITCH), name, score)
                for number, stem in enumerate(true)
                for shape, name, score in side.get(stem, ())
                if classes is None or name in classes
            ]
            shapes = np.array([row[0] for row in rows], object)
            names = np.array([classes[row[1]] if classes else row[1] for row in rows], object)
            pyogrio.raw.write(
                str(path),
                shapely.to_wkb(shapely.envelope(shapes) if envelopes else shapes),
                [names, np.array([row[2] for row in rows], float)],
                ["class", "score"],
                geometry_type="Polygon",
            )
        report = Path(folder, "report.html")
        results = AssessObjects(paths[0], paths[1], output_report=report, **settings).run()
    return {name: round(results[name] or 0, 4) for name in ("AP50", "AP", "AP_VOC")}


def score_scenes(model: Path, archive: Path) -> dict[str, float]:
    """``archive`` holds a folder of pictures for each class."""
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as opened:
        work, true = Path(folder), {}
        (work / "pictures").mkdir()
        for number, name in enumerate(map(Path, opened.namelist())):
            if name.suffix:
                true[f"{number}{name.suffix}"] = name.parent.name
                (work / f"pictures/{number}{name.suffix}").write_bytes(opened.read(name.as_posix()))
        Classify(input=work / "pictures", model=model, output=work / "found.fgb").run()
        fields = read_layer(str(work / "found.fgb")).fields
        x = np.arange(len(true))
        for name, column in (("a", fields["class"]), ("b", [true[n] for n in fields["image"]])):
            shapes = shapely.box(x, 0, x + 1, 1) if name == "a" else shapely.points(x + 0.5, 0.5)
            pyogrio.raw.write(
                str(work / f"{name}.fgb"),
                shapely.to_wkb(shapes),
                [np.array(column, object)],
                ["class"],
                geometry_type="Unknown",
            )
        results = AssessMap(work / "a.fgb", work / "b.fgb", output_report=work / "r.html").run()
    return {"OA": round(results["OA"], 4)}


def _images(parts: Sequence[Path]) -> list[Path]:
    return [image for part in parts for image in sorted((part / "images").iterdir())]


def _labels(image: Path, ending: str):
    return (image.parents[1] / "labels").glob(f"{image.stem}.{ending}")


def _write_column(path: Path, maps: list[np.ndarray]) -> Path:
    height, width = sum(map(len, maps)), max(each.shape[1] for each in maps)
    profile = {"width": width, "height": height, "count": 1, "dtype": "uint8", "nodata": 255}
    with rasterio.open(path, "w", **profile) as file:
        top = 0
        for each in maps:
            file.write(each, 1, window=Window(0, top, each.shape[1], len(each)))
            top += len(each)
    return path
