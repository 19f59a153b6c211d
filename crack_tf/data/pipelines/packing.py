"""Packed images: `(height, width)` int32, with a pixel's four uint8 channels in one element.

Augmentation works on this layout. XLA vectorizes arithmetic along the last axis, which it does
badly if that has 3 or 4 elements, and one gather then fetches a whole pixel. Channels 0 to 2 are
RGB, and channel 3 is the mask if there is one.
"""

from collections.abc import Sequence

import tensorflow as tf

MASK_CHANNEL = 3

# Fuses a function's ops into one loop over the pixels. It compiles once per input shape.
compile_with_xla = tf.function(jit_compile=True, autograph=False)


def pack_image(image: tf.Tensor) -> tf.Tensor:
    """Packs a uint8 image with 3 channels, or with 4, which takes no copy."""
    return tf.bitcast(image, tf.int32) if image.shape[2] == 4 else _pack_rgb(image)


def unpack_rgb(packed: tf.Tensor) -> tf.Tensor:
    """Returns the `(height, width, 3)` uint8 image."""
    return _select_rgb(tf.bitcast(packed, tf.uint8))


def split_channels(packed: tf.Tensor, count: int = 3) -> list[tf.Tensor]:
    """Returns the first `count` channels, each as `(height, width)` float32 from 0 to 255."""
    channels = [tf.bitwise.right_shift(packed, 8 * index) & 255 for index in range(count)]
    return [tf.cast(channel, tf.float32) for channel in channels]


def merge_channels(channels: Sequence[tf.Tensor]) -> tf.Tensor:
    """Rounds float channels and packs them: the inverse of `split_channels`."""
    values = [tf.cast(_round_and_saturate(channel), tf.int32) for channel in channels]
    return tf.add_n([tf.bitwise.left_shift(value, 8 * i) for i, value in enumerate(values)])


def round_to_uint8(pixels: tf.Tensor) -> tf.Tensor:
    """Rounds float pixel values, and saturates them at 0 and 255."""
    return tf.cast(_round_and_saturate(pixels), tf.uint8)


def _round_and_saturate(pixels: tf.Tensor) -> tf.Tensor:
    """The offset makes the caller's truncating cast round to nearest."""
    return tf.clip_by_value(pixels + 0.5, 0.0, 255.0)


@compile_with_xla
def _pack_rgb(image: tf.Tensor) -> tf.Tensor:
    return merge_channels(tf.unstack(tf.cast(image, tf.float32), axis=2))


@compile_with_xla
def _select_rgb(image: tf.Tensor) -> tf.Tensor:
    return image[..., :3]
