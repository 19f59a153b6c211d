import numpy as np
import pytest
from yolo_rows import LOG_2, create_zero_rows

from crack_tf.layers.nms import apply_nms


def test_nms_is_applied_per_class_and_per_image():
    rows = np.concatenate([create_zero_rows(), create_zero_rows()])
    rows[..., 4] = -20
    rows[0, 115, 2:4] = -LOG_2
    rows[0, 114:116, 4:7] = [20, 2, -20], [20, 1, 0]  # The same box, twice.

    boxes, scores, classes, counts = map(np.asarray, apply_nms(rows, [0.3, 0.3]))

    assert counts.tolist() == [2, 0]
    assert classes[0, :2].tolist() == [0, 1]
    assert scores[0, :2] == pytest.approx([1 / (1 + np.exp(-2)), 0.5])
    assert np.allclose(boxes[0, :2], [32, 16, 48, 32])
