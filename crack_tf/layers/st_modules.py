"""SIM, FCM and RAM: the three modules that connect a Swin Transformer to a U-Net in ST-UNet.

Reference:
    He et al., "Swin Transformer Embedding UNet for Remote Sensing Image Semantic Segmentation",
    IEEE TGRS 2022.
"""

from typing import Any

import keras
from keras import KerasTensor, layers, ops

from crack_tf.layers.deformable_conv import DeformableConv2D
from crack_tf.layers.soft_pooling import SoftPool2D, soft_pool
from crack_tf.layers.utils import Shape, build_sublayers


def _create_conv_bn_layers(
    filters: int,
    kernel_size: int,
    stride: int = 1,
    dilation: int = 1,
    activation: str | None = "gelu",
) -> list[keras.Layer]:
    """Creates a convolution, a batch normalization and, unless it is `None`, an activation."""
    conv = layers.Conv2D(
        filters, kernel_size, stride, "same", dilation_rate=dilation, use_bias=False
    )
    conv_bn = [conv, layers.BatchNormalization(momentum=0.9, epsilon=1e-5)]
    return [*conv_bn, layers.Activation(activation)] if activation else conv_bn


@keras.saving.register_keras_serializable("crack_tf")
class SIM(layers.Layer):
    """Spatial interaction module: the outer product of the row means and the column means.

    It gives each pixel context from beyond its attention window. It runs in parallel with a pair
    of Swin blocks, and the caller adds the two outputs.

    Example:
        >>> SIM()(keras.Input((8, 8, 96))).shape
        (None, 8, 8, 96)
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        reduction_layers = _create_conv_bn_layers(channels // 2, 3, dilation=2)
        self.narrow = build_sublayers(self, channels, *reduction_layers)
        self.widen = build_sublayers(self, channels // 2, *_create_conv_bn_layers(channels, 1))

    def call(self, x: KerasTensor, training: bool | None = None) -> KerasTensor:
        x = self.narrow(x, training=training)
        row_means = ops.mean(x, axis=2, keepdims=True)
        column_means = ops.mean(x, axis=1, keepdims=True)
        return self.widen(row_means * column_means, training=training)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@keras.saving.register_keras_serializable("crack_tf")
class FCM(layers.Layer):
    """Feature compression module: the sum of a dilated branch and a soft-pooled branch.

    It replaces Swin's patch merging: it halves the size, rounding up, and doubles the channels.

    Args:
        groups: The groups of the group normalization after the pooling. It must divide the
            number of input channels.
        dilated_activation: The activation after the dilated convolution. He et al. use `None`.

    Example:
        >>> FCM()(keras.Input((8, 8, 96))).shape
        (None, 4, 4, 192)
    """

    def __init__(
        self, groups: int = 32, dilated_activation: str | None = "gelu", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.groups = groups
        self.dilated_activation = dilated_activation

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        filters = 2 * channels
        self.dilated = build_sublayers(
            self,
            channels,
            *_create_conv_bn_layers(filters, 1),
            *_create_conv_bn_layers(filters, 3, dilation=2, activation=self.dilated_activation),
            *_create_conv_bn_layers(filters, 1, stride=2),
        )
        self.pooled = build_sublayers(
            self,
            channels,
            SoftPool2D(2),
            layers.GroupNormalization(self.groups, epsilon=1e-5),
            *_create_conv_bn_layers(filters, 1),
        )

    def call(self, x: KerasTensor, training: bool | None = None) -> KerasTensor:
        return self.dilated(x, training=training) + self.pooled(x, training=training)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self.pooled.compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "groups": self.groups,
            "dilated_activation": self.dilated_activation,
        }


@keras.saving.register_keras_serializable("crack_tf")
class RAM(layers.Layer):
    """Relational aggregation module: channel attention from Swin features, on CNN features.

    It maps `[cnn_features, swin_features]`, which have the same height and width, to A + P·A + S.
    A is `cnn_features` after a deformable convolution. S is `swin_features` projected to the
    channels of A. P is a channel gate, from global average, max and soft pooling of S.

    Args:
        normalize_projection: Whether batch normalization and ReLU follow the projection, as in
            He et al.

    Example:
        >>> RAM()([keras.Input((8, 8, 128)), keras.Input((8, 8, 96))]).shape
        (None, 8, 8, 128)
    """

    def __init__(self, normalize_projection: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normalize_projection = normalize_projection

    def build(self, input_shape: list[tuple[int, ...]]) -> None:
        channels, swin_channels = (shape[-1] for shape in input_shape)
        hidden_units = channels // 2
        self.deform = build_sublayers(self, channels, DeformableConv2D(channels))
        if self.normalize_projection:
            projection_layers = _create_conv_bn_layers(channels, 1, activation="relu")
        else:
            projection_layers = [layers.Conv2D(channels, 1)]
        self.project = build_sublayers(self, swin_channels, *projection_layers)
        self.describe = build_sublayers(self, channels, layers.Dense(hidden_units, "relu"))
        self.gate = build_sublayers(self, hidden_units, layers.Dense(channels, "sigmoid"))

    def call(self, inputs: list[KerasTensor], training: bool | None = None) -> KerasTensor:
        cnn_features, swin_features = inputs
        deformed = self.deform(cnn_features)
        projected = self.project(swin_features, training=training)
        average_descriptor, max_descriptor, soft_descriptor = (
            self.describe(pool(projected, axis=(1, 2), keepdims=True))
            for pool in (ops.mean, ops.max, soft_pool)
        )
        channel_weights = self.gate(soft_descriptor * (average_descriptor + max_descriptor))
        return deformed + channel_weights * deformed + projected

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"normalize_projection": self.normalize_projection}
