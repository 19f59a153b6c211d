import cv2
import numpy as np
import pytest
from architectures import create_noise_image

from crack_tf.image import transforms
from crack_tf.serving.graphs.transforms import letterbox, pad_symmetric


def test_pad_symmetric_reflects_repeatedly():
    image = create_noise_image((3, 20))
    expected = cv2.copyMakeBorder(image, 0, 29, 0, 12, cv2.BORDER_REFLECT)

    assert np.array_equal(pad_symmetric(image, (32, 32)), expected)


@pytest.mark.parametrize("size", [(1, 1), (20, 31), (64, 48), (301, 515), (1003, 333), (2, 900)])
def test_letterbox_is_within_two_gray_levels_of_opencv(size):
    image = create_noise_image(size)

    square, scale_factors = letterbox(image, 64)

    expected_square, expected_factors = transforms.letterbox(image, 64)
    assert np.abs(square - expected_square.astype("float32")).max() <= 2
    assert np.allclose(scale_factors, expected_factors)
