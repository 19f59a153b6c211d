"""The Fire module, SqueezeNet's building block."""

from functools import partial

from keras import KerasTensor, layers


def fire(
    x: KerasTensor, squeeze: int, expand: int, name: str, batch_norm: bool = False
) -> KerasTensor:
    """Applies a 1×1 squeeze convolution, then parallel 1×1 and 3×3 expand convolutions.

    Args:
        x: `(batch, height, width, channels)` features.
        squeeze: The filters of the squeeze convolution.
        expand: The filters of each expand convolution.
        name: The prefix of the layer names.
        batch_norm: Whether batch normalization follows the squeeze convolution, where it is
            cheapest.

    Returns:
        `(batch, height, width, 2 * expand)` features.

    Example:
        >>> fire(keras.Input((8, 8, 96)), squeeze=16, expand=64, name="fire_2").shape
        (None, 8, 8, 128)

    Reference:
        Iandola et al., "SqueezeNet: AlexNet-level accuracy with 50x fewer parameters and <0.5MB
        model size", 2016.
    """
    conv = partial(layers.Conv2D, padding="same", kernel_initializer="he_normal")
    x = conv(squeeze, 1, use_bias=not batch_norm, name=f"{name}_squeeze")(x)
    if batch_norm:
        x = layers.BatchNormalization(momentum=0.95, epsilon=1e-5, name=f"{name}_bn")(x)
    x = layers.ReLU(name=f"{name}_relu")(x)
    expand_1x1 = conv(expand, 1, activation="relu", name=f"{name}_1x1")(x)
    expand_3x3 = conv(expand, 3, activation="relu", name=f"{name}_3x3")(x)
    return layers.Concatenate(name=name)([expand_1x1, expand_3x3])
