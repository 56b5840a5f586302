"""Tools that turn raw predictions into clean layers."""

from __future__ import annotations

from dataclasses import dataclass

from .parameters import Flag, Number, RasterInput, TextList, VectorOutput
from .tool import Result, Tool, declare
from .values import RasterLike

__all__ = ["Polygonize"]

_GROUP = "Clean up"
_CLASS_MAP = RasterInput("Class map", "A raster with one class number in each pixel.")
_CONFIDENCE = "A raster from 0 to 1 on the same grid, as segment writes it."


@dataclass
class Polygonize(Tool):
    """Turn a class raster of any size into polygons, or roads into centre lines.

    Each region becomes one whole, valid polygon with its class and area. Only nodata and a class
    named background are left out.
    """

    title = "Class map to polygons"
    group = _GROUP
    function = "vectors.polygonize:polygonize"
    tags = ("polygonize", "vectorize", "raster to vector", "centerline", "skeleton", "split")
    results = (Result("COUNT", "Polygons written", int),)

    input: RasterLike = declare(_CLASS_MAP)
    confidence: RasterLike | None = declare(
        RasterInput("Confidence", f"{_CONFIDENCE} Each polygon gets its mean.", optional=True)
    )
    classes: list[str] | None = declare(
        TextList("Classes", "Keep only these, by name or id.", optional=True)
    )
    simplify: float = declare(
        Number(
            "Simplify (m)",
            "How far an outline may move to lose its pixel steps. Neighbours keep one border.",
            default=0.0,
            minimum=0,
        )
    )
    min_area: float = declare(
        Number(
            "Smallest area (m²)",
            "Smaller regions, gaps included, take the class of their largest neighbour.",
            default=0.0,
            minimum=0,
        )
    )
    fill_holes: float = declare(
        Number(
            "Fill holes under (m²)",
            "Smaller holes, and whatever lies in them, join the polygon around them.",
            default=0.0,
            minimum=0,
        )
    )
    split: bool = declare(
        Flag(
            "Split touching objects",
            "Cut the polygons where they narrow or where confidence dips, as between terraced "
            "roofs.",
        )
    )
    output: str = declare(VectorOutput("Polygons", geometry="polygon"))
    output_lines: str | None = declare(
        VectorOutput(
            "Centre lines",
            "A connected network along the regions. Choose the road-like ones under Classes.",
            optional=True,
            geometry="line",
        )
    )
