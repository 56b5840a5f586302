"""The ``importmodel`` tool."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx

from ...tools import ImportModel, InputError
from ..installation import require_torch
from ..job import Job
from .card import Fields, card_fields
from .decoders.layout import IMAGENET, UNIT
from .descriptions.sidecars import read_description, statements_beside, warn_of_sidecars
from .descriptions.statement import Statement
from .inspect import report
from .model import describe, write_card
from .onnx_file import is_pytorch, load_onnx

_SCALINGS: dict[str, Fields] = {
    "auto": {},
    "unit": UNIT,
    "imagenet": IMAGENET,
    "signed": {"mean": 127.5, "std": 127.5},
    "none": {"mean": 0, "std": 1},
}
_FORM = (
    *("task", "classes", "bands", "resolution", "values", "mean", "std", "window", "layout"),
    *("threshold", "name", "licence", "credit"),
)


def import_model(tool: ImportModel, job: Job) -> dict[str, Any]:
    path, target = Path(tool.input), Path(tool.output)
    given = [read_description(Path(tool.description))] if tool.description else []
    given.append(_form(tool))
    difference = None
    if is_pytorch(path):
        proto, known, difference = _convert(path, tool, given, job)
    else:
        proto, _ = load_onnx(path)
        known = statements_beside(path, proto.graph.input[0].name)
    working = onnx.ModelProto()
    working.CopyFrom(proto)
    model = describe(path, working, [*known, *given])
    # What was only assumed stays out of the card, so that every run still says so.
    write_card(proto, model.card, leave_out=model.assumed_fields)
    job.stage(tool.output).write_bytes(proto.SerializeToString())
    warn_of_sidecars(target, job, tool.description)
    return report(model, job) | {"DIFFERENCE": difference}


def _form(tool: ImportModel) -> Statement:
    filled = {key: value for key in _FORM if (value := getattr(tool, key)) not in (None, "auto")}
    if tool.multi_label:
        filled["multi_label"] = True
    if tool.scaling != "auto" and (tool.mean or tool.std):
        raise InputError("Give SCALING, or MEAN and STD, but not both.")
    return Statement("the form", card_fields(_SCALINGS[tool.scaling] | filled, "the form"))


def _convert(
    path: Path, tool: ImportModel, given: list[Statement], job: Job
) -> tuple[onnx.ModelProto, list[Statement], float | None]:
    if not path.exists():
        raise InputError(f"Cannot read the model {path}: No such file or directory.")
    require_torch("Converting a PyTorch file")
    job.progress("Converting", 0)
    from .pytorch.checkpoint import read_checkpoint
    from .pytorch.export import export
    from .pytorch.networks import rebuild

    network = rebuild(read_checkpoint(path), tool.architecture, tool.encoder)
    job.log(f"The weights fit {network.stated['architecture']}.")
    job.progress("Converting", 0.3)
    source = "the PyTorch files"
    known = [Statement(source, card_fields(network.stated, source))]
    stated = {key: value for each in known + given for key, value in each.fields.items()}
    window = stated.get("window") or network.usual["window"]
    if "std" in network.usual and network.channels == 3 and not stated.keys() & {"mean", "std"}:
        scaling = card_fields({key: network.usual[key] for key in ("mean", "std")}, source)
        known.append(Statement("the pretraining of such networks", scaling))
        job.warn("The scaling is assumed to be that of ImageNet pretraining. If not, set SCALING.")
    proto, difference = export(network, window)
    if difference is None:
        job.warn("Neither PyTorch nor the export finds an object in the test picture to compare.")
    else:
        job.log(f"The export agrees with PyTorch to {difference:.1g} of the output's range.")
    job.progress("Converting", 1)
    return proto, known, difference
