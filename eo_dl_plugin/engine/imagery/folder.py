"""A folder of images: one mosaic of the georeferenced ones, and the rest one by one."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ...tools import InputError, Raster
from .. import tags
from ..job import Job
from .bands import Band
from .grid import PHOTO_TRANSFORM, Grid
from .mosaic import Mosaic
from .raster_file import RasterFile

_GIVE_IMAGERY = ("predict", "stack")
EXTENSIONS = {".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".bmp", ".webp", ".ntf"}


class Folder:
    """Attributes:
    mosaic: The georeferenced files, if there are any.
    photos: The other files.
    skipped: The files that could not be used, each reported as it was found.
    """

    def __init__(self, folder: Raster, job: Job) -> None:
        self._job, self._path = job, Path(folder.source).resolve()
        self.skipped: list[str] = []
        self.photos: list[Raster] = []
        self._tiles: list[tuple[Raster, Grid, list[Band]]] = []
        paths = image_paths(self._path)
        for path in job.track("Listing images", paths, len(paths)):
            self._add(replace(folder, source=str(path)))
        self.mosaic = self._make_mosaic() if self._tiles else None
        if not self.mosaic and not self.photos:
            raise InputError(
                f"The folder {folder.source} holds no readable images. Subfolders are not searched."
            )

    def skip(self, path: str, error: InputError) -> None:
        self.skipped.append(path)
        self._job.warn(f"Skipped {Path(path).name}: {error}")

    def _add(self, raster: Raster) -> None:
        try:
            with closing(RasterFile(raster)) as file:
                if is_result(file, self._path):
                    return
                if file.grid.transform == PHOTO_TRANSFORM:
                    self.photos.append(raster)
                else:
                    self._tiles.append((raster, file.grid, file.bands))
        except InputError as error:
            self.skip(raster.source, error)
        self._job.protect(raster.source)

    def _make_mosaic(self) -> Mosaic:
        kinds = [_kind(grid, bands) for _, grid, bands in self._tiles]
        counts = Counter(kinds)
        usual = max(counts, key=lambda kind: (counts[kind], len(kind)))
        tiles = []
        for (raster, grid, bands), kind in zip(self._tiles, kinds, strict=True):
            if kind == usual:
                tiles.append((raster, grid))
                usual_bands = bands
            else:
                reason = "Its bands, their scale or its lack of a CRS set it apart. Run it alone."
                self.skip(raster.source, InputError(reason))
        mosaic = Mosaic(str(self._path), tiles, usual_bands, self.skip)
        self._job.resources.callback(mosaic.close)
        self._job.log(f"{len(tiles)} georeferenced files run as one mosaic.")
        return mosaic


def image_paths(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in found if path.suffix.lower() in EXTENSIONS)


def is_result(file: RasterFile, folder: Path) -> bool:
    """A sharpened image or a stack is imagery too, unless it was made from this very folder."""
    made_by = file.dataset.tags()
    tool = made_by.get(tags.TOOL)
    return tool is not None and (
        tool not in _GIVE_IMAGERY or made_by.get(tags.INPUT) == folder.name
    )


def _kind(grid: Grid, bands: list[Band]) -> tuple[object, ...]:
    """What the files of a mosaic must share, for one number to mean one thing."""
    palettes = [b"" if band.palette is None else band.palette.tobytes() for band in bands]
    values = [(band.dtype, band.meaning, band.scale, band.offset, band.shift) for band in bands]
    return grid.crs is None, *zip(values, palettes, strict=True)
