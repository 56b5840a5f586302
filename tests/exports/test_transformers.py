import pytest
from comparing import (
    assert_same_label,
    assert_same_map,
    assert_same_objects,
    export,
    liven,
    picture,
    upright,
)

from eo_dl_plugin.engine.models.model import open_model

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
IMAGE = picture(128, 160)
SIZE = {"height": 128, "width": 160}
LABELS = {"id2label": {0: "car", 1: "ship", 2: "plane"}}


class Outputs(torch.nn.Module):
    def __init__(self, network, keys):
        super().__init__()
        self.network, self.keys = network, keys

    def forward(self, pixel_values, pixel_mask=None):
        mask = {} if pixel_mask is None else {"pixel_mask": pixel_mask}
        result = self.network(pixel_values, **mask)
        return tuple(result[key] for key in self.keys)


def exported(folder, network, processor, keys, image=IMAGE, **options):
    """The files that Optimum writes, and the library's own output."""
    inputs = dict(processor(images=image, return_tensors="pt"))
    liven(network, inputs["pixel_values"])
    network.config.save_pretrained(folder)
    processor.save_pretrained(folder)
    wrapped = Outputs(network, keys).eval()
    inputs = {key: inputs[key] for key in ("pixel_values", "pixel_mask") if key in inputs}
    path = export(wrapped, tuple(inputs.values()), folder / "model.onnx", inputs, keys, **options)
    with torch.no_grad():
        return path, network(**inputs)


def check_detector(path, processor, result, layout, image=IMAGE):
    (found,) = processor.post_process_object_detection(result, 0, [image.shape[:2]])
    assert open_model(path).card.layout == layout
    shapes = upright(found["boxes"], image)
    return assert_same_objects(path, image, shapes, found["scores"], found["labels"])


def test_detr_with_its_published_weights(tmp_path):
    image, name = picture(320, 352), "facebook/detr-resnet-50"
    network = hf.DetrForObjectDetection.from_pretrained(name)
    processor = hf.AutoImageProcessor.from_pretrained(name, size={"height": 320, "width": 352})
    path, result = exported(tmp_path, network, processor, ["logits", "pred_boxes"], image)
    assert "person" in check_detector(path, processor, result, "detr", image)["class"]


def test_rt_detr(tmp_path):
    backbone = hf.RTDetrResNetConfig(
        depths=[1] * 4, layer_type="basic", hidden_sizes=[64] * 4, out_indices=[2, 3, 4]
    )
    config = hf.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[64] * 3,
        decoder_layers=1,
        num_queries=60,
        **LABELS,
    )
    processor = hf.RTDetrImageProcessor(size=SIZE)
    network = hf.RTDetrForObjectDetection(config)
    path, result = exported(tmp_path, network, processor, ["logits", "pred_boxes"])
    check_detector(path, processor, result, "detr_sigmoid")


def test_segformer_whose_output_is_coarse(tmp_path):
    network = hf.SegformerForSemanticSegmentation(hf.SegformerConfig(depths=[1] * 4, **LABELS))
    processor = hf.SegformerImageProcessor(size=SIZE)
    path, result = exported(tmp_path, network, processor, ["logits"])
    (expected,) = processor.post_process_semantic_segmentation(result, [IMAGE.shape[:2]])
    assert_same_map(path, IMAGE, expected.numpy(), 0.99)


def test_vit_exported_with_dynamic_sizes_that_it_cannot_take(tmp_path):
    config = hf.ViTConfig(image_size=64, num_hidden_layers=1, hidden_size=96, **LABELS)
    processor, image = hf.ViTImageProcessor(size={"height": 64, "width": 64}), picture(64)
    axes = {"pixel_values": {0: "batch", 1: "channels", 2: "height", 3: "width"}}
    network = hf.ViTForImageClassification(config)
    path, result = exported(tmp_path, network, processor, ["logits"], image, dynamic_axes=axes)
    assert_same_label(path, image, result.logits[0].softmax(0).numpy())
