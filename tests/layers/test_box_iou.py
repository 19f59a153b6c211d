import numpy as np
import pytest
from pycocotools import mask as coco

from crack_tf.layers.box_iou import box_iou


def test_iou_matches_pycocotools():
    a, b = np.random.default_rng(0).uniform(1, 50, (2, 30, 4))
    corners = [np.hstack([box[:, :2], box[:, :2] + box[:, 2:]]).astype("float32") for box in (a, b)]

    assert np.allclose(
        box_iou(corners[0][:, None], corners[1]), coco.iou(a, b, [0] * 30), atol=1e-5
    )


def test_generalized_iou_of_disjoint_boxes_is_negative():
    left, right = np.float32([0, 0, 1, 1]), np.float32([3, 0, 4, 1])

    # The union covers 2 of the 4 enclosing pixels.
    assert float(box_iou(left, right, generalized=True)) == pytest.approx(-0.5)
