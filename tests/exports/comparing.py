"""Runs our tools on a picture, and compares the result with a library's own prediction."""

import numpy as np
import pyogrio
import rasterio
import shapely
from imagery_fixtures import ORIGIN, write_raster
from skimage import data, transform

from eo_dl_plugin.tools import Classify, Detect, Predict, Segment

IMAGENET = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def picture(height, width=None):
    """A photograph as (height, width, 3) bytes."""
    size = (height, width or height)
    return transform.resize(data.astronaut(), size, preserve_range=True).astype(np.uint8)


def batch(image, mean=0.0, std=1.0):
    import torch

    return torch.from_numpy((image / np.float32(255) - mean) / std).permute(2, 0, 1)[None].float()


def liven(network, *inputs):
    """Fit a random network's batch norms to a picture, or its output would not depend on it."""
    import torch

    network.eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1
            layer.register_forward_pre_hook(_learn_once())
    with torch.no_grad():
        network(*inputs)
    for layer in network.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer._forward_pre_hooks.clear()
    return network


def _learn_once():
    def learn(layer, inputs):
        axes = [axis for axis in range(inputs[0].ndim) if axis != 1]
        if inputs[0][:, 0].numel() > 1:
            layer.running_mean.copy_(inputs[0].mean(axes))
            layer.running_var.copy_(inputs[0].var(axes) + 0.01)

    return learn


def export(network, example, path, inputs=("image",), outputs=None, **options):
    import torch

    options = {"input_names": list(inputs), "output_names": outputs, "opset_version": 17} | options
    torch.onnx.export(network, example, str(path), dynamo=False, **options)
    return path


def _run(tool, model, image, ending, **options):
    source = write_raster(model.parent / "picture.tif", image.transpose(2, 0, 1))
    output = model.parent / f"result.{ending}"
    tool(input=source, model=model, output=output, precision="fp32", **options).run()
    return output


def _read(path):
    meta, _, geometry, columns = pyogrio.raw.read(path)
    in_pixels = shapely.transform(
        shapely.from_wkb(geometry), lambda points: (points - (ORIGIN.c, ORIGIN.f)) * (1, -1)
    )
    return in_pixels, dict(zip(meta["fields"], columns, strict=True))


def assert_same_map(model, image, expected, share=0.999):
    assert np.bincount(np.ravel(expected)).max() < 0.98 * expected.size, "a trivial map"
    with rasterio.open(_run(Segment, model, image, "tif")) as dataset:
        assert (dataset.read(1) == expected).mean() >= share


def assert_same_values(model, image, expected, tolerance):
    with rasterio.open(_run(Predict, model, image, "tif")) as dataset:
        np.testing.assert_allclose(dataset.read(), expected, atol=tolerance)


def assert_same_label(model, image, probabilities):
    _, fields = _read(_run(Classify, model, image, "gpkg"))
    assert list(fields["class_id"]) == [np.argmax(probabilities)]
    best = np.sort(probabilities)[::-1]
    np.testing.assert_allclose([fields["score"][0], fields["score_2"][0]], best[:2], atol=5e-4)
    return fields


def upright(corners, image):
    height, width = image.shape[:2]
    return shapely.box(*np.clip(np.asarray(corners, float), 0, [width, height] * 2).T)


def rotated(boxes):
    """Polygons from centre, size and clockwise angle."""
    from shapely import affinity

    return np.array(
        [
            affinity.rotate(
                shapely.box(x - w / 2, y - h / 2, x + w / 2, y + h / 2), a, use_radians=True
            )
            for x, y, w, h, a in np.asarray(boxes, float)
        ]
    )


def outlines(masks):
    from rasterio import features

    masks = np.asarray(masks).astype(np.uint8)
    traced = ([shapely.geometry.shape(s) for s, _ in features.shapes(mask, mask)] for mask in masks)
    return np.array([shapely.union_all(parts) for parts in traced])


def assert_same_objects(model, image, shapes, scores, labels, overlap=0.98):
    """Nothing is suppressed, and the confidence is set in a gap between the best scores."""
    scores, labels = np.asarray(scores, float), np.asarray(labels)
    best = np.sort(scores)[::-1][3:25]
    gap = np.argmax(-np.diff(best))
    confidence = float(best[gap : gap + 2].mean())
    ours, fields = _read(_run(Detect, model, image, "gpkg", confidence=confidence, max_overlap=1))
    centres = shapely.get_coordinates(shapely.centroid(shapes[shapely.area(shapes) > 0]))
    seen = shapely.area(shapes) > 0
    seen[seen] = ((centres >= 0) & (centres < image.shape[1::-1])).all(axis=1)
    kept = np.flatnonzero((scores >= confidence) & seen)
    assert len(ours) == len(kept) >= 3
    for index in kept:
        shared = shapely.area(shapely.intersection(ours, shapes[index]))
        iou = shared / shapely.area(shapely.union(ours, shapes[index]))
        alike = (fields["class_id"] == labels[index]) & (
            abs(fields["score"] - scores[index]) < 2e-3
        )
        assert iou[alike].max(initial=0) >= overlap
    return fields
