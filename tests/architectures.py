"""Models for the tests of export and conversion."""

import keras
import numpy as np
import pytest
from keras import layers

import crack_tf
from crack_tf.layers import YoloGrids
from crack_tf.models.saving import list_pretrained_models

ARCHITECTURES = ("fast_unet", "improved_unet", "squeezenet", "st_unet", "unet", "yolov3")


def list_architectures(fast):
    """Returns test parameters. Those not in `fast` run only with `CRACK_TF_SLOW=1`."""
    return [
        pytest.param(name, marks=() if name in fast else pytest.mark.slow) for name in ARCHITECTURES
    ]


def load_architecture(name):
    """Returns the shipped model, or else the untrained `tiny` preset."""
    if name in list_pretrained_models():
        return crack_tf.load_pretrained(name)
    keras.utils.set_random_seed(0)
    return getattr(crack_tf.models, name)("tiny")


def build_custom_segmenter(*hidden_layers, size=None):
    keras.utils.set_random_seed(0)
    stem = [keras.Input((size, size, 3)), layers.Rescaling(0.02, -3)]
    head = layers.Conv2D(1, 5, padding="same", activation="sigmoid")
    return keras.Sequential([*stem, *hidden_layers, head], name="custom")


def build_dark_cell_detector():
    """Predicts a 24 px box on each dark 8×8 px cell of its 64 px input."""
    image = keras.Input((None, None, 3))
    grids = []
    for stride in (8, 16, 32):
        conv = layers.Conv2D(21, 1)
        grids.append(conv(layers.AveragePooling2D(stride)(image)))
        kernel, bias = np.zeros((1, 1, 3, 21)), np.tile([0, 0, 0, 0, -9, -9, 9.0], 3)
        if stride == 8:
            kernel[..., 4], bias[4] = -0.02, 4
        conv.set_weights([kernel, bias])
    return keras.Model(image, YoloGrids(["crack", "剥落"], [(24, 24)] * 9, 64)(grids))


def draw_dark_squares(size, corners, side_px):
    """Each square has a different gray level, so that no two scores are equal."""
    image = np.full((*size, 3), 200, "uint8")
    for index, (top, left) in enumerate(corners):
        image[top : top + side_px, left : left + side_px] = 10 * index
    return image


def create_noise_image(size):
    return np.random.default_rng(0).integers(0, 256, (*size, 3), "uint8")
