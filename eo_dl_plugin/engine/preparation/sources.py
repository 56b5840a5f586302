"""One raster, or a folder of georeferenced tiles, as one source."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ...tools import InputError, Raster
from ...tools.values import RasterLike
from ..imagery.bands import Band, choose_bands
from ..imagery.folder import Folder
from ..imagery.raster_file import open_raster
from ..imagery.source import Source
from ..job import Job


def open_source(value: RasterLike, job: Job) -> Source:
    raster = Raster.of(value)
    if not os.path.isdir(raster.source):
        return open_raster(raster, job)
    folder = Folder(raster, job)
    if folder.mosaic is None:
        raise InputError(f"No image in {raster.source} is georeferenced. Give one at a time.")
    if folder.photos:
        job.warn(f"{len(folder.photos)} images with no georeferencing are left out.")
    return folder.mosaic


def given_bands(bands: Sequence[Band], words: Sequence[str] | None) -> list[Band]:
    """The bands that ``BANDS`` lists, or all of them."""
    return choose_bands(bands, words, words)[0] if words else list(bands)
