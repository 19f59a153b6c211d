import numpy as np
import pytest
from layer_references import assert_close, create_random_array, soft_pool_2x2

from crack_tf import layers


def test_soft_pool_matches_manual_calculation():
    x = np.log([[1.0, 3.0]], dtype="float32")  # The weights are 1/4 and 3/4.

    assert_close(layers.soft_pool(x, axis=1), [0.75 * np.log(3)])
    assert_close(layers.soft_pool(np.float32([[-900, 900]]), axis=1), [900])


@pytest.mark.parametrize("size", [(1, 1), (4, 6), (5, 3)])
def test_soft_pool_2d_matches_reference(size):
    x = (
        create_random_array(2, *size, 3) - 5
    )  # Negative, so that zero padding would change the result.

    assert_close(layers.SoftPool2D()(x), soft_pool_2x2(x))
