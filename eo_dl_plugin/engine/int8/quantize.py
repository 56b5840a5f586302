"""Chooses which layers can be int8: all but those that change the answers most."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from ...tools import InputError
from ..job import Job
from ..models.model import Model
from ..network.editing import Editor, infer_shapes
from ..network.ends import add_ends
from ..runtimes import REFERENCE
from .agreement import Agreement, Outputs, agreement
from .calibration import calibrate
from .layers import convolutions, in_int8

_FIRST_OPSET = 13  # with a scale for each channel
_GROUPS = 10


@dataclass(frozen=True)
class Quantized:
    """``layers`` of the model's ``convolutions`` are in int8."""

    proto: onnx.ModelProto
    agreement: Agreement
    layers: int
    convolutions: int


class Quantizer:
    """Takes pictures in the model's units, each a batch of one. Those of ``trial`` only judge."""

    def __init__(
        self,
        model: Model,
        proto: onnx.ModelProto,
        calibration: Sequence[np.ndarray],
        trial: Sequence[np.ndarray],
    ) -> None:
        if Editor(proto, "").opset < _FIRST_OPSET:
            proto = onnx.version_converter.convert_version(proto, _FIRST_OPSET)
        proto.ir_version = max(proto.ir_version, 7)
        self._model, self._proto, self._trial = model, proto, trial
        self._size = trial[0].shape[2], trial[0].shape[3]
        self._layers = [node.output[0] for node in convolutions(proto.graph)]
        if not self._layers:
            raise InputError(
                f"{model.path.name} has no convolutions in float. It may be int8 already."
            )
        self._shapes = infer_shapes(proto, self._size)
        self._ranges = calibrate(proto, model.card, calibration)
        self._expected = self._run(proto, trial)

    def search(self, wanted: float, job: Job) -> Quantized:
        """Gives groups of layers back to float, one at a time, until ``wanted`` is reached."""
        job.progress("Converting to int8", 0)
        result, layers = self._try(self._layers), set(self._layers)
        if not np.isnan(result.agreement.whole) and not result.agreement.reaches(wanted):
            groups = np.array_split(self._layers, min(_GROUPS, len(self._layers)))
            harm = [
                self._harm(g) for g in job.track("Finding sensitive layers", groups, len(groups))
            ]
            for number in np.argsort(harm)[::-1]:
                layers -= set(groups[number])
                if (result := self._try(layers)).agreement.reaches(wanted):
                    break
        job.log(f"{result.layers} of {result.convolutions} convolutions are now int8.")
        return result

    def judge(self, proto: onnx.ModelProto, pictures: Sequence[np.ndarray]) -> Agreement:
        expected = self._run(self._proto, pictures)
        return agreement(self._model, self._size, expected, self._run(proto, pictures))

    def _try(self, layers: Collection[str]) -> Quantized:
        proto = in_int8(self._proto, layers, self._ranges)
        found = agreement(self._model, self._size, self._expected, self._run(proto, self._trial))
        return Quantized(proto, found, len(layers), len(self._layers))

    def _harm(self, group: np.ndarray) -> float:
        """How much a group alone changes the first output, for the root of the work that it is."""
        actual = self._run(in_int8(self._proto, set(group), self._ranges), self._trial[:2])
        one, other = (
            np.concatenate([o[0].ravel() for o in s]) for s in (self._expected[:2], actual)
        )
        if one.shape != other.shape:
            return np.inf
        work = sum(
            np.prod(self._shapes.get(node.input[1], 1), dtype=float)
            * np.prod(self._shapes.get(node.output[0], ())[2:])
            for node in convolutions(self._proto.graph)
            if node.output[0] in group
        )
        return float(np.mean((one - other.astype(float)) ** 2) / work**0.5)

    def _run(self, proto: onnx.ModelProto, pictures: Sequence[np.ndarray]) -> Outputs:
        card, proto = self._model.card, copy.deepcopy(proto)
        channels = self._shapes.get(proto.graph.output[0].name, (0, 0))[1:2]
        head = "raw" if card.task == "detect" else "values"
        add_ends(proto, card, head, list(pictures[0].shape), sum(channels))
        return list(map(REFERENCE.load(proto.SerializeToString, "fp32", 1, Path()), pictures))
