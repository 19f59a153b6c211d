"""The images of one split and their labels, in any supported format and layout."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crack_tf.data.errors import ErrorCollector, format_first_items
from crack_tf.data.formats import class_maps
from crack_tf.data.formats.class_lists import find_mask_class_names, find_yolo_class_names
from crack_tf.data.formats.coco import read_coco
from crack_tf.data.formats.cvat import read_cvat
from crack_tf.data.formats.directories import get_path_key, parse_split_name
from crack_tf.data.formats.labelme import find_labelme_image, read_embedded_image, read_labelme
from crack_tf.data.formats.layouts import (
    find_annotation_file,
    find_split_images,
    find_splits,
    get_single_split,
    resolve_split_directory,
)
from crack_tf.data.formats.pairing import LabelFiles, find_label_files, pair_files
from crack_tf.data.formats.parsing import Size
from crack_tf.data.formats.shapes import (
    IGNORE_LABEL,
    RESERVED_LABELS,
    Annotation,
    ImageRecord,
    Shape,
)
from crack_tf.data.formats.voc import read_voc
from crack_tf.data.formats.yolo import read_yolo
from crack_tf.image.io import read_photo

# Each value of `label_format`, and the format of its files.
LABEL_FORMATS = {
    "masks": "masks",
    "yolo": "yolo",
    "yolo-obb": "yolo",
    "coco": "coco",
    "voc": "voc",
    "labelme": "labelme",
    "cvat": "cvat",
    "dacl10k": "labelme",
    "gyu-det": "yolo",
}


@dataclass(frozen=True)
class Entry:
    """An image and its label.

    Attributes:
        image_path: The image file, or the LabelMe file that embeds the image.
        label_path: `None` for a background image of a YOLO dataset.
        read_annotation: Parses the shapes, given the image's size. `None` for a mask image.
    """

    image_path: Path
    label_path: Path | None
    read_annotation: Callable[[Size], Annotation] | None

    def read_image_and_shapes(self) -> tuple[np.ndarray, list[Shape]]:
        """Returns the upright RGB image, with its ignored regions erased, and its shapes."""
        is_embedded = self.image_path == self.label_path
        image = read_embedded_image(self.image_path) if is_embedded else read_photo(self.image_path)
        if self.read_annotation is None:
            return image, []
        size = image.shape[0], image.shape[1]
        annotation = self.read_annotation(size)
        if all(annotation.size) and annotation.size != size:
            raise ValueError(
                f"{self.label_path} was drawn on an image of size {annotation.size}, "
                f"but {self.image_path} has the size {size} when upright."
            )
        return _erase_ignored_regions(image, annotation.shapes), annotation.shapes

    def get_unmodified_image_path(self, shapes: list[Shape]) -> Path | None:
        """Returns the file for which `read_photo` gives the same image, if there is one."""
        is_erased = any(shape.label == IGNORE_LABEL for shape in shapes)
        return None if is_erased or self.image_path == self.label_path else self.image_path


@dataclass
class SplitLabels:
    """The labeled images of one split.

    Attributes:
        split: The split's path.
        entries: Its images.
        class_names: The classes that the dataset declares, by class id or mask value.
        label_formats: The keys of `LABEL_FORMATS` that its labels have.
    """

    split: Path
    entries: list[Entry] = field(default_factory=list)
    class_names: dict[Any, str] = field(default_factory=dict)
    label_formats: set[str] = field(default_factory=set)


def find_labels(
    directory: str | Path,
    error_collector: ErrorCollector,
    label_format: str | None = None,
    boxes: bool = False,
) -> SplitLabels:
    """Lists the images and labels of one split, without decoding any image.

    Args:
        directory: The split.
        error_collector: Receives the errors of individual files.
        label_format: A key of `LABEL_FORMATS`, or `None` to infer it.
        boxes: Whether the labels are for a detector. Otherwise mask images take precedence.
    """
    split = get_single_split(directory)
    file_groups, annotation_path = _locate_labels(split, error_collector, label_format, boxes)
    if annotation_path:
        return _read_annotation_file(split, annotation_path, file_groups, error_collector)

    labels = SplitLabels(split)
    for files in file_groups:
        if files.label_format:
            _add_entries(labels, files, error_collector, label_format, boxes)
        elif files.images.paths:
            raise ValueError(
                f"No labels match the images in "
                f"{files.images.root}. Expected each label beside its image, or directories such "
                "as `images` with `masks`, `labels` or `annotations`. For other directory names, "
                "set `label_format` (--format on the command line)."
            )
    if not any(files.images.paths or files.labels.paths for files in file_groups):
        raise ValueError(f"There are no images in {split}.")
    return labels


def find_label_formats(
    directory: str | Path, label_format: str | None = None, boxes: bool = False
) -> set[str]:
    """Returns the formats of the files that `find_labels` reads in a split or a whole dataset."""
    directory = resolve_split_directory(directory)
    formats = set()
    for split in find_splits(directory).values() or [directory]:
        with suppress(ValueError):  # Reading a missing split reports it.
            split = get_single_split(split)
        error_collector = ErrorCollector(collect=True)
        file_groups, annotation_path = _locate_labels(split, error_collector, label_format, boxes)
        if annotation_path:
            formats.add(_get_annotation_format(annotation_path))
        else:
            formats |= {files.label_format for files in file_groups if files.label_format}
    return formats


def find_class_names_in_other_splits(split: Path, label_format: str | None) -> set[str]:
    """Returns the classes that occur in the other splits of a VOC or LabelMe dataset."""
    if not parse_split_name(split.name):
        return set()
    class_names = set()
    for other_split in set(find_splits(split.parent).values()) - {split}:
        # Errors in that split are reported when it is read.
        with suppress(ValueError):
            labels = find_labels(other_split, ErrorCollector(collect=True), label_format, True)
            for entry in labels.entries if labels.label_formats <= {"voc", "labelme"} else ():
                with suppress(ValueError):
                    shapes = entry.read_annotation((0, 0)).shapes if entry.read_annotation else []
                    class_names |= {shape.label for shape in shapes}
    return class_names


def _locate_labels(
    split: Path, error_collector: ErrorCollector, label_format: str | None, boxes: bool
) -> tuple[list[LabelFiles], Path | None]:
    """Returns the files of each image directory, and the COCO or CVAT file that overrides them."""
    if label_format is not None and label_format not in LABEL_FORMATS:
        raise ValueError(
            f"`label_format` must be one of {list(LABEL_FORMATS)}, got {label_format!r}."
        )
    formats = {LABEL_FORMATS[label_format]} if label_format else set(LABEL_FORMATS.values())
    if boxes:
        formats.discard("masks")

    file_groups = []
    for images in find_split_images(split, error_collector, boxes):
        files = find_label_files(images, formats)
        if label_format and not files.label_format:
            files = find_label_files(images, formats, by_stem=True)
        file_groups.append(files)

    found_formats = {files.label_format for files in file_groups if files.images.paths} - {None}
    if "masks" in found_formats:
        return file_groups, None
    annotation_path = find_annotation_file(split, label_format)
    if not annotation_path and not found_formats and parse_split_name(split.name):
        annotation_path = find_annotation_file(split.parent, label_format)  # Shared by all splits.
    return file_groups, annotation_path


def _add_entries(
    labels: SplitLabels,
    files: LabelFiles,
    error_collector: ErrorCollector,
    label_format: str | None,
    boxes: bool,
) -> None:
    """Adds to `labels` the images of one directory that have one label file each."""
    class_names: Mapping[Any, str] = {}
    label_format = label_format or files.label_format or ""
    if files.label_format == "masks":
        class_names = find_mask_class_names(labels.split, files.labels.root)
    elif files.label_format == "yolo" or boxes:
        class_names = find_yolo_class_names(labels.split, files.labels.root)
    if label_format == "yolo" and class_maps.is_gyu_det(labels.split, dict(class_names)):
        label_format = "gyu-det"
    if label_format == "labelme" and any(map(class_maps.is_dacl10k_file, files.labels.paths[:1])):
        label_format = "dacl10k"
    if label_format == "gyu-det":
        class_names = class_maps.map_gyu_det_classes(dict(class_names))
    elif label_format == "dacl10k":
        class_names = dict(enumerate(dict.fromkeys(class_maps.DACL10K_CLASS_MAP.values())))

    for image_path, label_path in _pair_images(files, label_format, error_collector):
        read = partial(_read_label_file, label_path, label_format, class_names, boxes)
        labels.entries.append(
            Entry(image_path, label_path, None if label_format == "masks" else read)
        )
    labels.label_formats.add(label_format)
    # Directories may number their classes differently, so later ones add only their new names.
    for key, name in class_names.items():
        if labels.class_names.setdefault(key, name) != name:
            labels.class_names[name] = name


def _pair_images(
    files: LabelFiles, label_format: str, error_collector: ErrorCollector
) -> list[tuple[Path, Path | None]]:
    """Pairs images with label files, and applies each format's rules to the unpaired ones."""
    pairing = pair_files(files.images, files.labels, error_collector)
    pairs: list[tuple[Path, Path | None]] = list(pairing.pairs)
    unlabeled_images, orphan_labels = pairing.unlabeled_images, pairing.orphan_labels

    if files.label_format == "labelme" and not files.images.paths:
        return error_collector.read_concurrently(
            lambda path: (find_labelme_image(path), path), orphan_labels
        )
    if files.label_format == "labelme":
        for path in list(orphan_labels):
            with suppress(ValueError):
                if find_labelme_image(path) == path:
                    pairs.append((path, path))
                    orphan_labels.remove(path)

    if files.label_format != "yolo":
        error_collector.add_errors(
            unlabeled_images, lambda image: f"No mask or label in {files.labels.root} for {image}."
        )
    elif unlabeled_images:
        # YOLO omits a background image's file, but an orphan label may be that file, misnamed.
        # GYU-DET is published with both.
        pairs += [(image, None) for image in unlabeled_images]
        if label_format != "gyu-det":
            error_collector.add_errors(
                orphan_labels, lambda label: f"No image for {label}. Rename or remove it."
            )
            orphan_labels = []
    error_collector.add_warnings(
        f"{len(orphan_labels)} labels are unused",
        [f"{path} has no image" for path in orphan_labels],
    )
    return sorted(pairs, key=lambda pair: pair[0])


def _read_label_file(
    path: Path | None, label_format: str, class_names: Mapping[Any, str], boxes: bool, size: Size
) -> Annotation:
    if path is None:
        return Annotation([])
    match label_format:
        case "voc":
            return read_voc(path)
        case "labelme":
            return read_labelme(path)
        case "dacl10k":
            return class_maps.read_dacl10k(path, boxes)
    return read_yolo(path, size, dict(class_names), is_oriented=label_format == "yolo-obb")


def _get_annotation_format(path: Path) -> str:
    return "cvat" if path.suffix.lower() == ".xml" else "coco"


def _read_annotation_file(
    split: Path, path: Path, file_groups: list[LabelFiles], error_collector: ErrorCollector
) -> SplitLabels:
    """Lists the images of `split` that a COCO or CVAT file annotates."""
    label_format = _get_annotation_format(path)
    records, class_names = read_cvat(path) if label_format == "cvat" else read_coco(path)
    images = {get_path_key(image): image for files in file_groups for image in files.images.paths}

    is_inside = get_path_key(path).is_relative_to(get_path_key(split))
    name = path.stem.removeprefix("instances_")
    is_shared = not is_inside and not name.casefold().startswith(split.name.casefold())
    directories = [split, split / "images", split / "images" / name, split / "JPEGImages"]
    directories += [files.images.root for files in file_groups]
    if not is_inside:
        root = split.parent
        directories += [root / name, root / "images" / name, root / "images", root]
    directories = list(filter(Path.is_dir, dict.fromkeys(directories))) or [split]
    name_counts = Counter(image.name for image in images.values())
    unique_images = {image.name: image for image in images.values() if name_counts[image.name] == 1}

    entries = [
        Entry(_find_record_image(record, directories, unique_images), path, record.read_annotation)
        for record in records
    ]
    if is_shared:
        entries = [entry for entry in entries if get_path_key(entry.image_path) in images]
        annotated_keys = {get_path_key(entry.image_path) for entry in entries}
        unlabeled_images = [image for key, image in images.items() if key not in annotated_keys]
        error_collector.add_errors(unlabeled_images, lambda image: f"{path} does not list {image}.")
    elif len({parse_split_name(record.subset) for record in records} - {None}) > 1:
        raise ValueError(f"{path} has several subsets. Put each one's images in `images/SUBSET`.")
    if not entries:
        raise ValueError(f"{path} lists no images of {split}.")

    counts = Counter(entry.image_path for entry in entries)
    if duplicates := [image for image, count in counts.items() if count > 1]:
        raise ValueError(f"{path} has several entries for {format_first_items(duplicates)}.")
    return SplitLabels(split, entries, class_names, {label_format})


def _find_record_image(
    record: ImageRecord, directories: list[Path], images_by_name: dict[str, Path]
) -> Path:
    """Tries each directory that `file_name` may be relative to, and then its last component."""
    base_name = Path(record.file_name).name
    names = dict.fromkeys([Path(record.subset, record.file_name), Path(record.file_name)])
    paths = [directory / name for name in [*names, Path(base_name)] for directory in directories]
    fallback = images_by_name.get(base_name, directories[0] / record.file_name)
    return next(filter(Path.is_file, paths), fallback)


def _erase_ignored_regions(image: np.ndarray, shapes: list[Shape]) -> np.ndarray:
    """Fills `__ignore__` shapes with the mean color, so that their content is not trained on.

    The pixels of labeled shapes are kept.
    """
    ignored_shapes = [shape for shape in shapes if shape.label == IGNORE_LABEL and shape.rasterizer]
    if not ignored_shapes:
        return image
    is_ignored = np.zeros(image.shape[:2], bool)
    for shape in ignored_shapes:
        shape.rasterize(is_ignored)
    for shape in shapes:
        if shape.label not in RESERVED_LABELS and shape.rasterizer:
            shape.rasterize(is_ignored, False)
    erased = image.copy()
    erased[is_ignored] = image[::4, ::4].mean((0, 1)).round()
    return erased
