import cv2
import numpy as np
import pytest
import tensorflow as tf

from crack_tf.data.pipelines import warping
from crack_tf.data.pipelines.packing import pack_image

SIZE = (64, 64)


def apply_warp(warp, image, matrix, *arguments):
    return tf.bitcast(
        warp(pack_image(image), tf.constant(matrix), SIZE, *arguments), tf.uint8
    ).numpy()


def warp_with_opencv(image, matrix, interpolation):
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, SIZE, None, flags, cv2.BORDER_REFLECT_101)


@pytest.mark.parametrize("max_side_px", [90, 900])
@pytest.mark.parametrize("seed", range(8))
def test_warps_match_opencv_for_random_matrices(seed, max_side_px):
    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(*rng.integers(1, max_side_px, 2), 4), dtype=np.uint8)
    matrix = np.float32(rng.normal(size=(2, 3)) * [2, 2, max_side_px / 3])

    bilinear = apply_warp(warping.warp_bilinear, image, matrix)
    nearest = apply_warp(warping.warp_nearest, image, matrix)

    # OpenCV may round coordinates to 1/32 px.
    np.testing.assert_allclose(bilinear, warp_with_opencv(image, matrix, cv2.INTER_LINEAR), atol=8)
    assert np.mean(nearest == warp_with_opencv(image, matrix, cv2.INTER_NEAREST)) > 0.99


def test_fill_color_surrounds_the_source_and_does_not_bleed_into_it():
    image = np.random.default_rng(0).integers(256, size=(20, 30, 4), dtype=np.uint8)

    warped = apply_warp(warping.warp_bilinear, image, [[1.0, 0, -5], [0, 1, -7]], (1, 2, 3))

    expected = np.full((*SIZE, 3), (1, 2, 3))
    expected[7:27, 5:35] = image[..., :3]
    np.testing.assert_array_equal(warped[..., :3], expected)


def test_supersampling_at_half_size_averages_blocks():
    image = np.random.default_rng(0).integers(256, size=(128, 128, 4), dtype=np.uint8)
    matrix = tf.constant([[2, 0, 0.5], [0, 2, 0.5]])

    warped = apply_warp(warping.warp_supersampled, image, matrix, 2)

    np.testing.assert_allclose(warped, image.reshape(64, 2, 64, 2, 4).mean((1, 3)), atol=0.5)
