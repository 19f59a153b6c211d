from layer_references import (
    assert_close,
    convolve,
    create_random_array,
    normalize,
    randomize_weights,
)

from crack_tf import layers


def test_output_matches_convolution_with_standardized_kernel():
    x = create_random_array(2, 5, 7, 3)
    layer = randomize_weights(layers.StandardisedConv2D(4, 3, padding="same", use_bias=False), x)

    assert_close(layer(x), convolve(x, normalize(layer.kernel.numpy(), (0, 1, 2))))
