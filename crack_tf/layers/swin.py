"""Shifted-window self-attention for feature maps of any size.

Reference:
    Liu et al., "Swin Transformer: Hierarchical Vision Transformer using Shifted Windows",
    ICCV 2021.
"""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from crack_tf.layers.utils import Shape, build_sublayers
from crack_tf.layers.window_partition import merge_windows, pad_to_windows, partition_windows

MASKED_LOGIT = -1e4  # Finite in float16.


@keras.saving.register_keras_serializable("crack_tf")
class WindowAttention(layers.Layer):
    """Multi-head self-attention within windows, with relative position bias (equation 4).

    Args:
        heads: The number of attention heads. It must divide the number of channels.
        window: The height and width of a window. Windows at the border may be smaller.
        shift: The offset of the window grid, down and right. 0 is the paper's W-MSA, and
            `window // 2` is its SW-MSA.

    Example:
        >>> WindowAttention(heads=3, window=8, shift=4)(keras.Input((20, 30, 96))).shape
        (None, 20, 30, 96)
    """

    def __init__(self, heads: int, window: int = 8, shift: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= shift < window:
            raise ValueError(f"`shift` must be from 0 to {window - 1}. Received: shift={shift}")
        self.heads = heads
        self.window = window
        self.shift = shift

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        if channels % self.heads:
            raise ValueError(
                f"`heads` must divide the {channels} input channels. Received: heads={self.heads}"
            )
        self.query_key_value = build_sublayers(self, channels, layers.Dense(3 * channels))
        self.project = build_sublayers(self, channels, layers.Dense(channels))
        offset_count = 2 * self.window - 1  # The distinct relative positions along one axis.
        self.position_bias = self.add_weight(
            shape=(self.heads, offset_count, offset_count),
            initializer=keras.initializers.TruncatedNormal(stddev=0.02),
            name="position_bias",
        )

    def call(self, x: KerasTensor) -> KerasTensor:
        _, height, width, _ = ops.shape(x)
        windows = self._partition_shifted_windows(self.query_key_value(x))
        batch, rows, columns, token_count, _ = ops.shape(windows)
        channels = x.shape[-1]
        head_dim = channels // self.heads

        heads = ops.reshape(windows, (batch, rows * columns, token_count, 3 * self.heads, head_dim))
        query, key, value = ops.split(ops.swapaxes(heads, 2, 3), 3, axis=2)
        logits = ops.matmul(query * head_dim**-0.5, ops.swapaxes(key, 3, 4))
        bias = self._get_position_bias() + self._compute_attention_mask(height, width)
        attended = ops.swapaxes(ops.matmul(ops.softmax(logits + bias), value), 2, 3)

        windows = ops.reshape(attended, (batch, rows, columns, token_count, channels))
        x = _apply_cyclic_shift(merge_windows(windows, self.window), self.shift)
        return self.project(x[:, :height, :width])

    def _partition_shifted_windows(self, x: KerasTensor) -> KerasTensor:
        """Shifts the features cyclically instead of shifting the window grid (figure 4)."""
        shifted = _apply_cyclic_shift(pad_to_windows(x, self.window), -self.shift)
        return partition_windows(shifted, self.window)

    def _get_position_bias(self) -> KerasTensor:
        """Returns the `(heads, tokens, tokens)` learned bias of each pair's relative position."""
        coordinates = np.indices((self.window, self.window), "int32").reshape(2, -1)
        offsets = coordinates[:, :, None] - coordinates[:, None, :]
        row_indices, column_indices = offsets + self.window - 1
        table = ops.reshape(self.position_bias, (self.heads, -1))
        return ops.take(table, row_indices * (2 * self.window - 1) + column_indices, axis=1)

    def _compute_attention_mask(self, height: int, width: int) -> KerasTensor:
        """Returns the `(windows, 1, tokens, tokens)` additive mask.

        The cyclic shift moves the top rows to the bottom and the left columns to the right. This
        gives four regions, with IDs 1 to 4, and the padding has ID 0. Tokens with different IDs
        must not attend to each other.
        """
        is_top = ops.cast(ops.arange(height) < self.shift, "int32")
        is_left = ops.cast(ops.arange(width) < self.shift, "int32")
        region_ids = 1 + 2 * is_top[:, None] + is_left
        region_ids = self._partition_shifted_windows(region_ids[None, :, :, None])
        region_ids = ops.reshape(region_ids, (-1, 1, self.window**2, 1))
        is_masked = ops.not_equal(region_ids, ops.swapaxes(region_ids, 2, 3))
        return MASKED_LOGIT * ops.cast(is_masked, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "heads": self.heads,
            "window": self.window,
            "shift": self.shift,
        }


def _apply_cyclic_shift(x: KerasTensor, shift: int) -> KerasTensor:
    return ops.roll(x, (shift, shift), axis=(1, 2)) if shift else x


@keras.saving.register_keras_serializable("crack_tf")
class SwinBlock(WindowAttention):
    """A pre-normalization Transformer block: residual `WindowAttention`, then a residual MLP.

    Args:
        heads: See `WindowAttention`.
        window: See `WindowAttention`.
        shift: See `WindowAttention`.
        drop_path_rate: The rate of stochastic depth: the probability that training skips a
            residual branch for an image.

    Example:
        >>> SwinBlock(heads=3, window=8, shift=4)(keras.Input((20, 30, 96))).shape
        (None, 20, 30, 96)
    """

    def __init__(
        self,
        heads: int,
        window: int = 8,
        shift: int = 0,
        drop_path_rate: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(heads, window, shift, **kwargs)
        self.drop_path_rate = drop_path_rate

    def build(self, input_shape: tuple[int, ...]) -> None:
        super().build(input_shape)
        channels = input_shape[-1]
        self.normalise = build_sublayers(self, channels, layers.LayerNormalization(epsilon=1e-5))
        self.perceptron = build_sublayers(
            self,
            channels,
            layers.LayerNormalization(epsilon=1e-5),
            layers.Dense(4 * channels, activation="gelu"),
            layers.Dense(channels),
        )
        if self.drop_path_rate:
            dropout = layers.Dropout(self.drop_path_rate, noise_shape=(None, 1, 1, 1))
            self.drop_path = build_sublayers(self, channels, dropout)

    def call(self, x: KerasTensor, training: bool | None = None) -> KerasTensor:
        x = x + self._apply_drop_path(super().call(self.normalise(x)), training)
        return x + self._apply_drop_path(self.perceptron(x), training)

    def _apply_drop_path(self, branch: KerasTensor, training: bool | None) -> KerasTensor:
        return self.drop_path(branch, training=training) if self.drop_path_rate else branch

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"drop_path_rate": self.drop_path_rate}
