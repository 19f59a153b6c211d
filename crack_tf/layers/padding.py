"""Padding and cropping layers that work with dynamic image sizes."""

from typing import Any

import keras
from keras import KerasTensor, ops

from crack_tf.layers.utils import Shape


@keras.saving.register_keras_serializable("crack_tf")
class MirrorPad(keras.layers.Layer):
    """Pads `(batch, height, width, channels)` on all sides, like `numpy.pad(mode="symmetric")`.

    The input is centered in the output, and may be smaller than the padding.

    Args:
        margin: The minimum padding on each side.
        multiple: Before `margin` is added, the height and the width are each rounded up to the
            next size for which `size % multiple == remainder`.
        remainder: See `multiple`.

    Example:
        >>> MirrorPad(92, multiple=16, remainder=4)(keras.Input((360, 640, 1))).shape
        (None, 556, 828, 1)

    Reference:
        Ronneberger et al., "U-Net", MICCAI 2015, figure 2.
    """

    def __init__(self, margin: int, multiple: int = 1, remainder: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.margin = margin
        self.multiple = multiple
        self.remainder = remainder

    def call(self, x: KerasTensor) -> KerasTensor:
        # On TensorFlow, `ops.pad` cannot reflect by more than the size of the input.
        for axis in (1, 2):
            size = ops.shape(x)[axis]
            padding = self._get_total_padding(size)
            phase = (ops.arange(size + padding) - padding // 2) % (2 * size)
            source_indices = ops.minimum(phase, 2 * size - 1 - phase)
            x = ops.take(x, source_indices, axis=axis)
        return x

    def _get_total_padding(self, size: int) -> int:
        return (self.remainder - size) % self.multiple + 2 * self.margin

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        return (batch, *(size and size + self._get_total_padding(size) for size in sizes), channels)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "margin": self.margin,
            "multiple": self.multiple,
            "remainder": self.remainder,
        }


@keras.saving.register_keras_serializable("crack_tf")
class PadToAtLeast(keras.layers.Layer):
    """Zero-pads `(batch, height, width, channels)` at the bottom and right to a minimum size.

    Args:
        side_px: The minimum height and width.

    Example:
        >>> PadToAtLeast(32)(keras.Input((8, 50, 3))).shape
        (None, 32, 50, 3)
    """

    def __init__(self, side_px: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side_px = side_px

    def call(self, x: KerasTensor) -> KerasTensor:
        _, height, width, _ = ops.shape(x)
        bottom, right = self._get_padding(height), self._get_padding(width)
        return ops.pad(x, [(0, 0), (0, bottom), (0, right), (0, 0)])

    def _get_padding(self, size: int) -> int:
        deficit = self.side_px - size
        return (abs(deficit) + deficit) // 2  # max(deficit, 0), for an int or a tensor.

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes, channels = input_shape
        return (batch, *(size and max(size, self.side_px) for size in sizes), channels)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"side_px": self.side_px}


@keras.saving.register_keras_serializable("crack_tf")
class CropLike(keras.layers.Layer):
    """Crops the first of `[x, reference]` at the bottom and right to the size of the second.

    Downsampling rounds an odd size up, so upsampled features can be one pixel too large.

    Example:
        >>> CropLike()([keras.Input((46, 80, 16)), keras.Input((45, 80, 8))]).shape
        (None, 45, 80, 16)
    """

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        x, reference = inputs
        _, height, width, _ = ops.shape(reference)
        return x[:, :height, :width]

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        x_shape, reference_shape = input_shape
        return (*reference_shape[:3], x_shape[3])


@keras.saving.register_keras_serializable("crack_tf")
class CentreCropLike(CropLike):
    """Center-crops the first of `[x, reference]` to the size of the second.

    An odd row or column is removed from the bottom or right, where `MirrorPad` adds it.

    Example:
        >>> CentreCropLike()([keras.Input((372, 644, 1)), keras.Input((360, 640, 3))]).shape
        (None, 360, 640, 1)
    """

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        x, reference = inputs
        _, height, width, _ = ops.shape(reference)
        top = (ops.shape(x)[1] - height) // 2
        left = (ops.shape(x)[2] - width) // 2
        return x[:, top : top + height, left : left + width]
