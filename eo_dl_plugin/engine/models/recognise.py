"""Completes a card from the graph: the task, the layout, and how to feed the input."""

from __future__ import annotations

import numpy as np
import onnx

from ...tools import InputError
from . import dense, normalise
from .card import Card, Fields
from .decoders import LAYOUTS
from .decoders.layout import UNIT, Fit
from .draft import Draft
from .evidence import Evidence
from .normalise import ImageInput, UnusableError
from .onnx_file import first_arithmetic

_AS_THEY_ARE: Fields = {"mean": (0.0,), "std": (1.0,)}
_USUAL_BANDS = {1: ("gray",), 3: ("red", "green", "blue"), 4: ("red", "green", "blue", "nir")}
_USUAL_WINDOWS = {"detect": (640, 640), "classify": (224, 224)}


class UnknownLayoutError(UnusableError):
    """A sidecar might say what the graph does not."""


def recognise(proto: onnx.ModelProto, image: ImageInput, draft: Draft) -> Card:
    """Also edits ``proto`` into its normalised form."""
    evidence = _prepare(proto, image, draft)
    task = draft.fields.get("task")
    readers = [dense.read_map, _read_detector, dense.read_scores]
    if task == "detect" or (task is None and draft.layouts):
        readers.sort(key=lambda reader: reader is not _read_detector)
    elif task == "classify":
        readers.reverse()
    usual = next((found for read in readers if (found := read(evidence, draft)) is not None), None)
    if usual is None:
        raise UnknownLayoutError("its outputs match no known layout")
    _read_input(evidence, draft, usual)
    return Card(**draft.fields)


def _prepare(proto: onnx.ModelProto, image: ImageInput, draft: Draft) -> Evidence:
    if (suppression := normalise.cut_rotated_suppression(proto)) is not None:
        draft.fields.setdefault("max_overlap", round(suppression.get("iou_threshold", 0.1), 6))
        draft.layouts = ("mmdeploy_rotated_raw",)
        draft.read.append("mmdeploy's rotated suppression is cut from the graph, and done outside.")
    normalise.check_operators(proto)
    fields, names = draft.fields, [value.name for value in proto.graph.output]
    channels = image.channels or len(fields.get("bands", ())) or 3
    normalise.normalise_input(proto, image, channels)
    # A dynamic classifier may hold position embeddings for its usual size alone.
    scores = len(proto.graph.output[0].type.tensor_type.shape.dim) == 2
    side = image.size[0] or image.size[1] or (224 if scores else 256)
    height, width = fields.get("window", (side, side))
    size = (image.size[0] or height, image.size[1] or width)
    return Evidence(proto, image, names, channels, size)


def _read_detector(evidence: Evidence, draft: Draft) -> Fields | None:
    fits = {name: fit for name, layout in LAYOUTS.items() if (fit := layout.fit(evidence))}
    name = _choose_layout(fits, evidence, draft)
    if name is None:
        return None
    fit = fits[name]
    if draft.layouts and name not in draft.layouts and "layout" in draft.assumed_fields:
        draft.contradict("layout", f"layout {draft.layouts[0]}", name)
    draft.settle("task", "detect")
    draft.settle("layout", name)
    draft.fields["activation"] = "none"
    draft.fields.setdefault("max_objects", fit.cap)
    draft.count_classes(fit.classes, fit.background)
    return fit.usual


def _choose_layout(fits: dict[str, Fit], evidence: Evidence, draft: Draft) -> str | None:
    stated = draft.fields.get("layout")
    if stated and stated not in (*LAYOUTS, dense.MAP, dense.SCORES):
        raise InputError(f'There is no layout "{stated}". Choose from: {", ".join(LAYOUTS)}.')
    if stated in fits:
        return stated
    # Metadata that points to one layout is enough, if that has as many classes as are named.
    named = len(draft.fields.get("classes", ()))
    counted = [name for name, fit in fits.items() if not named or fit.classes in (named, None)]
    hinted = [name for name in draft.layouts if name in counted]
    if len(hinted) == 1:
        return hinted[0]
    exact = [name for name in counted if fits[name].classes == named]
    ranked = dict.fromkeys([*hinted, *exact, *counted, *fits])
    name = next((name for name in ranked if LAYOUTS[name].confirm(evidence)), None)
    if name is None or (name == "yolo_v5" and "yolo_v5_objectness" in draft.layouts):
        return next((name for name in draft.layouts if name in fits), None)
    if name not in draft.layouts:
        draft.assume(f"The outputs have the layout {name}, going by their shapes.", layout=name)
    return name


def _read_input(evidence: Evidence, draft: Draft, usual: Fields) -> None:
    fields, image, channels = draft.fields, evidence.image, evidence.channels
    if channels != 3:
        usual = {"window": usual["window"]} if "window" in usual else {}
    if len(fields.get("bands", range(channels))) != channels:
        draft.contradict("bands", f"{len(fields.pop('bands'))} bands", str(channels))
    numbered = tuple(f"band {number + 1}" for number in range(channels))
    bands = usual.get("bands") or _USUAL_BANDS.get(channels, numbered)
    order = "in the image's order" if bands == numbered else ", ".join(bands)
    draft.assume(f"The bands are {order}.", bands=bands)
    if channels in _USUAL_BANDS or image.tensor.dtype == np.uint8:
        draft.assume("The model learnt from 8-bit pictures.", values="8bit")
    else:
        draft.assume("The model takes the image's own numbers, unstretched.", values="raw")
    _read_scaling(evidence, draft, usual)
    if any(image.size):
        draft.settle("window", evidence.size)
    else:
        window = usual.get("window") or _USUAL_WINDOWS.get(fields["task"], (512, 512))
        draft.assume(f"The input takes any size, so windows are {window[0]} px.", window=window)
    draft.assume("No ground resolution is given, so the image's own is used.", resolution=None)


def _read_scaling(evidence: Evidence, draft: Draft, usual: Fields) -> None:
    fields, channels = draft.fields, evidence.channels
    if "std" in fields:
        fields.setdefault("mean", (0.0,))
    elif "mean" in fields:
        draft.assume("Values are not divided, since only a mean is given.", std=(1.0,))
    else:
        scaling = _scaling_inside(evidence) or (usual if "std" in usual else UNIT)
        mean, std = scaling["mean"], scaling["std"]
        how = {UNIT["std"]: "divided by 255", _AS_THEY_ARE["std"]: "passed as they are"}
        sentence = f"Values are {how.get(std, 'scaled by the ImageNet mean and deviation')}."
        draft.assume(sentence, mean=mean, std=std)
    for key in ("mean", "std", "clip", "band_means", "band_stds"):
        values = fields.get(key)
        if values and len(set(values)) == 1:
            fields[key] = values[:1] * channels
        elif values and len(values) != channels:
            raise UnusableError(f'"{key}" has {len(values)} values for its {channels} bands')


def _scaling_inside(evidence: Evidence) -> Fields | None:
    """A graph that scales its own input, as Keras models often do, shows what it expects."""
    tensor = evidence.image.tensor
    if tensor.is_integer:
        return _AS_THEY_ARE
    first = first_arithmetic(evidence.proto.graph, tensor.name)
    if first is None or first[1].size not in (1, evidence.channels):
        return None
    operator, largest = first[0], float(np.abs(first[1]).max())
    if operator == "Mul":
        return _AS_THEY_ARE if 0 < largest < 0.05 else None
    return _AS_THEY_ARE if largest > 20 else UNIT if operator == "Sub" else None
