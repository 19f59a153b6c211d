"""Upsampling layers that work with dynamic image sizes.

Keras 3.15 cannot trace its own bilinear resizing when the output size is dynamic.
"""

from typing import Any

import keras
from keras import KerasTensor, ops

from crack_tf.layers.utils import Shape


@keras.saving.register_keras_serializable("crack_tf")
class PixelShuffle(keras.layers.Layer):
    """Rearranges each pixel's channels into a `factor`×`factor` block of pixels (depth to space).

    Args:
        factor: The upsampling factor. Its square must divide the number of channels.

    Example:
        >>> PixelShuffle(4)(keras.Input((8, 8, 16))).shape
        (None, 32, 32, 1)

    Reference:
        Shi et al., "Real-Time Single Image and Video Super-Resolution Using an Efficient
        Sub-Pixel Convolutional Neural Network", CVPR 2016.
    """

    def __init__(self, factor: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x: KerasTensor) -> KerasTensor:
        batch, height, width, channels = ops.shape(x)
        factor = self.factor
        block_rows = ops.reshape(x, (batch, height, width, factor, channels // factor))
        output_shape = (batch, height * factor, width * factor, channels // factor**2)
        return ops.reshape(ops.swapaxes(block_rows, 2, 3), output_shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        if not channels or channels % self.factor**2:
            raise ValueError(
                f"Expected a multiple of factor**2={self.factor**2} channels. "
                f"Received: input_shape={input_shape}"
            )
        output_sizes = (size and size * self.factor for size in sizes)
        return (batch, *output_sizes, channels // self.factor**2)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"factor": self.factor}


@keras.saving.register_keras_serializable("crack_tf")
class DoubleBilinear(keras.layers.Layer):
    """Upsamples by a factor of 2, like `UpSampling2D(interpolation="bilinear")`.

    Example:
        >>> DoubleBilinear()(keras.Input((8, 8, 1))).shape
        (None, 16, 16, 1)
    """

    def call(self, x: KerasTensor) -> KerasTensor:
        for _ in range(2):  # Each iteration doubles the rows and transposes.
            batch, height, width, channels = ops.shape(x)
            above = ops.concatenate([x[:, :1], x[:, :-1]], axis=1)
            below = ops.concatenate([x[:, 1:], x[:, -1:]], axis=1)
            # With half-pixel centers, an output row is 0.25 input rows from the nearest one.
            row_pairs = ops.stack([0.75 * x + 0.25 * above, 0.75 * x + 0.25 * below], axis=2)
            x = ops.reshape(row_pairs, (batch, 2 * height, width, channels))
            x = ops.swapaxes(x, 1, 2)
        return x

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        return (batch, *(size and 2 * size for size in sizes), channels)


@keras.saving.register_keras_serializable("crack_tf")
class ResizeLike(keras.layers.Layer):
    """Resizes the first of `[x, reference]` bilinearly to the size of the second.

    Example:
        >>> ResizeLike()([keras.Input((14, 14, 16)), keras.Input((29, 29, 8))]).shape
        (None, 29, 29, 16)
    """

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        x, reference = inputs
        _, height, width, _ = ops.shape(reference)
        return _resize_axis(_resize_axis(x, width, axis=2), height, axis=1)

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        x_shape, reference_shape = input_shape
        return (*reference_shape[:3], x_shape[3])


def _resize_axis(x: KerasTensor, output_size: int, axis: int) -> KerasTensor:
    """Interpolates the 4D `x` linearly along `axis`, with half-pixel centers."""
    input_size = ops.shape(x)[axis]
    scale = ops.cast(input_size, "float32") / ops.cast(output_size, "float32")
    output_centers = ops.cast(ops.arange(output_size), "float32") + 0.5
    coordinates = ops.maximum(output_centers * scale - 0.5, 0.0)
    lower_indices = ops.cast(coordinates, "int32")
    upper_indices = ops.minimum(lower_indices + 1, input_size - 1)

    fractions = ops.cast(coordinates - ops.floor(coordinates), x.dtype)
    fractions = ops.reshape(fractions, (-1, 1, 1) if axis == 1 else (-1, 1))
    lower, upper = ops.take(x, lower_indices, axis=axis), ops.take(x, upper_indices, axis=axis)
    return lower + fractions * (upper - lower)
