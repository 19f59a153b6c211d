"""The convolutional block attention module (CBAM)."""

from typing import Any

import keras
from keras import KerasTensor, layers, ops

from crack_tf.layers.utils import Shape, build_sublayers


@keras.saving.register_keras_serializable("crack_tf")
class CBAM(layers.Layer):
    """Applies channel attention, then spatial attention, to `(batch, height, width, channels)`.

    In the crack paper, equation 1 has a misplaced bracket and equation 2 prints a product instead
    of a concatenation. This layer follows the first line of each, which agrees with Woo et al.

    Args:
        reduction: The ratio of the input channels to the hidden units of the channel gate's MLP.
        kernel_size: The kernel size of the spatial gate's convolution.

    Example:
        >>> CBAM(reduction=4)(keras.Input((8, 8, 32))).shape
        (None, 8, 8, 32)

    Reference:
        Woo et al., "CBAM: Convolutional Block Attention Module", ECCV 2018.
    """

    def __init__(self, reduction: int = 16, kernel_size: int = 7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reduction = reduction
        self.kernel_size = kernel_size

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        hidden_units = max(channels // self.reduction, 1)
        self.perceptron = build_sublayers(
            self,
            channels,
            layers.Dense(hidden_units, activation="relu", use_bias=False),
            layers.Dense(channels, use_bias=False),
        )
        spatial_conv = layers.Conv2D(1, self.kernel_size, padding="same", use_bias=False)
        self.convolve = build_sublayers(self, 2, spatial_conv)

    def call(self, x: KerasTensor) -> KerasTensor:
        x = x * self.channel_gate(x)
        return x * self.spatial_gate(x)

    def channel_gate(self, x: KerasTensor) -> KerasTensor:
        """Returns `(batch, 1, 1, channels)` attention weights from 0 to 1 (equation 1)."""
        average, maximum = _pool_average_and_max(x, axis=(1, 2))
        return ops.sigmoid(self.perceptron(average) + self.perceptron(maximum))

    def spatial_gate(self, x: KerasTensor) -> KerasTensor:
        """Returns `(batch, height, width, 1)` attention weights from 0 to 1 (equation 2)."""
        pooled = ops.concatenate(_pool_average_and_max(x, axis=3), axis=3)
        return ops.sigmoid(self.convolve(pooled))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reduction": self.reduction, "kernel_size": self.kernel_size}


def _pool_average_and_max(x: KerasTensor, axis: int | tuple[int, ...]) -> list[KerasTensor]:
    return [ops.mean(x, axis, keepdims=True), ops.max(x, axis, keepdims=True)]
