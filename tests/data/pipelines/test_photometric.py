import cv2
import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines.packing import pack_image, unpack_rgb
from crack_tf.data.pipelines.photometric import apply_gaussian_blur, randomize_lighting
from crack_tf.data.pipelines.sampling import StatelessRandom


def test_gaussian_blur_matches_opencv():
    image = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)

    blurred = unpack_rgb(apply_gaussian_blur(pack_image(image), tf.constant(1.2)))

    expected = cv2.GaussianBlur(image, (7, 7), 1.2, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(blurred, expected, atol=2)


def test_lighting_varies_and_keeps_a_crack_darker_than_its_surroundings():
    image = np.full((64, 64, 3), 150, np.uint8)
    image[30] = 40

    outputs = np.array(
        [
            unpack_rgb(randomize_lighting(pack_image(image), StatelessRandom(seed)))
            for seed in range(40)
        ]
    )

    assert (outputs[:, 30] < outputs[:, 31]).all()
    brightness = outputs.mean(axis=(1, 2, 3))
    assert 130 < np.median(brightness) < 160
    assert brightness.std() > 20
