import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

from crack_tf.models.blocks import conv_bn
from crack_tf.models.imagenet import load_imagenet_weights

# For each naming scheme in timm: (our layer name, timm's convolution, timm's batch normalization).
LAYER_NAMES = [
    ("conv_stem", "conv_stem", "bn1"),
    ("blocks_0_0", "blocks.0.0.conv", "blocks.0.0.bn1"),
    ("blocks_2_0_pw_exp", "blocks.2.0.pw_exp.conv", "blocks.2.0.pw_exp.bn"),
    ("blocks_2_0_dw_mid", "blocks.2.0.dw_mid.conv", "blocks.2.0.dw_mid.bn"),
    ("layer1_0_conv2", "layer1.0.conv2", "layer1.0.bn2"),
    ("layer2_0_downsample_0", "layer2.0.downsample.0", "layer2.0.downsample.1"),
]
BATCH_NORM_KEYS = ("weight", "bias", "running_mean", "running_var")


def build_model(names):
    x = image = keras.Input((None, None, 3))
    for name in names:
        x = conv_bn(x, None if "_dw_" in name else 3, 3, name)
    return keras.Model(image, x)


@pytest.fixture
def model():
    return build_model([*(name for name, _, _ in LAYER_NAMES), "decoder_0"])


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """Random arrays in PyTorch's layout, which the mocked download returns as a file."""
    rng, arrays = np.random.default_rng(0), {}
    for name, conv, batch_norm in LAYER_NAMES:
        arrays[f"{conv}.weight"] = rng.random((3, 1 if "_dw_" in name else 3, 3, 3), "float32")
        arrays |= {f"{batch_norm}.{key}": rng.random(3, "float32") for key in BATCH_NORM_KEYS}

    def download(repository, file_name):
        save_file(arrays, tmp_path / file_name)
        return tmp_path / file_name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return arrays


def test_backbone_weights_are_loaded_in_keras_layout(model, checkpoint):
    decoder_kernel = model.get_layer("decoder_0").kernel.numpy()

    load_imagenet_weights(model, "timm/mock")

    for name, conv, batch_norm in LAYER_NAMES:
        layout = "oihw->hwoi" if "_dw_" in name else "oihw->hwio"
        expected_kernel = np.einsum(layout, checkpoint[f"{conv}.weight"])
        expected_statistics = [checkpoint[f"{batch_norm}.{key}"] for key in BATCH_NORM_KEYS]
        assert np.array_equal(model.get_layer(name).kernel, expected_kernel)
        assert np.array_equal(model.get_layer(f"{name}_bn").get_weights(), expected_statistics)
    assert np.array_equal(model.get_layer("decoder_0").kernel, decoder_kernel)


@pytest.mark.parametrize(
    ("key", "replacement", "layer_name"),
    [
        ("layer1.0.conv2.weight", None, "layer1_0_conv2"),
        ("layer1.0.bn2.running_var", None, "layer1_0_conv2_bn"),
        ("layer1.0.conv2.weight", np.zeros((3, 3, 1, 1), "float32"), "layer1_0_conv2"),
    ],
)
def test_unmatched_layer_raises_and_modifies_nothing(
    model, checkpoint, key, replacement, layer_name
):
    initial_weights = model.get_weights()
    del checkpoint[key]
    if replacement is not None:
        checkpoint[key] = replacement

    with pytest.raises(ValueError, match=rf"timm/mock.*\['{layer_name}'\]"):
        load_imagenet_weights(model, "timm/mock")

    assert all(map(np.array_equal, model.get_weights(), initial_weights))


def test_model_without_backbone_layers_is_rejected(checkpoint):
    with pytest.raises(ValueError, match="no backbone layers"):
        load_imagenet_weights(build_model(["encoder"]), "timm/mock")
