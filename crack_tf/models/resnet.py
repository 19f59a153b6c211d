"""The ResNet blocks of ST-UNet's main encoder, with weight standardization and group normalization.

Each block takes and returns `(batch, height, width, channels)` features. `groups` is the number of
groups in each group normalization, and `name` is the prefix of the layer names.

Reference:
    He et al., "Deep Residual Learning for Image Recognition", CVPR 2016.
"""

from keras import KerasTensor, layers

from crack_tf.layers import StandardisedConv2D


def resnet_stem(x: KerasTensor, filters: int, groups: int) -> tuple[KerasTensor, KerasTensor]:
    """Returns the features after a 7×7 convolution (stride 2) and after max pooling (stride 4)."""
    x = conv_gn(x, filters, 7, groups, "stem", stride=2)
    padded = layers.ZeroPadding2D(1, name="stem_pool_pad")(x)
    return x, layers.MaxPooling2D(3, strides=2, name="stem_pool")(padded)


def bottleneck(
    x: KerasTensor, filters: int, groups: int, name: str, stride: int = 1
) -> KerasTensor:
    """A residual block: a 1×1 reduction to `filters // 4`, a 3×3 and a 1×1 expansion."""
    residual = conv_gn(x, filters // 4, 1, groups, f"{name}_narrow")
    residual = conv_gn(residual, filters // 4, 3, groups, f"{name}_conv", stride)
    residual = conv_gn(residual, filters, 1, groups, f"{name}_widen", relu=False)
    if stride > 1 or x.shape[-1] != filters:
        x = conv_gn(x, filters, 1, groups, f"{name}_shortcut", stride, relu=False)
    return layers.ReLU(name=name)(layers.Add(name=f"{name}_add")([x, residual]))


def conv_gn(
    x: KerasTensor,
    filters: int,
    kernel_size: int,
    groups: int,
    name: str,
    stride: int = 1,
    relu: bool = True,
) -> KerasTensor:
    """Applies a weight-standardized convolution, group normalization and ReLU."""
    if kernel_size > 1:
        x = layers.ZeroPadding2D(kernel_size // 2, name=f"{name}_pad")(x)
    x = StandardisedConv2D(filters, kernel_size, stride, use_bias=False, name=name)(x)
    x = layers.GroupNormalization(groups, epsilon=1e-5, name=f"{name}_gn")(x)
    return layers.ReLU(name=f"{name}_relu")(x) if relu else x
