"""ONNX's usual operators in PyTorch. Attributes come by keyword, so an unknown one is refused."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

Ints = Sequence[int]
_TYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.BOOL: torch.bool,
}


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"it does not run {what}")


def _together(tensors: Sequence[Tensor]) -> list[Tensor]:
    device = next((each.device for each in tensors if each.device.type != "cpu"), "cpu")
    return [each.to(device) if each.ndim else each for each in tensors]


def _each(operator: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda *tensors: reduce(operator, _together(tensors))


def _window(
    strides: Ints = (1, 1), pads: Ints = (0,) * 4, auto_pad: bytes = b"NOTSET", **more: Any
) -> dict[str, Any]:
    even = list(pads[:2]) == list(pads[2:]) and auto_pad in (b"NOTSET", b"VALID")
    _require(even, "uneven padding")
    names = {"dilations": "dilation", "group": "groups"}
    return {"stride": strides, "padding": pads[:2]} | {names.get(k, k): v for k, v in more.items()}


def _convolution(apply: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(
        x: Tensor, kernel: Tensor, bias: Any = None, kernel_shape: Ints = (), **more: Any
    ) -> Any:
        return apply(x.to(kernel.dtype), kernel, bias, **_window(**more))

    return run


def _max_pool(x: Tensor, kernel_shape: Ints, ceil_mode: int = 0, **more: Any) -> Tensor:
    return functional.max_pool2d(
        x, list(kernel_shape), ceil_mode=bool(ceil_mode), **_window(**more)
    )


def _average_pool(
    x: Tensor, kernel_shape: Ints, ceil_mode: int = 0, count_include_pad: int = 0, **more: Any
) -> Tensor:
    flags = {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
    return functional.avg_pool2d(x, list(kernel_shape), **flags, **_window(**more))


def _batch_norm(
    x: Tensor,
    *statistics: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
) -> Tensor:
    gain, shift, mean, variance = statistics
    return functional.batch_norm(x, mean, variance, gain, shift, eps=epsilon)


def _resize(
    x: Tensor,
    region: Any = None,
    scales: Any = None,
    sizes: Any = None,
    mode: bytes = b"nearest",
    coordinate_transformation_mode: bytes = b"half_pixel",
    nearest_mode: bytes = b"round_prefer_floor",
    **others: Any,
) -> Tensor:
    _require(not others.get("antialias") and "axes" not in others, "this kind of resizing")
    if sizes is None:
        factors = scales.tolist()[2:]
        size = [
            math.floor(side * factor) for side, factor in zip(x.shape[2:], factors, strict=True)
        ]
    else:
        size = sizes.tolist()[2:]
    placing = coordinate_transformation_mode
    if mode == b"nearest":
        whole = not any(new % old for new, old in zip(size, x.shape[2:], strict=True))
        floors = (placing, nearest_mode) == (b"asymmetric", b"floor")
        rounds = whole and placing == b"half_pixel" and nearest_mode.startswith(b"round")
        _require(floors or rounds, "this kind of resizing")
        return functional.interpolate(x, size)
    _require(mode == b"linear" and placing != b"asymmetric", "this kind of resizing")
    return functional.interpolate(
        x, size, mode="bilinear", align_corners=placing == b"align_corners"
    )


def _depth_to_space(x: Tensor, blocksize: int, mode: bytes = b"DCR") -> Tensor:
    if mode == b"DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(x, blocksize)


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Any = None, steps: Any = None) -> Tensor:
    index = [slice(None)] * x.ndim
    for n, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        step = None if steps is None else int(steps[n])
        index[n if axes is None else int(axes[n])] = slice(start, end, step)
    return x[tuple(index)]


def _split(x: Tensor, sizes: Any = None, axis: int = 0, num_outputs: int = 0) -> tuple[Tensor, ...]:
    return tuple(x.chunk(num_outputs, axis) if sizes is None else x.split(sizes.tolist(), axis))


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    x, indices = _together([x, indices])
    before: list[Any] = [slice(None)] * (axis % x.ndim)
    return x[(*before, indices.long())]


def _reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    sides = shape.tolist()
    return x.reshape(sides if allowzero else [side or x.shape[n] for n, side in enumerate(sides)])


def _pad(x: Tensor, pads: Tensor, value: Any = None, mode: bytes = b"constant") -> Tensor:
    widths = pads.reshape(2, -1).T.flip(0).flatten().tolist()
    if mode == b"edge" and x.ndim == 4 and not any(widths[4:]):
        return functional.pad(x, widths[:4], "replicate")
    _require(mode == b"constant", "mirrored padding")
    return functional.pad(x, widths, value=0 if value is None else value.item())


def _reduction(apply: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(x: Tensor, given: Any = None, axes: Ints = (), keepdims: int = 1) -> Tensor:
        return apply(x, list(axes) if given is None else given.tolist(), bool(keepdims))

    return run


def _along(values: Any, x: Tensor, axis: int) -> Any:
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.ndim else values.item()


def _quantize(x: Tensor, scale: Tensor, zero: Tensor, axis: int = 1) -> Tensor:
    """The whole numbers stay floats, since all that follows is turning them back."""
    limits = torch.iinfo(zero.dtype)
    return ((x / _along(scale, x, axis)).round() + _along(zero, x, axis)).clamp(
        limits.min, limits.max
    )


def _dequantize(x: Tensor, scale: Tensor, zero: Any = None, axis: int = 1) -> Tensor:
    x = x if x.is_floating_point() else x.float()
    return (x if zero is None else x - _along(zero, x, axis)) * _along(scale, x, axis)


def _gemm(
    a: Tensor, b: Tensor, c: Any = 0, alpha: float = 1, beta: float = 1, transB: int = 0
) -> Tensor:
    return alpha * a.to(b.dtype) @ (b.T if transB else b) + beta * c


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _clip(x: Tensor, *limits: Any) -> Tensor:
    return x.clamp(*(each if each is None else each.item() for each in limits))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": _convolution(functional.conv2d),
    "ConvTranspose": _convolution(functional.conv_transpose2d),
    "BatchNormalization": _batch_norm,
    "Gemm": _gemm,
    "MatMul": lambda a, b: a.to(torch.result_type(a, b)) @ b.to(torch.result_type(a, b)),
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMax": _reduction(torch.amax),
    "Resize": _resize,
    "DepthToSpace": _depth_to_space,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "Add": _each(torch.add),
    "Sub": _each(torch.sub),
    "Mul": _each(torch.mul),
    "Div": _each(_divide),
    "Mod": _each(torch.remainder),
    "Pow": _each(torch.pow),
    "Min": _each(torch.minimum),
    "Max": _each(torch.maximum),
    "Greater": _each(torch.gt),
    "Equal": _each(torch.eq),
    **{name: getattr(torch, name.lower()) for name in ("Relu", "Sigmoid", "Tanh", "Erf", "Exp")},
    **{name: getattr(torch, name.lower()) for name in ("Sqrt", "Sin", "Cos", "Neg", "Abs")},
    "Clip": _clip,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "HardSwish": functional.hardswish,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "ArgMax": lambda x, axis=0, keepdims=1: x.argmax(axis, bool(keepdims)),
    "CumSum": lambda x, axis: x.cumsum(int(axis), dtype=x.dtype),
    "NonZero": lambda x: x.nonzero().T,
    "Identity": lambda x: x,
    "Cast": lambda x, to: x.to(_TYPES[to]),
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.int64),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Transpose": lambda x, perm: x.permute(perm),
    "Squeeze": lambda x, axes: x.squeeze(axes.tolist()),
    "Unsqueeze": lambda x, axes: reduce(torch.unsqueeze, sorted(axes.tolist()), x),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Concat": lambda *tensors, axis: torch.cat(_together(tensors), axis),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "Pad": _pad,
}
