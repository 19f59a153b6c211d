import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage
from scipy.special import logit

import crack_tf

DYNAMIC_IMAGE_SPEC = tf.TensorSpec((None, None, None, 3))


def test_baseline_feature_sizes_match_the_paper():
    model = crack_tf.models.unet("tiny")
    feature_model = keras.Model(
        model.input, [model.get_layer(name).output for name in ("mirror", "head")]
    )

    padded, output = feature_model(np.zeros((1, 360, 640, 3), "float32"))

    assert (padded.shape[1:3], output.shape[1:3]) == ((556, 828), (372, 644))


@pytest.mark.parametrize("zero_padding", [False, True])
@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("fusion", [False, True])
def test_output_is_aligned_with_the_input_for_every_option(zero_padding, dilation, fusion):
    model = crack_tf.models.improved_unet(
        "tiny", zero_padding=zero_padding, dilation=dilation, fusion=fusion
    )
    # Identity kernels pass the image through the top level; all other weights are 0.
    weights = {w.path: np.zeros(w.shape, "float32") for w in model.weights}
    for item in ("encoder_0_conv_1", "encoder_0_conv_2", "decoder_0_conv_1", "decoder_0_conv_2"):
        weights[f"{item}/kernel"][1, 1, 0, 0] = 1
    weights["head/kernel"][0, 0, 0, 0] = 1
    model.set_weights(list(weights.values()))
    image = np.random.default_rng(0).uniform(128, 255, (1, 13, 22, 3)).astype("float32")

    gray = image.mean(axis=3, keepdims=True) / 127.5 - 1
    assert np.allclose(model(image), 1 / (1 + np.exp(-gray)), atol=1e-3)
    assert model.get_layer("bottom_conv_2").dilation_rate == (dilation, dilation)
    assert model.get_layer("decoder_0_join").output.shape[-1] == (24 if fusion else 16)


def test_half_size_upsamples_the_logits_of_the_downsampled_image():
    full, half = (crack_tf.models.improved_unet("tiny", half_size=half) for half in (False, True))
    half.set_weights(full.get_weights())
    small = np.random.default_rng(0).uniform(0, 255, (1, 7, 11, 3)).astype("float32")
    image = small.repeat(2, 1).repeat(2, 2)[:, :13]

    doubled = ndimage.zoom(
        logit(full(small)[0, ..., 0]), 2, order=1, mode="nearest", grid_mode=True
    )
    in_graph = tf.function(half, input_signature=[DYNAMIC_IMAGE_SPEC])
    assert np.allclose(logit(in_graph(image)[0, ..., 0]), doubled[:13], atol=1e-3)


def test_parameter_counts_match_the_architecture():
    widths = np.array([64, 128, 256, 512])
    first = 9 * 64 + 64 + 9 * 64**2 + 64
    down = 9 * widths * 2 * widths + 9 * (2 * widths) ** 2 + 2 * 2 * widths
    up = 4 * 2 * widths**2 + 9 * 2 * widths**2 + 9 * widths**2 + 3 * widths
    original = first + down.sum() + up.sum() + 64 + 1
    fusion = 9 * widths**2

    assert crack_tf.models.unet().count_params() == original == 31_030_593
    assert crack_tf.models.improved_unet().count_params() == original + fusion.sum() == 34_164_033
