"""Tools that need no trained model: a few examples, or none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Union

from .answers import field_of_classes
from .data import BANDS, RESOLUTION
from .errors import InputError
from .inference import AREA, EXTENT
from .parameters import (
    Choice,
    FileOutput,
    ModelInput,
    Number,
    RasterInput,
    RasterOutput,
    VectorInput,
    VectorOutput,
)
from .tool import Result, Tool, declare
from .values import Extent, RasterLike

_MODEL = FileOutput("Model", "To map other images alike.", optional=True, extensions=("onnx",))
_NETWORK = ModelInput(
    "Network",
    "The model whose inner layers describe places.",
    default="buildings",
    advanced=True,
    tasks=("segment", "detect"),
)
_POLYGONS = VectorOutput("Polygons", optional=True)


def _describe(default: str) -> Choice:
    return Choice(
        "Tell places apart by",
        "bands uses their values alone, texture adds the pattern around them, and network adds "
        "what a trained network sees. auto takes network for pictures finer than 3 m.",
        default=default,
        advanced=True,
        options=("auto", "bands", "texture", "network"),
    )


@dataclass
class ImageTool(Tool):
    group = "Map without a model"

    input: RasterLike = declare(
        RasterInput("Image", "A raster, or a folder of tiles.", folder=True)
    )


@dataclass
class Learn(ImageTool):
    """Map classes in a minute, from a few polygons or points that you drew for each.

    Use it when there is no model and no time to train one. Draw every class, including the
    background, in at least five places. The accuracy is cross-validated.
    """

    title = "Map from examples"
    function = "learning.learn:learn"
    tags = ("supervised classification", "random forest", "svm", "maximum likelihood", "obia")
    taught_by = "labels"
    results = (
        Result("OA", "Overall accuracy, cross-validated"),
        Result("MIOU", "Mean IoU, cross-validated"),
        Result("F1", "Mean F1, cross-validated"),
        Result("KAPPA", "Kappa, cross-validated"),
        Result("CLASSES", "Class names", list),
    )

    labels: str = declare(VectorInput("Examples", "Polygons or points, of two classes or more."))
    class_field: str | None = declare(field_of_classes("Class field", "labels"))
    method: str = declare(
        Choice(
            "Method",
            "A random forest, a support vector machine, a decision tree, nearest neighbours, "
            "maximum likelihood, Mahalanobis distance or spectral information divergence.",
            default="auto",
            options=(
                *("auto", "forest", "svm", "tree", "neighbours"),
                *("likelihood", "mahalanobis", "sid"),
            ),
        )
    )
    unit: str = declare(
        Choice(
            "Give a class to",
            "segments are small patches that follow edges. scenes are squares about as large as "
            "the examples, or else FEATURES.",
            default="pixels",
            advanced=True,
            options=("pixels", "segments", "scenes"),
        )
    )
    features: str | None = declare(
        VectorInput(
            "Features to label",
            "Such as parcels. Each gets one class.",
            optional=True,
            advanced=True,
            geometry="polygon",
        )
    )
    width: float | None = declare(
        Number("Width of lines and points (m)", optional=True, advanced=True, minimum=0.001)
    )
    describe: str = declare(_describe("auto"))
    network: str = declare(_NETWORK)
    area: str | None = declare(AREA)
    extent: Extent | str | None = declare(EXTENT)
    bands: list[str] | None = declare(BANDS)
    resolution: float | None = declare(RESOLUTION)
    output: str = declare(RasterOutput("Classes"))
    output_polygons: str | None = declare(_POLYGONS)
    output_confidence: str | None = declare(RasterOutput("Confidence", optional=True))
    output_model: str | None = declare(_MODEL)
    output_report: str | None = declare(FileOutput("Report", optional=True, extensions=("html",)))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features and self.unit == "segments":
            raise InputError("FEATURES each get one class. Leave them out, or set UNIT to scenes.")
        if self.features:
            self.unit = "scenes"
        if self.unit == "scenes" and (self.output_confidence or self.resolution):
            raise InputError(
                "Scenes take no RESOLUTION, and their confidence is the field score of "
                "OUTPUT_POLYGONS. Leave out RESOLUTION and OUTPUT_CONFIDENCE."
            )


@dataclass
class Cluster(ImageTool):
    """Sort pixels into classes that look alike, with no labels.

    Use it for a first look at an image, or to see where to draw examples. Classes are numbered from
    dark to bright.
    """

    title = "Cluster pixels"
    function = "learning.clustering:cluster"
    tags = ("unsupervised classification", "k-means", "isodata")
    results = (Result("COUNT", "Classes", int),)

    classes: int = declare(Number("Classes", default=8, minimum=2, maximum=100, integer=True))
    method: str = declare(
        Choice(
            "Method",
            "kmeans gives that many classes. isodata splits and merges them, to between half and "
            "twice as many.",
            default="kmeans",
            options=("kmeans", "isodata"),
        )
    )
    describe: str = declare(_describe("bands"))
    network: str = declare(_NETWORK)
    area: str | None = declare(AREA)
    extent: Extent | str | None = declare(EXTENT)
    bands: list[str] | None = declare(BANDS)
    resolution: float | None = declare(RESOLUTION)
    output: str = declare(RasterOutput("Clusters"))
    output_polygons: str | None = declare(_POLYGONS)
    output_model: str | None = declare(_MODEL)


@dataclass
class FindSimilar(ImageTool):
    """Show how much each place looks like the ones that you marked, from 0 to 1.

    Use it to find more of something rare, from one example or a few.
    """

    title = "Find similar places"
    function = "learning.similarity:find_similar"
    tags = ("search", "embedding", "query by example", "similarity")
    taught_by = "examples"

    examples: str = declare(VectorInput("Examples", "Polygons, or points on the things."))
    describe: str = declare(_describe("network"))
    network: str = declare(_NETWORK)
    area: str | None = declare(AREA)
    extent: Extent | str | None = declare(EXTENT)
    bands: list[str] | None = declare(BANDS)
    resolution: float | None = declare(RESOLUTION)
    output: str = declare(RasterOutput("Similarity"))


@dataclass
class SegmentImage(ImageTool):
    """Cut an image into homogeneous patches, as polygons with the statistics of each band.

    Use it for object-based analysis, or to pick whole fields and roofs as examples.
    """

    title = "Cut an image into segments"
    function = "classical.segment_image:segment_image"
    tags = ("superpixels", "slic", "watershed", "multiresolution", "obia", "region merging")
    results = (Result("COUNT", "Segments", int),)

    method: str = declare(
        Choice(
            "Method",
            "slic gives patches of one size, and watershed ones that keep closer to edges. "
            "multiresolution merges regions, so that even ground gets larger ones.",
            default="slic",
            options=("slic", "watershed", "multiresolution"),
        )
    )
    size: float | None = declare(
        Number(
            "Size (m)", "A usual segment's width. By default 20 pixels.", optional=True, minimum=0
        )
    )
    compactness: float = declare(
        Number(
            "Compactness",
            "Higher makes rounder segments, and lower follows colour more.",
            default=0.3,
            advanced=True,
            minimum=0.01,
            maximum=0.9,
        )
    )
    area: str | None = declare(AREA)
    extent: Extent | str | None = declare(EXTENT)
    bands: list[str] | None = declare(BANDS)
    resolution: float | None = declare(RESOLUTION)
    output: str = declare(VectorOutput("Segments", geometry="polygon"))


DescribingTool = Union[Learn, Cluster, FindSimilar]
