"""Images with crack masks, validated before training."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crack_tf.data.errors import FAIL_FAST, ErrorCollector, format_first_items
from crack_tf.data.formats.crack_classes import (
    CRACK_VALUE_HINT,
    CrackSelector,
    CrackValue,
    LabelClass,
    is_class_match,
    mentions_crack,
    rasterize_crack_shapes,
)
from crack_tf.data.formats.labels import Entry, SplitLabels, find_labels
from crack_tf.data.formats.masks import read_mask_with_classes
from crack_tf.data.formats.shapes import Shape, are_boxes, count_geometries
from crack_tf.data.synthetic import synthetic_scene
from crack_tf.image.io import read_photo

# Encodings of "true" in a binary mask, which one dataset may mix.
BINARY_FOREGROUND_VALUES = {1, 254, 255, 65535}
MAX_MEAN_CRACK_FRACTION = 0.5


@dataclass(eq=False)
class Sample:
    """An image with a crack mask.

    Attributes:
        name: The image's path, or another name for messages.
        size: `(height, width)`, upright.
        has_cracks: Whether the mask may have any crack pixels.
        load: Returns the `(height, width, 3)` uint8 RGB image and the boolean mask.
        checksum: Depends on the image and the mask.
        image_checksum: Depends on the image alone.
        image_path: The file for which `read_photo` returns the image, if there is one.
    """

    name: str
    size: tuple[int, int]
    has_cracks: bool
    load: Callable[[], tuple[np.ndarray, np.ndarray]]
    checksum: int = 0
    image_checksum: int = 0
    image_path: Path | None = None


class _Summary(NamedTuple):
    """A sample, and the statistics of its label that are validated across the split."""

    sample: Sample
    label_path: Path | None
    classes: dict[LabelClass, bool]
    crack_fraction: float
    geometry_counts: np.ndarray


def read_samples(
    directory: str | Path,
    crack_value: CrackValue | None = None,
    label_format: str | None = None,
    error_collector: ErrorCollector = FAIL_FAST,
) -> list[Sample]:
    """Finds the images and labels of one split, and decodes each once to validate it.

    Args:
        directory: The split, such as `"deepcrack/train"`.
        crack_value: Selects the cracks among several classes: a gray level, a palette index, an
            RGB tuple, a class id or a class name; a list of those; or `"all"`. By default the
            classes that are named as cracks or, without names, the only class.
        label_format: `"masks"`, `"yolo"`, `"yolo-obb"`, `"coco"`, `"voc"`, `"labelme"`, `"cvat"`,
            `"dacl10k"` or `"gyu-det"`. By default it is inferred.
        error_collector: Receives the errors. By default the first is raised as a `ValueError`.

    Returns:
        One sample per image. No pixels are kept in memory.

    Example:
        >>> image, mask = read_samples("deepcrack/train")[0].load()
    """
    labels = find_labels(directory, error_collector, label_format)
    selector = CrackSelector(crack_value, has_colors="masks" in labels.label_formats)
    _validate_declared_classes(labels, selector)
    summaries = error_collector.read_concurrently(
        partial(_summarize_entry, labels=labels, selector=selector), labels.entries
    )
    if not summaries:
        return []

    _validate_found_classes(labels, selector, summaries, error_collector)
    geometry_counts = np.sum([summary.geometry_counts for summary in summaries], axis=0)
    has_cracks = any(summary.sample.has_cracks for summary in summaries)
    if label_format is None and has_cracks and are_boxes(geometry_counts):
        error_collector.add_error(
            f"The shapes in {labels.split} are boxes or oriented boxes, which would become solid "
            "masks. Train a detector on them. If they do outline the cracks, set `label_format` "
            f"(--format on the command line) to {min(labels.label_formats)}."
        )
    return [summary.sample for summary in summaries]


def synthetic_samples(
    count: int, size: tuple[int, int] = (512, 512), seed: int = 0
) -> list[Sample]:
    """Returns samples of synthetic scenes, each of which is generated when it is loaded.

    Args:
        count: The number of samples.
        size: `(height, width)` of each.
        seed: The seed of the first scene. The others have consecutive seeds.

    Returns:
        Samples that `segmentation_dataset` accepts in place of a directory.

    Example:
        >>> train = segmentation_dataset(synthetic_samples(200), augment=True)
    """

    def generate_scene(scene_seed: int) -> tuple[np.ndarray, np.ndarray]:
        scene = synthetic_scene(size, seed=scene_seed)
        return scene.photo, scene.mask

    return [
        Sample(f"scene {scene_seed}", size, True, partial(generate_scene, scene_seed))
        for scene_seed in range(seed, seed + count)
    ]


def _read_entry(
    entry: Entry, labels: SplitLabels, selector: CrackSelector
) -> tuple[np.ndarray, np.ndarray, dict[LabelClass, bool], list[Shape]]:
    """Returns the image, the mask, whether each class of the label is selected, and its shapes."""
    image, shapes = entry.read_image_and_shapes()
    size = image.shape[0], image.shape[1]
    if entry.read_annotation or entry.label_path is None:
        return image, *rasterize_crack_shapes(shapes, size, selector), shapes
    mask, classes = read_mask_with_classes(entry.label_path, selector, labels.class_names)
    if mask.shape != size:
        raise ValueError(
            f"{entry.label_path} has the size {mask.shape}, but {entry.image_path} has {size}."
        )
    return image, mask, classes, shapes


def _summarize_entry(entry: Entry, labels: SplitLabels, selector: CrackSelector) -> _Summary:
    image, mask, classes, shapes = _read_entry(entry, labels, selector)
    image_checksum = zlib.crc32(image.data)
    sample = Sample(
        name=str(entry.image_path),
        size=mask.shape,
        has_cracks=bool(mask.any()),
        load=lambda: _read_entry(entry, labels, selector)[:2],
        checksum=zlib.crc32(np.packbits(mask).data, image_checksum),
        image_checksum=image_checksum,
        image_path=entry.get_unmodified_image_path(shapes),
    )
    crack_fraction = np.count_nonzero(mask) / mask.size
    return _Summary(sample, entry.label_path, classes, crack_fraction, count_geometries(shapes))


def _validate_declared_classes(labels: SplitLabels, selector: CrackSelector) -> None:
    """Raises if the dataset declares classes and the selection does not fit them."""
    if not labels.class_names:
        return
    declared_classes = labels.class_names.items()
    description = f"{labels.split} has the classes {labels.class_names}"
    if selector.is_default:
        selections = [selector.is_crack(name) for _, name in declared_classes]
        if not any(selections):
            raise ValueError(f"{description}, and none is named as a crack. {CRACK_VALUE_HINT}")
    for selected in selector.values:
        # A legend need not list a mask's value in the form that the user chose.
        if "masks" in labels.label_formats and not isinstance(selected, str):
            continue
        if not any(is_class_match(selected, name, [key]) for key, name in declared_classes):
            raise ValueError(f"{description}, but `crack_value` is {selected!r}.")


def _validate_found_classes(
    labels: SplitLabels,
    selector: CrackSelector,
    summaries: Sequence[_Summary],
    error_collector: ErrorCollector,
) -> None:
    """Validates the selection across files: one may hold only cracks, and the next only joints."""
    example_paths: dict[LabelClass, Path | None] = {}
    selected_classes = set()
    for summary in summaries:
        for label_class, is_crack in summary.classes.items():
            example_paths.setdefault(label_class, summary.label_path)
            if is_crack:
                selected_classes.add(label_class)
    examples = [f"{label_class} in {path}" for label_class, path in example_paths.items()]

    has_masks = "masks" in labels.label_formats
    has_unnamed_class = any(not label_class.name for label_class in example_paths)
    is_binary = has_masks and all(
        label_class.value in BINARY_FOREGROUND_VALUES and label_class in selected_classes
        for label_class in example_paths
    )
    if selector.is_default and has_unnamed_class and len(examples) > 1 and not is_binary:
        error_collector.add_error(
            f"{labels.split} has several classes: {format_first_items(examples)}. "
            f"{CRACK_VALUE_HINT}"
        )

    mean_crack_fraction = np.mean([summary.crack_fraction for summary in summaries])
    is_undeclared = has_unnamed_class or not labels.class_names
    is_selection_empty = bool(selector.values) and not mean_crack_fraction and is_undeclared
    # Anti-aliased masks report no classes.
    if is_selection_empty and (examples or (has_masks and any(map(_has_nonzero_mask, summaries)))):
        error_collector.add_error(
            f"No label in {labels.split} has the value {format_first_items(selector.values)}. "
            f"{CRACK_VALUE_HINT}"
        )
    if has_masks and selector.values in ([], [0]) and mean_crack_fraction > MAX_MEAN_CRACK_FRACTION:
        error_collector.add_error(
            f"The masks in {labels.split} would be mostly crack. {CRACK_VALUE_HINT}"
        )

    # An omitted class is expected only if it is declared under a name that is not a crack's.
    omissions = [
        f"The class {label_class}, as in {path}, counts as background"
        for label_class, path in example_paths.items()
        if label_class not in selected_classes
        and (not labels.class_names or not label_class.name or mentions_crack(label_class.name))
    ]
    error_collector.add_warnings(
        f"Classes in {labels.split} that are not selected as cracks: {len(omissions)}", omissions
    )


def _has_nonzero_mask(summary: _Summary) -> bool:
    return summary.label_path is not None and bool(read_photo(summary.label_path).any())
