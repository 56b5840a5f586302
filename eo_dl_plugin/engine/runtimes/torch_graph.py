"""Runs an ONNX graph with PyTorch, one operator after another."""

from __future__ import annotations

import queue
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from .runtime import RuntimeFailure
from .torch_operators import OPERATORS


class TorchGraph:
    """Constant integers stay on the CPU, since they are sizes, which Python has to read."""

    def __init__(self, content: bytes, device: str, precision: str, streams: int) -> None:
        model = onnx.ModelProto.FromString(content)
        graph, self._device = model.graph, device
        opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        unknown = {node.op_type for node in graph.node} - {"Constant", *OPERATORS}
        if unknown or opset < 13:
            raise RuntimeFailure(f"it does not run {', '.join(sorted(unknown)) or 'old opsets'}")
        self._input, self._outputs = graph.input[0].name, [each.name for each in graph.output]
        with _failures():
            known = {each.name: _tensor(each) for each in graph.initializer}
            nodes = [node for node in graph.node if not _fold(node, known)]
            needed = {name for node in nodes for name in node.input} | {*self._outputs}
            kernels = {name for n in nodes if n.op_type.startswith("Conv") for name in n.input[1:]}
            half = kernels if precision == "fp16" else set()
            self._constants = {
                name: self._place(values, name in half) if values.is_floating_point() else values
                for name, values in known.items()
                if name in needed
            }
            self._streams: queue.SimpleQueue = queue.SimpleQueue()
            for _ in range(streams):
                self._streams.put(torch.cuda.Stream() if device == "cuda" else None)
            if device == "cuda":
                torch.backends.cudnn.benchmark = True  # A job's windows all have one size.
                torch.cuda.synchronize()
        last_use = {name: number for number, node in enumerate(nodes) for name in node.input}
        self._steps = [
            (
                _operator(node),
                list(node.input),
                list(node.output),
                {name for name in node.input if last_use[name] == number} - {*self._outputs},
            )
            for number, node in enumerate(nodes)
        ]

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        stream = self._streams.get()
        try:
            with _failures(), torch.inference_mode():
                if stream is None:
                    return [each.cpu().numpy() for each in self._run(torch.from_numpy(batch))]
                # Pinned, and on a stream of its own, one window's copies overlap another's work.
                with torch.cuda.stream(stream):
                    outputs = self._run(torch.from_numpy(batch).pin_memory())
                    outputs = [each.to("cpu", non_blocking=True) for each in outputs]
                stream.synchronize()
                return [each.numpy() for each in outputs]
        finally:
            self._streams.put(stream)

    def _run(self, batch: Tensor) -> list[Tensor]:
        values = self._constants | {self._input: self._place(batch, False)}
        for operator, inputs, outputs, spent in self._steps:
            results = operator(*map(values.get, inputs))
            values.update(zip(outputs, _several(results), strict=True))
            for name in spent:
                values.pop(name, None)
        found = (values[name].contiguous() for name in self._outputs)
        return [each.float() if each.is_floating_point() else each for each in found]

    def _place(self, values: Tensor, half: bool) -> Tensor:
        if not values.ndim:  # PyTorch takes a single number from the CPU.
            return values
        values = values.to(self._device, torch.float16 if half else None, non_blocking=True)
        return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values


def _fold(node: onnx.NodeProto, known: dict[str, Tensor]) -> bool:
    """Work out a node now, if it needs nothing from the image."""
    if node.op_type == "Constant":
        value = helper.get_attribute_value(node.attribute[0])
        known[node.output[0]] = (
            _tensor(value) if node.attribute[0].t.data_type else torch.tensor(value)
        )
    elif all(name in known for name in filter(None, node.input)):
        results = _operator(node)(*map(known.get, node.input))
        known.update(zip(node.output, _several(results), strict=True))
    return node.output[0] in known


def _operator(node: onnx.NodeProto) -> partial:
    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Split":
        settings["num_outputs"] = len(node.output)
    return partial(OPERATORS[node.op_type], **settings)


def _tensor(proto: onnx.TensorProto) -> Tensor:
    return torch.from_numpy(numpy_helper.to_array(proto).copy())


def _several(results: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


@contextmanager
def _failures() -> Iterator[None]:
    """A ``TypeError`` is an attribute that an operator here does not take."""
    try:
        yield
    except (RuntimeError, TypeError, ValueError, LookupError, AssertionError) as error:
        raise RuntimeFailure(str(error)) from error
