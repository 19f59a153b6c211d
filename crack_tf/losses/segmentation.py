"""Segmentation losses for the class imbalance between cracks and background.

Each loss returns one value per image. For a multi-class output, it is computed for each target
class against the rest, and then averaged over those classes. `layers.mask_format` lists the
accepted mask layouts. The losses compute in float32, since a sum over an image overflows float16.

The loss functions take the `(batch, height, width, classes)` tensors of `standardize_masks` and
return `(batch, classes)` values.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from crack_tf.layers.mask_format import standardize_masks

SPATIAL_AXES = (1, 2)


def focal(y_true: KerasTensor, y_pred: KerasTensor, alpha: float, gamma: float) -> KerasTensor:
    """Computes the mean of −α·(1 − p)^γ·y·log(p) − (1 − α)·p^γ·(1 − y)·log(1 − p)."""
    probability = ops.clip(y_pred, keras.config.epsilon(), 1 - keras.config.epsilon())
    positive_term = alpha * y_true * ops.log(probability)
    negative_term = (1 - alpha) * (1 - y_true) * ops.log(1 - probability)
    if gamma:  # The power is expensive even when the exponent is 0.
        positive_term = (1 - probability) ** gamma * positive_term
        negative_term = probability**gamma * negative_term
    return -ops.mean(positive_term + negative_term, axis=SPATIAL_AXES)


def dice(y_true: KerasTensor, y_pred: KerasTensor, smooth: float) -> KerasTensor:
    """Computes 1 − (2·Σyp + smooth) / (Σy + Σp + smooth)."""
    intersection = ops.sum(y_true * y_pred, axis=SPATIAL_AXES)
    total_area = ops.sum(y_true + y_pred, axis=SPATIAL_AXES)
    return 1 - (2 * intersection + smooth) / (total_area + smooth)


def centerline_dice(y_true: KerasTensor, y_pred: KerasTensor, smooth: float = 50.0) -> KerasTensor:
    """Computes 1 − F1 on the label's ridge, ignoring false positives within 3 px of the label."""
    # A blurred mask peaks along its centerline. The padding is explicit because JAX takes minutes
    # to compile average pooling with `padding="same"`.
    padded = ops.pad(y_true, [(0, 0), (4, 4), (4, 4), (0, 0)], "symmetric")
    blurred = ops.average_pool(ops.average_pool(padded, 5, 1), 5, 1)
    local_maximum = ops.max_pool(blurred, 5, 1, "same")
    ridge = y_true * ops.cast(blurred > 0.9 * local_maximum, "float32")
    outside_tolerance = 1 - ops.max_pool(y_true, 7, 1, "same")

    true_positives = ops.sum(ridge * y_pred, axis=SPATIAL_AXES)
    ridge_area = ops.sum(ridge, axis=SPATIAL_AXES)
    false_positives = ops.sum(outside_tolerance * y_pred, axis=SPATIAL_AXES)
    denominator = true_positives + ridge_area + false_positives / 2
    return 1 - (2 * true_positives + smooth) / (denominator + smooth)


class SegmentationLoss(keras.losses.Loss):
    """Base class that standardizes the masks and averages `compute_class_losses` over classes.

    Args:
        target_class_ids: The channels of a multi-class output to train. Defaults to all except
            channel 0, the background. List every channel for a multi-label sigmoid output.
    """

    def __init__(self, target_class_ids: Sequence[int] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_class_ids = None if target_class_ids is None else list(target_class_ids)

    def call(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        y_true, y_pred = standardize_masks(y_true, y_pred, self.target_class_ids)
        return ops.mean(self.compute_class_losses(y_true, y_pred), axis=1)

    def compute_class_losses(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        """Maps `(batch, height, width, classes)` masks and probabilities to `(batch, classes)`."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"target_class_ids": self.target_class_ids}


@keras.saving.register_keras_serializable("crack_tf")
class Focal(SegmentationLoss):
    """Focal loss: cross-entropy that down-weights well-classified pixels.

    Args:
        alpha: The weight of crack pixels. Other pixels have the weight `1 - alpha`.
        gamma: The focusing exponent. With 0, the loss is a weighted cross-entropy.
        **kwargs: `target_class_ids` (see `SegmentationLoss`) and those of `keras.losses.Loss`.

    Example:
        >>> model.compile("adam", Focal(alpha=0.5))

    Reference:
        Lin et al., "Focal Loss for Dense Object Detection", ICCV 2017.
    """

    def __init__(self, alpha: float = 0.25, gamma: float = 2.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = alpha
        self.gamma = gamma

    def compute_class_losses(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        return focal(y_true, y_pred, self.alpha, self.gamma)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"alpha": self.alpha, "gamma": self.gamma}


@keras.saving.register_keras_serializable("crack_tf")
class FocalCrossEntropy(Focal):
    """`Focal`, with the same arguments, plus cross-entropy: the ST-UNet crack paper's CE+Focal.

    Example:
        >>> model.compile("adam", FocalCrossEntropy())
    """

    def compute_class_losses(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        cross_entropy = 2 * focal(y_true, y_pred, alpha=0.5, gamma=0)
        return super().compute_class_losses(y_true, y_pred) + cross_entropy


@keras.saving.register_keras_serializable("crack_tf")
class Dice(SegmentationLoss):
    """Soft Dice loss, computed per image.

    Args:
        smooth: A pixel count that is added to the numerator and the denominator. It makes the
            loss on a crack-free image 0 for an empty prediction, and larger per false positive.
        **kwargs: `target_class_ids` (see `SegmentationLoss`) and those of `keras.losses.Loss`.

    Example:
        >>> float(Dice(smooth=0)(np.array([[1, 0]]), np.array([[0.5, 0.5]])))
        0.5

    Reference:
        Milletari et al., "V-Net", 3DV 2016.
    """

    def __init__(self, smooth: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smooth = smooth

    def compute_class_losses(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        return dice(y_true, y_pred, self.smooth)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"smooth": self.smooth}


@keras.saving.register_keras_serializable("crack_tf")
class FocalDice(Focal):
    """`Focal` plus `dice_weight` times `Dice`.

    Args:
        alpha: See `Focal`.
        gamma: See `Focal`.
        dice_weight: ϕ in equation 9 of the ST-UNet crack paper.
        smooth: See `Dice`.
        **kwargs: `target_class_ids` (see `SegmentationLoss`) and those of `keras.losses.Loss`.

    Example:
        >>> model.compile("adam", FocalDice(), metrics=[CrackF1()])
    """

    def __init__(
        self,
        alpha: float = 0.25,
        gamma: float = 2.0,
        dice_weight: float = 1.0,
        smooth: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, gamma, **kwargs)
        self.dice_weight = dice_weight
        self.smooth = smooth

    def compute_class_losses(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        focal_loss = super().compute_class_losses(y_true, y_pred)
        return focal_loss + self.dice_weight * dice(y_true, y_pred, self.smooth)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"dice_weight": self.dice_weight, "smooth": self.smooth}


@keras.saving.register_keras_serializable("crack_tf")
class FocalDiceCentreline(FocalDice):
    """`FocalDice` plus a centerline Dice loss, which tolerates errors in a crack's width.

    Datasets differ in the width of their crack labels, but agree on the centerline. Unlike clDice,
    this loss thins only the label.

    Args:
        centreline_weight: The weight of the centerline term.
        **kwargs: The arguments of `FocalDice`.

    Example:
        >>> model.compile("adam", FocalDiceCentreline(centreline_weight=0.5))

    Reference:
        Shit et al., "clDice", CVPR 2021.
    """

    def __init__(self, centreline_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.centreline_weight = centreline_weight

    def compute_class_losses(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        focal_dice_loss = super().compute_class_losses(y_true, y_pred)
        return focal_dice_loss + self.centreline_weight * centerline_dice(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"centreline_weight": self.centreline_weight}
