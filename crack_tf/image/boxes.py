"""Operations on `xyxy` boxes: `(..., 4)` arrays of left, top, right and bottom, in pixels."""

import numpy as np


def box_iou(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Returns the intersection over union of two box arrays, which are broadcast.

    Example:
        >>> float(box_iou(np.array([0, 0, 2, 2]), np.array([0, 0, 2, 1])))
        0.5
    """
    intersection = box_area(intersect_boxes(boxes, other_boxes))
    union = box_area(boxes) + box_area(other_boxes) - intersection
    return intersection / np.maximum(union, 1e-9)


def intersect_boxes(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Returns the intersections, which have a negative side where two boxes are disjoint."""
    top_left = np.maximum(boxes, other_boxes)[..., :2]
    bottom_right = np.minimum(boxes, other_boxes)[..., 2:]
    return np.concatenate([top_left, bottom_right], axis=-1)


def box_area(boxes: np.ndarray) -> np.ndarray:
    """Returns the area of each box; 0 if a side is negative."""
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)
