"""Evaluating a model on labeled images."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from crack_tf.data.formats.crack_classes import CrackValue
from crack_tf.data.samples import Sample
from crack_tf.inference.classifier import Classifier
from crack_tf.inference.detector import Detector
from crack_tf.inference.model_source import ModelSource, resolve_model
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inspection.inspector import predict_crack_mask
from crack_tf.inspection.verification import AUTO, load_verifier
from crack_tf.models.registry import get_task
from crack_tf.training.box_scores import detect_in_samples, score_boxes
from crack_tf.training.mask_scores import SegmentationCounts, count_false_cracks
from crack_tf.training.patch_scores import plot_errors, read_evaluation_patches, score_patches
from crack_tf.training.splits import LabelOptions, get_split_directory
from crack_tf.training.tasks.detection import read_boxes_or_masks


def evaluate(
    model: ModelSource,
    data: str | Path,
    *,
    split: str | None = None,
    raw: bool = False,
    verifier: ModelSource | None = AUTO,
    sheet: str | Path | None = None,
    tile_px: int | None = None,
    crack_value: CrackValue | None = None,
    label_format: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Scores what `inspect`, `classify` or `detect` would report.

    Args:
        model: A Keras model, a shipped model's name, or a `.keras` file.
        data: The directory of one split, such as `"deepcrack/val"`. A classifier also accepts
            class directories; if they have no splits, it is scored on the seeded test split.
        split: The split of `data` to score: `"train"`, `"val"`, `"test"` or `"all"`.
        raw: Threshold a segmenter's output at 0.5 without post-processing, as papers do.
        verifier: For a segmenter, as in `inspect`. It is not used with `raw`.
        sheet: A `.png` or `.pdf` file for a classifier's most confident errors.
        tile_px: For a detector, as in `detect`.
        crack_value: As in `segmentation_dataset`.
        label_format: As in `segmentation_dataset`.
        progress: Whether to show a progress bar.

    Returns:
        The scores by name. Rates are from 0 to 1.

    Example:
        >>> evaluate("fast_unet", "deepcrack/val")["f1"]
    """
    directory = Path(data)
    task_name = get_task(resolve_model(model))
    task_arguments = [
        ("raw", raw, "segmenter"),
        ("verifier", verifier not in (AUTO, None, "none"), "segmenter"),
        ("sheet", sheet, "classifier"),
        ("tile_px", tile_px, "detector"),
    ]
    for name, value, expected_task in task_arguments:
        if value and task_name != expected_task:
            raise ValueError(
                f"`{name}` applies to a {expected_task}, but `model` is a {task_name}."
            )
    if sheet and Path(sheet).suffix.lower() not in (".png", ".pdf"):
        raise ValueError(f"`sheet` must be a .png or .pdf file. Received: {sheet}.")
    options = LabelOptions(crack_value, label_format)

    if task_name == "segmenter":
        samples = options.read_samples(get_split_directory(directory, split))
        segmenter = Segmenter.get_cached(model)
        if raw:
            return _evaluate_masks(lambda image: segmenter(image) > 127, samples, progress)
        loaded_verifier = load_verifier(verifier, segmenter, model)
        predict_mask = partial(predict_crack_mask, segmenter, verifier=loaded_verifier)
        return _evaluate_masks(predict_mask, samples, progress)
    if task_name == "detector":
        directory = get_split_directory(directory, split)
        return _evaluate_detector(Detector.get_cached(model), directory, options, tile_px, progress)

    patches, split = read_evaluation_patches(directory, split, options)
    scores, errors = score_patches(Classifier.get_cached(model), patches, progress)
    if sheet:
        Path(sheet).parent.mkdir(parents=True, exist_ok=True)
        plot_errors(errors).savefig(sheet)
    return scores | {"split": split}


def _evaluate_masks(
    predict_mask: Callable[[np.ndarray], np.ndarray], samples: list[Sample], progress: bool
) -> dict[str, float]:
    counts = SegmentationCounts()
    false_crack_count = 0
    for sample in tqdm(samples, unit="photo", disable=not progress):
        image, label = sample.load()
        prediction = predict_mask(image)
        counts.add(label, prediction)
        false_crack_count += count_false_cracks(label, prediction)
    return counts.compute_scores() | {"false_cracks_a_photo": false_crack_count / len(samples)}


def _evaluate_detector(
    detector: Detector, directory: Path, options: LabelOptions, tile_px: int | None, progress: bool
) -> dict[str, Any]:
    samples = read_boxes_or_masks(directory, options)
    class_names = frozenset(detector.class_names)
    if not options.has_box_labels(directory):
        if not all(sample.labelled for sample in samples):
            raise ValueError(f"{directory} has crack masks, but no boxes to score a detector on.")
        # On defect-free concrete, a box of any class is a false positive.
        samples = [replace(sample, labelled=class_names) for sample in samples]
    elif not samples[0].labelled & class_names:
        raise ValueError(f"{directory} labels none of the model's classes {detector.class_names}.")
    progress_bar = tqdm(samples, unit="photo", disable=not progress)
    detections = detect_in_samples(detector, progress_bar, tile_px)
    thresholds = dict(zip(detector.class_names, detector.thresholds, strict=True))
    return score_boxes(detections, thresholds)
