"""Tools that count, sum and compare."""

from __future__ import annotations

from dataclasses import dataclass

from .parameters import (
    Choice,
    FieldName,
    LayerInput,
    LayerOutput,
    Number,
    TextList,
    VectorInput,
    VectorOutput,
)
from .tool import Result, Tool, declare
from .values import RasterLike

MATCH = Choice(
    "Match classes by",
    "auto takes names where both layers have them, and otherwise numbers. id takes numbers. none "
    "ignores the classes of objects.",
    default="auto",
    advanced=True,
    options=("auto", "id", "none"),
)
SAME_CLASSES = TextList(
    "Classes that are the same",
    "Pairs of a class of the input and one of the other layer, such as car=vehicle,truck=vehicle "
    "or 1=255.",
    optional=True,
    advanced=True,
)
DISTANCE = Number(
    "Distance for points (m)",
    "How far a point may lie from its object. Needed when both layers are points.",
    optional=True,
    minimum=0,
)


def field_of_classes(label: str, parent: str) -> FieldName:
    return FieldName(
        label, "Class names or numbers. By default the field class.", optional=True, parent=parent
    )


def observed_ground(label: str) -> LayerInput:
    return LayerInput(
        label,
        "For objects: the image that they were found in, or polygons around the ground that was "
        "searched. A GeoPackage from these tools already knows it.",
        optional=True,
    )


def table(label: str, text: str) -> VectorOutput:
    return VectorOutput(label, text, optional=True, extensions=("csv", "gpkg"), geometry="none")


@dataclass
class Summarize(Tool):
    """Count objects, or add up the area of each class, in each zone.

    Use it for figures by block, district or car park. Each zone also gets the share of it that was
    observed. A zone that was not observed gets empty figures, never zero. An object on a border
    counts once.
    """

    title = "Count and sum by zone"
    group = "Answer"
    function = "answers.summarize:summarize"
    tags = ("summarize", "zonal statistics", "district", "density", "count", "area")
    results = (
        Result("COUNT", "Objects in the zones", int),
        Result("AREA_M2", "Area in the zones, background apart (m²)"),
        Result("R2", "R² of the outside figures against counts, or a class map's areas"),
        Result("R2_AREA", "R² of the outside figures against areas"),
    )

    input: RasterLike = declare(LayerInput("Objects or class map"))
    zones: str = declare(VectorInput("Zones", geometry="polygon"))
    class_field: str | None = declare(field_of_classes("Class field", "input"), advanced=True)
    classes: list[str] | None = declare(
        TextList("Classes", "Count only these, by name or id.", optional=True)
    )
    observed: RasterLike | None = declare(observed_ground("Observed ground"), advanced=True)
    compare_field: str | None = declare(
        FieldName(
            "Outside figures",
            "A field of the zones, such as power generated, to report R² against.",
            optional=True,
            parent="zones",
            numeric=True,
            advanced=True,
        )
    )
    output: str = declare(VectorOutput("Zones with figures", geometry="polygon"))
    output_table: str | None = declare(table("Table", "One row for each zone and class."))


@dataclass
class Change(Tool):
    """Find what changed between two class maps, or between two layers of objects.

    Use it on two dates, or to bring a register up to date. Class maps give a from-to raster.
    Objects, such as a building register and new footprints, are marked new, gone, extended or kept,
    and keep the register's fields. Ground that one of the dates did not see is marked not observed.
    """

    title = "Find changes"
    group = "Answer"
    function = "answers.change:change"
    tags = ("change detection", "from-to", "transition", "register", "new buildings")
    results = (
        Result("CHANGED_M2", "Ground whose class changed (m²)"),
        Result("UNCHANGED_M2", "Ground whose class stayed (m²)"),
        Result("NOT_OBSERVED_M2", "Ground on the first map's grid that only one map saw (m²)"),
        Result("NEW", "New objects", int),
        Result("GONE", "Objects that are gone", int),
        Result("EXTENDED", "Objects that have grown", int),
        Result("KEPT", "Objects that are still there", int),
        Result("NOT_OBSERVED", "Objects on ground that the other date did not see", int),
    )

    input: RasterLike = declare(LayerInput("Before", "A class map, objects or a register."))
    after: RasterLike = declare(LayerInput("After", "A layer of the same kind."))
    observed: RasterLike | None = declare(observed_ground("Ground observed before"), advanced=True)
    observed_after: RasterLike | None = declare(
        observed_ground("Ground observed after"), advanced=True
    )
    class_field: str | None = declare(
        field_of_classes("Class field before", "input"), advanced=True
    )
    after_field: str | None = declare(field_of_classes("Class field after", "after"), advanced=True)
    min_area: float = declare(
        Number(
            "Smallest new object (m²)",
            "Smaller new polygons, such as a model's specks, are left out.",
            default=0.0,
            minimum=0,
        )
    )
    min_cover: float = declare(
        Number(
            "Least cover",
            "An object is at both dates when the other date's objects cover this share of it.",
            default=0.3,
            advanced=True,
            minimum=0.01,
            maximum=1,
        )
    )
    min_growth: float = declare(
        Number(
            "Least growth",
            "An object is extended when it has gained this share of its area.",
            default=0.25,
            advanced=True,
            minimum=0.01,
        )
    )
    min_width: float = declare(
        Number(
            "Narrowest extension (m)",
            "Thinner strips, such as eaves, alleys and misalignment, are not growth.",
            default=3.0,
            advanced=True,
            minimum=0,
        )
    )
    distance: float | None = declare(DISTANCE, advanced=True)
    match: str = declare(MATCH)
    same_classes: list[str] | None = declare(SAME_CLASSES)
    output: str = declare(LayerOutput("Changes"))
    output_table: str | None = declare(
        table("Table", "The area of each transition, or the objects of each class and status.")
    )
