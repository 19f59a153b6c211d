import numpy as np
import pytest
import tensorflow as tf
from layer_references import assert_close, create_random_array

from crack_tf import layers


@pytest.mark.parametrize("size", [(1, 1), (3, 5)])
def test_double_bilinear_matches_tf_resize(size):
    x = create_random_array(2, *size, 3)

    assert_close(layers.DoubleBilinear()(x), tf.image.resize(x, 2 * np.array(size)))


def test_pixel_shuffle_matches_tf_depth_to_space():
    x = create_random_array(2, 3, 5, 18)

    assert np.array_equal(layers.PixelShuffle(3)(x), tf.nn.depth_to_space(x, 3))


def test_resize_like_matches_tf_resize_with_dynamic_sizes():
    layer, spec = layers.ResizeLike(), tf.TensorSpec((None, None, None, 3))
    resize = tf.function(lambda *inputs: layer(list(inputs)), input_signature=[spec, spec])

    for input_size, output_size in np.random.default_rng(0).integers(1, 30, (20, 2, 2)).tolist():
        x, reference = create_random_array(2, *input_size, 3), tf.zeros((2, *output_size, 3))

        assert_close(resize(x, reference), tf.image.resize(x, output_size))
