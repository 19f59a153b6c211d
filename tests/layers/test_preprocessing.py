import cv2
import numpy as np
from layer_references import (
    assert_close,
)

from crack_tf import layers


def test_grey_is_the_unweighted_channel_mean():
    assert_close(layers.Grey()(np.float32([[[[30, 60, 210]]]])), [[[[100]]]])


def test_sharpening_subtracts_the_opencv_laplacian():
    image = np.random.default_rng(0).uniform(60, 200, (9, 14, 3)).astype("float32")
    laplacian = cv2.Laplacian(image, -1, borderType=cv2.BORDER_REPLICATE)

    sharpened = layers.LaplacianSharpen()(image[None])[0]

    assert np.allclose(sharpened, (image - laplacian).clip(0, 255), atol=1e-3)
