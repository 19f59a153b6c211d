"""Scores of a detector. `pycocotools` matches the boxes and computes average precision (AP)."""

import io
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from crack_tf.data.box_samples import BoxSample
from crack_tf.inference.defects import Defect
from crack_tf.inference.detector import Detector
from crack_tf.training.mask_scores import compute_class_scores

MIN_RANKED_SCORE = 0.005  # AP also ranks the boxes that are under the model's thresholds.

# An image's ground truth and its predicted boxes.
type ImageDetections = tuple[BoxSample, list[Defect]]


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """One class's predicted boxes, in order of descending score.

    Attributes:
        scores: `(n,)` confidences.
        is_true_positive: `(n,)` whether each box matches a labeled box at an IoU of 0.5.
        labeled_count: The number of labeled boxes.
        average_precisions: `(10,)` AP at each IoU threshold from 0.5 to 0.95.
    """

    scores: np.ndarray
    is_true_positive: np.ndarray
    labeled_count: int
    average_precisions: np.ndarray

    def count_boxes(self, threshold: float) -> tuple[int, int, int]:
        """Returns the true positive, labeled and predicted counts at a score threshold."""
        is_reported = self.scores >= np.float32(threshold)
        true_positives = int(self.is_true_positive[is_reported].sum())
        return true_positives, self.labeled_count, int(is_reported.sum())

    def find_best_threshold(self) -> float | None:
        """Returns the score threshold with the highest F1, or `None` without a true positive."""
        if not self.is_true_positive.any():
            return None
        predicted_counts = np.arange(1, len(self.scores) + 1)
        f1 = 2 * self.is_true_positive.cumsum() / (self.labeled_count + predicted_counts)
        return float(self.scores[f1.argmax()])


def detect_in_samples(
    detector: Detector, samples: Iterable[BoxSample], tile_px: int | None = None
) -> list[ImageDetections]:
    """Runs `detector` on each sample, keeping low-scoring boxes unless it runs on tiles."""
    # When tiles are merged, low-scoring boxes would chain unrelated ones together.
    thresholds = None if tile_px else [MIN_RANKED_SCORE] * len(detector.class_names)
    return [(sample, detector(sample.load(), tile_px, thresholds)) for sample in samples]


def compute_pr_curve(
    detections: Sequence[ImageDetections], label: str
) -> PrecisionRecallCurve | None:
    """Matches one class over the images whose dataset labels it. `None` if it has no boxes."""
    ground_truth, predictions = [], []
    for sample, defects in detections:
        if label in sample.labelled:
            labeled_boxes = zip(sample.boxes, sample.labels, strict=True)
            ground_truth.append([(box, 1.0) for box, name in labeled_boxes if name == label])
            predictions.append([(d.box, d.score) for d in defects if d.label == label])
    if not any(ground_truth):
        return None
    with redirect_stdout(io.StringIO()):
        evaluator = COCOeval(_create_coco(ground_truth), _create_coco(predictions), "bbox")
        evaluator.params.areaRng = [[0, np.inf]]
        evaluator.params.maxDets = [10_000]
        evaluator.evaluate()
        evaluator.accumulate()
    matches = [image_matches for image_matches in evaluator.evalImgs if image_matches]
    scores = np.concatenate([match["dtScores"] for match in matches])
    is_true_positive = np.concatenate([match["dtMatches"][0] > 0 for match in matches])
    order = np.argsort(-scores)
    return PrecisionRecallCurve(
        scores[order],
        is_true_positive[order],
        labeled_count=sum(map(len, ground_truth)),
        average_precisions=evaluator.eval["precision"][:, :, 0, 0, 0].mean(axis=1),
    )


def score_boxes(
    detections: Sequence[ImageDetections], thresholds: dict[str, float]
) -> dict[str, Any]:
    """Computes AP per class, and the precision and recall of the boxes that reach `thresholds`.

    Args:
        detections: As returned by `detect_in_samples`.
        thresholds: The minimum score of a reported box, by class name.

    Returns:
        `"map50"`, `"map50_95"`, `"precision"`, `"recall"`, the same per class under `"classes"`,
        and counts of images.
    """
    class_scores = {}
    total_counts = np.zeros(3, int)
    for label, threshold in thresholds.items():
        curve = compute_pr_curve(detections, label)
        if curve is None:  # With no labeled box of this class, every prediction is false.
            total_counts[2] += sum(
                defect.label == label and defect.score >= threshold
                for sample, defects in detections
                if label in sample.labelled
                for defect in defects
            )
            continue
        counts = curve.count_boxes(threshold)
        total_counts += counts
        class_scores[label] = {
            "ap50": float(curve.average_precisions[0]),
            "ap50_95": float(curve.average_precisions.mean()),
            **_compute_precision_and_recall(*counts),
            "boxes": curve.labeled_count,
        }

    is_background_flagged = [
        any(d.label in sample.labelled and d.score >= thresholds[d.label] for d in defects)
        for sample, defects in detections
        if not sample.labels
    ]
    class_count = max(len(class_scores), 1)
    return {
        "map50": sum(row["ap50"] for row in class_scores.values()) / class_count,
        "map50_95": sum(row["ap50_95"] for row in class_scores.values()) / class_count,
        **_compute_precision_and_recall(*total_counts.tolist()),
        "classes": class_scores,
        "photos": len(detections),
        "background_photos": len(is_background_flagged),
        "background_flagged": sum(is_background_flagged),
    }


def _compute_precision_and_recall(
    true_positives: int, labeled: int, predicted: int
) -> dict[str, float]:
    scores = compute_class_scores(true_positives, labeled, predicted)
    return {name: scores[name] for name in ("precision", "recall")}


def _create_coco(boxes_by_image: list[list[tuple[Any, float]]]) -> COCO:
    """Indexes each image's `(xyxy, score)` pairs as annotations of one category."""
    annotations = [
        {"image_id": image_id, "bbox": [left, top, right - left, bottom - top], "score": score}
        for image_id, boxes in enumerate(boxes_by_image)
        for (left, top, right, bottom), score in boxes
    ]
    for annotation_id, annotation in enumerate(annotations, start=1):
        annotation |= {"id": annotation_id, "category_id": 1, "iscrowd": 0, "area": 1}
    coco = COCO()
    images = [{"id": image_id} for image_id in range(len(boxes_by_image))]
    coco.dataset = {"images": images, "annotations": annotations, "categories": [{"id": 1}]}
    coco.createIndex()
    return coco
