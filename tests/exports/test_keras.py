import numpy as np
import pytest
from comparing import assert_same_label, assert_same_map, assert_same_values, picture
from onnx_fixtures import write_json

tf = pytest.importorskip("tensorflow")
tf2onnx = pytest.importorskip("tf2onnx")
keras, layers = tf.keras, tf.keras.layers
IMAGE = picture(64, 96)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def convert(network, folder, size=IMAGE.shape[:2], **options):
    signature = [tf.TensorSpec((None, *size, 3), tf.float32, name="input")]
    path = folder / "m.onnx"
    if options:  # which Keras's own exporter does not pass on to tf2onnx
        function = tf.function(lambda image: network(image))
        tf2onnx.convert.from_function(function, signature, output_path=str(path), **options)
    else:
        network.export(str(path), "onnx", input_signature=signature, verbose=False)
    return path


def u_net(channels, activation, *first):
    body = [layers.Conv2D(8, 3, 2, "same", activation="tanh"), layers.UpSampling2D()]
    return keras.Sequential([*first, *body, layers.Conv2D(channels, 1, activation=activation)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"inputs_as_nchw": ["input:0"]},
        {"outputs_as_nchw": ["Identity:0"]},
        {"size": (None, None)},
    ],
)
def test_segmenter_with_channels_last_on_either_side(tmp_path, options):
    network = u_net(4, "softmax")
    expected = np.argmax(network(IMAGE[None] / 255)[0], axis=-1)
    write_json(tmp_path / "m.json", {"window": IMAGE.shape[:2]})  # so that nothing is padded
    assert_same_map(convert(network, tmp_path, **options), IMAGE, expected)


def test_one_channel_segmenter_that_scales_its_own_input(tmp_path):
    network = u_net(1, "sigmoid", layers.Rescaling(1 / 127.5, -1))
    expected = np.asarray(network(IMAGE[None] * 1.0))[0, ..., 0] > 0.5
    assert_same_map(convert(network, tmp_path), IMAGE, expected.astype(int))


def test_mobilenet_which_takes_bytes_as_they_are(tmp_path):
    network = keras.applications.MobileNetV3Small(IMAGE.shape, weights=None, classes=4)
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum, layer.epsilon = 0, 0.05
    network(IMAGE[None] * 1.0, training=True)  # fits the batch norms to the picture
    assert_same_label(convert(network, tmp_path), IMAGE, np.asarray(network(IMAGE[None] * 1.0))[0])


def test_super_resolution_and_regression(tmp_path):
    sharper = keras.Sequential([layers.Conv2DTranspose(3, 2, 2, activation="sigmoid")])
    expected = np.asarray(sharper(IMAGE[None] / 255))[0].transpose(2, 0, 1) * 255
    assert_same_values(convert(sharper, tmp_path), IMAGE, expected, 0.51)

    heights = keras.Sequential([layers.Conv2D(1, 1)])
    expected = np.asarray(heights(IMAGE[None] / 255))[0].transpose(2, 0, 1)
    write_json(tmp_path / "m.json", {"task": "regress"})
    assert_same_values(convert(heights, tmp_path), IMAGE, expected, 1e-4)
