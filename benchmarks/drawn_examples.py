"""Stands in for an analyst who draws a few small polygons of each class."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import pyogrio
import rasterio
import shapely

from eo_dl_plugin.engine.imagery.grid import PHOTO_TRANSFORM, apply_affine


def squares(truth: np.ndarray, side: int, each: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """In pixels, with their classes. Each lies anywhere that it fits inside its class."""
    random, shapes, kinds = np.random.default_rng(seed), [], []
    for kind in np.setdiff1d(truth, [255]):
        inside = (truth == kind).astype(np.uint8)
        room = cv2.erode(inside, np.ones((side, side), np.uint8), anchor=(0, 0), borderValue=0)
        if len(places := np.flatnonzero(room)):
            top, left = np.divmod(random.choice(places, each), truth.shape[1])
            shapes += list(shapely.box(left, top, left + side, top + side))
            kinds += [kind] * each
    return np.array(shapes), np.array(kinds, int)


def write_labels(path: Path, image: Path, shapes: np.ndarray, kinds: np.ndarray) -> Path:
    with rasterio.open(image) as file:
        place = PHOTO_TRANSFORM if file.transform.is_identity else file.transform
        crs = file.crs and file.crs.to_wkt()
    geometry = shapely.to_wkb(apply_affine(place, shapes))
    path.unlink(missing_ok=True)
    pyogrio.raw.write(str(path), geometry, [kinds], ["class"], geometry_type="Polygon", crs=crs)
    return path
