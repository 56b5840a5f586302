"""Small tools for changing an ONNX graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Editor:
    """Makes nodes and constants under names that the graph does not use."""

    def __init__(self, model: onnx.ModelProto, prefix: str) -> None:
        self.graph = model.graph
        self.opset = next(
            item.version for item in model.opset_import if item.domain in ("", "ai.onnx")
        )
        self.nodes: list[onnx.NodeProto] = []
        self._names = (f"eo_dl_{prefix}_{number}" for number in count(1))
        # A graph that was saved after an edit may be edited again.
        self._taken = {
            *names_used(self.graph.node),
            *(each.name for each in self.graph.initializer),
        }

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        tensor = numpy_helper.from_array(np.asarray(values, dtype), self._name())
        self.graph.initializer.append(tensor)
        return tensor.name

    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or self._name()
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def channel_max(self, values: str) -> str:
        if self.opset >= 18:
            return self.add("ReduceMax", values, self.constant([1], np.int64))
        return self.add("ReduceMax", values, axes=[1])

    def commit(self) -> None:
        """Make ``nodes`` the graph's nodes, without those that no output needs."""
        needed = {output.name for output in self.graph.output}
        kept = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(names_used([node]))
                kept.append(node.SerializeToString())
        del self.graph.node[:]
        self.graph.node.extend(map(onnx.NodeProto.FromString, reversed(kept)))
        for index in reversed(range(len(self.graph.initializer))):
            if self.graph.initializer[index].name not in needed:
                del self.graph.initializer[index]

    def _name(self) -> str:
        return next(name for name in self._names if name not in self._taken)


def names_used(nodes: Iterable[onnx.NodeProto]) -> Iterable[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_used(attribute.g.node)
            yield from (output.name for output in attribute.g.output)


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def declare(value: onnx.ValueInfoProto, dtype: int, shape: Sequence[int | str] | None) -> None:
    value.CopyFrom(helper.make_tensor_value_info(value.name, dtype, shape))


def infer_shapes(model: onnx.ModelProto, size: tuple[int, int]) -> dict[str, tuple[int, ...]]:
    """The known shapes for one window of this size. Empty if the graph cannot take the size."""
    graph = model.graph
    channels = graph.input[0].type.tensor_type.shape.dim[1].dim_value
    inputs = [helper.make_tensor_value_info(graph.input[0].name, 1, (1, channels, *size))]
    small = []
    for tensor in graph.initializer:  # Without its weights, the graph is quick to copy.
        if np.prod(tensor.dims) > 64:
            inputs.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        else:
            small.append(tensor)
    skeleton = helper.make_model(
        helper.make_graph(graph.node, "shapes", inputs, [], small), opset_imports=model.opset_import
    )
    try:
        inferred = onnx.shape_inference.infer_shapes(skeleton, strict_mode=True, data_prop=True)
    except onnx.shape_inference.InferenceError:
        return {}
    shapes = {
        value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
        for value in (*inputs, *inferred.graph.value_info)
    }
    return {name: shape for name, shape in shapes.items() if shape and all(shape)}
