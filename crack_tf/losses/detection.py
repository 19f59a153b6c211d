"""Detection losses for YOLOv3.

`y_true` is `(batch, boxes, 5)`: pixel `xyxy` and the class index. Padding has the class index −1.
A zero-size box marks its class as unannotated in the image's dataset, so a defect of that class may
be present without a box. `y_pred` is the output of `layers.YoloGrids`.
"""

from typing import Any, NamedTuple

import keras
from keras import KerasTensor, ops

from crack_tf.layers.box_iou import EPSILON, box_iou
from crack_tf.layers.grids import Rows


class Labels(NamedTuple):
    """Ground-truth boxes.

    Attributes:
        boxes: `(batch, boxes, 4)` pixel `xyxy`.
        classes: `(batch, boxes, classes)` one-hot. Padding is all zeros.
    """

    boxes: KerasTensor
    classes: KerasTensor

    @property
    def center(self) -> KerasTensor:
        return (self.boxes[..., :2] + self.boxes[..., 2:]) / 2

    @property
    def size(self) -> KerasTensor:
        return self.boxes[..., 2:] - self.boxes[..., :2]

    @property
    def has_area(self) -> KerasTensor:
        return ops.cast(ops.min(self.size, axis=-1) > 0, "float32")


def assign_targets(
    rows: Rows, labels: Labels, min_anchor_iou: float = 1.0
) -> tuple[KerasTensor, Labels]:
    """Assigns each box to its best anchor, in every cell whose span contains the box's center.

    Args:
        rows: The predictions.
        labels: The ground truth.
        min_anchor_iou: A box is also assigned to every other anchor that has at least this IoU
            with it when their corners are aligned.

    Returns:
        The `(batch, rows)` mask of positive rows, and the target of each row.
    """
    anchor_boxes = ops.concatenate([ops.zeros_like(rows.anchor), rows.anchor], axis=-1)
    label_boxes = ops.concatenate([ops.zeros_like(labels.size), labels.size], axis=-1)
    anchor_iou = box_iou(anchor_boxes[:, :, None], label_boxes[:, None])  # (batch, rows, boxes)

    best_anchor_iou = ops.max(anchor_iou, axis=1, keepdims=True)
    is_assigned = anchor_iou >= ops.minimum(best_anchor_iou, min_anchor_iou)
    for axis in (0, 1):
        offset = labels.center[:, None, :, axis] - rows.cell_center[:, :, None, axis]
        is_assigned = is_assigned & (-rows.span / 2 <= offset) & (offset < rows.span / 2)
    assigned_iou = anchor_iou * ops.cast(is_assigned, "float32")  # It is 0 for zero-size boxes.

    label_indices = ops.argmax(assigned_iou, axis=2)[..., None]
    targets = Labels(*(ops.take_along_axis(field, label_indices, axis=1) for field in labels))
    positive_mask = ops.cast(ops.max(assigned_iou, axis=2) > 0, "float32")
    return positive_mask, targets


def compute_annotated_fraction(rows: Rows, labels: Labels) -> KerasTensor:
    """Returns the `(batch, rows)` fraction of class probability that is on annotated classes.

    Objectness is class-agnostic. Weighting its negative term by this fraction avoids penalizing
    the detection of a class that the image's dataset does not annotate.
    """
    is_marker = 1 - labels.has_area
    is_unannotated = ops.max(labels.classes * is_marker[..., None], axis=1, keepdims=True)
    probabilities = ops.stop_gradient(ops.sigmoid(rows.class_logits)) + EPSILON
    distribution = probabilities / ops.sum(probabilities, axis=-1, keepdims=True)
    return ops.sum(distribution * (1 - is_unannotated), axis=-1)


def sigmoid_cross_entropy(targets: KerasTensor, logits: KerasTensor) -> KerasTensor:
    return ops.softplus(logits) - targets * logits


def _unpack_inputs(y_true: KerasTensor, y_pred: KerasTensor) -> tuple[Labels, Rows]:
    if len(y_true.shape) != 3 or y_true.shape[-1] not in (5, None):
        raise ValueError(
            "`y_true` must have shape (batch, boxes, 5): pixel xyxy and the class index. "
            f"Received: y_true.shape={tuple(y_true.shape)}"
        )
    rows = Rows.from_outputs(y_pred)
    class_ids = ops.arange(rows.class_logits.shape[-1], dtype="float32")
    one_hot_classes = ops.cast(y_true[..., 4:] == class_ids, "float32")
    return Labels(y_true[..., :4], one_hot_classes), rows


@keras.saving.register_keras_serializable("crack_tf")
class Yolo(keras.losses.Loss):
    """YOLOv3's loss, summed over the rows of each image.

    Each box is assigned to one anchor. The center, the objectness and the classes use
    cross-entropy, and the size uses squared error. Darknet's code also weights small boxes by up
    to 2; the papers and this loss do not.

    Args:
        ignore_iou: An unassigned row is excluded from the loss if its box has a higher IoU than
            this with a label.

    Example:
        >>> crack_tf.models.yolov3("tiny").compile("adam", Yolo())

    Reference:
        Redmon and Farhadi, "YOLOv3: An Incremental Improvement", 2018.
    """

    def __init__(self, ignore_iou: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_iou = ignore_iou

    def call(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        labels, rows = _unpack_inputs(y_true, y_pred)
        positive_mask, targets = assign_targets(rows, labels)

        target_offset = ops.clip((targets.center - rows.cell_center) / rows.span + 0.5, 0, 1)
        target_log_size = ops.log(ops.maximum(targets.size, EPSILON) / rows.anchor)
        center_loss = sigmoid_cross_entropy(target_offset, rows.t_xy)
        size_loss = (rows.t_wh - target_log_size) ** 2 / 2
        positive_loss = (
            ops.sum(center_loss + size_loss, axis=-1)
            + sigmoid_cross_entropy(1.0, rows.objectness)
            + ops.sum(sigmoid_cross_entropy(targets.classes, rows.class_logits), axis=-1)
        )

        best_iou = ops.max(box_iou(rows.boxes()[:, :, None], labels.boxes[:, None]), axis=2)
        negative_mask = (1 - positive_mask) * ops.cast(best_iou <= self.ignore_iou, "float32")
        negative_loss = _compute_negative_loss(rows, labels)
        return ops.sum(positive_mask * positive_loss + negative_mask * negative_loss, axis=1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"ignore_iou": self.ignore_iou}


@keras.saving.register_keras_serializable("crack_tf")
class YoloIoU(keras.losses.Loss):
    """A GIoU-based loss from YOLOv4 and its successors, for short training runs.

    Each box is assigned to every anchor of a similar shape and regressed by generalized IoU. That
    IoU is also the objectness target, so the best box gets the highest score. The sum over each
    image is divided by the mean number of positive rows.

    Args:
        least_fit: The minimum IoU of an additional anchor with a box. See `assign_targets`.
        box_weight: The weight of the GIoU term.

    Example:
        >>> crack_tf.models.yolov3("tiny", reach=2).compile("adam", YoloIoU())

    Reference:
        Bochkovskiy et al., "YOLOv4: Optimal Speed and Accuracy of Object Detection", 2020.
    """

    def __init__(self, least_fit: float = 0.25, box_weight: float = 3.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.least_fit = least_fit
        self.box_weight = box_weight

    def call(self, y_true: KerasTensor, y_pred: KerasTensor) -> KerasTensor:
        labels, rows = _unpack_inputs(y_true, y_pred)
        positive_mask, targets = assign_targets(rows, labels, self.least_fit)

        giou = box_iou(rows.boxes(), targets.boxes, generalized=True)
        target_objectness = ops.stop_gradient(ops.relu(giou))
        positive_loss = (
            self.box_weight * (1 - giou)
            + sigmoid_cross_entropy(target_objectness, rows.objectness)
            + ops.sum(sigmoid_cross_entropy(targets.classes, rows.class_logits), axis=-1)
        )

        negative_loss = _compute_negative_loss(rows, labels)
        row_losses = positive_mask * positive_loss + (1 - positive_mask) * negative_loss
        mean_positive_count = ops.mean(ops.sum(positive_mask, axis=1))
        return ops.sum(row_losses, axis=1) / ops.maximum(mean_positive_count, 1.0)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"least_fit": self.least_fit, "box_weight": self.box_weight}


def _compute_negative_loss(rows: Rows, labels: Labels) -> KerasTensor:
    """Returns the `(batch, rows)` objectness loss against a target of 0."""
    return compute_annotated_fraction(rows, labels) * sigmoid_cross_entropy(0.0, rows.objectness)
