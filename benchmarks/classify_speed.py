"""Times ``classify`` on 10,000 footprints, whole process, beside the bare network.

The network has ResNet-18's layers and random weights, which do not change its speed.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import mosaics
import numpy as np
import onnx
import pyogrio
import rasterio
import shapely
from measure import eo_dl, measure
from network_rate import precision, windows_a_second
from onnx import helper, numpy_helper

FOOTPRINTS = 10_000


def resnet18(path: Path, side: int) -> Path:
    random, nodes, weights = np.random.default_rng(0), [], []

    def add(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x: str, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> str:
        kernel = random.normal(0, (inputs * size**2) ** -0.5, (outputs, inputs, size, size))
        weights.append(numpy_helper.from_array(kernel.astype(np.float32), f"w{len(weights)}"))
        return add("Conv", x, weights[-1].name, strides=[stride] * 2, pads=[size // 2] * 4)

    x = add("Relu", conv("image", 3, 64, 7, 2))
    x, width = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for wider in (64, 64, 128, 128, 256, 256, 512, 512):
        y = conv(add("Relu", conv(x, width, wider, stride=wider // width)), wider, wider)
        x = x if wider == width else conv(x, width, wider, 1, 2)
        x, width = add("Relu", add("Add", x, y)), wider
    x = add("Flatten", conv(add("GlobalAveragePool", x), 512, 10, 1))
    image = helper.make_tensor_value_info("image", 1, ["batch", 3, side, side])
    scores = helper.make_tensor_value_info(x, 1, ["batch", 10])
    graph = helper.make_graph(nodes, "resnet18", [image], [scores], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    card = {"task": "classify", "activation": "softmax"}
    helper.set_model_props(model, {"eo_dl_card": json.dumps(card)})
    onnx.save(model, path)
    return path


def footprints(shared: Path, image: Path, path: Path) -> Path:
    """The shapes of real buildings, scattered over the image in no order."""
    real = shapely.from_wkb(
        pyogrio.raw.read(shared / "data/orthophotos/banepa_drone_buildings.geojson")[2]
    )
    random = np.random.default_rng(0)
    with rasterio.open(image) as raster:
        places = random.uniform(raster.bounds[:2], raster.bounds[2:], (FOOTPRINTS, 2))
    metres_in_a_degree = (98_600, 110_800)
    shapes = [
        shapely.transform(shape, lambda xy, place=place: (xy - xy[0]) * metres_in_a_degree + place)
        for shape, place in zip(random.choice(real, FOOTPRINTS), places, strict=True)
    ]
    pyogrio.raw.write(
        str(path), shapely.to_wkb(shapes), [], [], geometry_type="Unknown", crs=raster.crs.to_wkt()
    )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("--sides", type=int, nargs="+", default=[64, 128])
    options = parser.parse_args()
    print(f"| Input | classify | Network alone, {precision()} | Share |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        image = mosaics.town(options.shared, folder / "town.tif", 6144, 6144)
        features = footprints(options.shared, image, folder / "footprints.gpkg")
        for side in options.sides:
            model = resnet18(folder / f"resnet18_{side}.onnx", side)
            settings = ["--model", model, "--features", features, "--output", folder / "out.gpkg"]
            rate = FOOTPRINTS / measure(eo_dl("classify", image, *settings)).seconds
            alone = max(windows_a_second(model, batch, 2) for batch in (1, 16))
            print(
                f"| {side} px | {rate:.0f} a second | {alone:.0f} a second | {rate / alone:.0%} |"
            )


if __name__ == "__main__":
    main()
