"""What can be seen of a graph: its shapes, its operators and, if need be, one run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from .normalise import ImageInput, UnusableError
from .onnx_file import Tensor, all_nodes


@dataclass
class Evidence:
    """``proto`` already has its normalised input, and ``size`` is the input that shapes are for.

    Attributes:
        names: The outputs' names in the file.
    """

    proto: onnx.ModelProto
    image: ImageInput
    names: list[str]
    channels: int
    size: tuple[int, int]

    @cached_property
    def declared(self) -> list[Tensor]:
        """The outputs as the file declares them."""
        tensors = map(Tensor.of, self.proto.graph.output)
        return [Tensor(n, t.dtype, t.shape) for n, t in zip(self.names, tensors, strict=True)]

    @cached_property
    def outputs(self) -> list[Tensor]:
        """The outputs with their dynamic dimensions filled in, but for the first."""
        if all(each.shape and all(each.shape[1:]) for each in self.declared):
            return self.declared
        return [
            Tensor(name, array.dtype, array.shape)
            for name, array in zip(self.names, self.probed, strict=True)
        ]

    @cached_property
    def operators(self) -> set[str]:
        return {node.op_type for node in all_nodes(self.proto.graph)}

    @cached_property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {tensor.name: tuple(tensor.dims) for tensor in self.proto.graph.initializer}

    @cached_property
    def probed(self) -> list[np.ndarray]:
        """The outputs for one picture of random patches."""
        unit = 1 if self.image.tensor.is_integer else 255
        return run_once(self.proto, patch_picture(self.channels, self.size)[None] / unit)


def patch_picture(channels: int, size: tuple[int, int]) -> np.ndarray:
    """Random 8 px patches of values from 0 to 255, the same each time."""
    patches = np.random.default_rng(0).uniform(0, 255, (channels, *(n // 8 + 1 for n in size)))
    return patches.astype(np.float32).repeat(8, 1).repeat(8, 2)[:, : size[0], : size[1]]


def run_once(proto: onnx.ModelProto, batch: np.ndarray) -> list[np.ndarray]:
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    faults = (state.Fail, state.InvalidArgument, state.InvalidGraph, state.InvalidProtobuf)
    try:
        session = onnxruntime.InferenceSession(
            proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        outputs = session.run(None, {proto.graph.input[0].name: batch})
    except (*faults, state.NotImplemented, state.RuntimeException) as error:
        reason = " ".join(str(error).split())[-200:].rstrip(".")
        size = " x ".join(map(str, batch.shape[2:]))
        raise UnusableError(f"it does not run on a window of {size} px ({reason})") from None
    if not all(isinstance(each, np.ndarray) for each in outputs):
        raise UnusableError("its outputs are not all tensors")
    return list(outputs)
