"""Tools that turn raw predictions into clean layers."""

from __future__ import annotations

from dataclasses import dataclass

from .parameters import (
    Choice,
    FieldName,
    Flag,
    Number,
    RasterInput,
    RasterOutput,
    TextList,
    VectorInput,
    VectorOutput,
)
from .tool import Result, Tool, declare
from .values import RasterLike

_GROUP = "Clean up"
_CLASS_MAP = RasterInput("Class map", "A raster with one class number in each pixel.")
_CONFIDENCE = "A raster from 0 to 1 on the same grid, as segment writes it."


@dataclass
class Polygonize(Tool):
    """Turn a class raster of any size into polygons, or roads into centre lines.

    Use it to edit, measure or square what a map shows. Each region becomes one whole, valid polygon
    with its class and area. Only nodata and a class named background are left out.
    """

    title = "Class map to polygons"
    group = _GROUP
    function = "vectors.polygonize:polygonize"
    tags = ("polygonize", "vectorize", "raster to vector", "centerline", "skeleton", "split")
    results = (Result("COUNT", "Polygons written", int),)

    input: RasterLike = declare(_CLASS_MAP)
    confidence: RasterLike | None = declare(
        RasterInput(
            "Confidence", f"{_CONFIDENCE} Each polygon gets its mean.", optional=True, advanced=True
        )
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
            "Smaller regions, gaps included, are shared out among their neighbours.",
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
            advanced=True,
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


@dataclass
class Aggregate(Tool):
    """Make one polygon of each group of overlapping or close objects, or drop the repeats.

    Use it where one thing was found several times, or to outline clusters such as car parks.
    Each group has its count and its best score.
    """

    title = "Merge overlapping or close objects"
    group = _GROUP
    function = "vectors.aggregate_layer:aggregate"
    tags = ("aggregate", "dissolve", "cluster", "non-maximum suppression", "nms", "duplicates")
    results = (Result("COUNT", "Polygons written", int),)

    input: str = declare(VectorInput("Objects", geometry="polygon"))
    method: str = declare(
        Choice(
            "Method",
            "union, hull and rectangle are the shape that a group gets. suppress keeps the best "
            "of overlapping objects as it is, with all its fields.",
            default="union",
            options=("union", "hull", "rectangle", "suppress"),
        )
    )
    distance: float = declare(
        Number(
            "Distance (m)",
            "Objects this close are one group. At 0 they must touch.",
            default=0.0,
            minimum=0,
        )
    )
    max_overlap: float = declare(
        Number(
            "Largest overlap",
            "With suppress, objects whose intersection over union is above this are one.",
            default=0.5,
            minimum=0,
            maximum=1,
        )
    )
    class_field: str | None = declare(
        FieldName(
            "Class field",
            "Only objects of one class merge. By default class or class_id, if there is one.",
            optional=True,
            advanced=True,
        )
    )
    across_classes: bool = declare(
        Flag("Merge across classes", "A group takes the class of its best object.", advanced=True)
    )
    score_field: str | None = declare(
        FieldName(
            "Score field",
            "By default score or confidence. With neither, the largest object is the best.",
            optional=True,
            advanced=True,
            numeric=True,
        )
    )
    output: str = declare(VectorOutput("Merged", geometry="polygon"))


@dataclass
class Regularize(Tool):
    """Give building footprints straight walls and right angles.

    Use it on the polygons of a building map. A footprint that no such shape fits within the
    tolerance, such as a round one, stays as it is and has 0 in the field squared. Features keep
    their fields.
    """

    title = "Square building footprints"
    group = _GROUP
    function = "vectors.footprints.regularize:regularize"
    tags = ("regularize", "orthogonalize", "right angles", "buildings")
    results = (
        Result("SQUARED", "Footprints squared", int),
        Result("UNCHANGED", "Footprints left as they were", int),
    )

    input: str = declare(VectorInput("Footprints", geometry="polygon"))
    tolerance: float = declare(
        Number(
            "Tolerance (m)",
            "How far an outline may move. Give at least two of the map's pixels.",
            default=1.0,
            minimum=0.01,
        )
    )
    output: str = declare(VectorOutput("Squared", geometry="polygon"))


@dataclass
class Refine(Tool):
    """Remove speckle from a class raster, or fit its edges to the image.

    Use it on a noisy map, before you make polygons. The result has the same grid, classes and
    nodata.
    """

    title = "Refine a class map"
    group = _GROUP
    function = "classical.refine:refine"
    tags = ("majority", "sieve", "morphology", "superpixels", "crf", "smooth", "noise")
    results = (Result("CHANGED", "Share of the mapped pixels that changed class"),)

    input: RasterLike = declare(_CLASS_MAP)
    image: RasterLike | None = declare(
        RasterInput("Image", "What the map was made from, for superpixels and crf.", optional=True)
    )
    method: str = declare(
        Choice(
            "Method",
            "auto is sieve given a smallest area, and else majority, which "
            "takes the commonest class nearby. "
            "open removes thin objects, close fills thin gaps, and morphology does both. "
            "sieve removes small regions. superpixels and crf follow the image's edges.",
            default="auto",
            options=(
                "auto",
                "majority",
                "morphology",
                "open",
                "close",
                "sieve",
                "superpixels",
                "crf",
            ),
        )
    )
    radius: float | None = declare(
        Number(
            "Radius (m)",
            "How far a pixel's neighbours reach, up to 32 pixels. By default a few pixels.",
            optional=True,
            minimum=0.0001,
        )
    )
    min_area: float | None = declare(
        Number(
            "Smallest area (m²)",
            "With sieve, smaller regions are shared out among their neighbours. By default "
            "100 pixels.",
            optional=True,
            minimum=0,
        )
    )
    confidence: RasterLike | None = declare(
        RasterInput(
            "Confidence",
            f"{_CONFIDENCE} With superpixels and crf, sure pixels then count for more.",
            optional=True,
            advanced=True,
        )
    )
    output: str = declare(RasterOutput("Refined"))
