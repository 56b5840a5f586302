"""Large rasters put together from real imagery."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

warnings.simplefilter("ignore", NotGeoreferencedWarning)


def town(shared: Path, path: Path, width: int, height: int, pixel: float = 0.15) -> Path:
    """Dense buildings, from the two building sets."""
    return _mosaic(
        sorted(shared.glob("data/buildings-*/val/images/*")), path, width, height, pixel, 512
    )


def town_labels(shared: Path, path: Path, width: int, height: int) -> Path:
    """The mask of ``town``, in each of three bands."""
    masks = sorted(shared.glob("data/buildings-*/val/labels/*"))
    return _mosaic(masks, path, width, height, 0.15, 512)


def harbours(shared: Path, path: Path, width: int, height: int, pixel: float = 0.3) -> Path:
    """Ships, planes and vehicles, with the packed marina as every twelfth picture."""
    others = sorted(shared.glob("data/nwpu-vhr10-obb/val/images/*"))
    marina = shared / "data/dota-samples-obb/val/images/P0706.jpg"
    files = [marina if i % 12 == 0 else other for i, other in enumerate(others)]
    return _mosaic(files, path, width, height, pixel, 1024)


def _mosaic(
    files: Sequence[Path], path: Path, width: int, height: int, pixel: float, cell: int
) -> Path:
    if path.exists():
        return path
    place = {"crs": "EPSG:32633", "transform": Affine(pixel, 0, 500_000, 0, -pixel, 5_000_000)}
    layout = {
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 2,
        "bigtiff": "if_safer",
    }
    pictures = cycle(files)
    with rasterio.open(
        path, "w", "GTiff", width, height, 3, dtype="uint8", **place, **layout
    ) as mosaic:
        for row in range(0, height, cell):
            for col in range(0, width, cell):
                with rasterio.open(next(pictures)) as picture:
                    data = np.pad(
                        picture.read(np.resize(picture.indexes, 3).tolist()),
                        ((0, 0), (0, cell), (0, cell)),
                        "symmetric",
                    )
                window = Window(col, row, min(cell, width - col), min(cell, height - row))
                mosaic.write(data[:, : window.height, : window.width], window=window)
    return path
