"""The ResNet-18 backbone.

Reference:
    He et al., "Deep Residual Learning for Image Recognition", CVPR 2016.
"""

from keras import KerasTensor, layers

from crack_tf.models.blocks import conv_bn
from crack_tf.models.imagenet import imagenet_normalization

IMAGENET_REPOSITORY = "timm/resnet18.a1_in1k"


def resnet18_features(image: KerasTensor) -> list[KerasTensor]:
    """Returns the features at strides 2, 4, 8, 16 and 32 of RGB images from 0 to 255."""
    x = conv_bn(imagenet_normalization(image), 64, 7, "conv1", stride=2)
    features = [x]
    x = layers.ZeroPadding2D(name="pool_pad")(x)
    x = layers.MaxPooling2D(3, strides=2, name="pool")(x)
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        x = basic_block(x, filters, f"layer{stage}_0", stride=1 if stage == 1 else 2)
        x = basic_block(x, filters, f"layer{stage}_1")
        features.append(x)
    return features


def basic_block(x: KerasTensor, filters: int, name: str, stride: int = 1) -> KerasTensor:
    """A residual block of two 3×3 convolutions."""
    residual = conv_bn(x, filters, 3, f"{name}_conv1", stride)
    residual = conv_bn(residual, filters, 3, f"{name}_conv2", relu=False)
    if stride > 1:
        x = conv_bn(x, filters, 1, f"{name}_downsample_0", stride, relu=False)
    return layers.ReLU(name=name)(layers.Add(name=f"{name}_add")([x, residual]))
