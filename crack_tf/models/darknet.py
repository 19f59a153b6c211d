"""The Darknet-53 backbone, and a reader for Darknet's weight files.

Reference:
    Redmon and Farhadi, "YOLOv3: An Incremental Improvement", 2018, table 1.
"""

import math
from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers

from crack_tf.models.blocks import conv_bn

# (channels, residual blocks) at strides 2, 4, 8, 16 and 32.
STAGES = [(64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)]

leaky_conv = partial(conv_bn, negative_slope=0.1)


def darknet_features(image: KerasTensor) -> list[KerasTensor]:
    """Applies Darknet-53.

    Args:
        image: `(batch, height, width, 3)` RGB, from 0 to 255.

    Returns:
        The features at strides 8, 16 and 32.

    Example:
        >>> [x.shape[1:] for x in darknet_features(keras.Input((416, 416, 3)))]
        [(52, 52, 256), (26, 26, 512), (13, 13, 1024)]
    """
    x = layers.Rescaling(1 / 255, name="standardise")(image)
    x = leaky_conv(x, 32, 3, "darknet_stem")
    features = []
    for stage, (filters, block_count) in enumerate(STAGES):
        x = leaky_conv(x, filters, 3, f"darknet_{stage}", stride=2)
        for block in range(block_count):
            name = f"darknet_{stage}_{block}"
            residual = leaky_conv(x, filters // 2, 1, f"{name}_narrow")
            residual = leaky_conv(residual, filters, 3, f"{name}_widen")
            x = layers.Add(name=name)([x, residual])
        features.append(x)
    return features[2:]


def load_darknet_weights(model: keras.Model, path: str | Path) -> None:
    """Loads a Darknet weight file into the Darknet-53 backbone of `model`, in place.

    Args:
        model: A model built on `darknet_features`.
        path: `darknet53.conv.74`, or `yolov3.weights`, of which only the backbone is read.

    Example:
        >>> load_darknet_weights(yolov3("paper"), "darknet53.conv.74")
    """
    convs = [
        layer
        for layer in model.layers
        if layer.name.startswith("darknet_") and isinstance(layer, layers.Conv2D)
    ]
    if not convs:
        raise ValueError(
            f"Cannot load {path}: model {model.name!r} has no Darknet-53 backbone. "
            "Expected preset='paper'."
        )
    # Each convolution is stored as four batch normalization vectors, then its kernel.
    value_counts = [4 * conv.filters + math.prod(conv.kernel.shape) for conv in convs]
    total_count = sum(value_counts)

    # The header is three version numbers and an image count, which is 64-bit since version 0.2.
    version = np.fromfile(path, "<i4", 2).tolist()
    header_bytes = 20 if version >= [0, 2] else 16
    values = np.fromfile(path, "<f4", total_count, offset=header_bytes)
    if not [0, 0] <= version < [1000, 0] or len(values) < total_count:
        raise ValueError(
            f"{path} is not a Darknet file for Darknet-53. Expected {total_count} values. "
            f"Received: {len(values)} values, version={version}"
        )

    for conv, block in zip(convs, np.split(values, np.cumsum(value_counts)[:-1]), strict=True):
        beta, gamma, mean, variance = block[: 4 * conv.filters].reshape(4, -1)
        kernel = block[4 * conv.filters :].reshape(conv.filters, -1, *conv.kernel_size)
        conv.set_weights([kernel.transpose(2, 3, 1, 0)])
        model.get_layer(f"{conv.name}_bn").set_weights([gamma, beta, mean, variance])
