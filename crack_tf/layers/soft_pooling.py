"""SoftPool: a softmax-weighted mean, which approaches max pooling but has a dense gradient.

Reference:
    Stergiou et al., "Refining Activation Downsampling with SoftPool", ICCV 2021.
"""

from typing import Any

import keras
from keras import KerasTensor, ops

from crack_tf.layers.utils import Shape
from crack_tf.layers.window_partition import pad_to_windows, partition_windows

PADDING_VALUE = -6e4  # Its softmax weight is 0, and it is finite in float16.


def soft_pool(x: KerasTensor, axis: int | tuple[int, ...], keepdims: bool = False) -> KerasTensor:
    """Averages `x` over `axis`, weighted by the softmax of its own values.

    Args:
        x: A tensor of any shape.
        axis: The axis or axes to reduce.
        keepdims: Whether the reduced axes are kept, with size 1.

    Returns:
        The pooled values, in the dtype of `x`.

    Example:
        >>> soft_pool(np.log([1.0, 3.0]), axis=0)  # 1/4 * log(1) + 3/4 * log(3)
    """
    values = ops.cast(x, "float32")  # A sum over a whole feature map would overflow in float16.
    weights = ops.exp(values - ops.stop_gradient(ops.max(values, axis, keepdims=True)))
    pooled = ops.sum(weights * values, axis, keepdims) / ops.sum(weights, axis, keepdims)
    return ops.cast(pooled, x.dtype)


@keras.saving.register_keras_serializable("crack_tf")
class SoftPool2D(keras.layers.Layer):
    """Applies `soft_pool` to non-overlapping windows. The output size is rounded up.

    Args:
        size: The height, width and stride of the windows.

    Example:
        >>> SoftPool2D(2)(keras.Input((7, 8, 3))).shape
        (None, 4, 4, 3)
    """

    def __init__(self, size: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def call(self, x: KerasTensor) -> KerasTensor:
        x = pad_to_windows(x, self.size, value=PADDING_VALUE)
        return soft_pool(partition_windows(x, self.size), axis=3)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        return (batch, *(size and -(-size // self.size) for size in sizes), channels)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size}
