import numpy as np
import pytest

from crack_tf.metrics import BalancedAccuracy


def test_balanced_accuracy_is_the_mean_recall_of_the_classes_that_occur():
    metric, classes = BalancedAccuracy(3), np.eye(3)

    metric.update_state(classes[[0, 1, 1]], classes[[0, 1, 2]])
    metric.update_state(classes[[1, 1]], classes[[0, 0]])

    assert float(metric.result()) == pytest.approx((1 + 1 / 4) / 2)


def test_balanced_accuracy_rejects_class_indices():
    with pytest.raises(ValueError, match=r"one-hot.*y_true.shape=\(2,\)"):
        BalancedAccuracy()(np.array([0, 1]), np.eye(2))
