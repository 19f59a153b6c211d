import numpy as np
import pytest
import tensorflow as tf
from layer_references import (
    assert_close,
    convolve,
    create_random_array,
    deformable_conv,
    randomize_weights,
)

from crack_tf import layers


@pytest.mark.parametrize(("size", "kernel_size"), [((1, 1), 3), ((5, 7), 3), ((4, 3), 5)])
def test_output_matches_reference(size, kernel_size):
    x = create_random_array(2, *size, 3)
    layer = randomize_weights(layers.DeformableConv2D(4, kernel_size), x)

    assert_close(layer(x), deformable_conv(layer, x))


def test_initial_output_is_half_a_regular_convolution():
    x, layer = create_random_array(2, 5, 7, 3), layers.DeformableConv2D(4)

    assert_close(layer(x), convolve(x, layer.kernel.numpy()) / 2)


def test_gradient_matches_finite_differences():
    x = create_random_array(1, 3, 4, 2)
    layer = randomize_weights(layers.DeformableConv2D(2), x)

    (analytical,), (numerical,) = tf.test.compute_gradient(layer, [x], delta=1e-3)

    np.testing.assert_allclose(analytical, numerical, atol=5e-3)


def test_large_coordinates_are_exact_in_bfloat16():
    x = np.arange(600, dtype="float32").reshape(1, 1, 600, 1) % 2
    layer = layers.DeformableConv2D(1, kernel_size=1, dtype="mixed_bfloat16")
    layer.build(x.shape)
    layer.kernel.assign([[[[2.0]]]])

    assert_close(tf.cast(layer(x), "float32"), x)
