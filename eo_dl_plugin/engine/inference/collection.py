"""A layer that only grows, and knows which images it holds."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import shapely

from ...tools import InputError, Raster
from ...tools.values import split_layer
from .. import tags
from ..imagery.folder import is_result
from ..imagery.ground import reproject
from ..imagery.raster_file import RasterFile
from ..job import Job
from ..models.model import Model
from ..vectors.layer import Layer, read_metadata
from ..vectors.style import Style
from ..vectors.writer import VectorWriter

#: The layer's own record of its images: for each one's pixels, the files that had them.
_LEDGER = "COLLECTED_IMAGES"
_TASK = "COLLECTED_BY"
FIELDS = {
    "segment": ("class", "class_id", "area_m2"),
    "detect": ("class", "class_id", "score", "angle", "length_m", "width_m", "area_m2"),
    "classify": ("class", "class_id", "score"),
}
_TYPES = {"class": object, "class_id": np.int32, "image": object, "added": object}
_BLOCK = 2048


class Collection:
    def __init__(self, destination: str, model: Model, job: Job) -> None:
        self._destination, self._card, self._job = destination, model.card, job
        self._writer: VectorWriter | None = None
        self.closing = ExitStack()
        path, name = split_layer(destination)
        self._exists = _has_layer(path, str(name))
        self._stored = read_metadata(destination) if self._exists else {}
        if self._exists and self._stored.get(_TASK) != model.card.task:
            raise InputError(
                f"The layer {name} in {path} was not collected with this kind of model, so nothing "
                "tells which images it holds. Name a new layer."
            )
        self._crs = pyogrio.read_info(path, name)["crs"] if self._exists else None
        self.ledger: dict[str, list[str]] = json.loads(self._stored.get(_LEDGER, "{}"))
        self._stamps = {stamp for each in self.ledger.values() for stamp in each}
        self._seen = [shapely.from_wkt(self._stored.get(tags.OBSERVED))]
        self._today = datetime.now().astimezone().isoformat(timespec="seconds")

    def knows(self, image: Path) -> bool:
        """Whether this very file has been seen. One that has gone meanwhile needs no look."""
        return not image.exists() or _stamp(image) in self._stamps

    def unseen(self, image: Path) -> str | None:
        """What tells its pixels from all others, if they are new. A copy of an image is not."""
        self._stamp = _stamp(image)  # before it is read, in case it is still being written
        with closing(RasterFile(Raster(str(image)))) as file:
            if is_result(file, image.parent):
                return None
            if self.ledger and bool(file.grid.crs) != bool(self._crs):
                raise InputError("Images with and without a CRS cannot share a layer.")
            digest = hashlib.sha256(np.round(file.grid.transform[:6], 9).tobytes())
            for block in file.grid.blocks(_BLOCK):
                digest.update(file.read(block, [band.index for band in file.bands]).data.data)
        if (pixels := digest.hexdigest()[:24]) not in self.ledger:
            return pixels
        self.ledger[pixels].append(self._stamp)
        return None

    def add(self, image: Path, pixels: str, found: Layer, observed: str | None) -> None:
        if not self.ledger and not self._exists:
            self._crs = found.crs and pyproj.CRS(found.crs)
        shapes = reproject(
            np.append(found.geometry, shapely.from_wkt(observed)), found.crs, self._crs
        )
        origin = {"image": image.name, "added": self._today}
        self._open().write(
            shapes[:-1],
            found.fields | {k: np.full(len(found), v, object) for k, v in origin.items()},
        )
        self._seen.append(shapes[-1])
        self.ledger[pixels] = [self._stamp]

    def finish(self) -> int:
        if self._exists and json.dumps(self.ledger) == self._stored[_LEDGER]:
            return 0
        if not self.ledger:
            raise InputError("The folder holds no images yet. Subfolders are not searched.")
        writer = self._open()
        writer.metadata = {_LEDGER: json.dumps(self.ledger), _TASK: self._card.task}
        if not (seen := shapely.union_all(shapely.make_valid(self._seen))).is_empty:
            writer.metadata[tags.OBSERVED] = seen.wkt
        self._job.resources.callback(self._check_unchanged)
        return writer.count

    def _check_unchanged(self) -> None:
        path, name = split_layer(self._destination)
        now = read_metadata(self._destination) if _has_layer(path, str(name)) else {}
        if now.get(_LEDGER) != self._stored.get(_LEDGER):
            raise InputError(f"Another run added to {path} meanwhile. Run this one again.")

    def _open(self) -> VectorWriter:
        if self._writer is None:
            card = self._card
            fields = {n: _TYPES.get(n, float) for n in (*FIELDS[card.task], "image", "added")}
            style = Style([item for item in card.classes if not item.is_background], fill=0.3)
            writer = VectorWriter(
                self._job, self._destination, self._crs, "MultiPolygon", fields, style, self._exists
            )
            self._writer = self.closing.enter_context(writer)
        return self._writer


def _stamp(image: Path) -> str:
    """Spares reading a file that has not changed."""
    status = image.stat()
    return f"{image.name} {status.st_size} {status.st_mtime_ns}"


def _has_layer(path: str, name: str) -> bool:
    if not os.path.exists(path) or not os.path.getsize(path):
        return False
    try:
        return name.lower() in (each.lower() for each, _ in pyogrio.list_layers(path))
    except pyogrio.errors.DataSourceError as error:
        raise InputError(f"{path} is not a GeoPackage, or is damaged. Name another.") from error
