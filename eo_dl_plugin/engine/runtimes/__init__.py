"""The libraries that run a graph, behind one interface."""

from .onnxruntime import OnnxRuntime, OnnxRuntimeCuda
from .openvino import OpenVino
from .runtime import Runtime
from .torch import Torch

#: What every other runtime must agree with.
REFERENCE = OnnxRuntime()
#: Fastest first.
RUNTIMES: list[Runtime] = [Torch("cuda"), OnnxRuntimeCuda(), Torch("mps"), OpenVino(), REFERENCE]
