"""Scores of a classifier on labeled patches."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm.auto import tqdm

from crack_tf.data.patches import (
    Patch,
    cut_patches,
    has_class_directories,
    is_split_directory,
    read_patch_splits,
)
from crack_tf.inference.classifier import BATCH_SIZE, Classifier, PatchScan
from crack_tf.inspection.batch_runner import map_concurrently
from crack_tf.inspection.classification import build_classification
from crack_tf.plots.patches import plot_patch_grid
from crack_tf.training.mask_scores import compute_class_scores
from crack_tf.training.splits import LabelOptions, get_split_directory

MAX_PLOTTED_ERRORS = 24

# A misclassified patch and its predicted crack probability.
type Misclassification = tuple[Patch, float]


def read_evaluation_patches(
    directory: Path, split: str | None, options: LabelOptions
) -> tuple[list[Patch], str]:
    """Returns the patches to score, and the name of their split."""
    if options.label_format or not has_class_directories(directory):
        samples = options.read_samples(get_split_directory(directory, split))
        return [patch for sample in samples for patch in cut_patches(sample)], split or "all"
    # A whole dataset includes the patches that the model was trained on.
    split = split or ("all" if is_split_directory(directory) else "test")
    return read_patch_splits(directory, [split])[0], split


def score_patches(
    classifier: Classifier, patches: list[Patch], progress: bool
) -> tuple[dict[str, Any], list[Misclassification]]:
    """Scores the labels that `classify` would report, and returns the errors too."""
    names = classifier.class_names
    if unknown := {patch.label for patch in patches} - set(names):
        raise ValueError(
            f"{classifier.name} has the classes {names}. Received: patches of {sorted(unknown)}."
        )

    def scan_batch(batch: tuple[Patch, ...]) -> list[PatchScan]:
        return list(classifier.scan([patch.load() for patch in batch]))

    batches = list(itertools.batched(patches, BATCH_SIZE, strict=False))
    scans = itertools.chain.from_iterable(map_concurrently(scan_batch, batches, progress=False))
    matrix = np.zeros((len(names), len(names)), int)
    errors = []
    for patch, scan in zip(tqdm(patches, unit="patch", disable=not progress), scans, strict=True):
        result = build_classification(classifier, scan, patch.name, Path(patch.name))
        matrix[names.index(patch.label), names.index(result.label)] += 1
        if result.label != patch.label:
            errors.append((patch, result.crack_probability or 0.0))
    return confusion_scores(matrix, classifier.crack_index) | {"classes": names}, errors


def plot_errors(errors: list[Misclassification]) -> Figure:
    """Plots the most confident misclassifications."""
    worst = sorted(errors, key=lambda error: -abs(error[1] - 0.5))[:MAX_PLOTTED_ERRORS]
    captions = [
        f"{Path(patch.name).name[-28:]}\nlabel {patch.label}; crack {probability:.2f}"
        for patch, probability in worst
    ]
    figure = plot_patch_grid([patch.load() for patch, _ in worst], captions)
    figure.suptitle(f"The {len(worst)} most confident of {len(errors)} errors")
    return figure


def confusion_scores(matrix: np.ndarray, crack: int) -> dict[str, Any]:
    """Computes accuracy, balanced accuracy, and the crack class's precision, recall and F1.

    Args:
        matrix: `(classes, classes)` counts, with a row per label and a column per prediction.
        crack: The index of the crack class.

    Example:
        >>> confusion_scores(np.array([[3, 1], [0, 4]]), crack=0)["recall"]
        0.75
    """
    labeled, predicted, correct = matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()
    crack_scores = compute_class_scores(
        int(correct[crack]), int(labeled[crack]), int(predicted[crack])
    )
    is_present = labeled > 0
    return {
        "accuracy": float(correct.sum() / matrix.sum()),
        "balanced_accuracy": float(np.mean(correct[is_present] / labeled[is_present])),
        **{name: crack_scores[name] for name in ("precision", "recall", "f1")},
        "confusion_matrix": matrix.tolist(),
        "patches": int(matrix.sum()),
    }
