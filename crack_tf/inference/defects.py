"""The result type of a detector, and the merging of detections from overlapping tiles."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from scipy.sparse import coo_array, csgraph

from crack_tf.image.boxes import box_iou, intersect_boxes

MERGE_IOU_THRESHOLD = 0.5

type View = tuple[int, int, int, int]  # Pixel `xyxy` of a tile, or of the whole image.


class PixelToMmTransform(Protocol):
    """The methods of `crack_tf.Scale` that a `Defect` uses. Points are `(count, 2)` `xy`."""

    def to_mm(self, points: np.ndarray, /) -> np.ndarray: ...

    def covers_points(self, points: np.ndarray, /) -> bool: ...


@dataclass(frozen=True)
class Defect:
    """A labeled bounding box.

    Attributes:
        label: Class name.
        score: Confidence, from 0 to 1.
        box: Pixel `xyxy` in the upright image.
        id: Number within the image, from 1, in descending order of score.
        origin: Who drew the box or last changed it.
        remark: The inspector's remark.
        condition_state: The condition state that the engineer confirmed.
    """

    label: str
    score: float
    box: tuple[float, float, float, float]
    id: int = 0
    origin: Literal["model", "inspector"] = "model"
    remark: str | None = None
    condition_state: int | None = None

    @property
    def tag(self) -> str:
        """The identifier that reports show, such as `"D1"`."""
        return f"D{self.id}"

    @property
    def size_px(self) -> tuple[float, float]:
        """The `(height, width)` of the box."""
        left, top, right, bottom = self.box
        return bottom - top, right - left

    def get_corners_mm(self, scale: PixelToMmTransform | None) -> np.ndarray | None:
        """Returns the `(4, 2)` corners on the surface, clockwise from the top left.

        The result is `None` if `scale` is `None` or is not valid at every corner.
        """
        left, top, right, bottom = self.box
        # The origin of a box is a pixel's corner; that of a scale is a pixel's center.
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5
        return scale.to_mm(corners) if scale and scale.covers_points(corners) else None

    def get_size_mm(self, scale: PixelToMmTransform | None) -> tuple[float, float] | None:
        """Returns the `(height, width)` on the surface, each the mean of two opposite sides."""
        corners = self.get_corners_mm(scale)
        if corners is None:
            return None
        sides = corners - np.roll(corners, -1, axis=0)
        top, right, bottom, left = np.hypot(*sides.T).tolist()
        return (left + right) / 2, (top + bottom) / 2


def merge_views(defects: list[Defect], views: list[View]) -> list[Defect]:
    """Merges the boxes that different views produced for one object.

    Two boxes of one class match if their IoU, after both are clipped to the intersection of their
    views, exceeds `MERGE_IOU_THRESHOLD`. Each connected group of matches becomes its enclosing box.

    Args:
        defects: Detections from overlapping views of one image.
        views: The view of each detection.

    Returns:
        The merged detections, in descending order of score.
    """
    if not defects:
        return []
    boxes = np.array([defect.box for defect in defects])
    labels = np.array([defect.label for defect in defects])
    view_boxes = np.array(views)
    edges = []
    for index, box in enumerate(boxes):
        overlaps = intersect_boxes(view_boxes[index], view_boxes)
        ious = box_iou(intersect_boxes(box, overlaps), intersect_boxes(boxes, overlaps))
        is_other_view = (view_boxes != view_boxes[index]).any(axis=1)
        is_match = (ious > MERGE_IOU_THRESHOLD) & (labels == labels[index]) & is_other_view
        edges += [(index, other) for other in (index, *np.flatnonzero(is_match))]

    adjacency = coo_array(([1] * len(edges), np.transpose(edges)))
    group_count, group_labels = csgraph.connected_components(adjacency)
    merged = []
    for group in range(group_count):
        members = np.flatnonzero(group_labels == group)
        best = max((defects[index] for index in members), key=lambda defect: defect.score)
        left, top = boxes[members, :2].min(axis=0).tolist()
        right, bottom = boxes[members, 2:].max(axis=0).tolist()
        merged.append(Defect(best.label, best.score, (left, top, right, bottom)))
    return sorted(merged, key=lambda defect: -defect.score)
