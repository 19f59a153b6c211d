import numpy as np
import pytest

from crack_tf.metrics import CrackF1, CrackIoU, CrackPrecision, CrackRecall

# 2 true positives, 1 false positive and 3 false negatives.
LABELS = np.array([1, 1, 1, 1, 1, 0, 0, 0], "float32").reshape(2, 2, 2, 1)
PREDICTIONS = np.array([0.9, 0.6, 0.4, 0, 0, 0.7, 0.1, 0], "float32").reshape(2, 2, 2, 1)
EXPECTED = {CrackPrecision: 2 / 3, CrackRecall: 2 / 5, CrackF1: 4 / 8, CrackIoU: 2 / 6}


@pytest.mark.parametrize("metric", EXPECTED)
def test_score_is_independent_of_batch_size(metric):
    per_image = metric()
    for i in range(2):
        per_image.update_state(LABELS[i : i + 1], PREDICTIONS[i : i + 1])

    assert float(metric()(LABELS, PREDICTIONS)) == pytest.approx(EXPECTED[metric])
    assert float(per_image.result()) == pytest.approx(EXPECTED[metric])


@pytest.mark.parametrize("metric", EXPECTED)
def test_empty_prediction_scores_zero(metric):
    assert float(metric()(LABELS, 0 * LABELS)) == 0
    assert float(metric()(0 * LABELS, 0 * LABELS)) == 0


def test_threshold_and_sample_weight_are_applied():
    assert float(CrackRecall(threshold=0.3)(LABELS, PREDICTIONS)) == pytest.approx(3 / 5)
    assert float(CrackRecall()(LABELS, PREDICTIONS, sample_weight=np.array([1, 0]))) == 2 / 4


@pytest.mark.parametrize("metric", EXPECTED)
def test_mask_layouts_give_the_same_score(metric):
    expected = pytest.approx(EXPECTED[metric])

    assert float(metric()(255 * LABELS[..., 0], PREDICTIONS)) == expected
    assert float(metric()(LABELS.reshape(4, 2), PREDICTIONS.reshape(4, 2))) == expected


@pytest.mark.parametrize("metric", EXPECTED)
def test_multi_class_background_prediction_scores_zero(metric):
    class_ids = np.array([[[0, 0, 0, 0, 0, 0, 1, 2]]])

    assert float(metric()(np.eye(3)[class_ids], np.eye(3)[0 * class_ids])) == 0


@pytest.mark.parametrize(
    ("target_class_ids", "name", "expected"),
    [([1], "f1_1", 2 / 3), ([2], "f1_2", 2 / 5), (None, "f1", 4 / 8)],
)
def test_multi_class_f1_matches_manual_calculation(target_class_ids, name, expected):
    class_ids = np.array([[[0, 0, 1, 1, 2, 2]]])
    predictions = np.eye(3)[np.array([[[0, 2, 1, 2, 2, 0]]])]
    metric = CrackF1.from_config(CrackF1(target_class_ids=target_class_ids).get_config())

    assert metric.name == name
    assert float(metric(class_ids, predictions)) == pytest.approx(expected)
