"""Scores of predicted masks, pooled over a dataset."""

from dataclasses import dataclass

import cv2
import numpy as np
from skimage.morphology import skeletonize

from crack_tf.measurement.tracing import trace_centerlines

CENTERLINE_TOLERANCE_PX = 4


@dataclass
class SegmentationCounts:
    """Accumulates counts of pixels, centerline pixels and images.

    A mask's centerline is its skeleton. A centerline pixel is matched if the other mask is within
    `CENTERLINE_TOLERANCE_PX` of it, so the centerline scores do not depend on a label's width.

    Example:
        >>> counts = SegmentationCounts()
        >>> counts.add(label, prediction)
        >>> counts.compute_scores()["iou"]
    """

    pixel_count: int = 0
    labeled_pixels: int = 0
    predicted_pixels: int = 0
    true_positive_pixels: int = 0
    labeled_centerline_pixels: int = 0
    matched_labeled_centerline_pixels: int = 0
    predicted_centerline_pixels: int = 0
    matched_predicted_centerline_pixels: int = 0
    image_count: int = 0
    crack_free_images: int = 0
    flagged_crack_free_images: int = 0

    def add(self, label: np.ndarray, prediction: np.ndarray) -> None:
        """Counts one image's pair of `(height, width)` masks, in which nonzero is crack."""
        label, prediction = label != 0, prediction != 0
        self.pixel_count += label.size
        self.labeled_pixels += int(np.count_nonzero(label))
        self.predicted_pixels += int(np.count_nonzero(prediction))
        self.true_positive_pixels += int(np.count_nonzero(label & prediction))

        length, matched_length = _match_centerline(label, prediction)
        self.labeled_centerline_pixels += length
        self.matched_labeled_centerline_pixels += matched_length
        length, matched_length = _match_centerline(prediction, label)
        self.predicted_centerline_pixels += length
        self.matched_predicted_centerline_pixels += matched_length

        self.image_count += 1
        if not label.any():
            self.crack_free_images += 1
            self.flagged_crack_free_images += bool(prediction.any())

    def compute_scores(self) -> dict[str, float]:
        """Returns ratios, which are 0 if their denominator is, and counts of images."""
        total, labeled, predicted = self.pixel_count, self.labeled_pixels, self.predicted_pixels
        true_negatives = total - labeled - predicted + self.true_positive_pixels
        crack = compute_class_scores(self.true_positive_pixels, labeled, predicted)
        background = compute_class_scores(true_negatives, total - labeled, total - predicted)
        precision = _divide(
            self.matched_predicted_centerline_pixels, self.predicted_centerline_pixels
        )
        recall = _divide(self.matched_labeled_centerline_pixels, self.labeled_centerline_pixels)
        return {
            **crack,
            **{f"two_class_{name}": (crack[name] + background[name]) / 2 for name in crack},
            "accuracy": _divide(self.true_positive_pixels + true_negatives, total),
            "centreline_precision": precision,
            "centreline_recall": recall,
            "centreline_f1": _divide(2 * precision * recall, precision + recall),
            "area_ratio": _divide(predicted, labeled),
            "photos": self.image_count,
            "crack_free_photos": self.crack_free_images,
            "crack_free_flagged": self.flagged_crack_free_images,
        }


def compute_class_scores(true_positives: int, labeled: int, predicted: int) -> dict[str, float]:
    """Returns one class's precision, recall, F1 and IoU from its counts."""
    return {
        "precision": _divide(true_positives, predicted),
        "recall": _divide(true_positives, labeled),
        "f1": _divide(2 * true_positives, labeled + predicted),
        "iou": _divide(true_positives, labeled + predicted - true_positives),
    }


def count_false_cracks(label: np.ndarray, prediction: np.ndarray) -> int:
    """Counts the cracks that `inspect` would list and that overlap no labeled pixel."""
    _, components = cv2.connectedComponents(prediction.view(np.uint8))
    overlapping_components = set(components[label & prediction].tolist())
    return sum(
        all(components[y, x] not in overlapping_components for x, y in crack.seeds)
        for crack in trace_centerlines(prediction)
    )


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


def _match_centerline(mask: np.ndarray, other: np.ndarray) -> tuple[int, int]:
    """Counts the pixels of the skeleton of `mask`, and those within the tolerance of `other`."""
    offsets = np.arange(-CENTERLINE_TOLERANCE_PX, CENTERLINE_TOLERANCE_PX + 1)
    disk = (np.hypot(offsets, offsets[:, None]) <= CENTERLINE_TOLERANCE_PX).astype(np.uint8)
    dilated_other = cv2.dilate(other.view(np.uint8), disk)

    # Thinning makes many passes over its input, so it gets only each component's bounding box.
    component_count, components, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    length = matched_length = 0
    for component in range(1, component_count):
        x, y, width, height, _ = stats[component]
        window = np.s_[y : y + height, x : x + width]
        skeleton = skeletonize(components[window] == component)
        length += int(np.count_nonzero(skeleton))
        matched_length += int(np.count_nonzero(dilated_other[window][skeleton]))
    return length, matched_length
