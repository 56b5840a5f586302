"""Tools that prepare imagery and labels for training."""

from __future__ import annotations

from dataclasses import dataclass

from .answers import field_of_classes
from .parameters import (
    Choice,
    ExtentInput,
    Flag,
    FolderOutput,
    Number,
    RasterInput,
    RasterList,
    RasterOutput,
    TextList,
    VectorInput,
    VectorOutput,
)
from .tool import Result, Tool, declare
from .values import Extent, RasterLike

RESOLUTION = Number(
    "Resolution (m)", "By default the image's own.", optional=True, advanced=True, minimum=0.0001
)
BANDS = TextList(
    "Bands",
    "Numbers or names, such as 4,3,2 or red,nir. By default all.",
    optional=True,
    advanced=True,
)
WIDTH = Number("Width of lines and points (m)", optional=True, minimum=0.001)
MARGIN = Number(
    "Background around labels (m)",
    "Without AREA, how far from a label the ground counts as background. By default about the "
    "label's size, and 0 for masks of several classes.",
    optional=True,
    advanced=True,
    minimum=0,
)
#: The formats that can carry a style, and with it the list of classes.
_STYLED = ("gpkg", "shp")


@dataclass
class Stack(Tool):
    """Put the bands of several layers, or of a Sentinel-2 or Landsat product, on one grid.

    Use it to prepare a downloaded scene, or to add heights and indices. The grid is the first
    layer's. A product's offsets are removed and its cloud becomes nodata. Bands are named, so that
    models find the ones that they need.
    """

    title = "Stack bands"
    group = "Data"
    function = "preparation.stack:stack"
    tags = ("ndvi", "ndwi", "ndsm", "sentinel", "landsat", "radar", "cloud", "histogram", "merge")
    results = (Result("BANDS", "Band names", list),)

    input: RasterLike = declare(
        RasterInput(
            "Image or product",
            "A raster, a folder of tiles, or a Sentinel-2 or Landsat Collection 2 product: its "
            "folder, archive or metadata file.",
            folder=True,
        )
    )
    extra: list[RasterLike] | None = declare(
        RasterList("More layers", "Their bands follow the image's.", optional=True)
    )
    indices: list[str] | None = declare(
        TextList("Indices to add", "Any of ndvi, ndwi, mndwi, ndbi and nbr.", optional=True)
    )
    surface: RasterLike | None = declare(
        RasterInput(
            "Surface model", "With TERRAIN, adds height above ground.", optional=True, advanced=True
        )
    )
    terrain: RasterLike | None = declare(
        RasterInput(
            "Terrain model",
            "The bare ground, in the surface's units.",
            optional=True,
            advanced=True,
        )
    )
    decibels: str = declare(
        Choice(
            "Convert radar to decibels from",
            "Applies to bands named VV, VH, HH or HV, or else to all of the image's.",
            default="none",
            options=("none", "power", "amplitude"),
            advanced=True,
        )
    )
    reference: RasterLike | None = declare(
        RasterInput(
            "Match the histogram to",
            "An image like the model's training imagery.",
            optional=True,
            advanced=True,
        )
    )
    extent: Extent | str | None = declare(ExtentInput("Extent", optional=True))
    mask_clouds: bool = declare(
        Flag("Mask a product's clouds and their shadows", default=True, advanced=True)
    )
    bands: list[str] | None = declare(BANDS)
    names: list[str] | None = declare(
        TextList(
            "Band names",
            "One for each band of the image and the other layers, such as blue,green,red,nir.",
            optional=True,
            advanced=True,
        )
    )
    resolution: float | None = declare(RESOLUTION)
    output: str = declare(RasterOutput("Stack"))


@dataclass
class CreateLabels(Tool):
    """Make a layer to draw labels in, with a list of classes, and one to mark reviewed ground.

    Use it before you train, or to correct a result. Given predictions, the labels start from them,
    least confident first. Correct them, outline the ground that you have checked, and give that
    outline as AREA when you export or train.
    """

    title = "Create label layers"
    group = "Data"
    function = "preparation.label_layers:create_labels"
    tags = ("annotate", "draw", "digitize", "training", "review", "correct")
    results = (Result("COUNT", "Labels to review", int),)

    input: RasterLike = declare(
        RasterInput("Image", "The layers take its CRS.", folder=True, pixels=False)
    )
    classes: list[str] | None = declare(
        TextList("Classes", "Such as car,truck. Those of the predictions are added.", optional=True)
    )
    geometry: str = declare(
        Choice(
            "Draw",
            "Predictions keep their own kind of shape.",
            default="polygons",
            options=("polygons", "lines", "points"),
        )
    )
    predictions: str | None = declare(
        VectorInput("Predictions", "Features from detect, segment or classify.", optional=True)
    )
    class_field: str | None = declare(field_of_classes("Class field", "predictions"), advanced=True)
    output: str = declare(VectorOutput("Labels", extensions=_STYLED))
    output_area: str | None = declare(
        VectorOutput(
            "Reviewed ground",
            "By default beside the labels, as <name>_reviewed.",
            optional=True,
            extensions=_STYLED,
            geometry="polygon",
        )
    )


@dataclass
class ExportChips(Tool):
    """Cut an image and its labels into a training dataset.

    Use it to train in another program; our trainers read layers as they are. Only labelled ground
    is exported: inside AREA, or else near the labels. Validation chips come from their own blocks
    of ground, and share no pixel with any other chip.
    """

    title = "Export training chips"
    group = "Data"
    function = "training.export:export_chips"
    tags = ("dataset", "tiles", "masks", "yolo", "coco", "dota", "pascal voc", "training")
    results = (
        Result("TRAIN", "Training chips", int),
        Result("VAL", "Validation chips", int),
        Result("CLASSES", "Class names", list),
    )

    input: RasterLike = declare(RasterInput("Image", folder=True))
    labels: str = declare(VectorInput("Labels", "Polygons, lines or points."))
    class_field: str | None = declare(field_of_classes("Class field", "labels"))
    format: str = declare(
        Choice(
            "Format",
            "dota and yolo-obb hold rotated boxes, and coco outlines too. folders sorts whole "
            "chips by class.",
            default="masks",
            options=("masks", "dota", "yolo", "yolo-obb", "coco", "voc", "folders"),
        )
    )
    area: str | None = declare(
        VectorInput(
            "Fully labelled ground",
            "Inside it, whatever is not drawn is background. Labels outside are left out.",
            optional=True,
            geometry="polygon",
        )
    )
    width: float | None = declare(WIDTH, advanced=True)
    size: int = declare(
        Number("Chip size (px)", default=256, minimum=8, maximum=4096, integer=True)
    )
    overlap: float = declare(
        Number("Overlap of training chips", default=0, advanced=True, minimum=0, maximum=0.75)
    )
    validation: float = declare(
        Number("Share for validation", default=0.2, advanced=True, minimum=0, maximum=0.9)
    )
    margin: float | None = declare(MARGIN)
    resolution: float | None = declare(RESOLUTION)
    bands: list[str] | None = declare(BANDS)
    png: bool = declare(
        Flag("Write 8-bit RGB PNG", "Otherwise GeoTIFF, at the image's own depth.", advanced=True)
    )
    output: str = declare(FolderOutput("Dataset", "A new or empty folder, or an earlier export."))
