"""Reading an ONNX file, and the few questions that recognition asks of its graph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ...tools import InputError

_LARGEST = 2**31 - 2**20  # what one protocol buffer holds
_PYTORCH_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")

# Operators that move, pool or retype values without changing what they mean.
_PASSIVE = {
    *("Identity", "Cast", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Slice"),
    *("Resize", "Upsample", "DepthToSpace", "Dropout", "QuantizeLinear", "DequantizeLinear"),
    *("GlobalAveragePool", "AveragePool", "GlobalMaxPool", "MaxPool"),
}


@dataclass(frozen=True)
class Tensor:
    """An input or output. A dimension of 0 is dynamic, and an empty shape is unknown."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]

    @staticmethod
    def of(value: onnx.ValueInfoProto) -> Tensor:
        kind = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type or onnx.TensorProto.STRING)
        return Tensor(value.name, dtype, tuple(max(dim.dim_value, 0) for dim in kind.shape.dim))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iub"

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} [{', '.join(str(n or '?') for n in self.shape)}]"


def is_pytorch(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in _PYTORCH_SUFFIXES


def load_onnx(path: Path) -> tuple[onnx.ModelProto, list[Path]]:
    """The model with all its weights, and the files that it was read from."""
    if is_pytorch(path) and path.exists():
        raise InputError(
            f"{path} is not an ONNX file. Convert a PyTorch model with importmodel first."
        )
    try:
        _check_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None
    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError:
        proto = onnx.ModelProto()
    # The operator sets follow the graph in the file, so one cut off just there lacks them.
    if not (proto.graph.output and proto.graph.input and proto.opset_import):
        raise InputError(f"{path} {_what_instead(content[:200].lstrip())}")
    return proto, [path, *_load_external_weights(proto, path)]


def _check_size(path: Path, size: int) -> None:
    if size > _LARGEST:
        raise InputError(f"{path} is over 2 GB, which is the limit for a model.")


def _load_external_weights(proto: onnx.ModelProto, path: Path) -> list[Path]:
    outside = [each for each in proto.graph.initializer if each.external_data]
    names = {e.value for each in outside for e in each.external_data if e.key == "location"}
    types = map(onnx.helper.tensor_dtype_to_np_dtype, (each.data_type for each in outside))
    _check_size(
        path, sum(math.prod(t.dims) * d.itemsize for t, d in zip(outside, types, strict=True))
    )
    try:
        # ONNX itself refuses weights that lie outside the model's folder.
        onnx.load_external_data_for_model(proto, str(path.resolve().parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(
            f"{path} keeps its weights in another file, which must be whole and in the same "
            f"folder. {error}"
        ) from None
    return [path.resolve().parent / name for name in sorted(names)]


def _what_instead(start: bytes) -> str:
    if start.startswith((b"<", b"\xef\xbb\xbf<")):
        return "is a web page, not a model. Download the file itself, not the page that shows it."
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not a model. Fetch the file itself with git lfs pull."
    if start.startswith(b"PK"):
        return "is a zip archive or a PyTorch file. Unpack it, or convert it with importmodel."
    return "is cut off, or is not an ONNX model. Download or export it again."


def fed_inputs(graph: onnx.GraphProto) -> list[Tensor]:
    """The inputs that a caller must give. Old exporters list the weights among them too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [Tensor.of(value) for value in graph.input if value.name not in weights]


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def upstream(graph: onnx.GraphProto, name: str) -> Iterator[onnx.NodeProto]:
    """The nodes that lead to a tensor, last first, following each one's first computed input."""
    makers = {out: node for node in graph.node if node.op_type != "Constant" for out in node.output}
    while node := makers.pop(name, None):
        yield node
        name = next((each for each in node.input if each in makers), "")


def final_operator(graph: onnx.GraphProto, name: str) -> str:
    operators = (node.op_type for node in upstream(graph, name))
    return next((operator for operator in operators if operator not in _PASSIVE), "")


def last_layer_width(graph: onnx.GraphProto, name: str) -> int | None:
    """How many channels the last convolution before a tensor has."""
    widths = {tensor.name: tensor.dims[0] for tensor in graph.initializer if tensor.dims}
    layers = (node for node in upstream(graph, name) if node.op_type in ("Conv", "ConvTranspose"))
    layer = next(layers, None)
    return widths.get(layer.input[1]) if layer and layer.op_type == "Conv" else None


def constant(graph: onnx.GraphProto, name: str) -> np.ndarray | None:
    tensors = [tensor for tensor in graph.initializer if tensor.name == name] + [
        node.attribute[0].t
        for node in graph.node
        if node.op_type == "Constant" and node.output[0] == name and node.attribute[0].HasField("t")
    ]
    return onnx.numpy_helper.to_array(tensors[0]) if tensors else None


def first_arithmetic(graph: onnx.GraphProto, name: str) -> tuple[str, np.ndarray] | None:
    """The operator and constant with which a graph starts to scale an input, if it does."""
    for node in graph.node:
        if name not in node.input or node.op_type == "Shape":
            continue
        if node.op_type in ("Mul", "Div", "Sub"):
            operand = constant(graph, node.input[node.input[0] == name])
            return None if operand is None else (node.op_type, operand)
        if node.op_type not in _PASSIVE:
            break
        name = node.output[0]
    return None
