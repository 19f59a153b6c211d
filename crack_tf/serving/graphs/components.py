"""Connected-component labeling in a graph. TensorFlow has no op for it."""

import tensorflow as tf

# Of each pair of 8-connected pixels, the offset from the first in raster order to the second.
NEIGHBOR_OFFSETS = ((0, 1), (1, -1), (1, 0), (1, 1))


def label_points(points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Labels the 8-connected components of a sparse mask, with parallel union-find.

    Args:
        points: `(count, 2)` int32 rows and columns, in raster order.

    Returns:
        The `(count,)` labels, numbered from 0 in raster order, and the number of components.
    """
    first, second = _find_edges(points)

    def has_unmerged_edge(parents: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(tf.gather(parents, first) != tf.gather(parents, second))

    def merge_roots(parents: tf.Tensor) -> list[tf.Tensor]:
        roots = tf.gather(parents, first), tf.gather(parents, second)
        hooked = tf.tensor_scatter_nd_min(parents, tf.maximum(*roots)[:, None], tf.minimum(*roots))
        return tf.while_loop(  # Pointer jumping, until every parent is a root.
            lambda parents: tf.reduce_any(tf.gather(parents, parents) != parents),
            lambda parents: [tf.gather(parents, parents)],
            [hooked],
        )

    (roots,) = tf.while_loop(has_unmerged_edge, merge_roots, [tf.range(tf.shape(points)[0])])
    unique_roots, labels = tf.unique(roots)
    return labels, tf.size(unique_roots)


def get_bounding_boxes(points: tf.Tensor, labels: tf.Tensor, label_count: tf.Tensor) -> tf.Tensor:
    """Returns `(label_count, 4)`: top, left, bottom and right, the last two exclusive."""
    starts = tf.math.unsorted_segment_min(points, labels, label_count)
    stops = tf.math.unsorted_segment_max(points, labels, label_count) + 1
    return tf.concat([starts, stops], axis=1)


def find_points(mask: tf.Tensor) -> tf.Tensor:
    """Returns the `(count, 2)` int32 coordinates of the true elements, in raster order."""
    return tf.ensure_shape(tf.cast(tf.where(mask), tf.int32), (None, 2))


def draw_points(points: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Returns the boolean mask of `shape` that is true at `points`, which may repeat."""
    return tf.tensor_scatter_nd_update(
        tf.zeros(shape, tf.bool), points, tf.ones(tf.shape(points)[:1], tf.bool)
    )


def _find_edges(points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the indices of the two points of each adjacent pair."""
    rows, columns = tf.unstack(tf.cast(points, tf.int64), axis=1)
    row_stride = 2**32  # Exceeds any column, so an offset never wraps into another row.
    keys = rows * row_stride + columns
    offsets = tf.constant([row * row_stride + column for row, column in NEIGHBOR_OFFSETS], tf.int64)
    neighbor_keys = tf.reshape(keys[:, None] + offsets, [-1])
    padded_keys = tf.concat([keys, [tf.int64.max]], axis=0)
    neighbors = tf.searchsorted(padded_keys, neighbor_keys)
    pair_indices = tf.where(tf.gather(padded_keys, neighbors) == neighbor_keys)[:, 0]
    first = tf.cast(pair_indices // len(NEIGHBOR_OFFSETS), tf.int32)
    return first, tf.gather(neighbors, pair_indices)
