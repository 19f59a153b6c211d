"""Classification metrics."""

from typing import Any

import keras
from keras import KerasTensor, ops


@keras.saving.register_keras_serializable("crack_tf")
class BalancedAccuracy(keras.metrics.Metric):
    """The mean recall of the classes in the labels. A constant prediction scores 0.5 on two.

    It takes `(batch, classes)` one-hot labels and probabilities, and accumulates over batches.

    Args:
        classes: The number of classes.
        name: The name in the logs.

    Example:
        >>> model.compile("adam", "categorical_crossentropy", metrics=[BalancedAccuracy(2)])
    """

    _direction = "up"  # Keras callbacks with `mode="auto"` read this.

    def __init__(self, classes: int = 2, name: str = "balanced_accuracy", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.classes = classes
        self.label_counts = self.add_variable((classes,), "zeros", name="label_counts")
        self.true_positives = self.add_variable((classes,), "zeros", name="true_positives")

    def update_state(
        self, y_true: KerasTensor, y_pred: KerasTensor, sample_weight: KerasTensor | None = None
    ) -> None:
        labels, y_pred = ops.cast(y_true, self.dtype), ops.convert_to_tensor(y_pred)
        if any(
            len(y.shape) != 2 or y.shape[1] not in (self.classes, None) for y in (labels, y_pred)
        ):
            raise ValueError(
                f"Expected one-hot labels and probabilities of shape (batch, {self.classes}), as "
                f"classes={self.classes}. Received: y_true.shape={tuple(labels.shape)}, "
                f"y_pred.shape={tuple(y_pred.shape)}"
            )
        if sample_weight is not None:
            labels *= ops.reshape(ops.cast(sample_weight, self.dtype), (-1, 1))
        predictions = ops.one_hot(ops.argmax(y_pred, axis=1), self.classes, dtype=self.dtype)
        self.label_counts.assign_add(ops.sum(labels, axis=0))
        self.true_positives.assign_add(ops.sum(labels * predictions, axis=0))

    def result(self) -> KerasTensor:
        recalls = ops.divide_no_nan(self.true_positives, self.label_counts)
        present_class_count = ops.sum(ops.sign(self.label_counts))
        return ops.divide_no_nan(ops.sum(recalls), present_class_count)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"classes": self.classes}
