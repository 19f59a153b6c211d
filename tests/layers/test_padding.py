import numpy as np
import pytest
from layer_references import assert_close, create_random_array

from crack_tf import layers


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (30, 21)])
def test_mirror_pad_matches_numpy_and_center_crop_inverts_it(size):
    x = create_random_array(2, *size, 3)
    padding = [(0, 0), (7, 7), (7, 7), (0, 0)]

    assert_close(layers.MirrorPad(7)(x), np.pad(x, padding, mode="symmetric"))
    assert_close(layers.CentreCropLike()([layers.MirrorPad(7, 16, 4)(x), x]), x)
