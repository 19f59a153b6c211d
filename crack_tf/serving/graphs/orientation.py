"""Reading and applying the EXIF orientation in a graph. TensorFlow's decoders ignore it."""

from collections.abc import Callable

import tensorflow as tf

from crack_tf.serving.graphs.decoding import read_uint

ORIENTATION_TAG = 0x0112
IFD_ENTRY_BYTES = 12
JPEG_APP1 = 0xFFE1
JPEG_START_OF_SCAN = 0xFFDA
JPEG_FILL_BYTES = 0xFFFF
EXIF_PREFIX = b"Exif\0\0"

# Maps a file and a chunk's offset to (whether it is EXIF, its data's offset, the next offset).
type ParseChunk = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]


def read_orientation(encoded: tf.Tensor) -> tf.Tensor:
    """Returns the EXIF orientation of a JPEG, PNG or WebP file: 1 to 8, or 0 if it has none."""
    data = tf.io.decode_raw(encoded, tf.uint8)
    return tf.case(
        [
            (_matches(data, 0, b"\xff\xd8"), lambda: _search_chunks(data, 2, _parse_jpeg_segment)),
            (_matches(data, 0, b"\x89PNG"), lambda: _search_chunks(data, 8, _parse_png_chunk)),
            (_matches(data, 8, b"WEBP"), lambda: _search_chunks(data, 12, _parse_webp_chunk)),
        ],
        default=lambda: tf.constant(0, tf.int64),
    )


def apply_orientation(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Transposes and flips a `(height, width, channels)` image so that it is upright."""
    is_transposed = tf.reduce_any(orientation == (5, 6, 7, 8))
    transposed = tf.cond(is_transposed, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    flips_rows = tf.reduce_any(orientation == (3, 4, 7, 8))
    flips_columns = tf.reduce_any(orientation == (2, 3, 6, 7))
    flipped_axes = tf.where([flips_rows, flips_columns])[:, 0]
    return tf.ensure_shape(tf.reverse(transposed, flipped_axes), (None, None, image.shape[2]))


def _search_chunks(data: tf.Tensor, first_offset: int, parse_chunk: ParseChunk) -> tf.Tensor:
    """Returns the orientation in the first EXIF chunk, or 0."""
    file_size = tf.size(data, tf.int64)
    start = tf.constant(first_offset, tf.int64)
    is_found, exif_offset, _ = tf.while_loop(
        lambda is_exif, _, offset: ~is_exif & (offset < file_size),
        lambda _is_exif, _data_offset, offset: parse_chunk(data, offset),
        (tf.constant(False), start, start),
    )
    has_prefix = _matches(data, exif_offset, EXIF_PREFIX)
    tiff_offset = tf.where(has_prefix, exif_offset + len(EXIF_PREFIX), exif_offset)
    return tf.where(is_found, _read_orientation_tag(data, tiff_offset), 0)


def _parse_jpeg_segment(data: tf.Tensor, offset: tf.Tensor) -> tuple[tf.Tensor, ...]:
    marker = read_uint(data, offset, 2)
    is_exif = (marker == JPEG_APP1) & _matches(data, offset + 4, EXIF_PREFIX)
    next_offset = offset + 2 + read_uint(data, offset + 2, 2)
    is_padding = (marker == JPEG_FILL_BYTES) | (marker < 0xFF00)
    next_offset = tf.where(is_padding, offset + 1, next_offset)
    # Metadata precedes the first scan. Any EXIF after it belongs to an appended image.
    next_offset = tf.where(marker == JPEG_START_OF_SCAN, tf.size(data, tf.int64), next_offset)
    return is_exif, offset + 4, next_offset


def _parse_png_chunk(data: tf.Tensor, offset: tf.Tensor) -> tuple[tf.Tensor, ...]:
    length = read_uint(data, offset, 4)
    is_last = _matches(data, offset + 4, b"IEND")
    next_offset = tf.where(is_last, tf.size(data, tf.int64), offset + 12 + length)
    return _matches(data, offset + 4, b"eXIf"), offset + 8, next_offset


def _parse_webp_chunk(data: tf.Tensor, offset: tf.Tensor) -> tuple[tf.Tensor, ...]:
    length = read_uint(data, offset + 4, 4, little_endian=True)
    return _matches(data, offset, b"EXIF"), offset + 8, offset + 8 + length + length % 2


def _read_orientation_tag(data: tf.Tensor, tiff_offset: tf.Tensor) -> tf.Tensor:
    """Searches the first image file directory (IFD) of the TIFF structure at `tiff_offset`."""
    little_endian = _matches(data, tiff_offset, b"II")
    ifd_offset = tiff_offset + read_uint(data, tiff_offset + 4, 4, little_endian)
    entry_count = read_uint(data, ifd_offset, 2, little_endian)
    entry_offsets = ifd_offset + 2 + IFD_ENTRY_BYTES * tf.range(entry_count)
    tags = read_uint(data, entry_offsets, 2, little_endian)
    is_long = read_uint(data, entry_offsets + 2, 2, little_endian) == 4  # The standard is SHORT.
    short_values = read_uint(data, entry_offsets + 8, 2, little_endian)
    long_values = read_uint(data, entry_offsets + 8, 4, little_endian)
    values = tf.where(is_long, long_values, short_values)
    return tf.maximum(tf.reduce_max(tf.where(tags == ORIENTATION_TAG, values, 0)), 0)


def _matches(data: tf.Tensor, offset: tf.Tensor | int, expected: bytes) -> tf.Tensor:
    return read_uint(data, offset, len(expected)) == int.from_bytes(expected)
