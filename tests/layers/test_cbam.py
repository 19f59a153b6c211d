import numpy as np
from layer_references import (
    assert_close,
    convolve,
    create_random_array,
    get_weights,
    randomize_weights,
)
from scipy import special

from crack_tf import layers


def test_cbam_matches_reference():
    x = create_random_array(2, 5, 9, 8)
    layer = randomize_weights(layers.CBAM(reduction=2), x)
    (w0, w1), (kernel,) = get_weights(layer.perceptron), get_weights(layer.convolve)

    channel = sum(np.maximum(pool @ w0, 0) @ w1 for pool in (x.mean((1, 2)), x.max((1, 2))))
    y = x * special.expit(channel)[:, None, None]
    spatial = convolve(np.stack([y.mean(3), y.max(3)], axis=3), kernel)

    assert_close(layer(x), y * special.expit(spatial))
