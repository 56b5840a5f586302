"""Parameter values that are more than a number or a path."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Union


@dataclass(frozen=True)
class Raster:
    """A raster with the settings that QGIS keeps beside its source.

    Attributes:
        source: A path, URL or GDAL dataset name.
        crs: Overrides the file's CRS.
        nodata: For each band, inclusive ``[low, high]`` ranges of values that also mean nodata.
        use_source_nodata: Whether the file's own nodata value counts.
        open_options: GDAL open options.
    """

    source: str
    crs: str | None = None
    nodata: list[list[list[float]]] = field(default_factory=list)
    use_source_nodata: bool = True
    open_options: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(value: RasterLike) -> Raster:
        return value if isinstance(value, Raster) else Raster(os.fspath(value))


RasterLike = Union[str, "os.PathLike[str]", Raster]


@dataclass(frozen=True)
class Extent:
    """A rectangle in ``crs``, or in the input's CRS when that is ``None``."""

    xmin: float
    xmax: float
    ymin: float
    ymax: float
    crs: str | None = None


def split_layer(source: str) -> tuple[str, str | None]:
    """Split ``file.gpkg|layername=roads`` into the file and the layer's name, if it has one."""
    path, _, layer = source.partition("|layername=")
    return path, layer or None
