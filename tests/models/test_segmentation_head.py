import keras
import numpy as np
import pytest

import crack_tf
from crack_tf.models.segmentation_head import resolve_class_names


@pytest.mark.parametrize(
    ("num_classes", "class_names", "expected"),
    [
        (None, None, ["crack"]),
        (2, None, ["background", "crack"]),
        (3, None, ["background", "class_1", "class_2"]),
        (None, ("concrete", "spalling"), ["concrete", "spalling"]),
    ],
)
def test_class_names_are_resolved(num_classes, class_names, expected):
    assert resolve_class_names(num_classes, class_names) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_classes": 0}, "positive integer"),
        ({"num_classes": 3, "class_names": ["background", "crack"]}, "must equal the length"),
        ({"class_names": ["crack", "spalling"]}, "the background followed by"),
        ({"class_names": ["spalling", "background"]}, "the background followed by"),
        ({"class_names": ["spalling"]}, "the background followed by"),
        ({"input_shape": (256, 256)}, r"\(height, width, channels\)"),
    ],
)
def test_invalid_builder_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        crack_tf.models.improved_unet("tiny", **arguments)


def test_multi_class_segmenter_learns_every_class_from_index_masks():
    keras.utils.set_random_seed(0)
    class_ids = np.zeros((1, 16, 16), "uint8")
    class_ids[:, 2:5], class_ids[:, 9:14, 4:12] = 1, 2
    images = np.float32([140, 10, 250])[class_ids][..., None].repeat(3, axis=3)
    model = crack_tf.models.improved_unet("tiny", num_classes=3)
    metrics = [crack_tf.metrics.CrackF1(target_class_ids=[class_id]) for class_id in (1, 2)]
    model.compile(keras.optimizers.Adam(3e-3), crack_tf.losses.FocalDice(), metrics=metrics)

    for _ in range(150):
        model.reset_metrics()
        logs = model.train_on_batch(images, class_ids, return_dict=True)

    assert min(logs["f1_1"], logs["f1_2"]) > 0.9
