"""Differentiable intersection over union (IoU) of boxes. `image.boxes` has the NumPy version."""

from keras import KerasTensor, ops

EPSILON = 1e-7


def box_iou(boxes_a: KerasTensor, boxes_b: KerasTensor, generalized: bool = False) -> KerasTensor:
    """Computes the IoU of `xyxy` boxes, with broadcasting.

    Args:
        boxes_a: `(..., 4)` boxes.
        boxes_b: `(..., 4)` boxes.
        generalized: Whether to return the generalized IoU (GIoU). It ranges from -1 to 1 and
            decreases with the distance of disjoint boxes, so it has a gradient there too.

    Returns:
        A tensor with the broadcast shape of the inputs, without their last axis.

    Example:
        >>> box_iou(labels[:, None], predictions).shape  # (3, 4) and (5, 4) boxes.
        (3, 5)

    Reference:
        Rezatofighi et al., "Generalized Intersection over Union", CVPR 2019.
    """
    left_a, top_a, right_a, bottom_a = ops.unstack(boxes_a, axis=-1)
    left_b, top_b, right_b, bottom_b = ops.unstack(boxes_b, axis=-1)
    area_a = _compute_area(right_a - left_a, bottom_a - top_a)
    area_b = _compute_area(right_b - left_b, bottom_b - top_b)

    intersection = _compute_area(
        ops.minimum(right_a, right_b) - ops.maximum(left_a, left_b),
        ops.minimum(bottom_a, bottom_b) - ops.maximum(top_a, top_b),
    )
    union = area_a + area_b - intersection + EPSILON
    if not generalized:
        return intersection / union

    enclosing_area = EPSILON + _compute_area(
        ops.maximum(right_a, right_b) - ops.minimum(left_a, left_b),
        ops.maximum(bottom_a, bottom_b) - ops.minimum(top_a, top_b),
    )
    return intersection / union - (enclosing_area - union) / enclosing_area


def _compute_area(width: KerasTensor, height: KerasTensor) -> KerasTensor:
    return ops.relu(width) * ops.relu(height)
