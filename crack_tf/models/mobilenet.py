"""The MobileNetV4-Conv-Small backbone.

Reference:
    Qin et al., "MobileNetV4: Universal Models for the Mobile Ecosystem", ECCV 2024.
"""

from keras import KerasTensor, layers

from crack_tf.models.blocks import conv_bn
from crack_tf.models.imagenet import imagenet_normalization

IMAGENET_REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"

# For each `inverted_bottleneck`: (start_kernel_size, expanded_channels, middle_kernel_size).
STRIDE_16_BLOCKS = [(5, 192, 5), (0, 192, 3), (0, 192, 3), (0, 192, 3), (0, 192, 3), (3, 384, 0)]
STRIDE_32_BLOCKS = [(3, 576, 3), (5, 512, 5), (0, 512, 5), (0, 384, 5), (0, 512, 3), (0, 512, 3)]


def mobilenet_features(photo: KerasTensor, depth: int = 6) -> list[KerasTensor]:
    """Returns the features at strides 4, 8 and 16.

    Args:
        photo: `(batch, height, width, 3)` RGB, from 0 to 255.
        depth: The number of blocks at stride 16, up to 6.
    """
    x = conv_bn(imagenet_normalization(photo), 32, 3, "conv_stem", stride=2)
    x = conv_bn(x, 32, 3, "blocks_0_0", stride=2)
    x = stride_4 = conv_bn(x, 32, 1, "blocks_0_1")
    x = conv_bn(x, 96, 3, "blocks_1_0", stride=2)
    x = stride_8 = conv_bn(x, 64, 1, "blocks_1_1")
    for index, block in enumerate(STRIDE_16_BLOCKS[:depth]):
        x = inverted_bottleneck(x, *block, 96, stride=1 if index else 2, name=f"blocks_2_{index}")
    return [stride_4, stride_8, x]


def deep_features(photo: KerasTensor) -> list[KerasTensor]:
    """Returns all of `mobilenet_features`, followed by the features at stride 32."""
    features = mobilenet_features(photo)
    x = features[-1]
    for index, block in enumerate(STRIDE_32_BLOCKS):
        x = inverted_bottleneck(x, *block, 128, stride=1 if index else 2, name=f"blocks_3_{index}")
    return [*features, x]


def inverted_bottleneck(
    x: KerasTensor,
    start_kernel_size: int,
    expanded_channels: int,
    middle_kernel_size: int,
    filters: int,
    stride: int,
    name: str,
) -> KerasTensor:
    """The universal inverted bottleneck: depthwise, 1×1 expansion, depthwise, 1×1 projection.

    A kernel size of 0 omits that depthwise convolution.
    """
    shortcut = x
    if start_kernel_size:
        x = conv_bn(x, None, start_kernel_size, f"{name}_dw_start", relu=False)
    x = conv_bn(x, expanded_channels, 1, f"{name}_pw_exp")
    if middle_kernel_size:
        x = conv_bn(x, None, middle_kernel_size, f"{name}_dw_mid", stride)
    x = conv_bn(x, filters, 1, f"{name}_pw_proj", relu=False)
    return layers.Add(name=name)([shortcut, x]) if stride == 1 else x
