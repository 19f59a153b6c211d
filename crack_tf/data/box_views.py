"""Geometric augmentation for detectors, in TensorFlow ops: random affine transforms and mosaics.

A *view* is an image as the model receives it. An object is transformed as a polygon and gets the
bounding box of its visible part, which is tighter than its transformed box. Coordinates count from
the corner of the first pixel.
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines import warping
from crack_tf.data.pipelines.packing import pack_image
from crack_tf.data.pipelines.sampling import StatelessRandom
from crack_tf.data.pipelines.storage import ExampleTensors
from crack_tf.data.pipelines.warping import Size
from crack_tf.image.transforms import LETTERBOX_COLOR

ZOOM_RANGE = (0.65, 1.45)
MOSAIC_ZOOM = 1.4  # So that an image fills its cell.
MOSAIC_SPLIT_RANGE = (0.3, 0.7)
MIN_VISIBLE_FRACTION = 0.15  # An object with less of its area in the view has no box.


def random_affine(
    size: Size | tf.Tensor, view_size: Size | tf.Tensor, rng: StatelessRandom, zoom: float = 1.0
) -> tf.Tensor:
    """Samples a quarter turn, a slight rotation, a flip, a shear, a zoom and a translation.

    Args:
        size: `(height, width)` of the image.
        view_size: `(height, width)` of the view.
        rng: The source of randomness.
        zoom: The median magnification, relative to fitting the image into the view.

    Returns:
        The `(2, 3)` matrix from `(x, y, 1)` in the image to `(x, y)` in the view.
    """
    image_extent = tf.cast(size, tf.float32)[::-1]
    view_extent = tf.cast(view_size, tf.float32)[::-1]
    # Rotation enlarges the box of an object that has no polygon, so it stays slight.
    tilt = tf.where(rng.random() < 0.5, rng.normal(0.0, 0.06), 0.0)
    angle = tf.cast(rng.choice([0.0, 0.5, 1.0, 1.5]), tf.float32) * math.pi + tilt
    flip_and_shear = tf.cast([[rng.choice([-1.0, 1.0]), rng.normal(0.0, 0.02)], [0, 1]], tf.float32)
    log_zoom = rng.uniform(math.log(ZOOM_RANGE[0]), math.log(ZOOM_RANGE[1]))
    zoom_per_axis = zoom * tf.exp(tf.cast(log_zoom + rng.normal(0.0, 0.07, [2]), tf.float32))
    fit_scale = tf.reduce_max(view_extent) / tf.reduce_max(image_extent)

    linear = warping.get_rotation_matrix(angle) @ flip_and_shear * zoom_per_axis * fit_scale
    view_center = view_extent * (0.5 + rng.uniform(-0.12, 0.12, [2]))
    translation = view_center - tf.linalg.matvec(linear, image_extent / 2)
    return tf.concat([linear, translation[:, None]], axis=1)


def warp_example(
    example: ExampleTensors,
    affine: tf.Tensor,
    size: Size,
    visible_size: Size | tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Transforms an image and its objects.

    Args:
        example: RGBA `"image"`, `(n, vertices, 2)` `"polygons"` and `(n,)` `"class_indices"`.
        affine: As returned by `random_affine`.
        size: The static `(height, width)` of the view.
        visible_size: The part of the view, from its top left, that boxes are clipped to.

    Returns:
        The packed view, and a `(k, 5)` row of `xyxy` and class index for each visible object.
    """
    linear, translation = affine[:, :2], affine[:, 2]
    inverse = tf.linalg.inv(linear)
    # Warps count from pixel centers, which are half a pixel from the corners.
    inverse_translation = tf.linalg.matvec(inverse, 0.5 - translation) - 0.5
    matrix = tf.concat([inverse, inverse_translation[:, None]], axis=1)
    view = warping.warp_bilinear(pack_image(example["image"]), matrix, size, LETTERBOX_COLOR)

    polygons = tf.linalg.matvec(linear, example["polygons"]) + translation
    extent = tf.cast(size if visible_size is None else visible_size, tf.float32)[::-1]
    boxes, is_visible = get_visible_boxes(polygons, extent)
    rows = tf.concat([boxes, example["class_indices"][:, None]], axis=1)
    return view, tf.boolean_mask(rows, is_visible)


def create_mosaic(
    examples: Sequence[ExampleTensors], side_px: int, rng: StatelessRandom
) -> tuple[tf.Tensor, tf.Tensor]:
    """Tiles a square with random views of four examples (Bochkovskiy et al., 2020).

    Returns:
        The view and its rows, as `warp_example` does.
    """
    split_x, split_y = tf.unstack(
        tf.cast(side_px * rng.uniform(*MOSAIC_SPLIT_RANGE, [2]), tf.int32)
    )
    # A warp's size must be static, so each cell is cut from the largest possible one.
    max_cell_px = math.ceil(side_px * MOSAIC_SPLIT_RANGE[1]) + 1
    cells, all_rows = [], []
    for index, example in enumerate(examples):
        top, height = (0, split_y) if index < 2 else (split_y, side_px - split_y)
        left, width = (0, split_x) if index % 2 == 0 else (split_x, side_px - split_x)
        cell_size = tf.stack([height, width])
        affine = random_affine(tf.shape(example["image"])[:2], cell_size, rng, MOSAIC_ZOOM)
        view, rows = warp_example(example, affine, (max_cell_px, max_cell_px), cell_size)
        cells.append(view[:height, :width])
        all_rows.append(rows + tf.cast([left, top, left, top, 0], tf.float32))
    mosaic = tf.concat([tf.concat(cells[:2], axis=1), tf.concat(cells[2:], axis=1)], axis=0)
    return tf.ensure_shape(mosaic, (side_px, side_px)), tf.concat(all_rows, axis=0)


def stack_polygons(boxes: np.ndarray, outlines: Sequence[np.ndarray | None]) -> np.ndarray:
    """Returns `(n, vertices, 2)` polygons, padded by repeating their last vertex.

    An object whose outline is `None` gets the corners of its `xyxy` box.
    """
    polygons = [
        box[[[0, 1], [2, 1], [2, 3], [0, 3]]] if outline is None else outline
        for box, outline in zip(boxes, outlines, strict=True)
    ]
    vertex_count = max(map(len, polygons), default=1)
    padded = [np.pad(p, [(0, vertex_count - len(p)), (0, 0)], "edge") for p in polygons]
    return np.reshape(padded, (len(polygons), vertex_count, 2))


def get_visible_boxes(polygons: tf.Tensor, extent: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Clips `(n, vertices, 2)` polygons to the rectangle from 0 to the `xy` `extent`.

    Returns:
        The `(n, 4)` `xyxy` box of each visible part, and whether that part is large enough.
    """
    points = _split_edges_at_borders(polygons, extent)
    # The parts outside collapse onto the border, where they enclose no area.
    clamped = tf.clip_by_value(points, 0.0, extent)
    is_large = _compute_areas(clamped) >= MIN_VISIBLE_FRACTION * _compute_areas(polygons)

    # The visible part's vertices: points that clamping did not move, and corners that it encloses.
    is_inside = tf.reduce_all(tf.abs(clamped - points) < 1e-2, axis=2)
    corners = tf.constant([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]) * extent
    vertices = tf.concat([clamped, tf.tile(corners[None], [tf.shape(polygons)[0], 1, 1])], axis=1)
    is_vertex = tf.concat([is_inside, _contain_points(polygons, corners)], axis=1)[..., None]
    low = tf.reduce_min(tf.where(is_vertex, vertices, math.inf), axis=1)
    high = tf.reduce_max(tf.where(is_vertex, vertices, -math.inf), axis=1)
    return tf.concat([low, high], axis=1), is_large & tf.reduce_all(high > low, axis=1)


def _split_edges_at_borders(polygons: tf.Tensor, extent: tf.Tensor) -> tf.Tensor:
    """Inserts four vertices into each edge, where it crosses the lines of the four borders."""
    edges = tf.roll(polygons, -1, axis=1) - polygons
    distances = tf.concat([-polygons, extent - polygons], axis=2)
    crossings = tf.math.divide_no_nan(distances, tf.tile(edges, [1, 1, 2]))
    fractions = tf.pad(tf.sort(tf.clip_by_value(crossings, 0.0, 1.0)), [(0, 0), (0, 0), (1, 0)])
    points = polygons[:, :, None] + fractions[..., None] * edges[:, :, None]
    return tf.reshape(points, [tf.shape(polygons)[0], 5 * tf.shape(polygons)[1], 2])


def _compute_areas(polygons: tf.Tensor) -> tf.Tensor:
    """The shoelace formula."""
    x, y = tf.unstack(polygons, num=2, axis=2)
    next_x, next_y = tf.unstack(tf.roll(polygons, -1, axis=1), num=2, axis=2)
    return tf.abs(tf.reduce_sum((next_x - x) * (next_y + y), axis=1)) / 2


def _contain_points(polygons: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Returns `(n, k)` booleans for `(k, 2)` points, by ray casting with the even-odd rule."""
    relative = polygons[:, None] - points[None, :, None]
    x, y = tf.unstack(relative, num=2, axis=3)
    next_x, next_y = tf.unstack(tf.roll(relative, -1, axis=2), num=2, axis=3)
    crossing_x = x - y * tf.math.divide_no_nan(next_x - x, next_y - y)
    crosses_ray = ((y > 0) != (next_y > 0)) & (crossing_x > 0)
    return tf.math.count_nonzero(crosses_ray, axis=2) % 2 == 1
