"""The classes and the output layers that all segmenters share."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import KerasTensor, layers

from crack_tf.class_names import BACKGROUND, CRACK, normalize_class_name, validate_class_names
from crack_tf.layers import NamedSoftmax

# Defect pixels are rare, so the initial probability of each defect class is about 0.02.
FOREGROUND_BIAS = -4


def resolve_class_names(num_classes: int | None, class_names: Sequence[str] | None) -> list[str]:
    """Returns one name per output channel, from a builder's `num_classes` and `class_names`."""
    if class_names is None:
        return _get_default_class_names(1 if num_classes is None else num_classes)
    names = validate_class_names(class_names)
    if num_classes not in (None, len(names)):
        raise ValueError(
            "`num_classes` must equal the length of `class_names`, including the background. "
            f"Received: num_classes={num_classes}, class_names={names}"
        )
    starts_with_crack = normalize_class_name(names[0]) == CRACK
    background_is_misplaced = BACKGROUND in [name.casefold() for name in names[1:]]
    if starts_with_crack != (len(names) == 1) or background_is_misplaced:
        raise ValueError(
            f"`class_names` must be [{CRACK!r}], or the background followed by the other classes, "
            f"such as [{BACKGROUND!r}, {CRACK!r}, 'spalling']. Received: class_names={names}"
        )
    return names


def _get_default_class_names(num_classes: int) -> list[str]:
    if not isinstance(num_classes, int | np.integer) or num_classes < 1:
        raise ValueError(
            f"`num_classes` must be a positive integer. Received: num_classes={num_classes!r}"
        )
    if num_classes == 1:
        return [CRACK]
    if num_classes == 2:
        return [BACKGROUND, CRACK]
    # No class defaults to crack here: `inspect` would measure it, whatever it was trained on.
    return [BACKGROUND, *(f"class_{index}" for index in range(1, num_classes))]


def segmentation_logits(
    x: KerasTensor, num_classes: int, kernel_size: int, subpixel_count: int = 1
) -> KerasTensor:
    """Applies the output convolution.

    Args:
        x: `(batch, height, width, channels)` features.
        num_classes: The logits per output pixel.
        kernel_size: The kernel size of the convolution.
        subpixel_count: The output pixels per input pixel, if `PixelShuffle` follows.

    Returns:
        `(batch, height, width, subpixel_count * num_classes)` logits.
    """
    conv = layers.Conv2D(
        subpixel_count * num_classes,
        kernel_size,
        padding="same",
        bias_initializer=keras.initializers.Constant(FOREGROUND_BIAS),
        name="head",
    )
    logits = conv(x)
    if num_classes > 1:
        conv.bias.assign(np.tile([0] + [FOREGROUND_BIAS] * (num_classes - 1), subpixel_count))
    return logits


def segmentation_probabilities(logits: KerasTensor, class_names: Sequence[str]) -> KerasTensor:
    """Applies a sigmoid for one class or a softmax for several, in float32 under every policy."""
    if len(class_names) == 1:
        return layers.Activation("sigmoid", dtype="float32", name="crack")(logits)
    return NamedSoftmax(class_names, name="classes")(logits)
