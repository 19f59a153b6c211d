"""`crack_tf.inference.multiscale` in a graph.

A network's output depends on the window that it is given, so these windows are the same as
Python's. Outputs are stored as a `(rows, columns, cell side, cell side)` array of cells, in which
a window can be replaced without copying the rest.
"""

from collections.abc import Callable

import tensorflow as tf

from crack_tf.inference.multiscale import (
    CELL_PX,
    GROWTH_MARGIN_PX,
    GROWTH_THRESHOLD,
    MARGIN_PX,
    MAX_REFINED_FRACTION,
    MAX_WINDOW_ROWS,
)
from crack_tf.serving.graphs.components import (
    draw_points,
    find_points,
    get_bounding_boxes,
    label_points,
)

type Predict = Callable[[tf.Tensor], tf.Tensor]


def refine_regions(segment: Predict, image: tf.Tensor, selected: tf.Tensor) -> tf.Tensor:
    """Segments the cells in the boolean grid `selected`, and grows the region along the cracks.

    Returns:
        `(height, width)` probabilities scaled to uint8; 0 in the cells that were skipped.
    """
    grid_shape = tf.shape(selected)
    is_dense = tf.reduce_mean(tf.cast(selected, tf.float32)) > MAX_REFINED_FRACTION
    whole_image = tf.concat([[0, 0], grid_shape], axis=0)[None]

    def refine_first_window(
        windows: tf.Tensor,
        margin_px: tf.Tensor,
        cells: tf.Tensor,
        selected: tf.Tensor,
        visited: tf.Tensor,
    ) -> tuple[tf.Tensor, ...]:
        window, remaining = windows[0], windows[1:]
        crop, origin = crop_window(image, window, CELL_PX, margin_px)
        output = segment(crop)
        cells = write_window(cells, window, output, origin)
        visited |= draw_points(_list_cells(window), grid_shape)
        crack_points = origin + find_points(output > int(255 * GROWTH_THRESHOLD))
        selected |= draw_points(crack_points // CELL_PX, grid_shape)
        windows, margin_px = tf.cond(
            tf.size(remaining) > 0,
            lambda: (remaining, margin_px),
            lambda: (cover_with_windows(selected & ~visited), tf.constant(GROWTH_MARGIN_PX)),
        )
        return windows, margin_px, cells, selected, visited

    _, _, cells, _, _ = tf.while_loop(
        lambda windows, *_: tf.size(windows) > 0,
        refine_first_window,
        (
            tf.cond(is_dense, lambda: whole_image, lambda: cover_with_windows(selected)),
            tf.constant(MARGIN_PX),
            create_cells(grid_shape, CELL_PX, tf.uint8),
            selected,
            tf.zeros_like(selected),
        ),
        shape_invariants=tuple(
            map(
                tf.TensorShape, [(None, 4), (), (None, None, CELL_PX, CELL_PX), *[(None, None)] * 2]
            )
        ),
        parallel_iterations=1,
    )
    size = tf.shape(image)
    return join_cells(cells)[: size[0], : size[1]]


def cover_with_windows(cells: tf.Tensor) -> tf.Tensor:
    """Returns the `(count, 4)` bounding boxes of the components in each band of a boolean grid."""
    points = find_points(cells)
    band_gaps = points // MAX_WINDOW_ROWS * [1, 0]  # An empty row disconnects adjacent bands.
    return get_bounding_boxes(points, *label_points(points + band_gaps))


def get_grid_shape(image: tf.Tensor, cell_px: int) -> tf.Tensor:
    """Returns the numbers of rows and columns of cells that cover `image`."""
    return -(-tf.shape(image)[:2] // cell_px)


def create_cells(grid_shape: tf.Tensor, side: int, dtype: tf.DType) -> tf.Tensor:
    """Returns a grid of cells of `side`×`side` zeros."""
    return tf.zeros([grid_shape[0], grid_shape[1], side, side], dtype)


def crop_window(
    image: tf.Tensor, window: tf.Tensor, cell_px: int, margin_px: tf.Tensor | int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the pixels of a window of cells with its margin, and their top-left coordinates."""
    start = tf.maximum(window[:2] * cell_px - margin_px, 0)
    stop = window[2:] * cell_px + margin_px
    return image[start[0] : stop[0], start[1] : stop[1]], start


def write_window(
    cells: tf.Tensor, window: tf.Tensor, output: tf.Tensor, origin: tf.Tensor
) -> tf.Tensor:
    """Replaces the cells of `window` from `output`, whose first element is at `origin`."""
    side = cells.shape[2]
    window_shape = window[2:] - window[:2]
    start = window[:2] * side - origin
    stop = start + window_shape * side
    inner = output[start[0] : stop[0], start[1] : stop[1]]
    padding = stop - start - tf.shape(inner)  # The last cells can extend beyond the image.
    padded = tf.pad(inner, [[0, padding[0]], [0, padding[1]]])
    split = tf.reshape(padded, [window_shape[0], side, window_shape[1], side])
    updates = tf.reshape(tf.transpose(split, (0, 2, 1, 3)), [-1, side, side])
    return tf.tensor_scatter_nd_update(cells, _list_cells(window), updates)


def join_cells(cells: tf.Tensor) -> tf.Tensor:
    """Returns a grid of cells as one 2D array."""
    shape = tf.shape(cells)[:2] * cells.shape[2]
    return tf.reshape(tf.transpose(cells, (0, 2, 1, 3)), [shape[0], shape[1]])


def _list_cells(window: tf.Tensor) -> tf.Tensor:
    return window[:2] + find_points(tf.ones(window[2:] - window[:2], tf.bool))
