import pytest
from comparing import assert_same_objects, outlines, picture, upright

from eo_dl_plugin.engine.models.model import open_model

torch = pytest.importorskip("torch")
rfdetr = pytest.importorskip("rfdetr")


@pytest.mark.parametrize(("kind", "size"), [("RFDETRNano", 320), ("RFDETRSegNano", 240)])
def test_rf_detr(tmp_path, kind, size):
    image = picture(size)
    network = getattr(rfdetr, kind)(
        pretrain_weights=None, resolution=size, num_classes=2, device="cpu"
    )
    network.export(output_dir=str(tmp_path), verbose=False)
    (path,) = tmp_path.glob("*.onnx")
    found = network.predict(image, threshold=0.001)
    shapes = upright(found.xyxy, image) if found.mask is None else outlines(found.mask)
    assert open_model(path).card.layout == "rfdetr"
    assert_same_objects(path, image, shapes, found.confidence, found.class_id)
