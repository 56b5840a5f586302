"""Tools that train a model."""

from __future__ import annotations

from dataclasses import dataclass

from .answers import field_of_classes
from .data import BANDS, MARGIN, WIDTH
from .errors import InputError
from .parameters import (
    Choice,
    FileOutput,
    Flag,
    FolderList,
    ModelInput,
    Number,
    RasterList,
    Text,
    TextList,
    VectorInput,
)
from .tool import Result, Tool, declare
from .values import RasterLike

_RESULTS = (
    Result("BASE_SCORE", "The base model's score on the same ground"),
    Result("CLASSES", "Class names", list),
    Result("SAMPLES", "Samples learnt from", int),
    Result("RATE", "Samples a second"),
)


def _base_model(task: str) -> ModelInput:
    return ModelInput(
        "Model to fine-tune",
        "A ready model, or one that you trained. It needs fewer labels than a new one.",
        optional=True,
        tasks=(task,),
    )


def _architecture(text: str, *options: str) -> Choice:
    return Choice("Network", text, default=options[0], advanced=True, options=options)


@dataclass
class Trainer(Tool):
    """What every trainer takes."""

    group = "Train"
    extras = ("train",)

    input: list[RasterLike] | None = declare(
        RasterList("Images", "One or several, with the same bands.", optional=True)
    )
    labels: str | None = declare(VectorInput("Labels", "Polygons, lines or points.", optional=True))
    class_field: str | None = declare(field_of_classes("Class field", "labels"))
    area: str | None = declare(
        VectorInput(
            "Fully labelled ground",
            "Inside it, whatever is not drawn is background. Without it, only the ground near the "
            "labels teaches.",
            optional=True,
            geometry="polygon",
        )
    )
    dataset: list[str] | None = declare(
        FolderList(
            "Or a dataset",
            "A folder or ZIP of masks, DOTA, YOLO, COCO, Pascal VOC, LabelMe or class folders.",
            optional=True,
        )
    )
    base_model: str | None = declare(_base_model(""))
    preset: str = declare(
        Choice(
            "Kind of model",
            "fast learns most in minutes on a laptop. balanced and accurate are larger, and repay "
            "hours or a GPU.",
            default="fast",
            options=("fast", "balanced", "accurate"),
            advanced=True,
        )
    )
    minutes: float = declare(Number("Minutes", default=10, minimum=0.01, maximum=20_000))
    resolution: float | None = declare(
        Number(
            "Resolution (m)",
            "By default the base model's, or else the image's own. It also declares the pixel size "
            "of a dataset that has none.",
            optional=True,
            advanced=True,
            minimum=0.0001,
        )
    )
    bands: list[str] | None = declare(BANDS)
    classes: list[str] | None = declare(
        TextList(
            "Classes",
            "The classes to learn, where vehicle=car+bus joins two. For numbered classes, their "
            "names in order.",
            optional=True,
            advanced=True,
        )
    )
    backbone: str | None = declare(
        Text(
            "Backbone",
            "A name from timm or torchvision, such as resnet34, efficientnet_b0 or hrnet_w18.",
            optional=True,
            advanced=True,
        )
    )
    pretrained: bool = declare(
        Flag(
            "Start from ImageNet weights", "They are downloaded once.", default=True, advanced=True
        )
    )
    zoom: str = declare(
        Choice(
            "Zoom",
            "The network sees the image enlarged this much. auto goes by the labels' size.",
            default="auto",
            advanced=True,
            options=("auto", "0.25", "0.5", "1", "2"),
        )
    )
    augmentation: str = declare(
        Choice(
            "Augmentation",
            "How much samples are turned, scaled and recoloured. strong suits a model that must "
            "work on other imagery.",
            default="normal",
            advanced=True,
            options=("none", "normal", "strong"),
        )
    )
    validation: float = declare(
        Number("Share set aside", default=0.2, advanced=True, minimum=0, maximum=0.9)
    )
    learning_rate: float | None = declare(
        Number("Learning rate", optional=True, advanced=True, minimum=0.0001, maximum=0.1)
    )
    batch_size: int | None = declare(
        Number(
            "Samples in a step", optional=True, advanced=True, minimum=2, maximum=4096, integer=True
        )
    )
    steps: int | None = declare(
        Number(
            "Most steps",
            "Stop after this many, if the minutes last that long.",
            optional=True,
            advanced=True,
            minimum=1,
            integer=True,
        )
    )
    seed: int = declare(Number("Random seed", default=0, advanced=True, minimum=0, integer=True))
    device: str = declare(
        Choice("Device", default="auto", advanced=True, options=("auto", "cpu", "gpu"))
    )
    precision: str = declare(
        Choice(
            "Precision",
            "auto mixes in bf16 or fp16 where the hardware has it.",
            default="auto",
            advanced=True,
            options=("auto", "fp32", "bf16", "fp16"),
        )
    )
    int8: bool = declare(
        Flag("Save as int8", "A quarter of the size, and faster on a CPU.", advanced=True)
    )
    output: str = declare(FileOutput("Model", extensions=("onnx",)))
    output_report: str | None = declare(FileOutput("Report", optional=True, extensions=("html",)))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset and (self.input or self.labels or self.area):
            raise InputError("Give DATASET, or else INPUT with LABELS and AREA, but not both.")
        if not self.dataset and not (self.input and self.labels):
            raise InputError("There is nothing to train on. Give INPUT and LABELS, or a DATASET.")


@dataclass
class TrainSegmenter(Trainer):
    """Train a model that gives every pixel a class, from polygons or lines that you drew.

    Use it for things that cover ground, such as buildings, roads or land cover. Run the model with
    Map classes. Cancelling keeps the best model so far, and the same run then resumes.
    """

    title = "Train to map classes"
    function = "training.train:train"
    tags = ("segmentation", "u-net", "deeplab", "segformer", "fine-tune", "land cover")
    results = (Result("MIOU", "Mean IoU on the ground set aside"), *_RESULTS)

    base_model: str | None = declare(_base_model("segment"))
    width: float | None = declare(WIDTH, advanced=True)
    margin: float | None = declare(MARGIN)
    architecture: str = declare(
        _architecture(
            "light is our own, and the fastest.",
            *("light", "unet", "unet++", "resunet", "segnet", "fcn", "pspnet", "deeplabv3+"),
            *("fpn", "pan", "segformer"),
        )
    )
    loss: str = declare(
        Choice(
            "Loss",
            "focal-dice is focal minus log Dice. cross-entropy has median-frequency weights.",
            default="focal-dice",
            advanced=True,
            options=("focal-dice", "cross-entropy", "focal", "dice", "tanimoto"),
        )
    )


@dataclass
class TrainDetector(Trainer):
    """Train a model that finds objects as rotated boxes, from boxes, polygons or points.

    Use it for things to count and measure, such as vehicles, ships or trees. Run the model with
    Find objects. Cancelling keeps the best model so far, and the same run then resumes.
    """

    title = "Train to find objects"
    function = "training.train:train"
    tags = ("object detection", "rotated", "obb", "r-cnn", "retinanet", "ssd", "fine-tune")
    results = (Result("AP50", "AP50 on the ground set aside"), *_RESULTS)

    base_model: str | None = declare(_base_model("detect"))
    width: float | None = declare(WIDTH, advanced=True)
    margin: float | None = declare(MARGIN)
    architecture: str = declare(
        _architecture(
            "rotated is our own, and the fastest. mask-rcnn gives outlines, and the rest upright "
            "boxes.",
            *("rotated", "faster-rcnn", "cascade-rcnn", "mask-rcnn", "retinanet", "ssd"),
        )
    )


@dataclass
class TrainClassifier(Trainer):
    """Train a model that labels whole scenes or features, such as parcels or roofs.

    Use it when the shapes are known and only their kind is not. For several classes on one feature,
    part them with semicolons. Run the model with Label scenes or features. Cancelling keeps the
    best model so far, and the same run then resumes.
    """

    title = "Train to label scenes or features"
    function = "training.train:train"
    tags = ("classification", "multi-label", "distillation", "resnet", "vit", "fine-tune")
    results = (Result("OA", "Overall accuracy on the ground set aside"), *_RESULTS)

    base_model: str | None = declare(_base_model("classify"))
    size: int | None = declare(
        Number(
            "Picture size (px)",
            "By default about that of the features or the dataset's images.",
            optional=True,
            advanced=True,
            minimum=16,
            maximum=1024,
            integer=True,
        )
    )
    teacher: str | None = declare(
        ModelInput(
            "Teacher model",
            "A larger model of the same classes, whose answers the new one also learns from.",
            optional=True,
            advanced=True,
            tasks=("classify",),
        )
    )
