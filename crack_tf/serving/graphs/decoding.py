"""Decoding image files in a graph, with the same pixels as `crack_tf.image.io`."""

import tensorflow as tf

from crack_tf.serving.graphs.base import IMAGE_SPEC, guard_tensor

BMP_FILE_HEADER_BYTES = 14
BMP_MIN_INFO_HEADER_BYTES = 40
BMP_UNCOMPRESSED = 0
BMP_BITFIELDS = 3
BMP_BGRA_MASKS = (0xFF0000, 0xFF00, 0xFF)


def decode_image(encoded: tf.Tensor) -> tf.Tensor:
    """Decodes a JPEG, PNG, BMP or GIF to `(height, width, 3)` uint8 RGB, ignoring EXIF."""
    is_bmp = tf.strings.substr(encoded, 0, 2) == b"BM"
    image = tf.case(
        [
            (tf.io.is_jpeg(encoded), lambda: _decode_jpeg(encoded)),
            (is_bmp, lambda: _decode_bmp(encoded)),
        ],
        default=lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    return tf.ensure_shape(image, IMAGE_SPEC.shape)


def read_uint(
    data: tf.Tensor, offset: tf.Tensor | int, size: int, little_endian: tf.Tensor | bool = False
) -> tf.Tensor:
    """Reads unsigned integers of `size` bytes from a uint8 vector, as int64.

    `offset` is a scalar or a vector. An offset past the end reads the last byte.
    """
    positions = tf.range(size, dtype=tf.int64)
    indices = tf.cast(offset, tf.int64)[..., None] + positions
    digits = tf.gather(data, tf.minimum(indices, tf.size(data, tf.int64) - 1))
    exponents = tf.where(little_endian, positions, size - 1 - positions)
    return tf.reduce_sum(tf.cast(digits, tf.int64) * 256**exponents, axis=-1)


def _decode_jpeg(encoded: tf.Tensor) -> tf.Tensor:
    # The default inverse DCT is faster, but differs by several gray levels.
    image = tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")
    # libjpeg fills missing data with mid-gray, which would be reported as crack-free.
    is_complete = tf.reduce_any(image[-8:, -64:] != 128)
    return guard_tensor(image, is_complete, "The JPEG is truncated: it ends in uniform gray.")


def _decode_bmp(encoded: tf.Tensor) -> tf.Tensor:
    """Handles the header fields that TensorFlow's decoder ignores: the palette and compression."""
    data = tf.io.decode_raw(encoded, tf.uint8)
    header_size = read_uint(data, 14, 4, little_endian=True)
    bit_depth = read_uint(data, 28, 2, little_endian=True)
    compression = read_uint(data, 30, 4, little_endian=True)
    channel_masks = read_uint(data, tf.constant([54, 58, 62]), 4, little_endian=True)

    is_bgra = (compression == BMP_BITFIELDS) & tf.reduce_all(channel_masks == BMP_BGRA_MASKS)
    is_supported = (
        (header_size >= BMP_MIN_INFO_HEADER_BYTES)
        & tf.reduce_any(bit_depth == (8, 24, 32))
        & ((compression == BMP_UNCOMPRESSED) | is_bgra)
    )
    message = "A BMP must be uncompressed, with 8, 24 or 32 bits per pixel. Send it as a PNG."
    image = tf.io.decode_bmp(guard_tensor(encoded, is_supported, message), channels=3)

    def apply_palette() -> tf.Tensor:
        entry_offsets = BMP_FILE_HEADER_BYTES + header_size + 4 * tf.range(256, dtype=tf.int64)
        rgb_offsets = entry_offsets[:, None] + [2, 1, 0]  # Entries are blue, green, red, unused.
        palette = tf.cast(read_uint(data, rgb_offsets, 1), tf.uint8)
        return tf.gather(palette, tf.cast(image[..., 0], tf.int32))

    return tf.cond(bit_depth == 8, apply_palette, lambda: image)
