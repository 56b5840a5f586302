"""Tools that look at or convert a model."""

from __future__ import annotations

from dataclasses import dataclass

from .inference import AREA, BANDS, EXTENT, RESOLUTION
from .parameters import (
    Choice,
    FileInput,
    FileOutput,
    Flag,
    ModelInput,
    Number,
    RasterInput,
    Text,
    TextList,
)
from .tool import Result, Tool, declare
from .values import Extent, RasterLike

_RESULTS = (
    Result("TASK", "Task", str),
    Result("CARD", "Card as JSON", str),
    Result("ASSUMED", "What was assumed", list),
)


@dataclass
class InspectModel(Tool):
    """Show what a model says about itself, and what had to be assumed.

    Use it when a result looks wrong. To correct anything, save the card beside the model as
    <model>.json and edit it.
    """

    title = "Inspect a model"
    group = "Models"
    function = "models.inspect:inspect_model"
    tags = ("card", "metadata", "onnx")
    results = _RESULTS

    input: str = declare(ModelInput("Model", "A ready model's name, or an ONNX file."))
    output: str | None = declare(FileOutput("Card", optional=True, extensions=("json",)))


@dataclass
class ImportModel(Tool):
    """Make one ONNX file that describes itself, from PyTorch weights or from any ONNX file.

    Use it to bring a model from elsewhere. Fill in only what the model does not say, or says
    wrongly. PyTorch files need the train extra. They are checked against their export, and no code
    in them is run.
    """

    title = "Import a model"
    group = "Models"
    function = "models.importing:import_model"
    tags = ("convert", "pytorch", "onnx", "card", "esri", "emd", "stac", "mlm", "geoai", "timm")
    results = (*_RESULTS, Result("DIFFERENCE", "Largest relative difference from PyTorch"))

    input: str = declare(
        FileInput(
            "Model",
            "An ONNX file, or the weights of a segmentation-models-pytorch, timm, GeoAI or "
            "torchvision detection network.",
            extensions=("onnx", "safetensors", "pth", "pt", "ckpt", "bin"),
        )
    )
    description: str | None = declare(
        FileInput(
            "Description",
            "An Esri .emd or .dlpk, a STAC MLM item, or a card. The fields below outrank it.",
            optional=True,
            extensions=("json", "emd", "dlpk"),
        )
    )
    task: str = declare(
        Choice(
            "Task",
            default="auto",
            options=("auto", "segment", "detect", "classify", "regress", "superresolve"),
        )
    )
    classes: list[str] | None = declare(
        TextList("Classes", "In the model's order, such as background,building.", optional=True)
    )
    bands: list[str] | None = declare(
        TextList("Bands", "In the model's order, such as red,green,blue,nir.", optional=True)
    )
    resolution: float | None = declare(
        Number(
            "Resolution (m)",
            "The ground size of the pixels that the model learnt from.",
            optional=True,
            minimum=0.0001,
        )
    )
    scaling: str = declare(
        Choice(
            "Scaling",
            "What was done to 8-bit values in training: unit is 0 to 1, signed is -1 to 1, and "
            "imagenet is ImageNet's mean and deviation.",
            default="auto",
            options=("auto", "unit", "imagenet", "signed", "none"),
        )
    )
    values: str = declare(
        Choice(
            "Values",
            "What the model learnt from: 8bit pictures, a file's raw numbers, or physical values "
            "such as reflectance.",
            default="auto",
            advanced=True,
            options=("auto", "8bit", "raw", "physical"),
        )
    )
    mean: list[str] | None = declare(
        TextList(
            "Mean", "Subtracted from the values: one, or one a band.", optional=True, advanced=True
        )
    )
    std: list[str] | None = declare(
        TextList("Deviation", "What they are then divided by.", optional=True, advanced=True)
    )
    window: int | None = declare(
        Number(
            "Window (px)",
            "The side of the pictures that the model learnt from.",
            optional=True,
            advanced=True,
            minimum=16,
            maximum=8192,
            integer=True,
        )
    )
    threshold: float | None = declare(
        Number(
            "Threshold", "The usual score cut.", optional=True, advanced=True, minimum=0, maximum=1
        )
    )
    multi_label: bool = declare(
        Flag("Multi-label", "A picture can have several classes at once.", advanced=True)
    )
    layout: str | None = declare(
        Text(
            "Output layout",
            "For a detector that is not recognised, such as yolo_v5.",
            optional=True,
            advanced=True,
        )
    )
    architecture: str | None = declare(
        Text(
            "Architecture",
            "For weights that are not recognised, the library's name for the network, such as "
            "unetplusplus or convnext_nano.",
            optional=True,
            advanced=True,
        )
    )
    encoder: str | None = declare(
        Text("Encoder", "A segmenter's encoder, such as mit_b2.", optional=True, advanced=True)
    )
    name: str | None = declare(Text("Name", optional=True, advanced=True))
    licence: str | None = declare(Text("Licence", optional=True, advanced=True))
    credit: str | None = declare(Text("Credit", optional=True, advanced=True))
    output: str = declare(FileOutput("Model with its card", extensions=("onnx",)))


@dataclass
class OptimizeModel(Tool):
    """Make a model int8, which is a quarter of the size and faster on a CPU.

    Use it before a large job. It is calibrated on your imagery, and layers that would change its
    answers stay in float.
    """

    title = "Speed up a model (int8)"
    group = "Models"
    function = "int8.optimize:optimize_model"
    tags = ("quantize", "quantise", "calibrate", "fast", "small")
    results = (
        Result("SPEEDUP", "Times as fast"),
        Result("AGREEMENT", "Agreement with the float model"),
        Result("BY_CLASS", "Agreement for each class", list),
        Result("LAYERS", "Convolutions in int8", int),
    )

    input: str = declare(ModelInput("Model", "An ONNX file."))
    image: RasterLike = declare(
        RasterInput("Image", "Like those that it will run on, with all its classes.", folder=True)
    )
    area: str | None = declare(AREA)
    extent: Extent | str | None = declare(EXTENT)
    agreement: float = declare(
        Number(
            "Least agreement",
            "The share of pixels, pictures or objects that must keep their class.",
            default=0.99,
            advanced=True,
            minimum=0.5,
            maximum=1,
        )
    )
    bands: list[str] | None = declare(BANDS)
    resolution: float | None = declare(RESOLUTION)
    output: str = declare(FileOutput("int8 model", extensions=("onnx",)))
