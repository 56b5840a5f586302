"""The settings under which the engine uses GDAL."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import rasterio
from rasterio.errors import NotGeoreferencedWarning

from ..cores import core_count

#: GDAL's own default is 5% of the machine's memory, which a large raster always fills.
CACHE_BYTES = 64 << 20
_MOST_THREADS = 32


@contextmanager
def gdal_settings() -> Iterator[None]:
    settings = rasterio.Env(
        GDAL_CACHEMAX=CACHE_BYTES,
        # To decode and compress tiles, or one core would hold up a GPU.
        GDAL_NUM_THREADS=min(core_count(), _MOST_THREADS),
        GDAL_HTTP_MAX_RETRY=3,
        GDAL_HTTP_RETRY_DELAY=1,
        GDAL_HTTP_CONNECTTIMEOUT=30,
        # The shortcut for whole PNG images reads a cut-off file without complaint.
        GDAL_PNG_WHOLE_IMAGE_OPTIM="NO",
    )
    with settings, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def gdal_reason(error: BaseException) -> str:
    """GDAL's own words, which rasterio keeps at the end of a chain of causes."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().rstrip(".")
