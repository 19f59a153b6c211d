import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import skeletonize

from crack_tf.metrics import CrackF1, CrackIoU, CrackPrecision, CrackRecall
from crack_tf.training.mask_scores import SegmentationCounts, count_false_cracks

# 2 true positives, 1 false positive and 3 false negatives.
LABELS = np.array([1, 1, 1, 1, 1, 0, 0, 0], "float32").reshape(2, 2, 2, 1)
PREDICTIONS = np.array([0.9, 0.6, 0.4, 0, 0, 0.7, 0.1, 0], "float32").reshape(2, 2, 2, 1)
EXPECTED = {CrackPrecision: 2 / 3, CrackRecall: 2 / 5, CrackF1: 4 / 8, CrackIoU: 2 / 6}


def test_segmentation_counts_match_the_keras_metrics():
    counts = SegmentationCounts()
    for label, probability in zip(LABELS[..., 0], PREDICTIONS[..., 0], strict=True):
        counts.add(label, probability > 0.5)
    counts.add(np.zeros((2, 2)), np.zeros((2, 2)))

    scores = counts.compute_scores()

    assert [scores[metric().name] for metric in EXPECTED] == pytest.approx(list(EXPECTED.values()))
    assert (scores["crack_free_photos"], scores["crack_free_flagged"]) == (1, 0)


@pytest.mark.parametrize(("shift", "f1"), [(4, 1), (5, 0)])
def test_centerline_tolerance_is_four_pixels(shift, f1):
    label = np.zeros((30, 50), bool)
    label[10] = True
    counts = SegmentationCounts()

    counts.add(label, np.roll(label, shift, axis=0))

    assert (counts.compute_scores()["centreline_f1"], counts.compute_scores()["f1"]) == (f1, 0)


def test_centerline_scores_match_a_distance_transform():
    rng = np.random.default_rng(0)
    for _ in range(20):
        label, prediction = np.zeros((2, 60, 90), "uint8")
        for mask in (label, prediction):
            for ends in rng.integers(0, 90, (3, 2, 2)):
                cv2.line(mask, *ends.tolist(), 1, int(rng.integers(1, 7)))
        counts = SegmentationCounts()

        counts.add(label, prediction)

        for name, (a, b) in {
            "precision": (prediction, label),
            "recall": (label, prediction),
        }.items():
            near = ndimage.distance_transform_edt(b == 0)[skeletonize(a > 0)] <= 4
            assert counts.compute_scores()[f"centreline_{name}"] == pytest.approx(near.mean())


def test_crack_is_false_positive_if_no_component_overlaps_a_label():
    label, prediction = np.zeros((2, 100, 200), bool)
    assert count_false_cracks(label, prediction) == 0
    label[12, :5] = label[53] = True
    prediction[10:13, :90] = prediction[10:13, 95:] = True  # One crack, with a gap.
    prediction[50:53] = prediction[80:83] = True

    assert count_false_cracks(label, prediction) == 2


def test_two_class_f1_includes_the_background():
    label, counts = np.zeros((10, 10), bool), SegmentationCounts()
    label[0, :4] = True

    counts.add(label, np.roll(label, 2))

    scores = counts.compute_scores()
    assert (scores["f1"], scores["accuracy"]) == (0.5, 0.96)
    assert scores["two_class_f1"] == pytest.approx((0.5 + 94 / 96) / 2)
