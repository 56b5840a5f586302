"""Tools that measure how right a result is."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .answers import DISTANCE, MATCH, SAME_CLASSES, field_of_classes, observed_ground, table
from .parameters import (
    Choice,
    FieldName,
    FileOutput,
    LayerInput,
    Number,
    RasterInput,
    TextList,
    VectorInput,
    VectorOutput,
)
from .tool import Result, Tool, declare
from .values import RasterLike

_AREA = VectorInput(
    "Area",
    "Score only inside these polygons, such as the ground that the reference covers in full.",
    optional=True,
    geometry="polygon",
)
_REPORT = FileOutput("Report", "Figures and plots.", optional=True, extensions=("html", "htm"))
_TABLE = table("Table", "The figures of each class.")
_TRAINING = Result("TRAINING_SHARE", "Share of what was scored that lies on the training ground")


@dataclass
class AssessMap(Tool):
    """Score a class map, or classified features, against a raster, polygons or points.

    Use it before you rely on a map, or to compare two models. It gives the confusion matrix and the
    usual accuracies. Against labelled points from Draw points to check, it also estimates each
    class's true area with a 95% interval.
    """

    title = "Assess a map"
    group = "Assess"
    function = "assessment.assess_map:assess_map"
    tags = ("accuracy", "confusion matrix", "kappa", "iou", "area estimate", "olofsson", "top-k")
    results = (
        Result("OA", "Overall accuracy"),
        Result("AA", "Average accuracy"),
        Result("KAPPA", "Kappa"),
        Result("MIOU", "Mean IoU"),
        Result("F1", "Mean F1"),
        Result("BOUNDARY_F1", "Mean boundary F1"),
        Result("TOP_K", "Share of features whose true class is among those listed"),
        Result("OA_MARGIN", "Half the 95% interval of overall accuracy"),
        Result("COUNT", "Pixels, points or features scored", int),
        _TRAINING,
    )

    input: RasterLike = declare(LayerInput("Class map or classified features"))
    reference: RasterLike | None = declare(
        LayerInput(
            "Reference",
            "A class raster, polygons or points. Leave it out if the features hold their true "
            "class themselves.",
            optional=True,
        )
    )
    class_field: str | None = declare(field_of_classes("Class field of the reference", "reference"))
    area: str | None = declare(_AREA)
    input_field: str | None = declare(
        field_of_classes("Class field of the features", "input"), advanced=True
    )
    match: str = declare(
        replace(MATCH, help=MATCH.help.partition(" none ")[0], options=("auto", "id"))
    )
    same_classes: list[str] | None = declare(SAME_CLASSES)
    unlabelled: str = declare(
        Choice(
            "Ground outside the polygons",
            "auto takes it as background when the map has such a class and the reference has not.",
            default="auto",
            advanced=True,
            options=("auto", "background", "ignore"),
        )
    )
    tolerance: float | None = declare(
        Number(
            "Boundary tolerance (m)",
            "How far a boundary may be off and count as right. By default two pixels.",
            optional=True,
            advanced=True,
            minimum=0,
        )
    )
    output_report: str | None = declare(_REPORT)
    output_table: str | None = declare(_TABLE)


@dataclass
class AssessObjects(Tool):
    """Score found objects against reference polygons or points.

    Use it to judge a detector on ground that you have labelled. Objects match by the overlap of
    their outlines, so rotated boxes count properly. To find the best confidence, run the detector
    with a low one.
    """

    title = "Assess objects"
    group = "Assess"
    function = "assessment.assess_objects:assess_objects"
    tags = ("accuracy", "precision", "recall", "map", "coco", "voc", "false alarm")
    results = (
        Result("AP50", "COCO average precision at IoU 0.5"),
        Result("AP", "COCO average precision over IoU 0.5 to 0.95"),
        Result("AP75", "COCO average precision at IoU 0.75"),
        Result("AP_VOC", "VOC 11-point average precision"),
        Result("PRECISION", "Precision"),
        Result("RECALL", "Recall"),
        Result("F1", "F1"),
        Result("BEST_CONFIDENCE", "The confidence that gives the highest F1"),
        Result("BEST_F1", "F1 at that confidence"),
        Result("HITS", "Hits", int),
        Result("MISSES", "Misses", int),
        Result("FALSE_ALARMS", "False alarms", int),
        _TRAINING,
    )

    input: str = declare(VectorInput("Found objects"))
    reference: str = declare(VectorInput("Reference", "Polygons or points."))
    class_field: str | None = declare(field_of_classes("Class field of the reference", "reference"))
    area: str | None = declare(_AREA)
    observed: RasterLike | None = declare(observed_ground("Observed ground"), advanced=True)
    classes: list[str] | None = declare(
        TextList("Classes", "Score only these, by name or id.", optional=True, advanced=True)
    )
    iou: float = declare(
        Number(
            "Least overlap",
            "The intersection over union from which an object is a hit.",
            default=0.5,
            minimum=0.01,
            maximum=1,
        )
    )
    distance: float | None = declare(DISTANCE, advanced=True)
    match: str = declare(MATCH)
    same_classes: list[str] | None = declare(SAME_CLASSES)
    confidence: float | None = declare(
        Number(
            "Confidence",
            "Count hits and false alarms only from this score. Average precision takes all.",
            optional=True,
            advanced=True,
        )
    )
    input_field: str | None = declare(
        field_of_classes("Class field of the found objects", "input"), advanced=True
    )
    score_field: str | None = declare(
        FieldName(
            "Score field",
            "By default score or confidence.",
            optional=True,
            numeric=True,
            advanced=True,
        )
    )
    output: str | None = declare(VectorOutput("Hits, misses and false alarms", optional=True))
    output_report: str | None = declare(_REPORT)
    output_table: str | None = declare(_TABLE)


@dataclass
class SamplePoints(Tool):
    """Draw random points in each class of a map, to check by eye or in the field.

    Use it when you have no reference data. Type each point's true class in its field reference,
    then give the points to Assess a map for unbiased accuracies and areas.
    """

    title = "Draw points to check"
    group = "Assess"
    function = "assessment.sampling:sample_points"
    tags = ("stratified random sample", "validation", "olofsson", "accuracy")
    results = (Result("COUNT", "Points drawn", int),)

    input: RasterLike = declare(RasterInput("Class map"))
    count: int = declare(Number("Points", default=500, minimum=2, maximum=1e6, integer=True))
    area: str | None = declare(
        VectorInput("Area", "Draw only inside these polygons.", optional=True, geometry="polygon")
    )
    minimum: int = declare(
        Number(
            "Least for each class",
            "Rare classes get this many, or an equal share if there are too few points. The rest "
            "go by area.",
            default=50,
            minimum=2,
            integer=True,
            advanced=True,
        )
    )
    seed: int = declare(
        Number(
            "Seed",
            "The same seed draws the same points.",
            default=0,
            advanced=True,
            minimum=0,
            integer=True,
        )
    )
    output: str = declare(VectorOutput("Points to check", geometry="point"))
