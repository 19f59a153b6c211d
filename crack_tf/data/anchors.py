"""Anchor boxes fitted to a dataset by k-means clustering."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crack_tf.data.box_samples import BoxSample, read_box_samples

ANCHOR_COUNT = 9
RESTART_COUNT = 8
ITERATION_COUNT = 40


def kmeans_anchors(
    source: str | Path | Sequence[BoxSample], input_px: int = 416
) -> list[list[float]]:
    """Clusters box sizes by k-means, with 1 − IoU as the distance.

    Reference: Redmon and Farhadi, "YOLO9000", CVPR 2017, "Dimension Clusters".

    Args:
        source: A split's directory, or its samples.
        input_px: The side of the model's input, to which each image's longer side is scaled.

    Returns:
        Nine `[width, height]` in pixels, by increasing area.

    Example:
        >>> anchors = kmeans_anchors("spalling_rebar/train", input_px=256)
    """
    samples = read_box_samples(source) if isinstance(source, str | Path) else source
    scaled_sizes = [
        (sample.boxes[:, 2:] - sample.boxes[:, :2]) * input_px / max(sample.size)
        for sample in samples
    ]
    sizes = np.concatenate([np.empty((0, 2)), *scaled_sizes]).clip(1)
    if not len(sizes):
        raise ValueError("`source` must contain at least one box, got none.")
    sizes = np.concatenate([sizes, sizes[:, ::-1]])  # Augmentation rotates images by 90°.

    rng = np.random.default_rng(0)
    candidates = [_run_kmeans(sizes, _initialize_anchors(sizes, rng)) for _ in range(RESTART_COUNT)]
    best = max(candidates, key=lambda anchors: shape_iou(sizes, anchors).max(1).mean())
    return best[best.prod(1).argsort()].round(1).tolist()


def shape_iou(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Computes the intersection over union (IoU) of boxes that share one center.

    Args:
        sizes: `(n, 2)` widths and heights.
        anchors: `(k, 2)` widths and heights.

    Returns:
        The `(n, k)` IoU of each pair.

    Example:
        >>> shape_iou(np.array([[2, 2]]), np.array([[2, 4]]))
        array([[0.5]])
    """
    intersection = np.minimum(sizes[:, None], anchors).prod(2)
    union = sizes.prod(1)[:, None] + anchors.prod(1) - intersection
    return intersection / union


def _initialize_anchors(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Applies k-means++: samples each anchor by its squared distance to the previous ones."""
    anchors = rng.choice(sizes, 1)
    while len(anchors) < ANCHOR_COUNT:
        distances = 1 - shape_iou(sizes, anchors).max(1).astype(float)
        weights = distances**2 + 1e-9
        anchors = np.vstack([anchors, rng.choice(sizes, p=weights / weights.sum())])
    return anchors


def _run_kmeans(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Runs Lloyd's algorithm in place on `anchors`, with each cluster's median as its center."""
    for _ in range(ITERATION_COUNT):
        assignments = shape_iou(sizes, anchors).argmax(1)
        for cluster in np.unique(assignments):
            anchors[cluster] = np.median(sizes[assignments == cluster], axis=0)
    return anchors
