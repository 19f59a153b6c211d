"""Padding and resizing in a graph, with the results of OpenCV."""

import tensorflow as tf

from crack_tf.image.transforms import LETTERBOX_COLOR
from crack_tf.serving.graphs.base import IMAGE_SPEC


def pad_symmetric(image: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Pads the bottom and right to `size`, as `cv2.BORDER_REFLECT`. `tf.pad` reflects only once."""
    for axis in (0, 1):
        length = tf.shape(image)[axis]
        phases = tf.range(length, size[axis]) % (2 * length)
        source_indices = tf.minimum(phases, 2 * length - 1 - phases)
        image = tf.concat([image, tf.gather(image, source_indices, axis=axis)], axis)
    return image


def resize_image(image: tf.Tensor, size: tf.Tensor | tuple[int, int]) -> tf.Tensor:
    """Resizes a uint8 image bilinearly, to within one gray level of `cv2.resize`."""
    return tf.cast(tf.image.resize(image, size) + 0.5, tf.uint8)


def downscale_image(image: tf.Tensor, factor: int) -> tf.Tensor:
    """Averages blocks of `factor`×`factor` pixels, as `cv2.INTER_AREA` does."""
    size = _round_size(tf.shape(image)[:2] / factor)
    blocks = pad_symmetric(image[: factor * size[0], : factor * size[1]], factor * size)
    if factor == 2:  # Bilinear resizing is then the block mean, and needs no float copy.
        return resize_image(blocks, size)
    means = tf.nn.avg_pool2d(tf.cast(blocks[None], tf.float32), factor, factor, "VALID")[0]
    return tf.cast(tf.round(means), tf.uint8)


def letterbox(image: tf.Tensor, side_px: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the results of `crack_tf.image.transforms.letterbox`, within two gray levels."""
    original_size = tf.shape(image)[:2]
    size = tf.maximum(_round_size(original_size * side_px / tf.reduce_max(original_size)), 1)
    (reduced,) = tf.while_loop(
        lambda image: tf.reduce_all(tf.shape(image)[:2] >= 2 * size),
        lambda image: [downscale_image(image, 2)],
        [image],
        shape_invariants=[IMAGE_SPEC.shape],
    )
    resized = tf.cast(resize_image(reduced, size), tf.float32)
    zero_padded = tf.image.pad_to_bounding_box(resized - LETTERBOX_COLOR, 0, 0, side_px, side_px)
    scale_factors = tf.tile((size / original_size)[::-1], [2])
    return zero_padded + LETTERBOX_COLOR, tf.cast(scale_factors, tf.float32)


def _round_size(size: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.round(size), tf.int32)
