import cv2
import numpy as np
import pytest
import tensorflow as tf

from crack_tf.inference import postprocessing as reference
from crack_tf.serving.graphs.base import IMAGE_SPEC
from crack_tf.serving.graphs.postprocessing import predict_multiscale, threshold_probability

# Small limits, so that small images cover every branch.
SETTINGS = reference.PostprocessingSettings(
    close_up_max_pixels=100_000, full_resolution_max_pixels=200_000
)


@tf.function(input_signature=[IMAGE_SPEC], autograph=False)
def segment(image):
    """The output depends on the window's size, as a network's does, so windows must be equal."""
    size_term = tf.cast(tf.reduce_sum(tf.shape(image)[:2] * [3, 7]) % 50, tf.uint8)
    texture_response = image[..., 2] - tf.minimum(image[..., 2], 190)
    return tf.where(image[..., 0] < 100, 200 + size_term, texture_response)


@tf.function(input_signature=[IMAGE_SPEC], autograph=False)
def predict_in_graph(image):
    return predict_multiscale(segment, image, SETTINGS)


def draw_lines(size, line_count, thickness):
    """Each line continues as a hairline, which only region growing finds."""
    image = np.full((*size, 3), 190, "uint8")
    rng = np.random.default_rng(0)
    for start, middle, stop in rng.integers(0, size[::-1], (line_count, 3, 2)).tolist():
        cv2.line(image, start, middle, (40, 40, 40), thickness)
        cv2.line(image, middle, stop, (95, 95, 95), 1)
    return image


def add_texture(image):
    """Gives each 64 px cell a weak response of its own, which raises the refine threshold."""
    levels = np.random.default_rng(0).integers(0, 20, (20, 20), "uint8").repeat(64, 0).repeat(64, 1)
    image[..., 2] += levels[: image.shape[0], : image.shape[1]]
    return image


@pytest.mark.parametrize(
    "image",
    [
        pytest.param(draw_lines((3, 500), 1, 1), id="too small to downscale"),
        pytest.param(draw_lines((240, 322), 1, 70), id="close-up"),
        pytest.param(draw_lines((333, 501), 3, 4) // 3, id="underexposed"),
        pytest.param(draw_lines((1001, 1203), 0, 4), id="empty"),
        pytest.param(draw_lines((1001, 1203), 3, 4), id="coarse-to-fine"),
        pytest.param(add_texture(draw_lines((1001, 1203), 0, 4)), id="textured"),
        pytest.param(draw_lines((501, 603), 40, 4), id="dense"),
    ],
)
def test_predict_multiscale_matches_python(image):
    expected = reference.predict_multiscale(lambda x: segment(x).numpy(), image, SETTINGS)

    assert np.abs(predict_in_graph(image).numpy() - expected.astype(int)).max() <= 1


def test_threshold_probability_matches_python():
    probability_spec = tf.TensorSpec((None, None), tf.uint8)
    threshold = tf.function(lambda x: threshold_probability(x, SETTINGS), [probability_spec])
    rng = np.random.default_rng(0)
    pixel_counts = []
    for offset in np.linspace(-600, 0, 40):
        noise = cv2.GaussianBlur(rng.normal(size=rng.integers(1, 400, 2)), None, 3)
        probability = (offset + 2500 * noise).clip(0, 255).astype("uint8")
        expected = np.argwhere(reference.threshold_probability(probability, SETTINGS))

        assert np.array_equal(threshold(probability), expected)
        pixel_counts.append(len(expected))
    assert 10 < np.count_nonzero(pixel_counts) < 40
