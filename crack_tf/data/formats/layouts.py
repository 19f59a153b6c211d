"""Discovery of a dataset's splits, and of the images and the annotation file of each.

A split is identified by a path such as `root/train`, whether or not that directory exists. `root`
is the dataset's directory or its YAML file.
"""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from crack_tf.data.errors import ErrorCollector, format_first_items
from crack_tf.data.formats.coco import is_coco_file
from crack_tf.data.formats.cvat import is_cvat_file
from crack_tf.data.formats.directories import (
    IMAGE_DIRECTORY_NAMES,
    IMAGE_SUFFIX_PATTERN,
    SPLIT_NAMES,
    find_image_directory,
    find_label_directories,
    find_subdirectories,
    get_path_key,
    is_image_directory_name,
    list_subdirectories,
    parse_split_name,
)
from crack_tf.data.formats.pairing import FileSet
from crack_tf.data.formats.split_lists import find_list_file, find_yaml_sources, read_list_file
from crack_tf.filesystem import find_files

# A directory with more JSON or XML files has one per image.
MAX_ANNOTATION_FILES = 10
ANNOTATION_FORMATS = {"coco": (".json", is_coco_file), "cvat": (".xml", is_cvat_file)}


def find_split(root: str | Path, split: str) -> Path | None:
    """Returns the `"train"`, `"val"` or `"test"` split of the dataset at `root`, if it has one."""
    root = Path(root)
    if find_yaml_sources(root, split):
        existing_directories = find_subdirectories(root, SPLIT_NAMES[split])
        return next(iter(existing_directories), root / split)
    if name := _find_split_name(root, split):
        return root / name
    return root / split if find_list_file(root, split) else None


def find_splits(root: str | Path) -> dict[str, Path]:
    return {split: path for split in SPLIT_NAMES if (path := find_split(root, split))}


def resolve_split_directory(directory: str | Path) -> Path:
    """Converts a directory of images, such as `train_img` or `images/train`, to its split."""
    directory = Path(directory)
    if directory.name in ("", ".."):
        directory = Path(os.path.normpath(directory.absolute()))
    parent = directory.parent
    if is_image_directory_name(directory.name):
        is_labeled = find_label_directories(directory) or find_annotation_file(parent)
        return parent if is_labeled or find_splits(parent) else directory
    for split in (
        parent.parent / directory.name,
        parent / IMAGE_SUFFIX_PATTERN.sub("", directory.name),
    ):
        if find_image_directory(split) == directory:
            return split
    return directory


def get_single_split(directory: str | Path) -> Path:
    """Returns the one split that `directory` denotes.

    Raises:
        ValueError: If it does not exist, or if it has several splits, which reading would mix.
    """
    split = resolve_split_directory(directory)
    inner_splits = find_splits(split)
    if list(inner_splits) in (["train"], [parse_split_name(split.name)]):
        return inner_splits.popitem()[1]
    if inner_splits:
        paths = ", ".join(map(str, inner_splits.values()))
        raise ValueError(f"{split} is a dataset with separate splits. Name one: {paths}.")
    if split.is_file():
        raise ValueError(
            f"Expected a directory, or a YAML file whose `train` or `val` exists, got {split}."
        )

    split_name = _parse_standard_split_name(split.name)
    if find_image_directory(split).is_dir() or _find_named_coco_file(split):
        return split
    # `root/val` also denotes `root/valid`, `root/val2017` or a declared split.
    if split_name and (actual_split := find_split(split.parent, split_name)):
        return split if actual_split == split else get_single_split(actual_split)
    raise ValueError(f"There is no dataset at {split}.")


def find_split_images(
    split: Path, error_collector: ErrorCollector, boxes: bool = False
) -> list[FileSet]:
    """Returns the image files of `split` by directory. Masks beside their images are included.

    Images that a YAML file or a list assigns to `val` or `test` are removed from `train`.
    """
    image_sets = _list_images(split, error_collector, boxes)
    root = split.parent
    if parse_split_name(split.name) != "train" or not any(
        _find_declared_sources(root / name, boxes) for name in SPLIT_NAMES
    ):
        return image_sets

    held_out_keys = {
        get_path_key(path)
        for name in ("val", "test")
        if (held_out_split := find_split(root, name))
        # Errors in those splits are reported when they are read.
        for images in _list_images(held_out_split, ErrorCollector(collect=True), boxes)
        for path in images.paths
    }
    paths = [path for images in image_sets for path in images.paths]
    leaked = dict.fromkeys(path for path in paths if get_path_key(path) in held_out_keys)
    if paths and len(leaked) == len(paths):
        raise ValueError(f"Every image of {split} is also in its `val` or `test` split.")
    error_collector.add_warnings(
        f"{len(leaked)} images are excluded from {split}",
        [f"{path} is also in `val` or `test`, and is not trained on" for path in leaked],
    )
    return [images.exclude_paths(leaked) for images in image_sets]


def find_annotation_file(split: Path, label_format: str | None = None) -> Path | None:
    """Returns the COCO or CVAT file that is named after `split`, or else the one inside it."""
    if label_format in (None, "coco") and (path := _find_named_coco_file(split)):
        return path
    formats = [
        checks for name, checks in ANNOTATION_FORMATS.items() if label_format in (None, name)
    ]
    directories = [split, *find_subdirectories(split, ["annotations", "labels"])]
    for suffix, is_annotation_file in formats:
        groups = [sorted(path.glob(f"[!.]*{suffix}", case_sensitive=False)) for path in directories]
        groups = [paths for paths in groups if len(paths) <= MAX_ANNOTATION_FILES]
        if label_format and split.is_dir():
            groups.append(list(find_files(split, {suffix})))
        for paths in groups:
            # A file that is named after one split does not annotate the others.
            paths = [
                path
                for path in paths
                if parse_split_name(path.stem) in (None, parse_split_name(split.name))
                and path.is_file()
                and is_annotation_file(path)
            ]
            if len(paths) > 1:
                raise ValueError(
                    f"{split} has several annotation files: {format_first_items(paths)}. Keep one."
                )
            if paths:
                return paths[0]
    return None


def _parse_standard_split_name(name: str) -> str | None:
    """Like `parse_split_name`, but a name such as `train2017` denotes only its own directory."""
    return next((split for split, names in SPLIT_NAMES.items() if name.casefold() in names), None)


def _find_split_name(root: Path, split: str) -> str | None:
    """Returns the name that the directories or the COCO files of `root` give `split`."""

    def may_be_split(name: str) -> bool:
        return split in name.casefold()

    names = []
    for directory in list_subdirectories(root, may_be_split):
        name = IMAGE_SUFFIX_PATTERN.sub("", directory.name)
        if name == directory.name or find_label_directories(directory):
            names.append(name)
    for directory in find_subdirectories(root, IMAGE_DIRECTORY_NAMES):
        names += [path.name for path in list_subdirectories(directory, may_be_split)]
    names = [name for name in names if parse_split_name(name) == split]
    if not names and parse_split_name(root.name) != split:  # `train/train.json` is no sub-split.
        names = [
            path.stem.removeprefix("instances_")
            for path in _list_json_files(root)
            if parse_split_name(path.stem) == split and is_coco_file(path)
        ]

    for standard_name in SPLIT_NAMES[split]:
        for name in names:
            if name.casefold() == standard_name:
                return name
    if len(set(names)) > 1:
        raise ValueError(
            f"{root} has several `{split}` splits: {format_first_items(sorted(set(names)))}. "
            "List the ones to use in a data.yaml."
        )
    return names[0] if names else None


def _list_json_files(root: Path) -> list[Path]:
    return sorted([*root.glob("annotations/*.json"), *root.glob("*.json")])


def _find_named_coco_file(split: Path) -> Path | None:
    """Returns, for `train`, a file such as `annotations/instances_train2017.json`."""
    pattern = re.compile(rf"(instances_)?{re.escape(split.name)}\d*", re.IGNORECASE)
    paths = (path for path in _list_json_files(split.parent) if pattern.fullmatch(path.stem))
    return next(filter(is_coco_file, paths), None)


def _find_declared_sources(split: Path, boxes: bool) -> list[Path]:
    """Returns the image directories and list files that a file declares for `split`."""
    root = split.parent
    name = _parse_standard_split_name(split.name)
    if name is None:
        return []
    if sources := find_yaml_sources(root, name):
        return sources
    list_file = None if _find_split_name(root, name) else find_list_file(root, name, boxes)
    return [list_file] if list_file else []


def _list_images(split: Path, error_collector: ErrorCollector, boxes: bool) -> list[FileSet]:
    declared_sources = _find_declared_sources(split, boxes)
    if not declared_sources:
        images = FileSet.find(find_image_directory(split))
        _reject_mixed_splits(images)
        return [images]

    root = split.parent if split.parent.is_dir() else split.parent.parent
    find_label_directories_cached = cache(find_label_directories)
    paths_by_directory: dict[Path, dict[Path, None]] = defaultdict(dict)
    for source in declared_sources:
        if source.is_dir():
            images = FileSet.find(find_image_directory(source))
            paths_by_directory[images.root] |= dict.fromkeys(images.paths)
        else:
            for path in read_list_file(source, root, error_collector):
                image_directories = (p for p in path.parents[:3] if is_image_directory_name(p.name))
                directory = next(image_directories, None)
                # A dataset may itself be stored under a directory named `images`.
                if directory is None or not find_label_directories_cached(directory):
                    directory = path.parent
                paths_by_directory[directory][path] = None
    return [FileSet(directory, list(paths)) for directory, paths in paths_by_directory.items()]


def _reject_mixed_splits(images: FileSet) -> None:
    """Raises if the subdirectories hold splits, under names or at depths that are not read."""
    directories = {path.parent.relative_to(images.root) for path in images.paths} - {Path()}
    words = {word for path in directories for word in re.findall("[a-z]+", str(path).casefold())}
    splits = set(filter(None, map(parse_split_name, words)))
    for name in {path.parts[0] for path in directories}:
        splits |= {split for split in SPLIT_NAMES if find_list_file(images.root / name, split)}
    if "train" in splits and len(splits) > 1:
        raise ValueError(
            f"{images.root} has several splits under {format_first_items(sorted(directories))}. "
            "Name the directory that holds the splits, or declare them in a data.yaml."
        )
