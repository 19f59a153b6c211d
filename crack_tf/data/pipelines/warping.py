"""Affine warps of packed images (see `packing`).

A warp is given by a `(2, 3)` matrix that maps `(x, y, 1)` in the output to `(x, y)` in the source,
with pixel centers at integers. Beyond its borders, the source is reflected.

TensorFlow's own `ImageProjectiveTransformV3` is several times slower on a CPU. A warp here has
three steps: compute the source indices, gather those pixels, and interpolate. XLA compiles each
step separately, since a loop that contains a gather is not vectorized.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines.packing import compile_with_xla, merge_channels, split_channels

type Size = tuple[int, int]

# The first holds a 256×256 crop with its margin, and the last is the limit of int32 indices.
BUFFER_LENGTHS = [75_000 << exponent for exponent in range(15)]


class Window(NamedTuple):
    """The rectangle of the source that a warp reads."""

    left: tf.Tensor
    top: tf.Tensor
    right: tf.Tensor
    bottom: tf.Tensor


def warp_nearest(image: tf.Tensor, matrix: tf.Tensor, size: Size) -> tf.Tensor:
    """Warps `image` to `size` by nearest-neighbor sampling."""
    window, indices = _get_nearest_indices(matrix, tf.shape(image), size, factor=1)
    return _gather_pixels(image, window, indices)[0]


def warp_supersampled(image: tf.Tensor, matrix: tf.Tensor, size: Size, factor: int) -> tf.Tensor:
    """Averages `factor`×`factor` samples per pixel, so that shrinking skips no thin line."""
    window, indices = _get_nearest_indices(matrix, tf.shape(image), size, factor)
    return _average_samples(_gather_pixels(image, window, indices))


def warp_bilinear(
    image: tf.Tensor, matrix: tf.Tensor, size: Size, fill_color: Sequence[int] | None = None
) -> tf.Tensor:
    """Warps `image` to `size` by bilinear interpolation. `fill_color` replaces the reflections."""
    window, indices, x, y = _get_bilinear_indices(matrix, tf.shape(image), size, not fill_color)
    return _interpolate(_gather_pixels(image, window, indices), x, y, fill_color)


def get_rotation_matrix(angle: tf.Tensor) -> tf.Tensor:
    """Returns the `(2, 2)` matrix that rotates by `angle` radians."""
    cos, sin = tf.cos(angle), tf.sin(angle)
    return tf.stack([[cos, -sin], [sin, cos]])


def _gather_pixels(image: tf.Tensor, window: Window, indices: tf.Tensor) -> tf.Tensor:
    """Returns the pixels at row-major `indices` into `window`. An invalid index is clamped.

    XLA's gather is far faster than TensorFlow's, but it compiles again for each input shape. So
    the window is padded to one of a few lengths.
    """
    pixels = tf.reshape(image[window.top : window.bottom, window.left : window.right], [-1])
    padding_lengths = BUFFER_LENGTHS - tf.size(pixels)
    padding_length = padding_lengths[tf.argmax(padding_lengths >= 0)]
    return _gather(tf.concat([pixels, tf.zeros([padding_length], tf.int32)], axis=0), indices)


@compile_with_xla
def _gather(buffer: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(buffer, tf.clip_by_value(indices, 0, tf.size(buffer) - 1))


@compile_with_xla
def _get_nearest_indices(
    matrix: tf.Tensor, source_size: tf.Tensor, size: Size, factor: int
) -> tuple[Window, tf.Tensor]:
    """Returns `(factor², *size)` indices: those of a grid of samples within each output pixel."""
    row_offsets, column_offsets = (np.indices((factor, factor), np.float32) + 0.5) / factor - 0.5
    offsets = row_offsets.reshape(-1, 1, 1), column_offsets.reshape(-1, 1, 1)
    x, y = _get_source_coordinates(matrix, size, offsets)
    last_y, last_x = tf.unstack(tf.cast(source_size - 1, tf.float32))
    window = _get_window(matrix, source_size, size)
    return window, _get_index(window, _reflect(x, last_x) + 0.5, _reflect(y, last_y) + 0.5)


@compile_with_xla
def _get_bilinear_indices(
    matrix: tf.Tensor, source_size: tf.Tensor, size: Size, is_reflected: bool
) -> tuple[Window, tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the `(4, *size)` indices of the pixels around each source point, and its `x` and `y`.

    Beyond the last row or column the indices are arbitrary, and get a weight of 0. Unless
    `is_reflected`, `x` is −1 outside the source.
    """
    x, y = _get_source_coordinates(matrix, size)
    last_y, last_x = tf.unstack(tf.cast(source_size - 1, tf.float32))
    if is_reflected:
        x, y = _reflect(x, last_x), _reflect(y, last_y)
    else:
        is_inside = (x >= -0.5) & (x < last_x + 0.5) & (y >= -0.5) & (y < last_y + 0.5)
        x = tf.where(is_inside, tf.clip_by_value(x, 0.0, last_x), -1.0)
        y = tf.clip_by_value(y, 0.0, last_y)
    window = _get_window(matrix, source_size, size)
    width = window.right - window.left
    return window, _get_index(window, x, y) + tf.reshape([0, 1, width, width + 1], [4, 1, 1]), x, y


@compile_with_xla
def _interpolate(
    neighbors: tf.Tensor, x: tf.Tensor, y: tf.Tensor, fill_color: Sequence[int] | None
) -> tf.Tensor:
    x_weight, y_weight = x - tf.floor(x), y - tf.floor(y)
    channel_count = len(fill_color) if fill_color else 4
    corners = [split_channels(corner, channel_count) for corner in tf.unstack(neighbors)]
    channels = []
    for top_left, top_right, bottom_left, bottom_right in zip(*corners, strict=True):
        top = top_left + (top_right - top_left) * x_weight
        bottom = bottom_left + (bottom_right - bottom_left) * x_weight
        channels.append(top + (bottom - top) * y_weight)
    warped = merge_channels(channels)
    return tf.where(x >= 0, warped, merge_channels(fill_color)) if fill_color else warped


@compile_with_xla
def _average_samples(samples: tf.Tensor) -> tf.Tensor:
    channels = zip(*(split_channels(sample, 4) for sample in tf.unstack(samples)), strict=True)
    return merge_channels([tf.add_n(list(values)) / len(values) for values in channels])


def _get_window(matrix: tf.Tensor, source_size: tf.Tensor, size: Size) -> Window:
    height, width = size
    corners = matrix @ [[-1.0, width, -1.0, width], [-1.0, -1.0, height, height], [1.0] * 4]
    low, high = tf.reduce_min(corners, axis=1), tf.reduce_max(corners, axis=1)
    last = tf.cast(source_size[::-1] - 1, tf.float32)
    # A reflection reaches as far into the source as the warp reaches beyond it.
    start = tf.cast(tf.maximum(tf.minimum(low, 2 * last - high), 0.0), tf.int32)
    stop = tf.cast(tf.minimum(tf.maximum(high, -low) + 1, last), tf.int32) + 1
    return Window(*tf.unstack(start), *tf.unstack(stop))


def _get_index(window: Window, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Rounds source coordinates down, to a row-major index into `window`."""
    row, column = tf.cast(y, tf.int32) - window.top, tf.cast(x, tf.int32) - window.left
    return row * (window.right - window.left) + column


def _get_source_coordinates(
    matrix: tf.Tensor, size: Size, offsets: tuple = (0.0, 0.0)
) -> tuple[tf.Tensor, tf.Tensor]:
    rows = tf.range(size[0], dtype=tf.float32)[:, None] + offsets[0]
    columns = tf.range(size[1], dtype=tf.float32) + offsets[1]
    x = matrix[0, 0] * columns + matrix[0, 1] * rows + matrix[0, 2]
    y = matrix[1, 0] * columns + matrix[1, 1] * rows + matrix[1, 2]
    return x, y


def _reflect(coordinates: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    """Folds coordinates into `[0, last]`, as a triangle wave."""
    period = tf.maximum(2 * last, 1.0)
    folded = tf.abs(coordinates - period * tf.floor(coordinates * (1 / period) + 0.5))
    return tf.minimum(folded, last)
