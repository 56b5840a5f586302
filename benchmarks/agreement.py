"""How far the building map moves with precision, window borders and the way a raster is saved."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mosaics
import numpy as np
import rasterio
from affine import Affine
from measure import ROOT
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

sys.path.insert(0, str(ROOT))

from eo_dl_plugin.tools import Segment

BGR = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]


def save(
    path: Path, data: np.ndarray, transform: Affine, crs: Any, colors: Any = None, **more: Any
) -> Path:
    count, height, width = data.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, data.dtype, **more
    ) as file:
        file.colorinterp = colors or file.colorinterp
        file.write(data)
    return path


def on_grid_of(path: Path, clean: Any) -> np.ndarray:
    grid = {
        "crs": clean.crs,
        "transform": clean.transform,
        "width": clean.width,
        "height": clean.height,
    }
    with rasterio.open(path) as result, WarpedVRT(result, **grid) as warped:
        return warped.read(1)


def variants(clean: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    data, transform, crs = clean.read(), clean.transform, clean.crs
    centre = clean.width / 2, clean.height / 2
    grids = {
        "degrees": {"crs": "EPSG:4326"},
        "feet": {"crs": "+proj=utm +zone=33 +datum=WGS84 +units=us-ft"},
        "Web Mercator": {"crs": "EPSG:3857"},
        "rotated 30°": {
            "transform": transform @ Affine.rotation(30, centre) @ Affine.translation(-384, -384),
            "width": clean.width + 768,
            "height": clean.height + 768,
        },
        "three times finer": {
            "transform": transform @ Affine.scale(1 / 3),
            "width": clean.width * 3,
            "height": clean.height * 3,
        },
    }
    for name, grid in grids.items():
        with WarpedVRT(clean, resampling=Resampling.cubic, add_alpha=True, **grid) as warped:
            yield name, (warped.read(), warped.transform, warped.crs, warped.colorinterp)
    yield "south-up", (data[:, ::-1], transform @ Affine(1, 0, 0, 0, -1, clean.height), crs)
    yield "BGR", (data[::-1], transform, crs, BGR)
    rgba = np.vstack([data, np.full_like(data[:1], 255)])
    yield "RGBA", (rgba, transform, crs, [*BGR[::-1], ColorInterp.alpha])
    yield "16-bit, times 257", (data.astype(np.uint16) * 257, transform, crs)
    yield "float, 0 to 1", (data / np.float32(255), transform, crs)
    random = np.random.default_rng(0)
    counts = (data + random.random(data.shape)) * np.array([11, 12, 9])[:, None, None] + 300
    yield "16-bit sensor counts", (counts.astype(np.uint16), transform, crs)
    yield "float reflectance", ((counts / 10_000).astype(np.float32), transform, crs)
    counts[:, : clean.height // 20] = random.uniform(4000, 9000, (clean.height // 20, clean.width))
    yield "16-bit, 5% cloud", (counts.astype(np.uint16), transform, crs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=["seams", "variants"])
    parser.add_argument("--only", default="", help="run the variants whose names hold this")
    options = parser.parse_args()
    model = options.shared / "reference-models/unet-buildings.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def run(image: Path, like: Any, **settings: Any) -> np.ndarray:
            Segment(image, model, output=folder / "classes.tif", **settings).run()
            return on_grid_of(folder / "classes.tif", like)

        banepa = options.shared / "data/orthophotos/banepa_drone.tif"
        if "seams" in options.cases:
            for image in (banepa, mosaics.town(options.shared, folder / "mosaic.tif", 3776, 3776)):
                seams(image, folder, run)
        if "variants" in options.cases:
            with rasterio.open(banepa) as source:
                data = source.read(window=Window(256, 256, 1344, 1344))
            place = Affine(0.15, 0, 500_000, 0, -0.15, 5_000_000)
            with rasterio.open(save(folder / "clean.tif", data, place, "EPSG:32633")) as clean:
                saved_ways(clean, folder, run, options.only)


def seams(image: Path, folder: Path, run: Any) -> None:
    with rasterio.open(image) as source:
        plain = run(image, source)
        same = run(image, source, device="reference") == plain
        print(f"{image.name}: agrees with fp32 on {same.mean():.2%}")
        for cut in (96, 352, 480):
            window = Window(cut, cut, source.width - cut, source.height - cut)
            place = source.transform @ Affine.translation(cut, cut)
            crop = save(folder / "crop.tif", source.read(window=window), place, source.crs)
            same = (run(crop, source) == plain)[cut:, cut:]
            # Along the cut, the crop lacks ground that the whole image has.
            away = same[64:, 64:].mean()
            print(f"  cropped by {cut} px: {same.mean():.2%}; from 64 px off the cut, {away:.2%}")


def saved_ways(clean: Any, folder: Path, run: Any, only: str) -> None:
    truth = run(Path(clean.name), clean)
    print("| Saved as | Building IoU | Identical |\n|---|---|---|")
    for name, content in variants(clean):
        if only not in name:
            continue
        classes = run(save(folder / "variant.tif", *content), clean)
        seen = np.s_[clean.height // 20 if "cloud" in name else 0 :]
        found, wanted = classes[seen] == 1, truth[seen] == 1
        same = "yes" if (classes == truth).all() else ""
        print(
            f"| {name} | {(found & wanted).sum() / (found | wanted).sum():.3f} | {same} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
