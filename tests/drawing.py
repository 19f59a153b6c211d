"""Small images, datasets and models whose expected outputs are known."""

import keras
import numpy as np
from PIL import Image

from crack_tf.layers import NamedSoftmax


def create_cracked_image(size=(120, 200), row=40):
    """A light image with a dark horizontal line 4 px wide, and the line's mask."""
    photo = np.random.default_rng(0).integers(170, 200, size, "uint8")[..., None].repeat(3, 2)
    mask = np.zeros(size, bool)
    mask[row : row + 4] = True
    photo[mask] = 20
    return photo, mask


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def save_mask_dataset(directory, count=3, size=(120, 200)):
    for i in range(count):
        photo, mask = create_cracked_image(size, row=10 + 7 * i)
        save_image(directory / "images" / f"{i}.png", photo)
        save_image(directory / "masks" / f"{i}.png", mask)
    return directory


def build_threshold_segmenter(darker_than=100, size=None):
    photo = keras.Input((size, size, 3))
    head = keras.layers.Conv2D(1, 1, activation="sigmoid")
    model = keras.Model(photo, head(photo), name="darkness")
    head.set_weights([np.full((1, 1, 3, 1), -1 / 3), np.array([darker_than], "float32")])
    return model


def build_threshold_classifier(class_names=("crack", "no_crack"), size=None):
    """Classifies a patch as cracked if over 0.5% of it is dark."""
    photo = keras.Input((size, size, 3))
    head = keras.layers.Conv2D(len(class_names), 1)
    x = keras.layers.GlobalAveragePooling2D()(head(build_threshold_segmenter()(photo)))
    is_crack = np.equal(class_names, "crack")
    head.set_weights([1000.0 * is_crack.reshape(1, 1, 1, -1), -5.0 * is_crack])
    return keras.Model(photo, NamedSoftmax(class_names)(x), name="darkness")


def save_patches(directory, count=10, names=("Positive", "Negative"), size=(40, 40)):
    for i in range(count):
        save_image(directory / names[0] / f"{i}.png", create_cracked_image(size, row=i)[0])
        save_image(directory / names[1] / f"{i}.png", np.full((*size, 3), 150 + i, "uint8"))
    return directory


def save_boxes(directory, count=4, name="spalling"):
    """A YOLO set of pale 64×128 photos, each with one dark square."""
    (directory / "labels").mkdir(parents=True)
    (directory / "data.yaml").write_text(f"names: [{name}]")
    for i in range(count):
        photo = np.full((64, 128, 3), 200, "uint8")
        photo[16:48, 8 * i : 8 * i + 32] = 20
        save_image(directory / "images" / f"{i}.png", photo)
        (directory / "labels" / f"{i}.txt").write_text(f"0 {(8 * i + 16) / 128} 0.5 0.25 0.5")
    return directory
