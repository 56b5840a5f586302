"""PyTorch files as their libraries save them, through importmodel and then a tool."""

import json

import pytest
from comparing import (
    IMAGENET,
    assert_same_label,
    assert_same_map,
    assert_same_objects,
    batch,
    liven,
    outlines,
    picture,
    upright,
)

from eo_dl_plugin.engine.models.model import open_model
from eo_dl_plugin.tools import ImportModel, InputError

torch = pytest.importorskip("torch")
smp = pytest.importorskip("segmentation_models_pytorch")
timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")
safetensors = pytest.importorskip("safetensors.torch")
IMAGE = picture(128)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def imported(source, folder, **options):
    results = ImportModel(input=source, output=folder / "m.onnx", **options).run()
    assert results["DIFFERENCE"] < 1e-3
    return folder / "m.onnx"


def test_smp_folder_with_a_second_output(tmp_path):
    network = smp.FPN("resnet18", encoder_weights=None, classes=3, aux_params={"classes": 2})
    liven(network, batch(IMAGE, *IMAGENET)).save_pretrained(tmp_path / "saved")
    path = imported(tmp_path / "saved", tmp_path, window=128, scaling="imagenet")
    assert not open_model(path).graph().graph.input[0].type.tensor_type.shape.dim[2].dim_value
    assert_same_map(path, IMAGE, network(batch(IMAGE, *IMAGENET))[0][0].argmax(0).numpy())


def test_geoai_state_dictionary_with_its_summary(tmp_path):
    network = smp.create_model("deeplabv3plus", "resnet18", None, classes=2)
    weights = torch.nn.DataParallel(liven(network, batch(IMAGE))).state_dict()
    torch.save(weights, tmp_path / "best_model.pth")
    (tmp_path / "training_summary.txt").write_text("Architecture: deeplabv3plus\nEncoder: resnet18")
    path = imported(tmp_path / "best_model.pth", tmp_path, window=128)
    assert_same_map(path, IMAGE, network(batch(IMAGE))[0].argmax(0).numpy())


@pytest.mark.parametrize(
    ("kind", "encoder"), [("unet", "resnet34"), ("linknet", "efficientnet-b0")]
)
def test_bare_four_band_weights_are_recognised(tmp_path, kind, encoder):
    image = IMAGE[..., [0, 1, 2, 0]]
    network = liven(smp.create_model(kind, encoder, None, in_channels=4), batch(image))
    network.segmentation_head[0].bias -= network(batch(image)).median()
    safetensors.save_model(network, tmp_path / "w.safetensors")
    path = imported(tmp_path / "w.safetensors", tmp_path, window=128)
    assert open_model(path).card.architecture == f"{kind}/{encoder}"
    assert_same_map(path, image, (network(batch(image))[0, 0] > 0).numpy().astype(int))


@pytest.mark.parametrize("name", ["maskrcnn_resnet50_fpn", "fasterrcnn_mobilenet_v3_large_fpn"])
def test_geoai_detectors(tmp_path, name):
    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=3)
    network = liven(network, batch(IMAGE))
    # Fewer than the cap of 100 must be confident, or the window would be run again in parts.
    network.roi_heads.box_predictor.cls_score.bias[0] += 1
    torch.save({"model_state_dict": network.state_dict()}, tmp_path / "checkpoint.pth")
    (tmp_path / "class_info.json").write_text(json.dumps({"class_names": ["background", "a", "b"]}))
    path = imported(tmp_path / "checkpoint.pth", tmp_path, window=128)
    (found,) = network(batch(IMAGE))
    masks = found.get("masks")
    shapes = upright(found["boxes"], IMAGE) if masks is None else outlines(masks[:, 0] > 0.5)
    fields = assert_same_objects(path, IMAGE, shapes, found["scores"], found["labels"], 0.95)
    assert set(fields["class"]) <= {"a", "b"}


def test_timm_folder(tmp_path):
    image = picture(224)
    network = liven(timm.create_model("mobilenetv3_small_050", num_classes=3), batch(image))
    config = {"label_names": ["a", "b", "c"]}
    timm.models.save_for_hf(network, tmp_path / "saved", config, safe_serialization=True)
    path = imported(tmp_path / "saved" / "model.safetensors", tmp_path)
    fields = assert_same_label(path, image, network(batch(image, *IMAGENET))[0].softmax(0).numpy())
    assert fields["class"][0] in "abc"


@pytest.mark.parametrize("name", ["resnet18", "vit_tiny_patch16_224"])
def test_bare_timm_weights_are_recognised(tmp_path, name):
    image, network = picture(224), timm.create_model(name, num_classes=5).eval()
    torch.save({"state_dict": network.state_dict()}, tmp_path / "w.ckpt")
    path = imported(tmp_path / "w.ckpt", tmp_path)
    scaling = (torch.tensor(network.pretrained_cfg[key]).numpy() for key in ("mean", "std"))
    assert_same_label(path, image, network(batch(image, *scaling))[0].softmax(0).numpy())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_code_in_a_file_is_refused_and_not_run(tmp_path):
    torch.save({"model": Trap(str(tmp_path / "ran"))}, tmp_path / "w.pt")
    torch.jit.script(torch.nn.Conv2d(3, 1, 1)).save(tmp_path / "script.pt")
    for name in ("w.pt", "script.pt"):
        with pytest.raises(InputError, match="holds Python code"):
            imported(tmp_path / name, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["w.pth", "w.safetensors"])
@pytest.mark.parametrize("length", [0, 40, 2000])
def test_cut_off_weights(tmp_path, name, length):
    save = torch.save if name == "w.pth" else safetensors.save_file
    save({"weight": torch.ones(1000)}, tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:length])
    with pytest.raises(InputError, match="cut off"):
        imported(tmp_path / name, tmp_path)


def test_unknown_weights_ask_for_the_architecture(tmp_path):
    torch.save(torch.nn.Conv2d(3, 1, 1).state_dict(), tmp_path / "w.pth")
    with pytest.raises(InputError, match="ARCHITECTURE"):
        imported(tmp_path / "w.pth", tmp_path)
    with pytest.raises(InputError, match="resnet18"):
        imported(tmp_path / "w.pth", tmp_path, architecture="resnet-18")
