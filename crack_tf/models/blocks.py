"""Building blocks that several architectures share."""

from collections.abc import Sequence

import keras
from keras import layers

InputShape = Sequence[int | None]
DYNAMIC_RGB_SHAPE = (None, None, 3)


def image_input(input_shape: InputShape = DYNAMIC_RGB_SHAPE) -> keras.KerasTensor:
    """Creates the input of a model. In `(height, width, channels)`, `None` is any size."""
    if not isinstance(input_shape, Sequence) or len(input_shape) != 3 or not input_shape[2]:
        raise ValueError(
            "`input_shape` must be (height, width, channels), such as (256, 256, 3) or "
            f"(None, None, 3). Received: input_shape={input_shape!r}"
        )
    return keras.Input(tuple(input_shape), name="photo")


def conv_bn(
    x: keras.KerasTensor,
    filters: int | None,
    kernel: int,
    name: str,
    stride: int = 1,
    relu: bool = True,
    negative_slope: float = 0.0,
) -> keras.KerasTensor:
    """Applies a convolution, batch normalization and ReLU.

    Args:
        x: `(batch, height, width, channels)` features.
        filters: The number of output channels, or `None` for a depthwise convolution.
        kernel: The kernel size.
        name: The name of the convolution, and the prefix of the other layers' names.
        stride: The stride. The output size is the input size divided by it, rounded up.
        relu: Whether to apply the activation.
        negative_slope: The activation's negative slope.

    Returns:
        The output features.

    Example:
        >>> conv_bn(keras.Input((45, 80, 3)), 32, 3, "stem", stride=2).shape
        (None, 23, 40, 32)
    """
    if stride > 1:
        # With a stride, the alignment of "same" padding depends on the parity of the input size.
        x = layers.ZeroPadding2D(kernel // 2, name=f"{name}_pad")(x)
    options = {"padding": "valid" if stride > 1 else "same", "use_bias": False, "name": name}
    if filters is None:
        x = layers.DepthwiseConv2D(kernel, stride, **options)(x)
    else:
        x = layers.Conv2D(filters, kernel, stride, **options)(x)
    # With Keras's default momentum of 0.99, the moving statistics lag behind in a short run.
    x = layers.BatchNormalization(momentum=0.95, epsilon=1e-5, name=f"{name}_bn")(x)
    if not relu:
        return x
    if negative_slope:
        return layers.LeakyReLU(negative_slope, name=f"{name}_relu")(x)
    return layers.ReLU(name=f"{name}_relu")(x)
