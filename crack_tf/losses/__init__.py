"""Keras losses. They use only `keras.ops`, so they run on any backend."""

from crack_tf.losses.detection import Yolo, YoloIoU
from crack_tf.losses.segmentation import (
    Dice,
    Focal,
    FocalCrossEntropy,
    FocalDice,
    FocalDiceCentreline,
)

__all__ = [
    "Dice",
    "Focal",
    "FocalCrossEntropy",
    "FocalDice",
    "FocalDiceCentreline",
    "Yolo",
    "YoloIoU",
]
