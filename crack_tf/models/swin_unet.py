"""ST-UNet with CBAM: a U-Net with a ResNet main encoder and a Swin Transformer auxiliary one."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import KerasTensor, layers

from crack_tf.layers import CBAM, FCM, RAM, SIM, CropLike, DoubleBilinear, SwinBlock
from crack_tf.models.blocks import DYNAMIC_RGB_SHAPE, InputShape, conv_bn, image_input
from crack_tf.models.registry import get_preset, register_model
from crack_tf.models.resnet import bottleneck, resnet_stem
from crack_tf.models.segmentation_head import (
    resolve_class_names,
    segmentation_logits,
    segmentation_probabilities,
)
from crack_tf.models.unets import up_and_join


@dataclass(frozen=True)
class Preset:
    """The hyperparameters of an ST-UNet. Both encoders have stages at strides 4, 8, 16 and 32.

    Attributes:
        stem_channels: The ResNet's stages have 4, 8, 16 and 32 times this many channels.
        bottleneck_counts: The ResNet blocks in each stage.
        groups: The groups of every group normalization.
        embedding_dim: The channels of the first Swin stage. Each later stage doubles them.
        swin_pair_counts: The pairs of Swin blocks in each stage.
        heads: The attention heads in each stage.
        window: The side of an attention window.
        drop_path_rate: The stochastic depth rate, which rises linearly from 0 in the first Swin
            block to this value in the last.
        share_sim: Whether all pairs of a stage use the same SIM.
        fcm_dilated_activation: See `layers.FCM`.
        normalize_ram_projection: See `layers.RAM`.
        decoder_channels: The channels at strides 32, 16, 8, 4 and 2.
        convs_per_level: The 3×3 convolutions after each upsampling of the decoder.
        head_channels: The channels of a last transposed convolution, to stride 1. With `None`,
            the logits are computed at stride 2 and upsampled bilinearly.
    """

    stem_channels: int
    bottleneck_counts: tuple[int, ...]
    groups: int
    embedding_dim: int
    swin_pair_counts: tuple[int, ...]
    heads: tuple[int, ...]
    window: int
    drop_path_rate: float
    share_sim: bool
    fcm_dilated_activation: str | None
    normalize_ram_projection: bool
    decoder_channels: tuple[int, ...]
    convs_per_level: int
    head_channels: int | None


PRESETS = {
    "paper": Preset(
        stem_channels=32,
        bottleneck_counts=(3, 4, 6, 3),
        groups=32,
        embedding_dim=96,
        swin_pair_counts=(1, 1, 3, 1),
        heads=(3, 6, 12, 24),
        window=8,
        drop_path_rate=0.1,
        share_sim=True,
        fcm_dilated_activation=None,
        normalize_ram_projection=True,
        decoder_channels=(1024, 512, 256, 128, 64),
        convs_per_level=2,
        head_channels=16,
    ),
    "tiny": Preset(
        stem_channels=8,
        bottleneck_counts=(1, 1, 1, 1),
        groups=4,
        embedding_dim=16,
        swin_pair_counts=(1, 1, 1, 1),
        heads=(1, 2, 4, 8),
        window=4,
        drop_path_rate=0.0,
        share_sim=False,
        fcm_dilated_activation="gelu",
        normalize_ram_projection=False,
        decoder_channels=(64, 48, 32, 16, 8),
        convs_per_level=1,
        head_channels=None,
    ),
}


@register_model("segmenter")
def st_unet(
    preset: str = "paper",
    *,
    cbam: bool = True,
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
    input_shape: InputShape = DYNAMIC_RGB_SHAPE,
) -> keras.Model:
    """Builds He et al.'s ST-UNet, with the crack paper's CBAM between encoder and decoder.

    Its attention gates and normalizations pool over the whole input, so the prediction at a pixel
    depends on the crop. The crack paper resizes whole images to 256×256.

    Where the crack paper is incomplete:

    - It has four skip connections, and He et al. have three. The stem provides the fourth.
    - It gives no decoder widths. The `"paper"` preset takes them from He et al.'s code, together
      with its shared SIM, its stochastic depth and the activations in FCM and RAM.
    - To support any input size, padding is masked in the attention, and the windows shift even
      when the features fit in a single window.

    Args:
        preset: `"paper"`, or `"tiny"`, which is narrower and has a simpler decoder.
        cbam: Whether to apply CBAM to the encoder's output.
        num_classes: The output channels. 1, the default, is a sigmoid crack probability. More are
            a softmax in which channel 0 is the background.
        class_names: The name of each channel, such as `["background", "crack", "spalling"]`.
            `inspect` and `export` use the channel named `"crack"`.
        input_shape: `(height, width, channels)`. `None` accepts any size.

    Returns:
        A model from `(batch, height, width, 3)` RGB, from 0 to 255, to
        `(batch, height, width, num_classes)` probabilities.

    Example:
        >>> model = with_apsd(st_unet("tiny", input_shape=(256, 256, 3)))
        >>> model.compile("adam", crack_tf.losses.FocalDice())

    References:
        The crack paper: a paper in Chinese on concrete crack detection with ST-UNet, CBAM and the
        APSD regularizer. The available text gives neither its title nor its authors.

        He et al., "Swin Transformer Embedding UNet for Remote Sensing Image Semantic
        Segmentation", IEEE TGRS 2022. Code: https://github.com/XinnHe/ST-UNet
    """
    config = get_preset(PRESETS, preset)
    class_names = resolve_class_names(num_classes, class_names)

    image = image_input(input_shape)
    x = layers.Rescaling(1 / 127.5, offset=-1, name="standardise")(image)
    *skips, x = main_encoder(x, swin_encoder(x, config), config)
    if cbam:
        x = CBAM(name="cbam")(x)
    x = decoder(x, skips, config)

    if config.head_channels:
        x = layers.Conv2DTranspose(config.head_channels, 2, strides=2, name="head_up")(x)
    logits = segmentation_logits(x, len(class_names), kernel_size=3)
    if not config.head_channels:
        logits = DoubleBilinear(name="head_up")(logits)
    logits = CropLike(name="full_size")([logits, image])
    return keras.Model(image, segmentation_probabilities(logits, class_names), name="st_unet")


def swin_encoder(x: KerasTensor, config: Preset) -> list[KerasTensor]:
    """Returns the auxiliary encoder's features at strides 4, 8, 16 and 32 of the image `x`."""
    # The 8×8 patches overlap by half. The padding centers them and completes a partial last one.
    x = layers.ZeroPadding2D(((2, 5), (2, 5)), name="patches_pad")(x)
    x = layers.Conv2D(config.embedding_dim, 8, strides=4, name="patches")(x)
    x = layers.LayerNormalization(epsilon=1e-5, name="patches_ln")(x)

    block_count = 2 * sum(config.swin_pair_counts)
    drop_path_rates = np.linspace(0, config.drop_path_rate, block_count)
    rates_by_pair = iter(drop_path_rates.reshape(-1, 2).tolist())
    features = []
    for stage, heads in enumerate(config.heads):
        if stage:
            x = FCM(config.groups, config.fcm_dilated_activation, name=f"fcm_{stage}")(x)
        sim = SIM(name=f"swin_{stage}_sim") if config.share_sim else None
        for pair in range(config.swin_pair_counts[stage]):
            x = swin_pair(x, heads, config.window, f"swin_{stage}_{pair}", sim, next(rates_by_pair))
        features.append(x)
    return features


def swin_pair(
    x: KerasTensor,
    heads: int,
    window: int,
    name: str,
    sim: SIM | None = None,
    drop_path_rates: Sequence[float] = (0.0, 0.0),
) -> KerasTensor:
    """Applies a regular and a shifted Swin block, in parallel with `sim` or else a new SIM."""
    regular_rate, shifted_rate = drop_path_rates
    attended = SwinBlock(heads, window, 0, regular_rate, name=f"{name}_plain")(x)
    attended = SwinBlock(heads, window, window // 2, shifted_rate, name=f"{name}_shifted")(attended)
    if sim is None:
        sim = SIM(name=f"{name}_sim")
    return layers.Add(name=name)([attended, sim(x)])


def main_encoder(
    x: KerasTensor, swin_features: list[KerasTensor], config: Preset
) -> list[KerasTensor]:
    """Returns the ResNet's features at strides 2 to 32. RAMs merge `swin_features` into them."""
    stem_features, x = resnet_stem(x, config.stem_channels, config.groups)
    features = [stem_features]
    for stage, block_count in enumerate(config.bottleneck_counts):
        filters = 4 * config.stem_channels * 2**stage
        for block in range(block_count):
            stride = 2 if stage > 0 and block == 0 else 1
            x = bottleneck(x, filters, config.groups, f"resnet_{stage}_{block}", stride)
        x = RAM(config.normalize_ram_projection, name=f"ram_{stage}")([x, swin_features[stage]])
        features.append(x)
    return features


def decoder(x: KerasTensor, skips: list[KerasTensor], config: Preset) -> KerasTensor:
    """Upsamples `x` from stride 32 to stride 2, concatenating the `skips` at strides 2 to 16."""
    bottleneck_channels, *level_channels = config.decoder_channels
    x = conv_bn(x, bottleneck_channels, 3, "bottom")
    for level, channels in zip((3, 2, 1, 0), level_channels, strict=True):
        name = f"decoder_{level}"
        x = up_and_join(x, skips[level], channels, name)
        for index in range(config.convs_per_level):
            x = conv_bn(x, channels, 3, f"{name}_{index}" if index else name)
    return x
