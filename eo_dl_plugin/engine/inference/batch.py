"""Runs a tool on its input, be that one raster or a folder, and says where the results go."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...tools import InputError, Raster
from ...tools.inference import ModelTool
from ...tools.values import split_layer
from ..imagery.folder import Folder
from ..imagery.raster_file import RasterFile, open_raster
from ..imagery.source import Source
from ..job import Job
from .ensemble import Ensemble
from .scene import Scene

if TYPE_CHECKING:
    from ..vectors.layer import Layer
    from ..vectors.style import Style
    from ..vectors.writer import VectorWriter


class Batch:
    """A raster or a mosaic is written to the outputs as they are named.

    Each separate photo of a folder gets rasters of its own, ``<output>_<photo>``. Their features
    share one layer, with the field ``image``; beside a mosaic that is ``<output>_photos``.
    """

    def __init__(self, tool: ModelTool, job: Job) -> None:
        self._tool, self._job = tool, job
        self._main, self._folder = open_input(tool, job)
        self._photos = self._folder.photos if self._folder else []
        self._stems = Counter(Path(photo.source).stem.lower() for photo in self._photos)
        self._writers: dict[str, VectorWriter] = {}
        self._rasters: list[tuple[str, str]] = []
        self._photo_layers: list[tuple[VectorWriter, Layer]] = []
        self._further_layers: list[str] = []

    def run(self, ensemble: Ensemble, work: Callable[[Scene], None]) -> dict[str, Any]:
        if self._main is not None:
            work(Scene(self._main, self._tool, ensemble, self._job))
        if self._folder is None:
            return {"FILES": [], "SKIPPED": []}
        done = [
            self._run_photo(self._folder, photo, ensemble, work)
            for photo in self._job.track("Running the model", self._photos, len(self._photos))
        ]
        if self._main is None and not any(done):
            raise InputError("No image in the folder could be used. The log says why for each.")
        first_of_each = dict(reversed(self._rasters)) if self._main is None else {}
        files = [path for _, path in self._rasters] + self._further_layers
        return {"FILES": files, "SKIPPED": self._folder.skipped, **first_of_each}

    def raster_path(self, scene: Scene, parameter: str) -> str | None:
        """Where a scene's raster goes, if the user asked for it."""
        destination: str | None = getattr(self._tool, parameter)
        if not destination or not scene.photo:
            return destination
        photo = Path(scene.photo)
        name = photo.stem if self._stems[photo.stem.lower()] == 1 else photo.name.replace(".", "_")
        self._rasters.append((parameter.upper(), _beside(destination, name)))
        return self._rasters[-1][1]

    def write(
        self, scene: Scene, destination: str, layer: Layer, kind: str, style: Style
    ) -> VectorWriter:
        """Add features to a scene's layer, which the first call makes with these fields."""
        from ..vectors.writer import VectorWriter

        if scene.photo:
            layer = layer.with_fields({"image": np.full(len(layer), scene.photo, object)})
        path = _beside(destination, "photos") if scene.photo and self._main else destination
        if path not in self._writers:
            fields: Mapping[str, Any] = {
                name: column.dtype for name, column in layer.fields.items()
            }
            writer = VectorWriter(self._job, path, layer.crs, kind, fields, style)
            writer.metadata.update(scene.tags())
            self._writers[path] = self._job.resources.enter_context(writer)
            self._further_layers += [path] * (path != destination)
        if scene.photo:  # Held back until the whole photo has been read.
            self._photo_layers.append((self._writers[path], layer))
        else:
            self._writers[path].write(layer.geometry, layer.fields)
        return self._writers[path]

    @property
    def count(self) -> int:
        return sum(writer.count for writer in self._writers.values())

    def _run_photo(
        self, folder: Folder, photo: Raster, ensemble: Ensemble, work: Callable[[Scene], None]
    ) -> bool:
        written, self._photo_layers = len(self._rasters), []
        try:
            with closing(RasterFile(photo)) as file:
                work(Scene(file, self._tool, ensemble, self._job, Path(photo.source).name))
        except InputError as error:
            del self._rasters[written:]
            folder.skip(photo.source, error)
            return False
        for writer, layer in self._photo_layers:
            writer.write(layer.geometry, layer.fields)
        return True


def open_input(tool: ModelTool, job: Job) -> tuple[Source | None, Folder | None]:
    """The raster or mosaic, if there is one, and the folder, if that is what was given."""
    raster = Raster.of(tool.input)
    # Some raster formats are folders too.
    if os.path.isdir(raster.source) and not _is_dataset(Path(raster.source)):
        folder = Folder(raster, job)
        return folder.mosaic, folder
    return open_raster(raster, job), None


def _is_dataset(folder: Path) -> bool:
    return folder.suffix.lower() in (".safe", ".zarr", ".gdb") or (folder / "hdr.adf").exists()


def _beside(destination: str, name: str) -> str:
    path, layer = split_layer(destination)
    if layer:
        return f"{path}|layername={layer}_{name}"
    return str(Path(path).with_stem(f"{Path(path).stem}_{name}"))
