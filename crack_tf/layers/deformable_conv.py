"""Modulated deformable convolution (DCNv2)."""

import itertools
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from crack_tf.layers.utils import Shape, build_sublayers


@keras.saving.register_keras_serializable("crack_tf")
class DeformableConv2D(keras.layers.Layer):
    """A convolution with a learned offset and a learned modulation for each kernel tap.

    y(p) = Σₖ wₖ · x(p + pₖ + Δpₖ) · Δmₖ. A regular convolution predicts, for each pixel p and
    each tap pₖ, an offset Δpₖ and a modulation Δmₖ from 0 to 1. They are initialized to 0 and 0.5,
    so the initial output is half that of a regular zero-padded convolution.

    Args:
        filters: The number of output channels.
        kernel_size: The height and width of the kernel. It must be odd.

    Example:
        >>> DeformableConv2D(16)(keras.Input((8, 8, 3))).shape
        (None, 8, 8, 16)

    Reference:
        Zhu et al., "Deformable ConvNets v2", CVPR 2019, equation 1.
    """

    def __init__(self, filters: int, kernel_size: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if kernel_size < 1 or kernel_size % 2 == 0:
            raise ValueError(
                f"`kernel_size` must be positive and odd. Received: kernel_size={kernel_size}"
            )
        self.filters = filters
        self.kernel_size = kernel_size

    def build(self, input_shape: tuple[int, ...]) -> None:
        size, channels = self.kernel_size, input_shape[-1]
        self.kernel = self.add_weight(shape=(size, size, channels, self.filters), name="kernel")
        # Three outputs per tap: the row offset, the column offset and the modulation logit.
        offset_conv = keras.layers.Conv2D(
            3 * size**2, size, padding="same", kernel_initializer="zeros"
        )
        self.steer = build_sublayers(self, channels, offset_conv)

    def call(self, x: KerasTensor) -> KerasTensor:
        batch, height, width, channels = ops.shape(x)
        size = self.kernel_size
        # Coordinates are float32, because bfloat16 cannot represent integers above 256 exactly.
        tap_parameters = ops.cast(self.steer(x), "float32")
        row_offsets, column_offsets, modulation_logits = ops.split(tap_parameters, 3, axis=-1)
        tap_rows, tap_columns = np.indices((size, size), "float32").reshape(2, -1) - size // 2
        pixel_rows = ops.cast(ops.arange(height), "float32")[:, None, None]
        pixel_columns = ops.cast(ops.arange(width), "float32")[:, None]
        rows = pixel_rows + tap_rows + row_offsets
        columns = pixel_columns + tap_columns + column_offsets

        samples = sample_bilinear(x, rows, columns, gain=ops.sigmoid(modulation_logits))
        samples = ops.reshape(samples, (batch, height, width, size**2 * channels))
        return ops.matmul(samples, ops.reshape(self.kernel, (-1, self.filters)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.filters)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"filters": self.filters, "kernel_size": self.kernel_size}


def sample_bilinear(
    x: KerasTensor, rows: KerasTensor, columns: KerasTensor, gain: KerasTensor
) -> KerasTensor:
    """Samples `x` at fractional coordinates by bilinear interpolation, with zero padding.

    Args:
        x: `(batch, height, width, channels)` features.
        rows: `(batch, height, width, taps)` float32 coordinates.
        columns: Like `rows`.
        gain: A factor for each sample, shaped like `rows`. Multiplying it into the interpolation
            weights is cheaper than multiplying every channel of the result.

    Returns:
        `(batch, height, width, taps, channels)` samples.
    """
    batch, height, width, channels = ops.shape(x)
    pixels = ops.reshape(x, (-1, channels))
    image_index = ops.arange(batch)[:, None, None, None]

    weighted_corners = []
    for (row, row_weight), (column, column_weight) in itertools.product(
        _get_neighbors(rows, height), _get_neighbors(columns, width)
    ):
        pixel_index = (image_index * height + row) * width + column
        corner = ops.take(pixels, pixel_index, axis=0)
        weight = ops.cast(gain * row_weight * column_weight, x.dtype)
        weighted_corners.append(corner * weight[..., None])
    return sum(weighted_corners[1:], weighted_corners[0])


def _get_neighbors(coordinate: KerasTensor, size: int) -> list[tuple[KerasTensor, KerasTensor]]:
    """Returns the index and the interpolation weight of both pixels adjacent to `coordinate`."""
    floor = ops.stop_gradient(ops.floor(coordinate))
    fraction = coordinate - floor
    neighbors = []
    for position, weight in ((floor, 1 - fraction), (floor + 1, fraction)):
        index = ops.cast(position, "int32")
        clipped_index = ops.minimum(ops.maximum(index, 0), size - 1)
        is_in_bounds = ops.cast(ops.equal(index, clipped_index), "float32")
        neighbors.append((clipped_index, weight * is_in_bounds))
    return neighbors
