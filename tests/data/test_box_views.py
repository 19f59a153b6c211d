import cv2
import numpy as np
import tensorflow as tf

from crack_tf.data.box_views import get_visible_boxes, random_affine, stack_polygons, warp_example
from crack_tf.data.pipelines.packing import unpack_rgb
from crack_tf.data.pipelines.sampling import StatelessRandom


def test_boxes_are_transformed_with_the_image():
    rng, view_size = np.random.default_rng(0), (80, 96)
    checked_count = 0
    for seed in range(60):
        size = rng.integers(60, 140, 2)
        top, left = rng.integers(size - 30)
        box = np.array([left, top, left + rng.integers(12, 30), top + rng.integers(12, 30)])
        image = np.full((*size, 4), 114, "uint8")
        image[box[1] : box[3], box[0] : box[2]] = 0
        example = {
            "image": tf.constant(image),
            "polygons": tf.constant(stack_polygons([box], [None]), tf.float32),
            "class_indices": tf.constant([3.0]),
        }
        affine = random_affine(size, view_size, StatelessRandom(seed))

        view, rows = warp_example(example, affine, view_size)

        x, y, width, height = cv2.boundingRect(
            (unpack_rgb(view).numpy()[..., 0] < 57).astype("uint8")
        )
        if len(rows) and min(width, height) > 5:
            checked_count += 1
            np.testing.assert_allclose(rows[0], [x, y, x + width, y + height, 3], atol=1.5)
    assert checked_count > 40


def test_visible_boxes_match_opencv_for_random_convex_polygons():
    rng = np.random.default_rng(0)
    vertices = np.float32(rng.normal(50, 50, (300, 1, 2)) + rng.normal(0, 50, (300, 6, 2)))
    outlines = [cv2.convexHull(points)[:, 0] for points in vertices]
    polygons = stack_polygons(np.zeros((300, 4)), outlines)

    boxes, is_visible = get_visible_boxes(tf.constant(polygons), tf.constant([100.0, 80.0]))

    view = np.float32([[0, 0], [100, 0], [100, 80], [0, 80]])
    for outline, box, has_box in zip(outlines, boxes.numpy(), is_visible.numpy(), strict=True):
        area, intersection = cv2.intersectConvexConvex(outline, view)
        assert has_box == (area >= 0.15 * cv2.contourArea(outline))
        if has_box:
            points = intersection[:, 0]
            np.testing.assert_allclose(box, [*points.min(0), *points.max(0)], atol=0.05)
    assert 50 < is_visible.numpy().sum() < 250


def test_box_of_a_concave_polygon_excludes_its_part_outside_the_view():
    l_shape = [[-20.0, 10], [30, 10], [30, 20], [-10, 20], [-10, 70], [-20, 70]]

    boxes, _ = get_visible_boxes(tf.constant([l_shape]), tf.constant([100.0, 80.0]))

    np.testing.assert_allclose(boxes, [[0, 10, 30, 20]], atol=1e-4)
