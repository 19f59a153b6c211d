"""Image preprocessing that runs inside a model."""

import keras
from keras import KerasTensor, ops

from crack_tf.layers.utils import Shape


@keras.saving.register_keras_serializable("crack_tf")
class Grey(keras.layers.Layer):
    """Converts RGB to grayscale as the unweighted mean of the channels.

    Example:
        >>> Grey()(keras.Input((8, 8, 3))).shape
        (None, 8, 8, 1)

    Reference:
        Zhou et al., equation 1. See `crack_tf.models.improved_unet`.
    """

    def call(self, images: KerasTensor) -> KerasTensor:
        return ops.mean(images, axis=-1, keepdims=True)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 1)


@keras.saving.register_keras_serializable("crack_tf")
class LaplacianSharpen(keras.layers.Layer):
    """Sharpens images f, with values from 0 to 255, to clip(f − ∇²f).

    ∇² is the four-neighbor Laplacian. The border is padded by replicating the edge pixels.

    Example:
        >>> LaplacianSharpen()(keras.Input((8, 8, 3))).shape
        (None, 8, 8, 3)

    Reference:
        Yang et al. (CSDI-YOLO). See `crack_tf.models.yolov3`.
    """

    def call(self, images: KerasTensor) -> KerasTensor:
        padded = ops.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="symmetric")
        above, below = padded[:, :-2, 1:-1], padded[:, 2:, 1:-1]
        left, right = padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]
        laplacian = above + below + left + right - 4 * images
        return ops.clip(images - laplacian, 0, 255)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
