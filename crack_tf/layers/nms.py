"""Non-maximum suppression (NMS) in TensorFlow ops, so that it can be part of a served graph."""

from collections.abc import Sequence

import tensorflow as tf

from crack_tf.layers.grids import decode_boxes

MAX_BOXES = 100
NMS_IOU_THRESHOLD = 0.5


def apply_nms(
    outputs: tf.Tensor, thresholds: Sequence[float] | tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """Decodes a detector's outputs and applies score thresholds and per-class NMS.

    Args:
        outputs: `(batch, rows, 5 + classes + 5)`, from `YoloGrids`.
        thresholds: The minimum score for each class.

    Returns:
        `(batch, 100, 4)` pixel `xyxy` boxes, `(batch, 100)` scores, `(batch, 100)` class indices
        and `(batch,)` box counts. The boxes are sorted by descending score and zero-padded.

    Example:
        >>> boxes, scores, class_ids, counts = apply_nms(model(images), [0.25, 0.25])
    """
    boxes, scores = decode_boxes(outputs)
    return suppress_boxes(boxes, scores, thresholds)


def suppress_boxes(
    boxes: tf.Tensor, scores: tf.Tensor, thresholds: Sequence[float] | tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """Like `apply_nms`, for `(batch, rows, 4)` boxes and `(batch, rows, classes)` scores."""
    boxes, scores, class_ids, counts = tf.image.combined_non_max_suppression(
        boxes[:, :, None],
        tf.where(scores >= thresholds, scores, 0),
        max_output_size_per_class=MAX_BOXES,
        max_total_size=MAX_BOXES,
        iou_threshold=NMS_IOU_THRESHOLD,
        score_threshold=0.0,
        clip_boxes=False,
    )
    return boxes, scores, tf.cast(class_ids, tf.int32), counts
