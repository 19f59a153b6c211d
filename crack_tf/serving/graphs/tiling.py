"""`TilingPolicy.predict` as graph loops. The tile coordinates come from `crack_tf.image.tiling`.

Each loop runs along one axis: an image is split into strips, and each strip into tiles.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import tensorflow as tf

from crack_tf.image.tiling import (
    TilingPolicy,
    get_blend_weights,
    get_blended_tile_starts,
    get_tile_bounds,
)

type PredictTile = Callable[[tf.Tensor], tf.Tensor]

# `tf.experimental.numpy.arange` does not accept a symbolic length.
TF_NUMPY = SimpleNamespace(**vars(tf.experimental.numpy) | {"arange": tf.range})


def predict_tiles(policy: TilingPolicy, predict_tile: PredictTile, image: tf.Tensor) -> tf.Tensor:
    """Applies `predict_tile` to each tile, and returns the stitched `(height, width)` uint8 map."""
    stitch = _stitch_blended if policy.blend else _stitch_cropped
    predict_strip = partial(stitch, policy, 1, predict_tile)
    stitched = stitch(policy, 0, predict_strip, image)
    return tf.cast(stitched + 0.5, tf.uint8) if policy.blend else stitched


def _stitch_cropped(
    policy: TilingPolicy, axis: int, predict: PredictTile, image: tf.Tensor
) -> tf.Tensor:
    length = tf.shape(image, tf.int64)[axis]
    bounds = get_tile_bounds(length, policy.tile_px, policy.margin_px, TF_NUMPY)

    def add_tile(stitched: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        start, stop, output_start, output_stop = tf.unstack(bounds[index], 4)
        output = predict(_slice_axis(image, axis, start, stop))
        cropped = _slice_axis(output, axis, output_start - start, output_stop - start)
        return tf.concat([stitched, cropped], axis)

    empty = _slice_axis(image, axis, 0, 0)[..., 0]
    return _accumulate_tiles(add_tile, empty, tf.shape(bounds)[0])


def _stitch_blended(
    policy: TilingPolicy, axis: int, predict: PredictTile, image: tf.Tensor
) -> tf.Tensor:
    length = tf.shape(image, tf.int64)[axis]
    starts = get_blended_tile_starts(length, policy.tile_px, policy.overlap_px, TF_NUMPY)
    weights = get_blend_weights(length, starts, TF_NUMPY)

    def add_tile(blended: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        start = starts[index]
        output = predict(_slice_axis(image, axis, start, start + policy.tile_px))
        paddings = [[0, 0], [0, 0]]
        paddings[axis] = [start, starts[-1] - start]
        padded = tf.pad(tf.cast(output, tf.float32), paddings)
        return blended + padded * tf.expand_dims(weights[index], 1 - axis)

    return _accumulate_tiles(add_tile, tf.zeros(tf.shape(image)[:2]), tf.size(starts))


def _accumulate_tiles(add_tile: Callable, initial: tf.Tensor, tile_count: tf.Tensor) -> tf.Tensor:
    _, stitched = tf.while_loop(
        lambda index, _: index < tile_count,
        lambda index, stitched: (index + 1, add_tile(stitched, index)),
        (0, initial),
        shape_invariants=(tf.TensorShape(()), tf.TensorShape((None, None))),
        parallel_iterations=1,  # The default of 10 needs ten times the memory.
    )
    return stitched


def _slice_axis(
    image: tf.Tensor, axis: int, start: tf.Tensor | int, stop: tf.Tensor | int
) -> tf.Tensor:
    return image[:, start:stop] if axis else image[start:stop]
