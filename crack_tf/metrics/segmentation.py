"""Pixel-level segmentation metrics that exclude the background.

Pixel counts are accumulated over all batches, so the batch size does not affect a score. A score
with a denominator of 0 is 0. `layers.mask_format` lists the accepted mask layouts.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from crack_tf.layers.mask_format import standardize_masks


class PixelCountMetric(keras.metrics.Metric):
    """Base class that counts labeled, predicted and true positive pixels.

    Args:
        threshold: A pixel is predicted as a class if its probability exceeds this value.
        name: The name in the logs. By default the score's name, plus any `target_class_ids`.
        target_class_ids: The channels of a multi-class output whose counts are summed
            (micro-averaging). Defaults to all except channel 0, the background. For per-class
            scores, create one metric for each class.
    """

    default_name: str
    _direction = "up"  # Keras callbacks with `mode="auto"` read this.

    def __init__(
        self,
        threshold: float = 0.5,
        name: str | None = None,
        *,
        target_class_ids: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        class_ids = None if target_class_ids is None else list(target_class_ids)
        default_name = "_".join([self.default_name, *map(str, class_ids or ())])
        super().__init__(name=name or default_name, **kwargs)
        self.threshold = threshold
        self.target_class_ids = class_ids
        self.labeled_count = self.add_variable((), "zeros", name="labeled_count")
        self.predicted_count = self.add_variable((), "zeros", name="predicted_count")
        self.true_positives = self.add_variable((), "zeros", name="true_positives")

    def update_state(
        self, y_true: KerasTensor, y_pred: KerasTensor, sample_weight: KerasTensor | None = None
    ) -> None:
        """Accumulates a batch. `sample_weight` has one value per image or one per pixel."""
        y_true, y_pred = standardize_masks(y_true, y_pred, self.target_class_ids)
        batch, _, _, class_count = ops.shape(y_pred)
        pixel_shape = (batch, -1, class_count)
        # Rounding, unlike a comparison, preserves the NaN that marks an invalid class index.
        labeled = ops.reshape(ops.cast(ops.round(y_true), self.dtype), pixel_shape)
        predicted = ops.reshape(ops.cast(y_pred > self.threshold, self.dtype), pixel_shape)
        weights = 1.0
        if sample_weight is not None:
            weights = ops.reshape(ops.cast(sample_weight, self.dtype), (batch, -1, 1))
        self.labeled_count.assign_add(ops.sum(weights * labeled))
        self.predicted_count.assign_add(ops.sum(weights * predicted))
        self.true_positives.assign_add(ops.sum(weights * labeled * predicted))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "threshold": self.threshold,
            "target_class_ids": self.target_class_ids and list(self.target_class_ids),
        }


@keras.saving.register_keras_serializable("crack_tf")
class CrackPrecision(PixelCountMetric):
    """TP / (TP + FP): the fraction of predicted crack pixels that are labeled as crack.

    See `PixelCountMetric` for the arguments.

    Example:
        >>> float(CrackPrecision()(np.array([[1, 0]]), np.array([[0.9, 0.8]])))
        0.5
    """

    default_name = "precision"

    def result(self) -> KerasTensor:
        return ops.divide_no_nan(self.true_positives, self.predicted_count)


@keras.saving.register_keras_serializable("crack_tf")
class CrackRecall(PixelCountMetric):
    """TP / (TP + FN): the fraction of labeled crack pixels that are predicted as crack.

    See `PixelCountMetric` for the arguments.

    Example:
        >>> float(CrackRecall()(np.array([[1, 1]]), np.array([[0.9, 0.2]])))
        0.5
    """

    default_name = "recall"

    def result(self) -> KerasTensor:
        return ops.divide_no_nan(self.true_positives, self.labeled_count)


@keras.saving.register_keras_serializable("crack_tf")
class CrackF1(PixelCountMetric):
    """2·TP / (2·TP + FP + FN): the harmonic mean of precision and recall.

    See `PixelCountMetric` for the arguments.

    Example:
        >>> per_class = [CrackF1(target_class_ids=[1]), CrackF1(target_class_ids=[2])]
        >>> model.compile("adam", FocalDice(), metrics=per_class)  # Logs f1_1 and f1_2.
    """

    default_name = "f1"

    def result(self) -> KerasTensor:
        return ops.divide_no_nan(2 * self.true_positives, self.labeled_count + self.predicted_count)


@keras.saving.register_keras_serializable("crack_tf")
class CrackIoU(PixelCountMetric):
    """TP / (TP + FP + FN): the intersection over union of labeled and predicted crack pixels.

    See `PixelCountMetric` for the arguments.

    Example:
        >>> float(CrackIoU()(np.array([[1, 0]]), np.array([[0.9, 0.8]])))
        0.5
    """

    default_name = "iou"

    def result(self) -> KerasTensor:
        union = self.labeled_count + self.predicted_count - self.true_positives
        return ops.divide_no_nan(self.true_positives, union)
