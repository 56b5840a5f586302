"""Tools that run a model on imagery."""

from __future__ import annotations

from dataclasses import dataclass

from .parameters import (
    RASTER_EXTENSIONS,
    Choice,
    ExtentInput,
    FileInput,
    Flag,
    ModelInput,
    ModelList,
    Number,
    RasterInput,
    RasterOutput,
    Text,
    TextList,
    VectorInput,
    VectorOutput,
)
from .tool import Result, Tool, declare
from .values import Extent, RasterLike

_FILES = Result("FILES", "Files written for a folder's separate images", list)
_SKIPPED = Result("SKIPPED", "Files of a folder that could not be used", list)
AREA = VectorInput("Area", "Work only inside these polygons.", optional=True, geometry="polygon")
EXTENT = ExtentInput("Extent", "Work only inside this rectangle.", optional=True)
BANDS = TextList(
    "Bands",
    "The image's bands in the model's order, by number or name, such as 4,3,2. "
    "By default they are matched by meaning.",
    optional=True,
    advanced=True,
)
RESOLUTION = Number(
    "Resolution (m)",
    "The ground size of the pixels that the model sees. By default the model's own.",
    optional=True,
    advanced=True,
    minimum=0.0001,
)
_DEVICE = Choice(
    "Device",
    "auto takes the fastest that works, and reference is ONNX Runtime in fp32.",
    default="auto",
    advanced=True,
    options=("auto", "cpu", "gpu", "reference"),
)
_CONFIDENCE = Number(
    "Confidence",
    "The lowest score to keep. By default the model's own, or else 0.25.",
    optional=True,
    minimum=0.001,
    maximum=1,
)


def _model(*tasks: str) -> ModelInput:
    return ModelInput("Model", "A ready model's name, or an ONNX file.", tasks=tasks)


@dataclass
class ModelTool(Tool):
    """What every tool that runs a model takes."""

    group = "Run a model"

    input: RasterLike = declare(
        RasterInput(
            "Image",
            "A raster, or a folder: georeferenced tiles run as one mosaic, the rest one by one.",
            folder=True,
        )
    )
    model: str = declare(_model())
    area: str | None = declare(AREA)
    extent: Extent | str | None = declare(EXTENT)
    bands: list[str] | None = declare(BANDS)
    resolution: float | None = declare(RESOLUTION)
    window: int | None = declare(
        Number(
            "Window (px)",
            "The largest side of the pieces that the model sees.",
            optional=True,
            advanced=True,
            minimum=32,
            maximum=8192,
            integer=True,
        )
    )
    overlap: int | None = declare(
        Number(
            "Overlap (px)",
            "The least that neighbouring windows share.",
            optional=True,
            advanced=True,
            minimum=0,
            integer=True,
        )
    )
    augment: str = declare(
        Choice(
            "Average over views",
            "flips averages 4 mirrored views, turns adds quarter turns for 8, and scales runs "
            "those 8 at 3 sizes. Each view takes as long as a plain run.",
            default="none",
            advanced=True,
            options=("none", "flips", "turns", "scales"),
        )
    )
    ensemble: list[str] | None = declare(
        ModelList(
            "More models",
            "Models with the same classes, to average with the first.",
            optional=True,
            advanced=True,
        )
    )
    device: str = declare(_DEVICE)
    precision: str = declare(
        Choice(
            "Precision",
            "auto takes the fastest that agrees with fp32.",
            default="auto",
            advanced=True,
            options=("auto", "fp32", "bf16", "fp16"),
        )
    )
    scheduler: str | None = declare(
        Text(
            "Dask scheduler",
            "Spreads the work over a cluster: an address such as tcp://10.0.0.5:8786, or local for "
            "a worker on each GPU.",
            optional=True,
            advanced=True,
        )
    )


@dataclass
class Segment(ModelTool):
    """Give every pixel a class, such as building, road or water.

    Use it to map things that cover ground. The result is a class raster and, if you ask, polygons.
    """

    title = "Map classes (segment)"
    function = "inference.segment:segment"
    tags = ("semantic segmentation", "land cover", "buildings", "footprints", "u-net")
    results = (_FILES, _SKIPPED)

    model: str = declare(_model("segment"))
    split: bool = declare(
        Flag(
            "Split touching objects",
            "Cut the polygons where they narrow or where the model is unsure, as between "
            "terraced roofs.",
        )
    )
    threshold: float | None = declare(
        Number(
            "Threshold",
            "For a one-channel model, the probability above which a pixel is the object.",
            optional=True,
            advanced=True,
            minimum=0,
            maximum=1,
        )
    )
    output: str = declare(RasterOutput("Classes", extensions=(*RASTER_EXTENSIONS, "png")))
    output_polygons: str | None = declare(
        VectorOutput("Polygons", "One for each region.", optional=True, geometry="polygon")
    )
    output_confidence: str | None = declare(
        RasterOutput("Confidence", "The winning class's probability, from 0 to 1.", optional=True)
    )
    output_probabilities: str | None = declare(
        RasterOutput("Probabilities", "One band for each class, from 0 to 1.", optional=True)
    )


@dataclass
class Detect(ModelTool):
    """Find objects, such as ships, vehicles or trees, as boxes or outlines.

    Use it to count and measure things. Each object appears once, with its class, score, size and
    direction.
    """

    title = "Find objects (detect)"
    function = "inference.detect:detect"
    tags = ("object detection", "yolo", "rotated", "obb", "instance", "count")
    results = (Result("COUNT", "Objects found", int), _FILES, _SKIPPED)

    model: str = declare(_model("detect"))
    confidence: float | None = declare(_CONFIDENCE)
    classes: list[str] | None = declare(
        TextList("Classes", "Keep only these, by name or id.", optional=True)
    )
    merge: str = declare(
        Choice(
            "Overlapping boxes",
            "suppress keeps the best view of each object. aggregate makes one polygon of the "
            "overlapping or close boxes of a class, which suits sparse objects.",
            default="suppress",
            options=("suppress", "aggregate"),
            advanced=True,
        )
    )
    points: bool = declare(
        Flag("Write points", "Write each object's centre instead of its shape.", advanced=True)
    )
    distance: float = declare(
        Number(
            "Aggregation distance (m)",
            "With aggregate, boxes this close become one polygon.",
            default=0.0,
            advanced=True,
            minimum=0,
        )
    )
    max_overlap: float | None = declare(
        Number(
            "Largest overlap",
            "Boxes of a class whose intersection over union is above this are one object.",
            optional=True,
            advanced=True,
            minimum=0,
            maximum=1,
        )
    )
    min_area: float | None = declare(
        Number("Smallest area (m²)", optional=True, advanced=True, minimum=0)
    )
    max_area: float | None = declare(
        Number("Largest area (m²)", optional=True, advanced=True, minimum=0)
    )
    min_length: float | None = declare(
        Number("Shortest length (m)", optional=True, advanced=True, minimum=0)
    )
    max_length: float | None = declare(
        Number("Longest length (m)", optional=True, advanced=True, minimum=0)
    )
    output: str = declare(VectorOutput("Objects"))


@dataclass
class Classify(ModelTool):
    """Give a class to each cell of a grid, or to features such as parcels or buildings.

    Use it with a model that labels a whole picture. Features keep their fields.
    """

    title = "Label scenes or features"
    function = "inference.classify:classify"
    tags = ("classify", "scene classification", "parcels", "multi-label")
    results = (Result("COUNT", "Cells or features labelled", int), _FILES, _SKIPPED)

    model: str = declare(_model("classify"))
    features: str | None = declare(
        VectorInput("Features", "Label these instead of a grid.", optional=True)
    )
    top: int = declare(
        Number(
            "Best classes",
            "How many to list. The runners-up go in class_2, score_2 and so on.",
            default=3,
            advanced=True,
            minimum=1,
            maximum=20,
            integer=True,
        )
    )
    threshold: float | None = declare(
        Number(
            "Threshold",
            "For a multi-label model, the score from which a class is listed in labels.",
            optional=True,
            advanced=True,
            minimum=0,
            maximum=1,
        )
    )
    output: str = declare(VectorOutput("Labelled"))


@dataclass
class Predict(ModelTool):
    """Write a model's values as a raster: heights, biomass, or a sharper image.

    Use it with regression and super-resolution models.
    """

    title = "Predict values or sharpen an image"
    function = "inference.predict:predict"
    tags = ("regression", "super-resolution", "height", "biomass")
    results = (_FILES, _SKIPPED)

    model: str = declare(_model("regress", "superresolve"))
    output: str = declare(RasterOutput("Prediction"))


@dataclass
class Collect(Tool):
    """Run a model on each image of a folder that is new since the last run, and add its features to
    one layer.

    Use it for a job that runs every night. No row is added twice or ever removed, so your edits
    stay, and finished images may leave the folder.
    """

    title = "Add a folder's new images to a layer"
    group = ModelTool.group
    function = "inference.collect:collect"
    tags = ("nightly", "append", "batch", "incremental", "watch folder", "schedule")
    results = (
        Result("COUNT", "Rows added", int),
        Result("IMAGES", "Images that were new", list),
        _SKIPPED,
    )

    input: str = declare(FileInput("Folder of images", folder=True))
    model: str = declare(_model("detect", "segment", "classify"))
    confidence: float | None = declare(_CONFIDENCE)
    bands: list[str] | None = declare(BANDS)
    resolution: float | None = declare(RESOLUTION)
    device: str = declare(_DEVICE)
    output: str = declare(VectorOutput("Layer to add to", extensions=("gpkg",), geometry="polygon"))
