"""Keras metrics. They use only `keras.ops`, so they run on any backend."""

from crack_tf.metrics.classification import BalancedAccuracy
from crack_tf.metrics.segmentation import CrackF1, CrackIoU, CrackPrecision, CrackRecall

__all__ = ["BalancedAccuracy", "CrackF1", "CrackIoU", "CrackPrecision", "CrackRecall"]
