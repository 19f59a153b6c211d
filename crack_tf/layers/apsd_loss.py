"""APSD (average pixel and standard deviation): a regularizer that favors dark, uniform cracks.

Reference:
    The concrete crack paper on ST-UNet with CBAM and APSD, equations 6 to 9. See
    `crack_tf.models.st_unet`.
"""

from typing import Any

import keras
from keras import KerasTensor, ops

from crack_tf.layers.mask_format import standardize_masks
from crack_tf.layers.utils import Shape


def apsd(
    images: KerasTensor,
    predictions: KerasTensor,
    labels: KerasTensor | None = None,
    *,
    deviation_weight: float = 1.0,
    fade_px: float = 50.0,
    hard: bool = False,
) -> KerasTensor:
    """Computes P + λ·S per image: the mean and standard deviation of the predicted crack's gray.

    The paper gives no range for the gray values; they are scaled to the range from 0 to 1.

    Args:
        images: `(batch, height, width, 3)` RGB, from 0 to 255.
        predictions: `(batch, height, width, 1)` crack probabilities.
        labels: Ground-truth masks, 0/1 or 0/255. If given, S is replaced by its absolute
            difference from the labeled crack's standard deviation. The paper's text describes
            this comparison, and its equation omits it.
        deviation_weight: λ, for which the paper gives no value.
        fade_px: The term decreases linearly to 0 as the predicted crack area falls below this
            many pixels. Otherwise it would pull a crack-free prediction toward the darkest stain.
        hard: Whether to use the paper's binary mask and ignore `fade_px`. That form has no
            gradient, so it is only for reporting. By default, pixels are weighted by probability.

    Returns:
        `(batch,)` float32. The value is 0 for an image with no probability above 0.5.

    Example:
        >>> apsd(np.full((1, 8, 8, 3), 51), np.ones((1, 8, 8, 1)), hard=True)  # Approximately 0.2.
    """
    if fade_px <= 0:
        raise ValueError(f"`fade_px` must be positive. Received: fade_px={fade_px}")
    predictions = ops.cast(predictions, "float32")
    if len(predictions.shape) != 4 or predictions.shape[-1] not in (1, None):
        raise ValueError(
            "APSD expects crack probabilities of shape (batch, height, width, 1). "
            f"Received: predictions.shape={tuple(predictions.shape)}"
        )
    gray = ops.mean(ops.cast(images, "float32"), axis=-1, keepdims=True) / 255
    binary_mask = ops.cast(predictions > 0.5, "float32")

    mean, deviation = _compute_weighted_moments(gray, binary_mask if hard else predictions)
    if labels is not None:
        labels, _ = standardize_masks(labels, predictions)
        _, label_deviation = _compute_weighted_moments(gray, labels)
        deviation = ops.abs(deviation - label_deviation)

    # The binary mask has no gradient, so the area factor cannot reward an empty prediction.
    area_factor = ops.minimum(_sum_per_image(binary_mask) / (1 if hard else fade_px), 1.0)
    return ops.reshape(area_factor * (mean + deviation_weight * deviation), (-1,))


def _compute_weighted_moments(
    gray: KerasTensor, weights: KerasTensor
) -> tuple[KerasTensor, KerasTensor]:
    """Returns the weighted mean and standard deviation of each image (equations 6 and 7)."""
    # The epsilons keep the gradient finite for an empty region and for a uniform one.
    area = _sum_per_image(weights) + 1e-6
    mean = _sum_per_image(weights * gray) / area
    variance = _sum_per_image(weights * ops.square(gray - mean)) / area
    return mean, ops.sqrt(variance + 1e-10)


def _sum_per_image(images: KerasTensor) -> KerasTensor:
    return ops.sum(images, axis=(1, 2, 3), keepdims=True)


@keras.saving.register_keras_serializable("crack_tf")
class APSD(keras.layers.Layer):
    """Adds `weight` times the batch mean of `apsd` to the loss, and returns the predictions.

    It is a layer because a Keras loss has no access to the input images. `fit` and `evaluate` also
    log the paper's binary form, unweighted, as `hard_apsd`.

    Args:
        weight: φ in equation 9.
        deviation_weight: See `apsd`.
        fade_px: See `apsd`.

    Example:
        >>> predictions = APSD(weight=0.2)([images, predictions])
        >>> predictions = APSD(weight=0.2)([images, predictions, labels])
    """

    def __init__(
        self,
        weight: float = 0.2,
        deviation_weight: float = 1.0,
        fade_px: float = 50.0,
        **kwargs: Any,
    ) -> None:
        # An output layer computes in float32 under every dtype policy.
        super().__init__(**kwargs | {"dtype": "float32"})
        self.weight = weight
        self.deviation_weight = deviation_weight
        self.fade_px = fade_px
        self.hard_apsd = keras.metrics.Mean(name="hard_apsd")

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        soft_apsd = apsd(*inputs, deviation_weight=self.deviation_weight, fade_px=self.fade_px)
        self.add_loss(self.weight * ops.mean(soft_apsd))
        self.hard_apsd(apsd(*inputs, deviation_weight=self.deviation_weight, hard=True))
        return inputs[1]

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return input_shape[1]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "weight": self.weight,
            "deviation_weight": self.deviation_weight,
            "fade_px": self.fade_px,
        }
