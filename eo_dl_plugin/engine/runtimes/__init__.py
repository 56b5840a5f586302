"""The libraries that run a graph, behind one interface."""

from .onnxruntime import OnnxRuntime, OnnxRuntimeCuda
from .openvino import OpenVino
from .runtime import Runtime

#: What every other runtime must agree with.
REFERENCE = OnnxRuntime()
#: Fastest first.
RUNTIMES: list[Runtime] = [OnnxRuntimeCuda(), OpenVino(), REFERENCE]
