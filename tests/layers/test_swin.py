import keras
import numpy as np
import pytest
from layer_references import (
    assert_close,
    create_random_array,
    gelu,
    get_weights,
    normalize,
    randomize_weights,
    window_attention,
)

from crack_tf import layers


@pytest.mark.parametrize("shift", [0, 1, 2])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (8, 12), (7, 10)])
def test_window_attention_matches_reference(size, shift):
    x = create_random_array(2, *size, 6)
    layer = randomize_weights(layers.WindowAttention(heads=2, window=4, shift=shift), x)

    assert_close(layer(x), window_attention(layer, x))


def test_swin_block_matches_reference():
    x = create_random_array(2, 5, 7, 6)
    layer = randomize_weights(layers.SwinBlock(heads=3, window=4, shift=2), x)
    gamma, beta = get_weights(layer.normalise)
    gamma_2, beta_2, kernel_1, bias_1, kernel_2, bias_2 = get_weights(layer.perceptron)

    y = x + window_attention(layer, normalize(x, -1) * gamma + beta)
    hidden = gelu((normalize(y, -1) * gamma_2 + beta_2) @ kernel_1 + bias_1)

    assert_close(layer(x), y + hidden @ kernel_2 + bias_2)


def test_drop_path_skips_whole_branches_per_image_only_in_training():
    keras.utils.set_random_seed(0)
    x = create_random_array(1, 2, 2, 4).repeat(200, axis=0)
    layer = randomize_weights(layers.SwinBlock(heads=1, window=2, drop_path_rate=0.5), x)

    outputs = np.asarray(layer(x, training=True))

    # Each of the two branches is kept or dropped, and both are dropped a quarter of the time.
    assert len(np.unique(outputs.round(2), axis=0)) == 4
    assert np.all(outputs == x, axis=(1, 2, 3)).mean() == pytest.approx(0.25, abs=0.1)
    assert np.ptp(layer(x), axis=0).max() < 1e-4
