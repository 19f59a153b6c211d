"""The original U-Net, and Zhou et al.'s improved U-Net for bridge cracks.

The block functions take and return `(batch, height, width, channels)` features.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from crack_tf.layers import CentreCropLike, CropLike, DoubleBilinear, Grey, MirrorPad
from crack_tf.models.blocks import DYNAMIC_RGB_SHAPE, InputShape, image_input
from crack_tf.models.registry import get_preset, register_model
from crack_tf.models.segmentation_head import (
    resolve_class_names,
    segmentation_logits,
    segmentation_probabilities,
)

# The channels at strides 1, 2, 4, 8 and 16.
PRESETS = {"paper": (64, 128, 256, 512, 1024), "tiny": (8, 16, 24, 32, 64)}


@register_model("segmenter")
def unet(
    preset: str = "paper",
    *,
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
    input_shape: InputShape = DYNAMIC_RGB_SHAPE,
) -> keras.Model:
    """Builds the original U-Net: `improved_unet` with its three modifications disabled.

    Unpadded convolutions shrink the features, so the model first mirror-pads its input: 360×640
    becomes 556×828, which yields 372×644, which is cropped to 360×640.

    As the baseline of Zhou et al., it has their grayscale input and their sigmoid output, which is
    equivalent to the original's two-class softmax.

    Args:
        preset: `"paper"` or `"tiny"`.
        num_classes: The output channels. 1, the default, is a sigmoid crack probability. More are
            a softmax in which channel 0 is the background.
        class_names: The name of each channel, such as `["background", "crack", "spalling"]`.
            `inspect` and `export` use the channel named `"crack"`.
        input_shape: `(height, width, channels)`. `None` accepts any size.

    Returns:
        A model from `(batch, height, width, 3)` RGB, from 0 to 255, to
        `(batch, height, width, num_classes)` probabilities.

    Example:
        >>> unet("tiny", num_classes=3, input_shape=(360, 640, 3)).output_shape
        (None, 360, 640, 3)

    Reference:
        Ronneberger et al., "U-Net: Convolutional Networks for Biomedical Image Segmentation",
        MICCAI 2015.
    """
    return improved_unet(
        preset,
        zero_padding=False,
        dilation=1,
        fusion=False,
        num_classes=num_classes,
        class_names=class_names,
        input_shape=input_shape,
        name="unet",
    )


@register_model("segmenter")
def improved_unet(
    preset: str = "paper",
    *,
    zero_padding: bool = True,
    dilation: int = 2,
    fusion: bool = True,
    half_size: bool = False,
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
    input_shape: InputShape = DYNAMIC_RGB_SHAPE,
    name: str = "improved_unet",
) -> keras.Model:
    """Builds the improved U-Net of Zhou et al. Each of its three modifications is optional.

    Where the paper is incomplete:

    - It gives no widths. These are the original's 64 to 1024, with no normalization layers.
    - It does not say which convolutions are dilated. Here, the encoder's and the bottleneck's are.
    - It does not say how the pooled features are upsampled, or where the fused features go. Here
      the upsampling is nearest-neighbor, and the fused features are the skip connection.
    - Its pooling drops an odd last row, which its decoder restores. Here that row is pooled alone
      and the decoder crops after upsampling, which works for any size down to 1×1.

    Args:
        preset: `"paper"` or `"tiny"`.
        zero_padding: Whether the convolutions are zero-padded. If not, the input is mirror-padded.
        dilation: The dilation rate of the encoder's convolutions; 1 disables dilation.
        fusion: Whether each pooling's output is upsampled and concatenated with its input.
        half_size: Whether to downsample the input by 2 and upsample the logits, unlike the paper.
            This doubles the receptive field at a quarter of the cost, and misses more hairlines.
        num_classes: The output channels. 1, the default, is a sigmoid crack probability. More are
            a softmax in which channel 0 is the background.
        class_names: The name of each channel, such as `["background", "crack", "spalling"]`.
            `inspect` and `export` use the channel named `"crack"`.
        input_shape: `(height, width, channels)`. `None` accepts any size.
        name: The name of the model.

    Returns:
        A model from `(batch, height, width, 3)` RGB, from 0 to 255, to
        `(batch, height, width, num_classes)` probabilities.

    Example:
        >>> model = improved_unet("tiny", fusion=False)
        >>> model.compile("adam", "binary_crossentropy")

    References:
        Zhou Tong, Zhou Zhida, Wu Yining, Wen Xuguang and Pu Qianhui (周童, 周志达, 吴怡宁, 文旭光,
        蒲黔辉), a paper in Chinese on bridge crack segmentation with an improved U-Net.

        Ronneberger et al., "U-Net: Convolutional Networks for Biomedical Image Segmentation",
        MICCAI 2015.
    """
    *level_channels, bottleneck_channels = get_preset(PRESETS, preset)
    class_names = resolve_class_names(num_classes, class_names)
    padding = "same" if zero_padding else "valid"

    image = scaled_image = image_input(input_shape)
    if half_size:
        scaled_image = layers.AveragePooling2D(2, padding="same", name="halve")(image)
    x = Grey(name="grey")(scaled_image)
    x = layers.Rescaling(1 / 127.5, offset=-1, name="standardise")(x)
    if not zero_padding:
        x = mirror_border(x, len(level_channels), dilation)

    skips = []
    for level, channels in enumerate(level_channels):
        skip = double_conv(x, channels, f"encoder_{level}", padding, dilation)
        x = layers.MaxPooling2D(padding="same", name=f"pool_{level}")(skip)
        skips.append(fuse(skip, x, f"fusion_{level}") if fusion else skip)
    x = double_conv(x, bottleneck_channels, "bottom", padding, dilation)
    for level, channels in reversed(list(enumerate(level_channels))):
        x = up_and_join(x, skips[level], channels, f"decoder_{level}", padding)
        x = double_conv(x, channels, f"decoder_{level}", padding)

    logits = segmentation_logits(x, len(class_names), kernel_size=1)
    logits = CentreCropLike(name="full_size")([logits, scaled_image])
    if half_size:
        logits = DoubleBilinear(name="double")(logits)
        logits = CropLike(name="photo_size")([logits, image])
    return keras.Model(image, segmentation_probabilities(logits, class_names), name=name)


def mirror_border(x: KerasTensor, pooling_count: int, dilation: int = 1) -> KerasTensor:
    """Mirror-pads `x` by the border that an unpadded U-Net with `pooling_count` levels removes."""
    # Two 3×3 convolutions remove 2 px from each edge, times their dilation and their stride.
    encoder_margin = sum(2 * dilation * 2**level for level in range(pooling_count + 1))
    decoder_margin = sum(2 * 2**level for level in range(pooling_count))
    # The input of every pooling has an even size only if the output size has this remainder.
    mirror_pad = MirrorPad(
        encoder_margin + decoder_margin, multiple=2**pooling_count, remainder=4, name="mirror"
    )
    return mirror_pad(x)


def double_conv(
    x: KerasTensor, filters: int, name: str, padding: str = "same", dilation: int = 1
) -> KerasTensor:
    """Applies two 3×3 convolutions, each with ReLU."""
    for number in (1, 2):
        x = layers.Conv2D(
            filters,
            3,
            padding=padding,
            dilation_rate=dilation,
            activation="relu",
            kernel_initializer="he_normal",
            name=f"{name}_conv_{number}",
        )(x)
    return x


def fuse(x: KerasTensor, pooled: KerasTensor, name: str) -> KerasTensor:
    """Upsamples `pooled` and concatenates it with `x`, the input of the pooling."""
    upsampled = layers.UpSampling2D(name=f"{name}_up")(pooled)
    upsampled = CropLike(name=f"{name}_crop")([upsampled, x])
    return layers.Concatenate(name=name)([x, upsampled])


def up_and_join(
    x: KerasTensor, skip: KerasTensor, filters: int, name: str, padding: str = "same"
) -> KerasTensor:
    """Upsamples `x` by 2 with a transposed convolution, and concatenates `skip` with it."""
    x = layers.Conv2DTranspose(filters, 2, strides=2, name=f"{name}_up")(x)
    if padding == "same":
        x = CropLike(name=f"{name}_crop")([x, skip])
    else:
        skip = CentreCropLike(name=f"{name}_crop")([skip, x])
    return layers.Concatenate(name=f"{name}_join")([skip, x])
