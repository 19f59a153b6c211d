"""Validation of a whole dataset with the readers that training uses."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from crack_tf.class_names import CRACK
from crack_tf.data.box_samples import BoxSample, has_box_labels, read_box_samples
from crack_tf.data.errors import ErrorCollector
from crack_tf.data.formats.crack_classes import CrackValue, mentions_crack
from crack_tf.data.formats.directories import parse_split_name
from crack_tf.data.formats.labels import find_label_formats
from crack_tf.data.formats.layouts import find_splits, get_single_split, resolve_split_directory
from crack_tf.data.patches import Patch, has_class_directories, read_patches, split_patches
from crack_tf.data.samples import Sample, read_samples

type Example = BoxSample | Sample | Patch

TASKS = ("detector", "segmenter", "classifier")
GEOMETRY_PLURALS = {
    "polygon": "polygons",
    "line": "lines",
    "mask": "masks",
    "oriented box": "oriented boxes",
    "box": "boxes",
    "point": "points",
}
PIXEL_GEOMETRIES = {"polygon", "line", "mask"}


@dataclass
class DatasetCheck:
    """The result of `check_data`.

    Attributes:
        splits: The examples of each split that could be read.
        problems: A message for each fault that stops training.
        warnings: A message for each fault that training tolerates.
        tasks: For each task that was checked, whether training accepts the dataset.
    """

    splits: dict[str, list[Example]]
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tasks: dict[str, bool] = field(default_factory=dict)

    @property
    def examples(self) -> list[Example]:
        return list(chain.from_iterable(self.splits.values()))

    @property
    def kind(self) -> str:
        """The type of the labels, such as `"masks"`, `"polygons"` or `"class directories"`."""
        if not self.examples:
            return "unreadable"
        if not isinstance(self.examples[0], BoxSample):
            return "masks" if isinstance(self.examples[0], Sample) else "class directories"
        geometries = _get_geometries(self.examples) or {"box"}
        return " and ".join(plural for key, plural in GEOMETRY_PLURALS.items() if key in geometries)


def check_data(
    directory: str | Path,
    crack_value: CrackValue | None = None,
    label_format: str | None = None,
    task: str | None = None,
) -> DatasetCheck:
    """Reads a dataset or one split as training does, but collects every fault.

    Args:
        directory: The dataset, its YAML file, or one split.
        crack_value: As in `read_samples`.
        label_format: As in `read_samples`.
        task: `"segmenter"`, `"detector"` or `"classifier"`. By default, each task that the labels
            are suited to: crack polygons, for example, are read as masks and as boxes.

    Returns:
        The examples, the problems and the warnings. Training accepts a dataset without problems.

    Example:
        >>> check_data("deepcrack").problems
        []
    """
    if task not in (None, *TASKS):
        raise ValueError(f"`task` must be one of {TASKS}, got {task!r}.")
    directory = resolve_split_directory(directory)
    try:
        split_paths = find_splits(directory)
    except ValueError as error:
        return DatasetCheck({}, [str(error)])
    split_paths = split_paths or {directory.name: get_single_split(directory)}

    check_split_paths = partial(_check_task, directory, split_paths)
    check_masks = partial(
        check_split_paths, partial(read_samples, crack_value=crack_value, label_format=label_format)
    )
    checks = {}
    try:
        has_boxes = has_box_labels(directory, label_format)
        has_masks = "masks" in find_label_formats(directory, label_format)
        has_classes = label_format is None and has_class_directories(directory)
    except ValueError as error:
        return DatasetCheck({}, [str(error)])

    if has_classes and task in (None, "classifier"):
        checks["classifier"] = check_split_paths(read_patches)
    elif task == "detector" or (task is None and has_boxes and crack_value is None):
        boxes = check_split_paths(partial(read_box_samples, label_format=label_format))
        checks["detector"] = boxes
        if task is None and (has_masks or _has_crack_outlines(boxes) or not boxes.examples):
            checks["segmenter"] = masks = check_masks()
            if masks.examples and not boxes.examples:  # Polygons without class names.
                masks.warnings += checks.pop("detector").problems
            elif not masks.examples and not boxes.examples:
                del checks["segmenter"]
    else:
        checks[task or "segmenter"] = check_masks()
    return _merge_checks(checks)


def get_example_labels(example: Example) -> tuple[str, ...]:
    """Returns the class of each box, or of the whole image. A background image has none."""
    if isinstance(example, BoxSample):
        return example.labels
    if isinstance(example, Sample):
        return (CRACK,) if example.has_cracks else ()
    return (example.label,)


def _check_task(
    directory: Path, split_paths: dict[str, Path], read_split: Callable[..., Sequence[Example]]
) -> DatasetCheck:
    """Reads every split with one task's reader."""
    check = DatasetCheck({name: [] for name in split_paths})
    for name, path in split_paths.items():
        collector = ErrorCollector(collect=True)
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            try:
                check.splits[name] = list(read_split(path, error_collector=collector))
            except (ValueError, OSError) as error:
                collector.add_error(str(error))
        if name == "test" and "train" in split_paths:
            check.warnings += [f"Only `evaluate` is affected: {e}" for e in collector.errors]
        else:
            check.problems += collector.errors
        check.warnings += collector.warnings
        check.warnings += [str(item.message) for item in caught if item.category is UserWarning]

    is_held_out_split = (
        parse_split_name(directory.name) in ("val", "test") and len(split_paths) == 1
    )
    if not check.problems and not (is_held_out_split and "train" not in split_paths):
        check.problems += _find_training_problems(directory, check.splits)
    return check


def _find_training_problems(directory: Path, splits: dict[str, list[Example]]) -> list[str]:
    """Returns the reasons why valid examples do not suffice for training."""
    train = splits.get("train", splits.get(directory.name))
    if train is None:
        return [f"{directory} has no `train` split."]
    if not any(map(get_example_labels, train)):
        return [f"{directory} has only background images. Train on it together with another set."]
    patches = [example for example in train if isinstance(example, Patch)]
    is_split = parse_split_name(directory.name) is not None
    if patches and "val" not in splits and not is_split and not split_patches(patches)["val"]:
        return [f"{directory} has too few images to hold out a `val` split."]
    return []


def _get_geometries(examples: Sequence[Example]) -> set[str]:
    box_samples = [example for example in examples if isinstance(example, BoxSample)]
    return {geometry for sample in box_samples for geometry in sample.geometries}


def _has_crack_outlines(check: DatasetCheck) -> bool:
    """Returns whether a crack is annotated with a polygon, a line or a mask."""
    return any(
        geometry in PIXEL_GEOMETRIES and mentions_crack(label)
        for sample in check.examples
        if isinstance(sample, BoxSample)
        for label, geometry in zip(sample.labels, sample.geometries, strict=True)
    )


def _merge_checks(checks: dict[str, DatasetCheck]) -> DatasetCheck:
    """Keeps the first task's examples. A problem that not all tasks have names its task."""
    merged = DatasetCheck(next(iter(checks.values())).splits)
    common_problems = set.intersection(*(set(check.problems) for check in checks.values()))
    for task, check in checks.items():
        merged.tasks[task] = not check.problems
        merged.warnings += check.warnings
        merged.problems += [
            problem if problem in common_problems else f"For a {task}: {problem}"
            for problem in check.problems
        ]
    merged.problems = list(dict.fromkeys(merged.problems))
    merged.warnings = list(dict.fromkeys(merged.warnings + _find_leaks(merged.splits)))
    return merged


def _find_leaks(splits: dict[str, list[Example]]) -> list[str]:
    """Finds images whose pixels are in two splits, which inflates the held-out scores."""
    examples_by_checksum: dict[int, list[tuple[str, Example]]] = defaultdict(list)
    leaks = []
    for split, examples in splits.items():
        for example in examples:
            checksum = example.checksum if isinstance(example, Patch) else example.image_checksum
            for other_split, other in examples_by_checksum[checksum]:
                # Among many thousands of images, some checksums collide.
                if other_split != split and np.array_equal(
                    _load_image(other), _load_image(example)
                ):
                    leaks.append(
                        f"The same image is in {other_split} and {split}: "
                        f"{other.name} and {example.name}."
                    )
                    break
            examples_by_checksum[checksum].append((split, example))
    return leaks


def _load_image(example: Example) -> np.ndarray:
    return example.load()[0] if isinstance(example, Sample) else example.load()
