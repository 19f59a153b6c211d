"""A lightweight U-Net for segmenting whole photos on a CPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import keras
from keras import KerasTensor, layers

from crack_tf.layers import CropLike, PixelShuffle
from crack_tf.models import mobilenet, resnet18
from crack_tf.models.blocks import DYNAMIC_RGB_SHAPE, InputShape, conv_bn, image_input
from crack_tf.models.imagenet import load_imagenet_weights
from crack_tf.models.registry import get_preset, register_model
from crack_tf.models.segmentation_head import (
    resolve_class_names,
    segmentation_logits,
    segmentation_probabilities,
)


def shallow_features(image: KerasTensor, depth: int, context_channels: int) -> list[KerasTensor]:
    """Returns `mobilenet_features`, followed by a two-convolution context stage at stride 32."""
    features = mobilenet.mobilenet_features(image, depth)
    x = conv_bn(features[-1], context_channels, 3, "context_1", stride=2)
    return [*features, conv_bn(x, context_channels, 3, "context_2")]


@dataclass(frozen=True)
class Preset:
    """An encoder that ends at stride 32, and the decoder's channels from fine to coarse."""

    encoder: Callable[[KerasTensor], list[KerasTensor]]
    decoder_channels: tuple[int, ...]
    imagenet_repository: str = mobilenet.IMAGENET_REPOSITORY


PRESETS = {
    "default": Preset(partial(shallow_features, depth=6, context_channels=96), (32, 48, 64)),
    "tiny": Preset(partial(shallow_features, depth=2, context_channels=48), (16, 24, 32)),
    "deep": Preset(mobilenet.deep_features, (32, 48, 64)),
    "large": Preset(resnet18.resnet18_features, (32, 64, 128, 128), resnet18.IMAGENET_REPOSITORY),
}


@register_model("segmenter")
def fast_unet(
    preset: str = "default",
    imagenet: bool = False,
    *,
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
    input_shape: InputShape = DYNAMIC_RGB_SHAPE,
) -> keras.Model:
    """Builds the segmenter that `inspect` uses by default.

    A MobileNetV4 encoder feeds a narrow decoder with additive skip connections. Features at
    strides 1 and 2 would dominate the run time, so the decoder ends at stride 4 in a sub-pixel
    convolution. A cheap stage at stride 32 gives the receptive field to tell joints from cracks.

    Args:
        preset: `"default"`, `"tiny"`, `"deep"` (the complete MobileNetV4) or `"large"` (ResNet-18,
            with a decoder that ends at stride 2).
        imagenet: Whether to download ImageNet weights for the encoder.
        num_classes: The output channels. 1, the default, is a sigmoid crack probability. More are
            a softmax in which channel 0 is the background.
        class_names: The name of each channel, such as `["background", "crack", "spalling"]`.
            `inspect` and `export` use the channel named `"crack"`.
        input_shape: `(height, width, channels)`. `None` accepts any size.

    Returns:
        A model from `(batch, height, width, 3)` RGB, from 0 to 255, to
        `(batch, height, width, num_classes)` probabilities.

    Example:
        >>> model = fast_unet("tiny")
        >>> model.compile("adam", crack_tf.losses.FocalDice())
    """
    config = get_preset(PRESETS, preset)
    class_names = resolve_class_names(num_classes, class_names)

    image = image_input(input_shape)
    *skips, x = config.encoder(image)
    for level in reversed(range(len(skips))):
        x = decoder_block(x, skips[level], config.decoder_channels[level], f"decoder_{level}")

    stride = 32 // 2 ** len(skips)
    logits = segmentation_logits(x, len(class_names), kernel_size=3, subpixel_count=stride**2)
    logits = PixelShuffle(stride, name="spread")(logits)
    logits = CropLike(name="full_size")([logits, image])

    model = keras.Model(image, segmentation_probabilities(logits, class_names), name="fast_unet")
    if imagenet:
        load_imagenet_weights(model, config.imagenet_repository)
    return model


def decoder_block(x: KerasTensor, skip: KerasTensor, channels: int, name: str) -> KerasTensor:
    """Upsamples `x` by 2, adds the encoder's `skip` features and applies a 3×3 convolution."""
    x = conv_bn(x, channels, 1, f"{name}_below", relu=False)
    x = layers.UpSampling2D(name=f"{name}_up")(x)
    x = CropLike(name=f"{name}_crop")([x, skip])
    if skip.shape[-1] != channels:
        skip = conv_bn(skip, channels, 1, f"{name}_skip", relu=False)
    x = layers.Add(name=f"{name}_add")([x, skip])
    return conv_bn(x, channels, 3, name)
