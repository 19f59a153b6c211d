"""SqueezeNet's presets, fire module and output layer."""

import keras
import numpy as np
import pytest

import crack_tf


@pytest.mark.parametrize(
    ("preset", "parameters", "pooled"),
    [
        ("paper", 736_450, ["stem", "fire_4", "fire_7"]),
        ("1.0", 736_450, ["stem", "fire_4", "fire_8"]),
        ("1.1", 723_522, ["stem", "fire_3", "fire_5"]),
    ],
)
def test_squeezenet_presets_have_expected_size_and_pooling(preset, parameters, pooled):
    model = crack_tf.models.squeezenet(preset)
    producer_names = {id(layer.output): layer.name for layer in model.layers}

    assert model.count_params() == parameters
    assert [
        producer_names[id(x.input)] for x in model.layers if x.name.startswith("pool")
    ] == pooled


def test_half_size_squeezenet_matches_downscaled_input():
    plain, half = (crack_tf.models.squeezenet("tiny", half_size=half) for half in (False, True))
    half.set_weights(plain.get_weights())
    small = np.random.default_rng(0).uniform(0, 255, (2, 40, 50, 3)).astype("float32")

    assert np.allclose(half(small.repeat(2, 1).repeat(2, 2)[:, :79]), plain(small), atol=1e-5)


def test_fire_module_shape_and_parameter_count():
    x = keras.Input((5, 7, 96))
    block = keras.Model(x, crack_tf.layers.fire(x, squeeze=16, expand=64, name="fire"))

    assert block.output_shape == (None, 5, 7, 128)
    assert block.count_params() == (96 + 1) * 16 + (16 + 1) * 64 + (9 * 16 + 1) * 64


def test_binary_cross_entropy_uses_named_softmax_probabilities():
    probabilities = crack_tf.layers.NamedSoftmax()(np.float32([[np.log(3) + 5, 5]]))

    loss = keras.losses.binary_crossentropy(np.float32([[1, 0]]), probabilities)

    assert float(loss[0]) == pytest.approx(-np.log(0.75), rel=1e-4)
