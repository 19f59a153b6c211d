import numpy as np
import pytest

from crack_tf import Defect
from crack_tf.data.box_samples import BoxSample
from crack_tf.training.box_scores import compute_pr_curve, score_boxes


def create_sample(*boxes, label="spalling", labeled_classes=("spalling",)):
    corners = np.float32(boxes).reshape(-1, 4)
    labels = (label,) * len(boxes)
    return BoxSample("drawn", (100, 100), corners, labels, frozenset(labeled_classes), None)


def test_ap_and_recall_match_a_hand_calculation():
    a, b, c = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)
    predictions = [Defect("spalling", *pair) for pair in [(0.9, a), (0.8, c), (0.3, b)]]
    detections = [
        (create_sample(a, b), predictions),
        # This dataset does not label spalling, so its predictions are ignored.
        (create_sample(a, label="crack", labeled_classes=["crack"]), predictions),
        (create_sample(), []),
    ]

    scores = score_boxes(detections, {"spalling": 0.5})

    assert scores["map50"] == pytest.approx((51 * 1 + 50 * 2 / 3) / 101)
    assert (scores["precision"], scores["recall"]) == (0.5, 0.5)
    assert (scores["background_photos"], scores["background_flagged"]) == (1, 0)
    assert compute_pr_curve(detections, "spalling").find_best_threshold() == 0.3
    assert score_boxes([(create_sample(a), [])], {"spalling": 0.5})["map50"] == 0


def test_predictions_of_a_labeled_class_without_boxes_are_false_positives():
    box = (0, 0, 10, 10)
    predictions = [Defect("spalling", 0.9, box), *[Defect("cavity", 0.9, box)] * 3]
    detections = [(create_sample(box, labeled_classes=["spalling", "cavity"]), predictions)]

    assert score_boxes(detections, {"spalling": 0.5, "cavity": 0.5})["precision"] == 0.25
