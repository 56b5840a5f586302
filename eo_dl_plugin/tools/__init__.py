"""Every tool, declared once. Needs only the standard library, and Python 3.9."""

from __future__ import annotations

from .answers import Change, Summarize
from .assessment import AssessMap, AssessObjects, SamplePoints
from .cleanup import Aggregate, Polygonize, Refine, Regularize
from .data import CreateLabels, ExportChips, Stack
from .errors import InputError as InputError
from .feedback import Feedback as Feedback
from .inference import Classify, Collect, Detect, Predict, Segment
from .installation import Setup
from .learning import Cluster, FindSimilar, Learn, SegmentImage
from .models import ImportModel, InspectModel, OptimizeModel
from .tool import Tool
from .training import TrainClassifier, TrainDetector, TrainSegmenter
from .values import Extent as Extent
from .values import Raster as Raster

_LISTED: tuple[type[Tool], ...] = (
    Segment,
    Detect,
    Classify,
    Predict,
    Collect,
    Learn,
    FindSimilar,
    Cluster,
    SegmentImage,
    InspectModel,
    ImportModel,
    OptimizeModel,
    Polygonize,
    Aggregate,
    Regularize,
    Refine,
    Summarize,
    Change,
    AssessMap,
    AssessObjects,
    SamplePoints,
    Stack,
    CreateLabels,
    ExportChips,
    TrainSegmenter,
    TrainDetector,
    TrainClassifier,
    Setup,
)
#: The tools by id, in the order of a job's steps.
TOOLS = {tool.id(): tool for tool in _LISTED}
