"""A fully convolutional network that scores crack candidates by their surroundings."""

import keras
from keras import layers

from crack_tf.layers import CropLike
from crack_tf.models import mobilenet
from crack_tf.models.blocks import conv_bn
from crack_tf.models.imagenet import load_imagenet_weights

# Side of an output cell, in pixels of the input.
CELL_SIZE_PX = 16
OUTPUT_LAYER_NAME = "cell_scores"


def verifier(imagenet: bool = False) -> keras.Model:
    """Builds the verifier that `inspect` runs at half size around each crack candidate.

    The segmenter is trained for recall. This network has a wider receptive field, and predicts for
    each 16×16 cell the probability that a candidate in that cell is a crack.

    Args:
        imagenet: Whether to download ImageNet weights for the MobileNetV4-Conv-Small backbone.

    Returns:
        A model from `(batch, height, width, 3)` RGB, 0 to 255 and of any size, to
        `(batch, ceil(height / 16), ceil(width / 16), 1)` probabilities.

    Example:
        >>> verifier()(np.zeros((1, 64, 96, 3), "float32")).shape
        (1, 4, 6, 1)
    """
    image = keras.Input((None, None, 3), name="photo")
    *_, skip, context = mobilenet.deep_features(image)

    context = conv_bn(context, 96, 1, "head_context", relu=False)
    context = layers.UpSampling2D(name="head_upsample")(context)
    context = CropLike(name="head_crop")([context, skip])
    x = layers.Add(name="head_add")([context, skip])
    x = conv_bn(x, None, 3, "head_depthwise", relu=False)
    x = conv_bn(x, 128, 1, "head_pointwise")

    logits = layers.Conv2D(1, 1, name="head")(x)
    scores = layers.Activation("sigmoid", dtype="float32", name=OUTPUT_LAYER_NAME)(logits)
    model = keras.Model(image, scores, name="verifier")
    if imagenet:
        load_imagenet_weights(model, mobilenet.IMAGENET_REPOSITORY)
    return model
