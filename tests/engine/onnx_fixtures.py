"""Tiny ONNX files with the inputs and outputs of other people's exports."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

SIZE = (64, 96)  # not square, so that a swap of x and y shows
ANCHORS = 21 * 2 * 3
IMAGE = (1, 3, *SIZE)


def value(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), output.split(), **attributes)


def save(path, nodes, inputs, outputs, weights=None, metadata=None, opset=17):
    tensors = [numpy_helper.from_array(np.asarray(w), name) for name, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "tiny", inputs, outputs, tensors)
    domains = [helper.make_opsetid(domain, 1) for domain in {n.domain for n in nodes} - {""}]
    imports = [helper.make_opsetid("", opset), *domains]
    model = helper.make_model(graph, opset_imports=imports, ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def giving(path, outputs, metadata=None, nodes=(), weights=None, image=IMAGE, name="images"):
    """A model whose outputs are these arrays, whatever the image."""
    arrays = {key: _as_exported(array) for key, array in outputs.items()}
    copies = [node("Identity", f"{key}_", key) for key in arrays]
    declared = [value(key, array.shape, array.dtype) for key, array in arrays.items()]
    constants = {f"{key}_": array for key, array in arrays.items()} | (weights or {})
    return save(path, [*nodes, *copies], [value(name, image)], declared, constants, metadata)


def _as_exported(array):
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def convolution(path, channels, *after, metadata=None, image=IMAGE, output=None, **attributes):
    """One 1 x 1 convolution, which copies bands to channels in turn, then the operators given."""
    weights = np.eye(image[1], dtype=np.float32)[np.arange(channels) % image[1], :, None, None]
    nodes = [node("Conv", "x w", "t0", **attributes)]
    for index, operator in enumerate(after):
        options = {"axis": 1} if operator in ("Softmax", "ArgMax") else {}
        nodes.append(node(operator, f"t{index}", f"t{index + 1}", **options))
    dtype = np.int64 if "ArgMax" in after else np.float32
    shape = output or (image[0], 1 if "ArgMax" in after else channels, *image[2:])
    declared = [value(f"t{len(after)}", shape, dtype)]
    return save(path, nodes, [value("x", image)], declared, {"w": weights}, metadata)


def deepness(**values):
    return {key: json.dumps(each) for key, each in values.items()}


def ultralytics(task, names=("car", "ship"), **values):
    values = {"task": task, "names": dict(enumerate(names)), "stride": 32} | values
    return {key: str(each) for key, each in values.items()}


def write_json(path, document):
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def run(model, image=None):
    """The outputs of the normalised graph, which must also be valid ONNX."""
    graph = model.graph()
    onnx.checker.check_model(graph)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    (only,) = session.get_inputs()
    shape = (1, len(model.card.bands), *model.card.window)
    return session.run(None, {only.name: np.zeros(shape, np.float32) if image is None else image})


def names(model):
    return [each.name for each in model.card.classes]
