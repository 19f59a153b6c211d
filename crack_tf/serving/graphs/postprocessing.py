"""`crack_tf.inference.postprocessing` in a graph. That module explains each step.

Masks are sparse, so they are represented as `(count, 2)` lists of points in raster order.
"""

import tensorflow as tf

from crack_tf.inference.multiscale import CELL_PX
from crack_tf.inference.postprocessing import (
    CLOSE_UP_FACTOR,
    EXPOSURE_PERCENTILE,
    EXPOSURE_SAMPLE_STRIDE,
    PostprocessingSettings,
)
from crack_tf.serving.graphs.components import (
    draw_points,
    find_points,
    get_bounding_boxes,
    label_points,
)
from crack_tf.serving.graphs.multiscale import Predict, get_grid_shape, refine_regions
from crack_tf.serving.graphs.transforms import downscale_image, resize_image


def predict_multiscale(
    segment: Predict, image: tf.Tensor, settings: PostprocessingSettings
) -> tf.Tensor:
    """Returns the per-pixel maximum of the uint8 probabilities at full and at reduced scale.

    `segment` is called in only two places, because TensorFlow copies the network into each.
    """
    size = tf.shape(image)[:2]
    pixel_count = tf.cast(tf.reduce_prod(size), tf.float64)
    is_close_up = pixel_count <= settings.close_up_max_pixels
    can_downscale = tf.reduce_min(size) >= CLOSE_UP_FACTOR
    grid_shape = get_grid_shape(image, CELL_PX)

    def predict_reduced_scale() -> tuple[tf.Tensor, ...]:
        corrected = correct_exposure(image, settings)
        reduced_image = tf.cond(
            is_close_up,
            lambda: downscale_image(corrected, CLOSE_UP_FACTOR),
            lambda: downscale_image(corrected, 2),
        )
        probability = segment(reduced_image)
        selected = tf.cond(
            is_close_up | (pixel_count <= settings.full_resolution_max_pixels),
            lambda: tf.ones(grid_shape, tf.bool),
            lambda: _select_cells(probability, grid_shape, settings),
        )
        contribution = tf.cond(
            is_close_up,
            lambda: _keep_wide_cracks(probability, settings),
            lambda: _scale_uint8(probability, settings.half_scale_weight),
        )
        return corrected, selected, resize_image(contribution[..., None], size)[..., 0]

    corrected, selected, reduced_scale = tf.cond(
        can_downscale,
        predict_reduced_scale,
        lambda: (image, tf.ones(grid_shape, tf.bool), tf.zeros(size, tf.uint8)),
    )
    return tf.maximum(refine_regions(segment, corrected, selected), reduced_scale)


def correct_exposure(image: tf.Tensor, settings: PostprocessingSettings) -> tf.Tensor:
    """Applies a global gain to an underexposed image."""
    green_samples = image[::EXPOSURE_SAMPLE_STRIDE, ::EXPOSURE_SAMPLE_STRIDE, 1]
    levels = tf.sort(tf.cast(tf.reshape(green_samples, [-1]), tf.float32))
    position = tf.cast(tf.size(levels) - 1, tf.float32) * (EXPOSURE_PERCENTILE / 100)
    lower = levels[tf.cast(tf.math.floor(position), tf.int32)]
    upper = levels[tf.cast(tf.math.ceil(position), tf.int32)]
    gray_level = lower + (upper - lower) * (position % 1)
    gain = tf.minimum(settings.target_gray_level / tf.maximum(gray_level, 1), settings.max_gain)
    is_dark = gray_level < settings.dark_gray_level
    return tf.cond(is_dark, lambda: _scale_uint8(image, gain), lambda: image)


def threshold_probability(probability: tf.Tensor, settings: PostprocessingSettings) -> tf.Tensor:
    """Applies hysteresis thresholding to uint8 probabilities, and returns the mask's points."""
    points = _find_candidate_points(probability, settings)
    points = _remove_small_components(points, settings.min_diagonal_px)

    grid_shape = get_grid_shape(probability, settings.cell_px)
    cell_points = points // settings.cell_px
    group_labels, group_count = label_groups(draw_points(cell_points, grid_shape), settings)
    is_seed = tf.gather_nd(probability, points) > int(255 * settings.seed_threshold)
    seed_cells = draw_points(tf.boolean_mask(cell_points, is_seed), grid_shape)
    seed_labels = tf.boolean_mask(group_labels, seed_cells)
    seed_counts = tf.math.unsorted_segment_sum(tf.ones_like(seed_labels), seed_labels, group_count)

    diagonal_px = tf.norm(tf.cast(tf.shape(probability), tf.float64))
    required_px = tf.minimum(
        settings.seed_length_fraction * diagonal_px, settings.max_seed_length_px
    )
    is_retained = tf.cast(settings.cell_px * seed_counts, tf.float64) >= required_px
    return tf.boolean_mask(points, tf.gather(is_retained, tf.gather_nd(group_labels, cell_points)))


def label_groups(
    occupied: tf.Tensor, settings: PostprocessingSettings
) -> tuple[tf.Tensor, tf.Tensor]:
    """Groups the true cells of a grid across small gaps, and returns a label grid and the count."""
    points = find_points(_dilate(tf.cast(occupied, tf.float32), settings.max_gap_cells + 1) > 0)
    labels, group_count = label_points(points)
    label_grid = tf.scatter_nd(points, labels, tf.shape(occupied))
    return tf.ensure_shape(label_grid, (None, None)), group_count


def _select_cells(
    half_scale: tf.Tensor, grid_shape: tf.Tensor, settings: PostprocessingSettings
) -> tf.Tensor:
    side = CELL_PX // 2
    padding = side * grid_shape - tf.shape(half_scale)
    padded = tf.pad(half_scale, [[0, padding[0]], [0, padding[1]]])
    cells = tf.reshape(padded, [grid_shape[0], side, grid_shape[1], side])
    cell_maxima = tf.cast(tf.reduce_max(cells, axis=(1, 3)), tf.float32)
    descending = tf.sort(tf.reshape(cell_maxima, [-1]), direction="DESCENDING")
    position = settings.refine_fraction * tf.cast(tf.size(descending) - 1, tf.float64)
    quantile = descending[tf.cast(position, tf.int32)]
    low, high = int(255 * settings.refine_threshold), int(255 * settings.max_refine_threshold)
    return cell_maxima > tf.maximum(tf.minimum(quantile, high), low)


def _keep_wide_cracks(quarter_scale: tf.Tensor, settings: PostprocessingSettings) -> tf.Tensor:
    values = tf.cast(quarter_scale, tf.float32)
    kernel_px = settings.wide_crack_min_width_px // CLOSE_UP_FACTOR
    opened = _dilate(-_dilate(-values, kernel_px), kernel_px)
    return tf.cast(tf.minimum(values, _dilate(opened, 5)), tf.uint8)


def _find_candidate_points(probability: tf.Tensor, settings: PostprocessingSettings) -> tf.Tensor:
    low, high = round(255 * settings.low_threshold), round(255 * settings.mask_threshold)
    points = find_points(probability > low)
    offsets = [(row, column) for row in range(3) for column in range(3)]
    padded = tf.pad(probability, [[1, 1], [1, 1]])
    local_maxima = tf.reduce_max(tf.gather_nd(padded, points[:, None] + offsets), axis=1)
    thresholds = tf.minimum(_scale_uint8(local_maxima, settings.ridge_ratio), high)
    return tf.boolean_mask(points, tf.gather_nd(probability, points) > thresholds)


def _remove_small_components(points: tf.Tensor, min_diagonal_px: float) -> tf.Tensor:
    labels, label_count = label_points(points)
    boxes = tf.cast(get_bounding_boxes(points, labels, label_count), tf.float32)
    squared_diagonals = tf.reduce_sum(tf.square(boxes[:, 2:] - boxes[:, :2]), axis=1)
    return tf.boolean_mask(points, tf.gather(squared_diagonals >= min_diagonal_px**2, labels))


def _dilate(values: tf.Tensor, kernel_px: int) -> tf.Tensor:
    return tf.nn.max_pool2d(values[None, ..., None], kernel_px, 1, "SAME")[0, ..., 0]


def _scale_uint8(values: tf.Tensor, factor: tf.Tensor | float) -> tf.Tensor:
    """Multiplies, rounds and saturates, as `cv2.convertScaleAbs`."""
    return tf.saturate_cast(tf.round(tf.cast(values, tf.float32) * factor), tf.uint8)
