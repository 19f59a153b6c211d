"""Converts batches to and from the dictionaries of Keras's augmentation layers and KerasCV.

    train.map(to_keras_dict).map(keras.layers.RandomFlip()).map(from_keras_dict)

Boxes are pixel `xyxy`, so give the layers `bounding_box_format="xyxy"`.
"""

from typing import Any

import tensorflow as tf

from crack_tf.layers.nms import apply_nms

PADDING = -1.0


def to_keras_dict(images: tf.Tensor, labels: tf.Tensor) -> dict[str, Any]:
    """Converts a batch from any of the three datasets to a dictionary for `keras.layers`.

    Args:
        images: `(batch, height, width, 3)`.
        labels: `(batch, height, width, 1)` masks, `(batch, classes)` one-hot classes or
            `(batch, rows, 5)` boxes.

    Returns:
        `"images"`, with `"segmentation_masks"`, `"labels"` or `"bounding_boxes"`. Boxes come with
        `"unlabelled"`, the classes that each image's dataset does not label.

    Example:
        >>> train.map(to_keras_dict).map(keras.layers.RandomFlip()).map(from_keras_dict)
    """
    return _convert_to_dict(images, labels, class_key="labels")


def from_keras_dict(batch: dict[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
    """Inverts `to_keras_dict`. Boxes that a layer has moved out of the image become padding."""
    return _convert_from_dict(batch, class_key="labels")


def to_keras_cv_dict(images: tf.Tensor, labels: tf.Tensor) -> dict[str, Any]:
    """Like `to_keras_dict`, for KerasCV's layers and models, whose boxes have `"classes"`."""
    return _convert_to_dict(images, labels, class_key="classes")


def from_keras_cv_dict(batch: dict[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
    """Inverts `to_keras_cv_dict`. The boxes may be ragged."""
    return _convert_from_dict(batch, class_key="classes")


def to_keras_cv_predictions(rows: tf.Tensor, threshold: float = 0.005) -> dict[str, tf.Tensor]:
    """Converts the output of `yolov3` to the predictions of KerasCV's COCO metric.

    Args:
        rows: The detector's output for a batch.
        threshold: The minimum score. Average precision ranks low-scoring boxes too.

    Returns:
        `(batch, boxes, 4)` `"boxes"`, and `(batch, boxes)` `"classes"` and `"confidence"`, after
        non-maximum suppression and padded with −1.
    """
    boxes, scores, classes, _ = apply_nms(rows, [threshold])
    is_detection = scores > 0
    return {
        "boxes": tf.where(is_detection[..., None], boxes, PADDING),
        "classes": tf.where(is_detection, tf.cast(classes, tf.float32), PADDING),
        "confidence": tf.where(is_detection, scores, PADDING),
    }


def _convert_to_dict(images: tf.Tensor, labels: tf.Tensor, class_key: str) -> dict[str, Any]:
    rank = len(labels.shape)
    if len(images.shape) != 4 or rank not in (2, 3, 4) or (rank == 3 and labels.shape[2] != 5):
        raise ValueError(
            "Expected a batch of images with their masks, one-hot classes or boxes. "
            f"Received: the shapes {images.shape} and {labels.shape}."
        )
    if rank != 3:
        return {"images": images, "labels" if rank == 2 else "segmentation_masks": labels}

    # A box of zero size marks an unlabeled class, which other libraries would take for an object.
    rows = _select_object_rows(labels)
    return {
        "images": images,
        "bounding_boxes": {"boxes": rows[..., :4], class_key: rows[..., 4]},
        "unlabelled": tf.where(_has_size(labels), PADDING, labels[..., 4]),
    }


def _convert_from_dict(batch: dict[str, Any], class_key: str) -> tuple[tf.Tensor, tf.Tensor]:
    keys = [key for key in ("segmentation_masks", "labels", "bounding_boxes") if key in batch]
    if "images" not in batch or len(keys) != 1:
        raise ValueError(
            f"Expected images and one type of label. Received: the keys {list(batch)}."
        )
    images, labels = _convert_to_dense(batch["images"], 0), batch[keys[0]]
    if keys != ["bounding_boxes"]:
        return images, _convert_to_dense(labels, 0)
    if class_key not in labels:
        raise ValueError(
            f"Expected boxes with {class_key!r}. Received: {list(labels)}. "
            "Keras's have 'labels', and KerasCV's have 'classes'."
        )

    height, width = tf.unstack(tf.cast(tf.shape(images)[1:3], tf.float32))
    boxes = tf.clip_by_value(_convert_to_dense(labels["boxes"], PADDING), 0.0, [width, height] * 2)
    rows = _select_object_rows(
        tf.concat([boxes, _convert_to_dense(labels[class_key], PADDING)[..., None]], axis=2)
    )
    if "unlabelled" in batch:
        unlabeled = _convert_to_dense(batch["unlabelled"], PADDING)[..., None]
        rows = tf.concat([rows, tf.pad(unlabeled, [(0, 0), (0, 0), (4, 0)])], axis=1)
    return images, tf.ensure_shape(_move_padding_last(rows), (None, None, 5))


def _has_size(rows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(rows[..., 2:4] > rows[..., :2], axis=-1)


def _select_object_rows(rows: tf.Tensor) -> tf.Tensor:
    """Replaces the boxes of zero size with padding."""
    return _move_padding_last(tf.where(_has_size(rows)[..., None], rows, PADDING))


def _move_padding_last(rows: tf.Tensor) -> tf.Tensor:
    """KerasCV's metric counts an image's boxes, and reads that many rows from the start."""
    is_padding = rows[..., 4] < 0
    order = tf.argsort(tf.cast(is_padding, tf.int32), stable=True)
    return tf.gather(tf.where(is_padding[..., None], PADDING, rows), order, batch_dims=1)


def _convert_to_dense(values: tf.Tensor | tf.RaggedTensor, padding: float) -> tf.Tensor:
    values = tf.cast(values, tf.float32)
    return values.to_tensor(padding) if isinstance(values, tf.RaggedTensor) else values
