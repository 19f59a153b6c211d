"""SqueezeNet, as Wang et al. use it to classify concrete patches as cracked or crack-free."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
from keras import layers

from crack_tf.class_names import BINARY_CLASS_NAMES
from crack_tf.layers import NamedSoftmax, PadToAtLeast, fire
from crack_tf.models.blocks import image_input
from crack_tf.models.registry import get_preset, register_model


@dataclass(frozen=True)
class Preset:
    """A SqueezeNet variant. As in the paper, the stem is layer 1 and the Fire modules follow it."""

    stem_channels: int
    stem_kernel_size: int
    pool_after_layers: tuple[int, ...]
    squeeze_channels: tuple[int, ...] = (16, 16, 32, 32, 48, 48, 64, 64)


PRESETS = {
    "paper": Preset(96, stem_kernel_size=7, pool_after_layers=(1, 4, 7)),
    "1.0": Preset(96, stem_kernel_size=7, pool_after_layers=(1, 4, 8)),
    "1.1": Preset(64, stem_kernel_size=3, pool_after_layers=(1, 3, 5)),
    "tiny": Preset(
        16, stem_kernel_size=3, pool_after_layers=(1, 2, 3), squeeze_channels=(8, 12, 16, 16)
    ),
}


@register_model("classifier")
def squeezenet(
    preset: str = "paper",
    *,
    class_names: Sequence[str] = BINARY_CLASS_NAMES,
    batch_norm: bool = False,
    half_size: bool = False,
) -> keras.Model:
    """Builds the patch classifier of Wang et al.

    Where the paper is incomplete, or this model differs:

    - The available text lacks the stem and the table of Fire modules. These are SqueezeNet 1.0's.
    - The class convolution has no ReLU, which could block a class's gradient early in training.
    - The paper resizes patches to 224×224. Global average pooling lets this model take any size.

    Args:
        preset: `"paper"`, `"1.0"`, `"1.1"` or `"tiny"`. The first three differ in the stem and
            in the positions of the pooling layers; 1.1 pools earliest and is the fastest.
        class_names: The classes, in the order of the outputs. They are saved with the model.
        batch_norm: Whether batch normalization follows each squeeze convolution, unlike the paper.
            It stabilizes short runs at high learning rates, and `fold_batch_norm` removes it.
        half_size: Whether to downsample the input by 2, unlike the paper, at a quarter of the cost.

    Returns:
        A model from `(batch, height, width, 3)` RGB, from 0 to 255, to `(batch, classes)`
        probabilities.

    Example:
        >>> model = squeezenet("tiny", class_names=["crack", "no_crack"])
        >>> model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])

    References:
        Wang Yue, Jin Yinggu, Li Yang and Yang Yaning, "基于SqueezeNet的混凝土表面裂纹检测研究"
        (Research on concrete surface crack detection based on SqueezeNet).

        Iandola et al., "SqueezeNet: AlexNet-level accuracy with 50x fewer parameters and <0.5MB
        model size", 2016.
    """
    config = get_preset(PRESETS, preset)

    image = image_input()
    x = layers.AveragePooling2D(2, padding="same", name="halve")(image) if half_size else image
    x = layers.Rescaling(1 / 127.5, offset=-1, name="standardise")(x)
    min_side_px = 28 + config.stem_kernel_size  # The stem and the poolings reduce it to 1 px.
    x = PadToAtLeast(min_side_px, name="pad")(x)
    x = layers.Conv2D(
        config.stem_channels,
        config.stem_kernel_size,
        strides=2,
        activation="relu",
        kernel_initializer="he_normal",
        name="stem",
    )(x)
    for layer_number, channels in enumerate(config.squeeze_channels, start=2):
        if layer_number - 1 in config.pool_after_layers:
            x = layers.MaxPooling2D(3, strides=2, name=f"pool_{layer_number - 1}")(x)
        x = fire(x, channels, 4 * channels, f"fire_{layer_number}", batch_norm)

    x = layers.Dropout(0.5, name="dropout")(x)
    x = layers.Conv2D(len(class_names), 1, name="class_maps")(x)
    logits = layers.GlobalAveragePooling2D(name="average")(x)
    return keras.Model(image, NamedSoftmax(class_names, name="classes")(logits), name="squeezenet")
