"""Random crops of images with masks: where they are taken, and their geometric augmentation.

Most of a large image is plain concrete, which teaches a model little. So crops are importance
sampled: half are centered near a crack, and the rest near a strong edge or a known false positive.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines import warping
from crack_tf.data.pipelines.packing import (
    MASK_CHANNEL,
    compile_with_xla,
    pack_image,
    round_to_uint8,
    split_channels,
    unpack_rgb,
)
from crack_tf.data.pipelines.sampling import StatelessRandom
from crack_tf.data.pipelines.storage import ExampleTensors
from crack_tf.data.pipelines.warping import Size

POINT_COUNT = 512
MAX_CROPS_PER_IMAGE = 16
MIN_BILINEAR_ZOOM = 0.67  # Below this, bilinear interpolation skips the pixels of thin cracks.


def count_crops(image_size: Sequence[int], crop_size: Size) -> int:
    """Returns the crops per epoch of one image: more of a large one, to amortize its decoding."""
    count = math.prod(image_size) // (8 * math.prod(crop_size))
    return min(max(count, 1), MAX_CROPS_PER_IMAGE)


def sample_mask_points(mask: np.ndarray) -> np.ndarray:
    """Returns `(POINT_COUNT, 2)` `xy` points where `mask` is true, or none if it is empty."""
    indices = np.flatnonzero(mask)
    if len(indices):
        indices = np.random.default_rng(0).choice(indices, POINT_COUNT)
    rows, columns = np.unravel_index(indices, mask.shape)
    return np.column_stack([columns, rows]).astype(np.float32)


def sample_edge_points(image: np.ndarray, stride: int = 4) -> np.ndarray:
    """Returns `(POINT_COUNT, 2)` `xy` points, drawn in proportion to the squared gradient."""
    green = cv2.blur(np.ascontiguousarray(image[::stride, ::stride, 1]), (2, 2))
    gradient = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    weights = np.minimum(gradient.ravel(), 40.0) ** 2 + 1
    indices = np.random.default_rng(0).choice(weights.size, POINT_COUNT, p=weights / weights.sum())
    rows, columns = np.unravel_index(indices, green.shape)
    return stride * np.column_stack([columns, rows]).astype(np.float32)


class FalsePositivePoints:
    """The result of hard-negative mining, in a variable that a running pipeline reads.

    Args:
        sample_count: The number of samples in all of the pipeline's datasets.
    """

    def __init__(self, sample_count: int) -> None:
        with tf.device("CPU"):
            self.points = tf.Variable(tf.fill([sample_count, POINT_COUNT, 2], -1.0))

    def set_mask(self, sample_index: int, false_positives: np.ndarray) -> None:
        """Replaces one sample's points with points on a `(height, width)` boolean mask."""
        points = sample_mask_points(false_positives)
        self.points[sample_index].assign(points if len(points) else -tf.ones([POINT_COUNT, 2]))

    def get_points(self, sample_index: tf.Tensor) -> tf.Tensor:
        """Returns `(n, 2)` `xy` points; `n` is 0 if the sample has no false positive."""
        points = tf.gather(self.points, sample_index)
        return tf.boolean_mask(points, points[:, 0] >= 0)


def sample_crop_center(
    example: ExampleTensors,
    size: Size,
    rng: StatelessRandom,
    false_positives: FalsePositivePoints | None = None,
) -> tf.Tensor:
    """Returns an `xy` point within 0.4 crops of a crack, a false positive or an edge."""
    points = example["edge_points"]
    if false_positives is not None:
        mined_points = false_positives.get_points(example["index"])
        if tf.size(mined_points) > 0 and rng.random() < 0.65:
            points = mined_points
    if tf.size(example["crack_points"]) > 0 and rng.random() < 0.5:
        points = example["crack_points"]
    return rng.choice(points) + rng.uniform(-0.4, 0.4, [2]) * size[::-1]


def extract_crop(pixels: tf.Tensor, center: tf.Tensor, size: Size) -> tuple[tf.Tensor, tf.Tensor]:
    """Crops without rotation or zoom.

    Args:
        pixels: A packed image, with the mask as 0 or 255.
        center: `xy` of the crop. It is moved so that the crop lies inside the image.
        size: `(height, width)` of the crop.

    Returns:
        The packed crop and its `(*size, 1)` boolean mask.
    """
    matrix = tf.round(_get_crop_matrix(pixels, center, size, tf.eye(2), zoom=1.0))
    crop = warping.warp_nearest(pixels, matrix, size)
    return crop, _threshold_mask(crop, min_coverage=tf.constant(0.5))


def extract_random_crop(
    pixels: tf.Tensor,
    center: tf.Tensor,
    size: Size,
    rng: StatelessRandom,
    zoom_range: Sequence[float],
) -> tuple[tf.Tensor, tf.Tensor]:
    """Crops with a random rotation, flip and zoom. Otherwise like `extract_crop`."""
    flip = tf.linalg.diag([rng.choice([-1.0, 1.0]), 1.0])
    # Interpolation blurs, so half of the crops keep whole pixels, as sharp as at inference.
    if rng.random() < 0.5:
        zoom = tf.constant(1.0)
        rotation = warping.get_rotation_matrix(rng.choice([0.0, 0.5, 1.0, 1.5]) * math.pi)
        matrix = _get_crop_matrix(pixels, center, size, tf.round(rotation) @ flip, zoom)
        crop = warping.warp_nearest(pixels, tf.round(matrix), size)
    else:
        zoom = tf.exp(rng.uniform(math.log(zoom_range[0]), math.log(zoom_range[1])))
        # Zooming far out of a small image would show mostly reflections.
        shorter_side = tf.cast(tf.reduce_min(tf.shape(pixels)), tf.float32)
        zoom = tf.maximum(zoom, tf.minimum(0.7 * min(size) / shorter_side, 1.0))
        rotation = warping.get_rotation_matrix(rng.uniform(0.0, 2 * math.pi))
        matrix = _get_crop_matrix(pixels, center, size, rotation @ flip, zoom)
        if zoom < MIN_BILINEAR_ZOOM:
            factor = max(round(1 / zoom_range[0]), 2)
            crop = warping.warp_supersampled(pixels, matrix, size, factor)
        else:
            crop = warping.warp_bilinear(pixels, matrix, size)
    # A crack one pixel wide covers only the fraction `zoom` of a shrunken pixel.
    return crop, _threshold_mask(crop, min_coverage=tf.minimum(zoom, 0.5))


def fade_cracks(image: tf.Tensor, mask: tf.Tensor, rng: StatelessRandom) -> tf.Tensor:
    """Lowers the contrast of thin cracks, as dust or paint does, and leaves all else unchanged."""
    pixels = tf.cast(unpack_rgb(image), tf.float32)[None]
    crack = tf.cast(mask, tf.float32)[None]
    dilated = tf.nn.max_pool2d(pixels, 9, 1, "SAME")
    closed = -tf.nn.max_pool2d(-dilated, 9, 1, "SAME")
    # Morphological closing brightens the background too, which would leave a halo around cracks.
    background_gain = tf.reduce_mean((closed - pixels) * (1 - crack))
    closed -= tf.math.divide_no_nan(background_gain, tf.reduce_mean(1 - crack))
    soft_mask = tf.nn.avg_pool2d(tf.nn.max_pool2d(crack, 3, 1, "SAME"), 5, 1, "SAME")
    faded = pixels + (closed - pixels) * soft_mask * rng.uniform(0.2, 0.6)
    return pack_image(round_to_uint8(faded[0]))


@compile_with_xla
def _threshold_mask(crop: tf.Tensor, min_coverage: tf.Tensor) -> tf.Tensor:
    coverage = split_channels(crop, 4)[MASK_CHANNEL]
    return (coverage >= tf.floor(255 * min_coverage))[..., None]


def _get_crop_matrix(
    pixels: tf.Tensor, center: tf.Tensor, size: Size, rotation: tf.Tensor, zoom: tf.Tensor | float
) -> tf.Tensor:
    """Returns the warp of a crop around `center`, which is moved away from the image's borders."""
    crop_center = (tf.constant(size[::-1], tf.float32) - 1) / 2
    last_pixel = tf.cast(tf.shape(pixels)[::-1], tf.float32) - 1
    margin = tf.minimum(crop_center / zoom, last_pixel / 2)
    center = tf.clip_by_value(center, margin, last_pixel - margin)
    linear = rotation / zoom
    translation = center - tf.linalg.matvec(linear, crop_center)
    return tf.concat([linear, translation[:, None]], axis=1)
