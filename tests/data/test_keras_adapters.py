"""The datasets and models, used with stock Keras and KerasCV components."""

import csv

import keras
import numpy as np
import pytest
import tensorflow as tf

import crack_tf
from crack_tf.data import (
    from_keras_cv_dict,
    from_keras_dict,
    to_keras_cv_dict,
    to_keras_cv_predictions,
    to_keras_dict,
)

PADDING_ROW = [-1] * 5
# The first image's dataset does not label class 2. Non-square images expose swapped axes.
BOXES = tf.constant(
    [[[0, 0, 0, 0, 2], [4, 8, 20, 30, 1]], [[40, 2, 60, 12, 0], PADDING_ROW]], tf.float32
)
IMAGES = tf.constant(np.random.default_rng(0).integers(256, size=(2, 40, 64, 3)), tf.float32)
MASKS = tf.cast(IMAGES[..., :1] < 40, tf.float32)
ONE_HOT = tf.eye(2)


@pytest.fixture(scope="module")
def keras_cv():
    return pytest.importorskip("keras_cv", exc_type=ImportError)


@pytest.fixture(params=["keras", "keras_cv"])
def library(request):
    """A library's layers, and the conversions to and from its dictionaries."""
    if request.param == "keras":
        return keras.layers, to_keras_dict, from_keras_dict
    return request.getfixturevalue("keras_cv").layers, to_keras_cv_dict, from_keras_cv_dict


def get_sorted_rows(labels):
    return [
        sorted(row for row in rows if row != PADDING_ROW) for rows in np.asarray(labels).tolist()
    ]


def generate_flips(library, labels):
    """Yields whether each batch was flipped, and its labels, after a `tf.data` pipeline."""
    layers, to_dict, from_dict = library
    flip = layers.RandomFlip("horizontal", bounding_box_format="xyxy", seed=1)
    batches = tf.data.Dataset.from_tensors((IMAGES, labels)).repeat(6)
    outcomes = set()
    for images, new_labels in batches.map(to_dict).map(flip).map(from_dict):
        is_flipped = not np.array_equal(images[0], IMAGES[0])
        np.testing.assert_array_equal(images[0], IMAGES[0, :, :: -1 if is_flipped else 1])
        outcomes.add(is_flipped)
        yield is_flipped, new_labels
    assert outcomes == {True, False}


def test_masks_are_flipped_with_their_images(library):
    for is_flipped, masks in generate_flips(library, MASKS):
        np.testing.assert_array_equal(masks[0], MASKS[0, :, :: -1 if is_flipped else 1])


def test_class_labels_are_unchanged(library):
    for _, labels in generate_flips(library, ONE_HOT):
        np.testing.assert_array_equal(labels, ONE_HOT)


def test_boxes_are_flipped_and_unlabeled_class_markers_are_preserved(library):
    for is_flipped, boxes in generate_flips(library, BOXES):
        box = [44, 8, 60, 30, 1] if is_flipped else [4, 8, 20, 30, 1]
        assert get_sorted_rows(boxes)[0] == [[0, 0, 0, 0, 2], box]


def test_unlabeled_class_marker_is_not_exported_as_a_box():
    boxes = to_keras_cv_dict(IMAGES, BOXES)["bounding_boxes"]

    assert boxes["classes"].numpy().tolist() == [[1, -1], [0, -1]]
    assert boxes["boxes"][0].numpy().tolist() == [[4, 8, 20, 30], [-1] * 4]


def test_box_moved_outside_the_image_becomes_padding():
    batch = to_keras_dict(IMAGES, BOXES)
    batch["bounding_boxes"]["boxes"] += [50, 0, 50, 0]

    assert get_sorted_rows(from_keras_dict(batch)[1]) == [[[0, 0, 0, 0, 2], [54, 8, 64, 30, 1]], []]


def test_ragged_boxes_are_padded():
    boxes = {
        "boxes": tf.ragged.constant([[[4, 8, 20, 30]], []], ragged_rank=1),
        "classes": tf.ragged.constant([[1], []]),
    }
    _, labels = from_keras_cv_dict({"images": IMAGES, "bounding_boxes": boxes})

    assert labels.numpy().tolist() == [[[4, 8, 20, 30, 1]], [PADDING_ROW]]


def test_invalid_batches_raise():
    with pytest.raises(ValueError, match="Expected a batch"):
        to_keras_dict(IMAGES[0], MASKS[0])
    with pytest.raises(ValueError, match="one type of label"):
        from_keras_dict({"images": IMAGES})
    with pytest.raises(ValueError, match="KerasCV's have 'classes'"):
        from_keras_dict(to_keras_cv_dict(IMAGES, BOXES))


def test_keras_cv_coco_metric_scores_detector_outputs(keras_cv):
    def create_row(box, class_index, objectness):
        """A row of `YoloGrids` whose cell and anchor are the box itself."""
        size, center = np.subtract(box[2:], box[:2]), np.add(box[2:], box[:2]) / 2
        return [0, 0, 0, 0, objectness, *(40 * np.eye(3)[class_index] - 20), *center, 8, *size]

    rows = [
        [
            create_row([4, 8, 20, 30], 1, objectness=3),
            create_row([30, 8, 50, 30], 1, objectness=-20),
        ],
        [
            create_row([40, 2, 60, 12], 0, objectness=1),
            create_row([0, 20, 20, 30], 0, objectness=2),
        ],
    ]
    metric = keras_cv.metrics.BoxCOCOMetrics("xyxy", evaluate_freq=100)
    metric.update_state(
        to_keras_cv_dict(IMAGES, BOXES)["bounding_boxes"],
        to_keras_cv_predictions(tf.constant(rows, tf.float32)),
    )

    # Class 1 is correct. Class 0 ranks a false positive first, which halves its AP.
    assert float(metric.result(force=True)["MaP@[IoU=50]"]) == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("builder", "labels", "losses", "metrics"),
    [
        (
            "improved_unet",
            MASKS,
            ["binary_crossentropy", "binary_focal_crossentropy", "dice", "tversky"],
            [keras.metrics.BinaryAccuracy, keras.metrics.BinaryIoU, keras.metrics.AUC],
        ),
        (
            "squeezenet",
            ONE_HOT,
            ["categorical_crossentropy", "categorical_focal_crossentropy", "binary_crossentropy"],
            [keras.metrics.CategoricalAccuracy, keras.metrics.Recall, keras.metrics.AUC],
        ),
    ],
    ids=["segmenter", "classifier"],
)
def test_stock_losses_and_metrics_read_outputs_as_probabilities(builder, labels, losses, metrics):
    model = getattr(crack_tf.models, builder)("tiny")
    outputs = model.predict_on_batch(IMAGES)  # A plain array, with no logits attached.

    for name in losses:
        model.compile(loss=name, metrics=[metric() for metric in metrics], run_eagerly=True)
        expected = [np.mean(keras.losses.get(name)(labels, outputs))]
        expected += [float(metric()(labels, outputs)) for metric in metrics]
        assert model.evaluate(IMAGES, labels, verbose=0) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("builder", "labels", "loss"),
    [
        ("fast_unet", MASKS, keras.losses.Dice()),
        ("squeezenet", ONE_HOT, "categorical_crossentropy"),
        ("yolov3", BOXES, crack_tf.losses.Yolo()),
    ],
    ids=["segmenter", "classifier", "detector"],
)
def test_stock_callbacks_control_and_save_a_run(builder, labels, loss, tmp_path):
    model = getattr(crack_tf.models, builder)("tiny")
    model.compile(keras.optimizers.SGD(1e-3), loss, run_eagerly=True)
    never_improving = {"monitor": "loss", "min_delta": 1e9}
    callbacks = [
        keras.callbacks.EarlyStopping(patience=2, **never_improving),
        keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, **never_improving),
        keras.callbacks.ModelCheckpoint(tmp_path / "last.keras"),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
    ]
    model.fit(IMAGES, labels, epochs=10, callbacks=callbacks, verbose=0)

    log = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert [float(row["learning_rate"]) for row in log] == pytest.approx([1e-3, 1e-3, 5e-4])
    saved = keras.saving.load_model(tmp_path / "last.keras")
    np.testing.assert_allclose(saved(IMAGES), model(IMAGES), atol=1e-5)


@pytest.mark.parametrize("metric", [crack_tf.metrics.CrackF1, crack_tf.metrics.BalancedAccuracy])
def test_stock_callbacks_maximize_our_metrics(metric):
    model = keras.Sequential([keras.layers.Identity()])
    model.compile(loss="mse", metrics=[metric(name="score")], run_eagerly=True)
    model.evaluate(ONE_HOT, ONE_HOT, verbose=0)
    stopping = keras.callbacks.EarlyStopping("val_score")
    stopping.set_model(model)

    for epoch, score in enumerate([0.2, 0.6, 0.4]):
        stopping.on_epoch_end(epoch, {"val_score": score})

    assert stopping.best == 0.6
