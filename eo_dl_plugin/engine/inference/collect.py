"""``collect``: adds what a model finds in a folder's new images to a layer, and nothing twice."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...tools import Classify, Collect, Detect, Feedback, InputError, Segment
from ...tools.values import split_layer
from .. import tags
from ..imagery.folder import image_paths
from ..job import Job
from ..models.model import Model, open_model
from ..vectors.layer import Layer, read_layer, read_metadata
from .collection import FIELDS, Collection


def collect(tool: Collect, job: Job) -> dict[str, Any]:
    if not os.path.isdir(tool.input):
        raise InputError(f"{tool.input} is not a folder. Give the folder that holds the images.")
    model, path, name = open_model(tool.model), *split_layer(tool.output)
    model.require(*FIELDS)
    collection = Collection(f"{path}|layername={name or Path(path).stem}", model, job)
    paths, done, skipped = image_paths(Path(tool.input)), [], []
    with collection.closing:
        fresh = [image for image in paths if not collection.knows(image)]
        for number, image in enumerate(fresh):
            part = _Part(job, image.name, number, len(fresh))
            try:
                if pixels := collection.unseen(image):
                    collection.add(image, pixels, *_find(tool, model, image, job, part))
                    done.append(str(image))
            except InputError as error:
                skipped.append(str(image))
                job.warn(f"Skipped {image.name}: {error}")
        if skipped and not collection.ledger:
            raise InputError("No image in the folder could be used. The log says why for each.")
        count = collection.finish()
    job.log(f"Added {count:,} rows from {len(done):,} new images, of {len(paths):,} files.")
    return {"COUNT": count, "IMAGES": done, "SKIPPED": skipped}


class _Part(Feedback):
    """Passes on an image's warnings, and its progress as a part of the whole."""

    def __init__(self, job: Job, name: str, number: int, total: int) -> None:
        self._job, self._name, self._number, self._total = job, name, number, total
        self._done = 0.0

    def log(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        self._job.warn(f"{self._name}: {message}")

    def progress(self, step: str, fraction: float) -> None:
        self._done = max(self._done, fraction)
        self._job.progress("Running the model", (self._number + self._done) / self._total)


def _find(
    tool: Collect, model: Model, image: Path, job: Job, part: Feedback
) -> tuple[Layer, str | None]:
    """The features of one image, and the ground that it showed."""
    folder = job.scratch()
    found = str(folder / "found.gpkg")
    shared = {name: getattr(tool, name) for name in ("model", "bands", "resolution", "device")}
    if model.card.task == "segment":
        run: Any = Segment(image, **shared, output=str(folder / "map.tif"), output_polygons=found)
    else:
        kind = Detect if model.card.task == "detect" else Classify
        run = kind(image, **shared, output=found)
        run = replace(run, confidence=tool.confidence) if kind is Detect else run
    try:
        run.run(part)
        return read_layer(found), read_metadata(found).get(tags.OBSERVED)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
