"""The kinds of parameter that a tool can declare.

Each kind's ``clean`` takes a value as Python, JSON or the command line gives it and returns the one
form that the engine sees. It raises ``ValueError`` with the rest of a sentence that starts with the
parameter's name.
"""

from __future__ import annotations

import math
import os
import re
from dataclasses import astuple, dataclass
from typing import Any

from .values import Extent, Raster, split_layer


@dataclass(frozen=True)
class Parameter:
    """A parameter is required unless it is optional or has a default."""

    label: str
    help: str = ""
    default: Any = None
    optional: bool = False
    advanced: bool = False

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional

    def clean(self, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


@dataclass(frozen=True)
class Text(Parameter):
    pass


@dataclass(frozen=True)
class TextList(Parameter):
    """Several words: a list, or one text with commas."""

    def clean(self, value: Any) -> list[str]:
        items = value if isinstance(value, (list, tuple)) else str(value).split(",")
        return [str(item).strip() for item in items if str(item).strip()]


@dataclass(frozen=True)
class Flag(Parameter):
    default: bool = False

    def clean(self, value: Any) -> bool:
        if value not in (True, False):
            raise ValueError(f"must be true or false, not {value!r}")
        return bool(value)


@dataclass(frozen=True)
class Number(Parameter):
    minimum: float = -math.inf
    maximum: float = math.inf
    integer: bool = False

    def clean(self, value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number) or (self.integer and not number.is_integer()):
            raise ValueError(f"must be a {'whole ' * self.integer}number, not {value!r}")
        if number < self.minimum:
            raise ValueError(f"must be at least {self.minimum:g}, not {value}")
        if number > self.maximum:
            raise ValueError(f"must be at most {self.maximum:g}, not {value}")
        return int(number) if self.integer else number


@dataclass(frozen=True)
class Choice(Parameter):
    options: tuple[str, ...] = ()

    def clean(self, value: Any) -> str:
        word = str(value).lower()
        if word not in self.options:
            raise ValueError(f"must be one of {', '.join(self.options)}, not {value!r}")
        return word


@dataclass(frozen=True)
class FieldName(Parameter):
    """A field of the layer in the parameter named ``parent``."""

    parent: str = "input"
    numeric: bool = False


@dataclass(frozen=True)
class ExtentInput(Parameter):
    """An ``Extent``, or text as QGIS writes it: ``xmin,xmax,ymin,ymax [EPSG:4326]``."""

    def clean(self, value: Any) -> Extent:
        try:
            extent = self._parse(value)
        except (TypeError, ValueError):
            raise ValueError(f"must read xmin,xmax,ymin,ymax [CRS], not {value!r}") from None
        if not all(math.isfinite(edge) for edge in astuple(extent)[:4]):
            raise ValueError("is infinite. Give a real rectangle, or leave it out")
        if extent.xmin >= extent.xmax or extent.ymin >= extent.ymax:
            raise ValueError("is empty. The order is xmin,xmax,ymin,ymax")
        return extent

    @staticmethod
    def _parse(value: Any) -> Extent:
        if isinstance(value, Extent):
            return value
        if isinstance(value, dict):
            return Extent(**value)
        crs = None
        if isinstance(value, str):
            edges, _, bracket = value.partition("[")
            value, crs = edges.split(","), re.sub(r"\]\s*$", "", bracket) or None
        xmin, xmax, ymin, ymax = map(float, value)
        return Extent(xmin, xmax, ymin, ymax, crs)


@dataclass(frozen=True)
class Input(Parameter):
    """Something on disk that the tool reads, and so must not overwrite."""


@dataclass(frozen=True)
class RasterInput(Input):
    """Cleans to a ``Raster``. With ``folder``, a folder of images will do too.

    Without ``pixels``, the tool asks only where it lies.
    """

    folder: bool = False
    pixels: bool = True

    def clean(self, value: Any) -> Raster:
        return Raster(**value) if isinstance(value, dict) else Raster.of(value)


@dataclass(frozen=True)
class VectorInput(Input):
    """A file, or ``file|layername=name``. ``geometry`` is any, point, line or polygon."""

    geometry: str = "any"


@dataclass(frozen=True)
class LayerInput(Input):
    """A raster or a vector layer: a ``Raster``, or a source that may be either."""

    def clean(self, value: Any) -> Raster | str:
        if isinstance(value, dict):
            return Raster(**value)
        return value if isinstance(value, Raster) else os.fspath(value)


@dataclass(frozen=True)
class FileInput(Input):
    extensions: tuple[str, ...] = ()
    folder: bool = False


@dataclass(frozen=True)
class ModelInput(Input):
    """A model that does one of ``tasks``, or any model when there are none."""

    tasks: tuple[str, ...] = ()


@dataclass(frozen=True)
class InputList(Input):
    """Several paths: a list, or one text with semicolons."""

    def clean(self, value: Any) -> list[Any]:
        items = value if isinstance(value, (list, tuple)) else os.fspath(value).split(";")
        return [os.fspath(item) for item in items if item]


@dataclass(frozen=True)
class ModelList(InputList):
    pass


@dataclass(frozen=True)
class FolderList(InputList):
    pass


@dataclass(frozen=True)
class RasterList(InputList):
    """Cleans to a list of ``Raster``."""

    def clean(self, value: Any) -> list[Any]:
        if isinstance(value, (str, os.PathLike)):
            value = super().clean(value)
        items = value if isinstance(value, (list, tuple)) else [value]
        return [RasterInput(self.label).clean(item) for item in items if item]


@dataclass(frozen=True)
class Output(Parameter):
    """A file that the tool writes. The first extension is the usual one."""

    extensions: tuple[str, ...] = ()

    def clean(self, value: Any) -> str:
        destination = os.fspath(value)
        path, layer = split_layer(destination)
        extension = os.path.splitext(path)[1][1:].lower()
        if extension not in self.extensions:
            endings = ", ".join(f".{ending}" for ending in self.extensions)
            raise ValueError(f"must end in one of {endings}, unlike {path!r}")
        if layer and extension != "gpkg":
            raise ValueError("can name a layer only in a GeoPackage")
        return str(destination)


RASTER_EXTENSIONS = ("tif", "tiff", "img")
VECTOR_EXTENSIONS = ("gpkg", "shp", "geojson", "fgb", "csv")


@dataclass(frozen=True)
class FileOutput(Output):
    pass


@dataclass(frozen=True)
class FolderOutput(Output):
    """A folder of any name. The extension serves only where a name has to be made up."""

    extensions: tuple[str, ...] = ("dataset",)

    def clean(self, value: Any) -> str:
        return str(os.fspath(value))


@dataclass(frozen=True)
class RasterOutput(Output):
    extensions: tuple[str, ...] = RASTER_EXTENSIONS


@dataclass(frozen=True)
class VectorOutput(Output):
    """``geometry`` is any, point, line, polygon or none."""

    extensions: tuple[str, ...] = VECTOR_EXTENSIONS
    geometry: str = "any"


@dataclass(frozen=True)
class LayerOutput(Output):
    """A raster when the tool's ``INPUT`` is one, and a vector layer otherwise."""

    extensions: tuple[str, ...] = RASTER_EXTENSIONS + VECTOR_EXTENSIONS
