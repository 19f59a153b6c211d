"""Weight-standardized convolution, which ST-UNet's ResNet uses."""

import keras
from keras import KerasTensor, ops


@keras.saving.register_keras_serializable("crack_tf")
class StandardisedConv2D(keras.layers.Conv2D):
    """A `Conv2D`, with the same arguments, that standardizes each filter to mean 0 and variance 1.

    With group normalization, it trains well on batches too small for batch normalization.

    Example:
        >>> StandardisedConv2D(32, 3, padding="same")(keras.Input((8, 8, 3))).shape
        (None, 8, 8, 32)

    Reference:
        Qiao et al., "Micro-Batch Training with Batch-Channel Normalization and Weight
        Standardization", 2019.
    """

    def convolution_op(self, inputs: KerasTensor, kernel: KerasTensor) -> KerasTensor:
        kernel = ops.cast(kernel, "float32")
        mean, variance = ops.moments(kernel, axes=[0, 1, 2], keepdims=True)
        kernel = (kernel - mean) * ops.rsqrt(variance + 1e-5)
        return super().convolution_op(inputs, ops.cast(kernel, self.compute_dtype))
