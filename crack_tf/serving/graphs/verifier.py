"""`crack_tf.inference.verifier` in a graph."""

import tensorflow as tf

from crack_tf.inference.postprocessing import PostprocessingSettings
from crack_tf.inference.verifier import (
    BACKBONE_STRIDE_PX,
    BLOCK_PX,
    DOWNSCALE_FACTOR,
    MARGIN_PX,
    SCORE_CELL_PX,
    is_group_accepted,
)
from crack_tf.serving.graphs.base import guard_tensor
from crack_tf.serving.graphs.components import draw_points, find_points
from crack_tf.serving.graphs.multiscale import (
    Predict,
    cover_with_windows,
    create_cells,
    crop_window,
    get_grid_shape,
    join_cells,
    write_window,
)
from crack_tf.serving.graphs.postprocessing import label_groups
from crack_tf.serving.graphs.transforms import downscale_image, pad_symmetric


def remove_rejected_components(
    network: Predict, image: tf.Tensor, points: tf.Tensor, settings: PostprocessingSettings
) -> tf.Tensor:
    """Returns the `(count, 2)` mask points whose group `is_group_accepted` accepts."""
    scores = _predict_scores(network, image, points)
    cell_points = points // settings.cell_px
    occupied = draw_points(cell_points, get_grid_shape(image, settings.cell_px))
    group_labels, group_count = label_groups(occupied, settings)

    cells = find_points(occupied)
    cell_scores = tf.gather_nd(scores, cells * settings.cell_px // SCORE_CELL_PX)
    cell_labels = tf.gather_nd(group_labels, cells)
    score_sums = tf.math.unsorted_segment_sum(cell_scores, cell_labels, group_count)

    point_labels = tf.gather_nd(group_labels, cell_points)
    pixel_counts, cell_counts = (
        tf.math.unsorted_segment_sum(tf.ones_like(labels, tf.float32), labels, group_count)
        for labels in (point_labels, cell_labels)
    )
    is_accepted = is_group_accepted(score_sums, pixel_counts, cell_counts, settings)
    return tf.boolean_mask(points, tf.gather(is_accepted, point_labels))


def _predict_scores(network: Predict, image: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Returns the score of each `SCORE_CELL_PX` cell in the windows around `points`."""
    grid_shape = get_grid_shape(image, BLOCK_PX)
    windows = cover_with_windows(draw_points(points // BLOCK_PX, grid_shape))

    def score_window(blocks: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
        crop, origin = crop_window(image, window, BLOCK_PX, MARGIN_PX)
        padded = pad_symmetric(crop, BACKBONE_STRIDE_PX * get_grid_shape(crop, BACKBONE_STRIDE_PX))
        half_size = tf.cast(downscale_image(padded, DOWNSCALE_FACTOR), tf.float32)
        scores = network(half_size[None])[0, :, :, 0]
        return write_window(blocks, window, scores, origin // SCORE_CELL_PX)

    initial = create_cells(grid_shape, BLOCK_PX // SCORE_CELL_PX, tf.float32)
    scores = join_cells(tf.foldl(score_window, windows, initial, parallel_iterations=1))
    has_nan = tf.reduce_any(tf.math.is_nan(scores))
    return guard_tensor(scores, ~has_nan, "The verifier returned NaN.")
