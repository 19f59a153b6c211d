"""Figures of a dataset's first examples, with their labels and a model's predictions."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure

from crack_tf.image.drawing import RED, draw_boxes, overlay
from crack_tf.layers import YoloGrids
from crack_tf.layers.nms import apply_nms
from crack_tf.models import registry
from crack_tf.plots.figures import convert_to_uint8, create_figure
from crack_tf.plots.patches import plot_patch_grid

TRUE_POSITIVE_COLOR = (0, 200, 60)
FALSE_POSITIVE_COLOR = RED
FALSE_NEGATIVE_COLOR = (30, 110, 255)

type Arrays = list[np.ndarray]
type Batches = Iterable[tuple[Any, Any]]


def plot_samples(dataset: Batches, count: int = 6, class_names: list[str] | None = None) -> Figure:
    """Plots the first images of a dataset with their masks, classes or boxes.

    Args:
        dataset: Batches of `(images, labels)`, with RGB values from 0 to 255.
        count: The number of images.
        class_names: By default `dataset.class_names`, which `map` and `take` do not preserve.

    Returns:
        A figure with one column per image.

    Example:
        >>> plot_samples(segmentation_dataset("deepcrack/train", augment=True))
    """
    images, labels = _take_examples(dataset, count)
    if labels[0].shape[:2] == images[0].shape[:2]:
        overlays = [
            overlay(image, _get_foreground(label) > 0.5)
            for image, label in zip(images, labels, strict=True)
        ]
        return _plot_rows({"image": images, "label": overlays})

    class_names = class_names or getattr(dataset, "class_names", None)
    if labels[0].ndim == 1:
        captions = [_get_class_name(int(label.argmax()), class_names) for label in labels]
        return plot_patch_grid(images, captions)
    return _plot_rows({"image": images, "label": _draw_true_boxes(images, labels, class_names)})


def plot_predictions(model: keras.Model, dataset: Batches, count: int = 6) -> Figure:
    """Plots a model's predictions against the labels of a dataset's first images.

    Args:
        model: A segmenter, a classifier or a detector.
        dataset: Batches of `(images, labels)`, with RGB values from 0 to 255.
        count: The number of images.

    Returns:
        A figure with one column per image.

    Example:
        >>> plot_predictions(model, segmentation_dataset("deepcrack/val"))
    """
    images, labels = _take_examples(dataset, count)
    outputs = [np.asarray(model(image[None].astype("float32")))[0] for image in images]
    task = registry.get_task(model)
    if task == "classifier":
        return _plot_classifications(images, labels, outputs, registry.class_names(model))
    if task == "detector":
        return _plot_detections(images, labels, outputs, registry.get_output_layer(model))
    return _plot_segmentations(images, labels, outputs)


def _plot_classifications(
    images: Arrays, labels: Arrays, outputs: Arrays, class_names: list[str]
) -> Figure:
    captions = [
        f"label: {class_names[label.argmax()]}\n"
        f"model: {class_names[output.argmax()]}, {output.max():.2f}"
        for label, output in zip(labels, outputs, strict=True)
    ]
    return plot_patch_grid(images, captions)


def _plot_detections(images: Arrays, labels: Arrays, outputs: Arrays, grids: YoloGrids) -> Figure:
    predicted = []
    for image, output in zip(images, outputs, strict=True):
        detections = apply_nms(output[None], grids.thresholds)
        boxes, scores, class_ids, count = (np.asarray(tensor)[0] for tensor in detections)
        names = [grids.class_names[class_id] for class_id in class_ids[:count]]
        predicted.append(draw_boxes(image.copy(), boxes[:count], names, scores[:count]))
    expected = _draw_true_boxes(images, labels, grids.class_names)
    return _plot_rows({"label": expected, "model": predicted})


def _plot_segmentations(images: Arrays, labels: Arrays, outputs: Arrays) -> Figure:
    probabilities = [_get_foreground(output) for output in outputs]
    error_maps = []
    for image, label, probability in zip(images, labels, probabilities, strict=True):
        expected = _get_foreground(label) > 0.5
        predicted = probability > 0.5
        error_map = overlay(image, predicted & expected, TRUE_POSITIVE_COLOR)
        error_map = overlay(error_map, predicted & ~expected, FALSE_POSITIVE_COLOR)
        error_maps.append(overlay(error_map, expected & ~predicted, FALSE_NEGATIVE_COLOR))
    figure = _plot_rows({"image": images, "probability": probabilities, "errors": error_maps})
    figure.supxlabel("green: true positive     red: false positive     blue: false negative")
    return figure


def _get_foreground(mask: np.ndarray) -> np.ndarray:
    """Returns `(height, width)` foreground probabilities. Of several channels, 0 is background."""
    mask = np.atleast_3d(mask)
    return mask[..., 0] if mask.shape[2] == 1 else 1 - mask[..., 0]


def _get_class_name(class_id: float, class_names: list[str] | None) -> str:
    return class_names[int(class_id)] if class_names else f"class {int(class_id)}"


def _draw_true_boxes(images: Arrays, labels: Arrays, class_names: list[str] | None) -> Arrays:
    annotated = []
    for image, padded_rows in zip(images, labels, strict=True):
        rows = padded_rows[padded_rows[:, 2] > padded_rows[:, 0]]
        names = [_get_class_name(class_id, class_names) for class_id in rows[:, 4]]
        annotated.append(draw_boxes(image.copy(), rows[:, :4], names))
    return annotated


def _take_examples(dataset: Batches, count: int) -> tuple[Arrays, Arrays]:
    """Returns the first `count` images, as uint8, and their labels."""
    examples = (pair for batch in dataset for pair in zip(*map(np.asarray, batch), strict=True))
    images, labels = zip(*islice(examples, count), strict=True)
    return convert_to_uint8(images), list(labels)


def _plot_rows(rows: dict[str, Arrays]) -> Figure:
    """Plots a titled row for each list of images."""
    first_row = next(iter(rows.values()))
    height, width = first_row[0].shape[:2]
    figure, axes = create_figure(len(rows), len(first_row), (2.2, 0.2 + 2 * height / width))
    for row_axes, (title, images) in zip(axes, rows.items(), strict=True):
        row_axes[0].set_ylabel(title)
        for axis, image in zip(row_axes, images, strict=True):
            axis.imshow(image, cmap="magma", vmin=0, vmax=1)  # RGB images ignore the colormap.
            axis.set(xticks=[], yticks=[])
    return figure
