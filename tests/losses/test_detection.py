import numpy as np
import pytest
import tensorflow as tf
from yolo_rows import LOG_2, create_zero_rows

from crack_tf.losses import Yolo, YoloIoU


def compute_gradient(loss, labels, rows):
    rows = tf.constant(rows)
    with tf.GradientTape() as tape:
        tape.watch(rows)
        value = loss(np.float32([labels]), rows)
    return tape.gradient(value, rows).numpy()[0]


def test_yolo_loss_matches_manual_calculation():
    box = [32, 16, 48, 32, 1]  # It fits anchor 16 exactly, at the center of its cell.

    # Two center terms, two classes, and the objectness of all 126 rows.
    assert float(Yolo()(np.float32([[box]]), create_zero_rows())) == pytest.approx(
        130 * LOG_2, rel=1e-5
    )
    gradient = compute_gradient(Yolo(), [box, [-1] * 5], create_zero_rows())
    assert np.flatnonzero(gradient[:, 4] < 0).tolist() == [3 * 32 + 3 * (1 * 4 + 2)]
    assert gradient[114, :7].tolist() == [0, 0, 0, 0, -0.5, 0.5, -0.5]


def test_yolo_loss_ignores_unassigned_anchor_above_ignore_iou():
    rows = create_zero_rows()
    rows[0, 115, 2:4] = -LOG_2  # Anchor 32, scaled to match the label.

    assert compute_gradient(Yolo(), [[32, 16, 48, 32, 1]], rows)[115:117, 4] == pytest.approx(
        [0, 0.5]
    )


def test_larger_reach_and_lower_anchor_iou_assign_more_rows():
    gradient = compute_gradient(
        YoloIoU(least_fit=0.2), [[30, 6, 46, 22, 0]], create_zero_rows(reach=2)
    )

    assert np.count_nonzero(gradient[:, 5]) == 4 * 3  # Four cells each, with anchors 8, 16 and 32.


@pytest.mark.parametrize("loss", [Yolo(), YoloIoU()])
def test_unannotated_class_has_no_objectness_penalty(loss):
    rows = create_zero_rows()
    rows[0, :2, 4:7] = [5, 20, -20], [5, -20, 20]  # A confident crack, and confident spalling.

    annotated = compute_gradient(loss, [[-1] * 5], rows)[:2, 4]
    cracks_unannotated = compute_gradient(loss, [[0, 0, 0, 0, 0]], rows)[:2, 4]

    assert annotated[0] == annotated[1] == pytest.approx(cracks_unannotated[1])
    assert annotated[0] > 0.9
    assert cracks_unannotated[0] == pytest.approx(0, abs=1e-6)


def test_labels_without_a_class_column_are_rejected():
    with pytest.raises(ValueError, match=r"\(batch, boxes, 5\).*\(1, 1, 4\)"):
        Yolo()(np.float32([[[32, 16, 48, 32]]]), create_zero_rows())
