import numpy as np
import pytest
import tensorflow as tf
from drawing import create_cracked_image, save_patches

from crack_tf.data import classification_dataset
from crack_tf.data.patches import Patch
from crack_tf.data.pipelines.classification import label_crops


def create_patch(image, label="crack"):
    return Patch("drawn", label, "drawn", 0, lambda: image)


def test_geometry_gives_the_eight_symmetries_of_a_square():
    image = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    patches = [create_patch(image)] * 100

    ((images, _),) = classification_dataset(patches, 100, True, size=(8, 8), changes=["geometry"])

    symmetries = [np.rot90(flip, turns) for flip in (image, image[::-1]) for turns in range(4)]
    assert {np.uint8(x).tobytes() for x in images} == {x.tobytes() for x in symmetries}


def test_source_may_mix_patches_and_directories(tmp_path):
    source = [create_patch(create_cracked_image((90, 50))[0]), save_patches(tmp_path, count=2)]

    ((images, labels),) = classification_dataset(source, size=(40, 40), cache_gb=0)

    assert labels.numpy().sum(axis=0).tolist() == [3, 2]
    assert np.array_equal(labels[:, 0], images.numpy().min(axis=(1, 2, 3)) < 100)


def test_normalized_image_is_rejected():
    with pytest.raises(ValueError, match="Do not divide by 255"):
        classification_dataset([create_patch(create_cracked_image()[0] / 255)])


def test_label_crops_drops_those_with_few_crack_pixels():
    pixel_counts = np.array([0, 1, 149, 150])
    masks = (np.arange(400) < pixel_counts[:, None]).reshape(4, 20, 20, 1)
    crops = tf.data.Dataset.from_tensor_slices((pixel_counts, masks))

    labeled = label_crops(crops, ["no_crack", "crack"]).as_numpy_iterator()

    assert [(count, label.tolist()) for count, label in labeled] == [(0, [1, 0]), (150, [0, 1])]
