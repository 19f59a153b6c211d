"""Pairing of each image with its label file by name, never by sort order."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Container
from dataclasses import dataclass, replace
from pathlib import Path

from crack_tf.data.errors import ErrorCollector, format_first_items
from crack_tf.data.formats.directories import (
    find_label_directories,
    get_path_key,
    is_image_directory_name,
)
from crack_tf.filesystem import PHOTO_SUFFIXES, find_files

TEXT_FORMATS = {".json": "labelme", ".xml": "voc", ".txt": "yolo"}
MASK_SUFFIX_PATTERN = re.compile(r"[_-](mask|label|gt)$")
# Text files that labeling tools leave among the labels.
METADATA_FILE_PATTERN = re.compile(
    r"(classes|labels|train|val|valid|test|readme.*)\.txt|notes\.json", re.IGNORECASE
)


@dataclass(frozen=True)
class FileSet:
    """Images or labels, and the directory under which they were found.

    Attributes:
        root: The directory.
        paths: The files.
        by_stem: Whether files pair by stem alone. By default their subdirectories must match too.
    """

    root: Path
    paths: list[Path]
    by_stem: bool = False

    @classmethod
    def find(
        cls, root: Path, suffixes: Collection[str] = PHOTO_SUFFIXES, by_stem: bool = False
    ) -> FileSet:
        return cls(root, list(find_files(root, suffixes)) if root.is_dir() else [], by_stem)

    def exclude_paths(self, excluded: Container[Path]) -> FileSet:
        return replace(self, paths=[path for path in self.paths if path not in excluded])

    def get_key(self, path: Path) -> str:
        """Returns the part of `path` that an image and its label share."""
        stem = path.stem if self.by_stem else path.relative_to(self.root).with_suffix("").as_posix()
        return MASK_SUFFIX_PATTERN.sub("", stem.casefold())

    def get_label_keys(self, image: Path) -> tuple[str, str]:
        """Returns two keys, because the label of `x.jpg` may be `x.json` or `x.jpg.json`."""
        key = self.get_key(image)
        return key, key + image.suffix.casefold()

    def find_matches(self, labels: FileSet) -> set[Path]:
        """Returns the `labels` that pair with one of these images."""
        keys = {key for image in self.paths for key in self.get_label_keys(image)}
        return {label for label in labels.paths if labels.get_key(label) in keys}


@dataclass(frozen=True)
class LabelFiles:
    """A directory's images, without any masks, and their labels. No labels have no format."""

    images: FileSet
    labels: FileSet
    label_format: str | None


@dataclass(frozen=True)
class Pairing:
    """The result of `pair_files`."""

    pairs: list[tuple[Path, Path]]
    unlabeled_images: list[Path]
    orphan_labels: list[Path]


def find_label_files(
    images: FileSet, label_formats: Collection[str], by_stem: bool = False
) -> LabelFiles:
    """Finds the label files of one format for `images`.

    Args:
        images: All or some of the image files under a directory.
        label_formats: The formats to consider. `"masks"` takes precedence, and then the text
            format that matches most images.
        by_stem: Whether to search directories of any name, and to pair by stem alone.
    """
    use_masks = "masks" in label_formats
    text_suffixes = [suffix for suffix, name in TEXT_FORMATS.items() if name in label_formats]
    directories = find_label_directories(images.root)
    all_images = FileSet.find(images.root, by_stem=by_stem)
    if directories:
        mask_sets = [FileSet.find(path, by_stem=by_stem) for path in directories if use_masks]
    else:
        all_images, masks = _separate_masks(all_images)
        mask_sets = [masks] if use_masks else []
    selected_keys = set(map(get_path_key, images.paths))
    selected = replace(
        all_images, paths=[path for path in all_images.paths if get_path_key(path) in selected_keys]
    )

    labels = next(filter(all_images.find_matches, mask_sets), None)
    if labels is None:
        is_nested = by_stem and is_image_directory_name(images.root.name)
        directories.append(images.root.parent if is_nested else images.root)
        text_sets = [
            FileSet.find(directory, {suffix}, by_stem)
            for directory in directories
            # Without images, only LabelMe files are usable: they locate or embed their own.
            for suffix in text_suffixes
            if all_images.paths or suffix == ".json"
        ]
        if all_images.paths:
            scores = [len(all_images.find_matches(text_set)) for text_set in text_sets]
        else:
            scores = [len(text_set.paths) for text_set in text_sets]
        labels = text_sets[scores.index(max(scores))] if any(scores) else FileSet(images.root, [])

    if not labels.paths:
        return LabelFiles(selected, labels, None)
    suffix = labels.paths[0].suffix.lower()
    if len(selected.paths) < len(all_images.paths):  # The other labels belong to other splits.
        labels = replace(labels, paths=sorted(selected.find_matches(labels)))
    return LabelFiles(selected, labels, TEXT_FORMATS.get(suffix, "masks"))


def pair_files(images: FileSet, labels: FileSet, error_collector: ErrorCollector) -> Pairing:
    """Pairs `images` with `labels` one to one, and reports each ambiguous pair as an error."""
    labels_by_key = defaultdict(list)
    for label in labels.paths:
        labels_by_key[labels.get_key(label)].append(label)

    pairing = Pairing([], [], [])
    images_by_label: dict[Path, Path] = {}
    used_labels = set()
    for image in images.paths:
        keys = filter(labels_by_key.__contains__, images.get_label_keys(image))
        matches = next((labels_by_key[key] for key in keys), [])
        used_labels.update(matches)
        if not matches:
            pairing.unlabeled_images.append(image)
        elif len(matches) > 1:
            error_collector.add_error(f"{image} has several labels: {format_first_items(matches)}.")
        elif (owner := images_by_label.setdefault(matches[0], image)) != image:
            error_collector.add_error(f"{owner} and {image} would share {matches[0]}. Rename one.")
        else:
            pairing.pairs.append((image, matches[0]))

    for label in labels.paths:
        if label not in used_labels and not METADATA_FILE_PATTERN.fullmatch(label.name):
            pairing.orphan_labels.append(label)
    return pairing


def _separate_masks(files: FileSet) -> tuple[FileSet, FileSet]:
    """Splits one directory into images and masks: `x_mask.png`, or `x.png` beside `x.jpg`."""
    non_png_keys = {files.get_key(path) for path in files.paths if path.suffix.lower() != ".png"}
    masks = [
        path
        for path in files.paths
        if MASK_SUFFIX_PATTERN.search(path.stem.casefold())
        or (path.suffix.lower() == ".png" and files.get_key(path) in non_png_keys)
    ]
    return files.exclude_paths(set(masks)), replace(files, paths=masks)
