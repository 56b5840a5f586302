"""Tiny ONNX models whose right answers are known exactly."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

COLORS = ["red", "green", "blue"]


class Graph:
    def __init__(self):
        self.nodes, self.constants = [], []

    def const(self, values, dtype=np.float32, name=None):
        name = name or f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def ints(self, *values):
        return self.const(values, np.int64)

    def op(self, kind, *inputs, **attributes):
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def save(self, path, input_shape, output_shape, card=None, metadata=None, more=()):
        self.nodes.append(helper.make_node("Identity", [self.nodes[-1].output[0]], ["y"]))
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
                for name, shape in (("y", output_shape), *more)
            ],
            self.constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        card = {"eo_dl_card": json.dumps({"version": 1, **card})} if card else {}
        helper.set_model_props(model, card | (metadata or {}))
        onnx.save(model, path)
        return str(path)


def brightest_band(path, size=64, fixed=False, blur=1, crop=0, coarse=1, **card):
    """A segmenter whose class is the brightest band, after a ``blur`` x ``blur`` mean."""
    card = {"task": "segment", "classes": COLORS, "activation": "softmax", **card}
    bands, g = len(card.get("bands", COLORS)), Graph()
    x = g.op("Mul", "x", g.const(20))
    if blur > 1:
        x = g.op("AveragePool", x, kernel_shape=[blur] * 2, pads=[blur // 2] * 4)
    if fixed:  # As with attention or global pooling, the size is now part of the graph.
        flat = g.op("Reshape", x, g.ints(1, bands, size * size))
        x = g.op("Reshape", flat, g.ints(1, bands, size, size))
    if crop:
        x = g.op("Slice", x, g.ints(crop, crop), g.ints(size - crop, size - crop), g.ints(2, 3))
    if coarse > 1:
        g.op("AveragePool", x, kernel_shape=[coarse] * 2, strides=[coarse] * 2)
    side = (size - 2 * crop) // coarse
    return g.save(path, [1, bands, size, size], [1, bands, side, side], card)


def identity(path, bands=COLORS, size=64, upscale=1, **card):
    """Gives back the values that the network was shown."""
    task = "superresolve" if upscale > 1 else "regress"
    card = {"task": task, "bands": bands, "classes": bands, "mean": 0, "std": 1, **card}
    g = Graph()
    g.op("Resize", "x", "", g.const([1, 1, upscale, upscale]), mode="nearest")
    shape = [1, len(bands), size, size]
    return g.save(
        path, shape, [*shape[:2], size * upscale, size * upscale], {"output_scale": 1} | card
    )


def mean_color(path, size=32, batch="batch", **card):
    """A classifier whose class is the band with the highest mean."""
    g = Graph()
    means = g.op("Flatten", g.op("GlobalAveragePool", "x"))
    g.op("Mul", g.op("Sub", means, g.const(0.5)), g.const(10))
    card = {"task": "classify", "classes": COLORS, "activation": "softmax", **card}
    return g.save(path, [batch, 3, size, size], [batch, 3], card)


def blob_detector(path, size=128, rotated=False, cap=None, masks=False, **card):
    """Boxes the pixels of each red value from 128 up where green is 0, in Ultralytics' layout.

    An even value is a ``car`` and an odd one a ``boat``. The fewer pixels of an object a window
    shows, the higher its score, so that a fragment always outscores the whole.
    """
    g, count = Graph(), 32 if masks else 128
    red, green = (g.op("Slice", "x", g.ints(i), g.ints(i + 1), g.ints(1)) for i in (0, 1))
    value = g.op("Mul", g.op("Sub", red, green), g.const(255))
    values = g.const(np.arange(128, 128 + count).reshape(1, count, 1, 1))
    near = g.op("Less", g.op("Abs", g.op("Sub", value, values)), g.const(0.4))
    mask = g.op("Reshape", g.op("Cast", near, to=1), g.ints(1, count, size * size))

    def total(tensor):
        return g.op("ReduceSum", tensor, g.ints(2))

    area = total(mask)
    ys, xs = (g.const(each.reshape(1, 1, -1) + 0.5) for each in np.mgrid[:size, :size])
    angle = g.op("Mul", area, g.const(0))
    if rotated:  # Blue holds the angle, in degrees clockwise on screen.
        blue = g.op(
            "Reshape", g.op("Slice", "x", g.ints(2), g.ints(3), g.ints(1)), g.ints(1, 1, -1)
        )
        turn = g.op("ReduceMax", g.op("Mul", mask, blue), axes=[2])
        angle = g.op("Mul", turn, g.const(np.radians(255)))
    cos, sin = g.op("Cos", angle), g.op("Sin", angle)
    away = g.op("Mul", g.op("Sub", g.const(1), mask), g.const(1e4))

    def extent(positions):
        low = g.op("ReduceMin", g.op("Add", positions, away), axes=[2])
        high = g.op("ReduceMax", g.op("Sub", positions, away), axes=[2])
        middle = g.op("Mul", g.op("Add", low, high), g.const(0.5))
        return middle, g.op("Add", g.op("Sub", high, low), g.const(0 if rotated else 1))

    def rotate(x, y, sine):
        return (
            g.op("Add", g.op("Mul", x, cos), g.op("Mul", y, sine)),
            g.op("Sub", g.op("Mul", y, cos), g.op("Mul", x, sine)),
        )

    (u, width), (v, height) = map(extent, rotate(xs, ys, sin))
    x, y = rotate(u, v, g.op("Neg", sin))
    sure = g.op("Sub", g.const(0.95), g.op("Div", area, g.const(3 * size * size)))
    score = g.op("Mul", g.op("Min", area, g.const(1)), sure)
    odd = np.arange(count).reshape(1, count, 1) % 2
    card = {"task": "detect", "classes": ["car", "boat"], **card}
    if cap:
        halves = [g.op("Mul", side, g.const(0.5)) for side in (width, height)]
        corners = [
            g.op(k, c, h) for k in ("Sub", "Add") for c, h in zip((x, y), halves, strict=True)
        ]
        rows = g.op("Concat", *corners, score, g.const(odd), axis=2)
        flat = g.op("Reshape", score, g.ints(-1))
        g.nodes.append(helper.make_node("TopK", [flat, g.ints(cap)], ["top", "best"]))
        g.op("Gather", rows, "best", axis=1)
        return g.save(path, [1, 3, size, size], [1, cap, 6], {"layout": "yolo_end2end"} | card)
    scores = [g.op("Mul", score, g.const(share)) for share in (1 - odd, odd)]
    if masks:  # Each value has a prototype of its own.
        inside = g.op("AveragePool", g.op("Cast", near, to=1), kernel_shape=[4, 4], strides=[4, 4])
        prototypes = g.op("Sub", inside, g.const(0.5)), [1, count, size // 4, size // 4]
        rows = g.op("Concat", x, y, width, height, *scores, g.const(np.eye(count)[None]), axis=2)
        g.op("Pad", g.op("Transpose", rows, perm=[0, 2, 1]), g.ints(0, 0, 0, 0, 0, 336 - count))
        card = {"layout": "yolo_masks"} | card
        return g.save(path, [1, 3, size, size], [1, 6 + count, 336], card, more=[prototypes])
    rows = g.op("Concat", x, y, width, height, *scores, *[angle] * rotated, axis=2)
    g.op("Transpose", rows, perm=[0, 2, 1])
    layout = "yolo_obb" if rotated else "yolo"
    return g.save(path, [1, 3, size, size], [1, 6 + rotated, count], {"layout": layout} | card)
