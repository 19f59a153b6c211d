"""Naming conventions of the directories that hold splits, images and labels."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

SPLIT_NAMES = {
    "train": ["train", "training"],
    "val": ["val", "valid", "validation"],
    "test": ["test", "testing"],
}
# Both in lowercase and in order of preference.
IMAGE_DIRECTORY_NAMES = ["images", "image", "imgs", "img", "jpegimages", "img_dir"]
LABEL_DIRECTORY_NAMES = [
    "masks", "mask", "segmentationclass", "labels", "label", "lab", "annotations", "annotation",
    "ann_dir", "gt", "groundtruth", "ground_truth",
]  # fmt: skip

# Matches `train`, `train2017`, `train_set`, `obj_train_data`, `autosplit_train` and the like.
SPLIT_PATTERN = re.compile(r"(?:obj_|autosplit_|instances_)?([a-z]+?)(?:[_-]?(?:\d{4}|data|set))?")
IMAGE_SUFFIX_PATTERN = re.compile(rf"[_-]({'|'.join(IMAGE_DIRECTORY_NAMES)})$", re.IGNORECASE)


def parse_split_name(name: str) -> str | None:
    """Returns `"train"`, `"val"` or `"test"` if `name` denotes that split, or else `None`."""
    match = SPLIT_PATTERN.fullmatch(name.casefold())
    splits = (split for split, names in SPLIT_NAMES.items() if match and match[1] in names)
    return next(splits, None)


def is_image_directory_name(name: str) -> bool:
    return name.casefold() in IMAGE_DIRECTORY_NAMES


def list_subdirectories(parent: Path, is_match: Callable[[str], object]) -> list[Path]:
    """Returns the subdirectories whose name matches, sorted, or none if `parent` is unreadable."""
    try:
        names = os.listdir(parent)  # noqa: PTH208 - A `Path` for each of many images is slow.
    except OSError:
        return []
    paths = [parent / name for name in sorted(filter(is_match, names))]
    return list(filter(Path.is_dir, paths))


def find_subdirectories(parent: Path, names: Sequence[str]) -> list[Path]:
    """Returns the subdirectories with these `names`, in that order and in any letter case."""
    ranks = {name.casefold(): rank for rank, name in enumerate(names)}
    paths = list_subdirectories(parent, lambda name: name.casefold() in ranks)
    return sorted(paths, key=lambda path: ranks[path.name.casefold()])


def find_image_directory(split: Path) -> Path:
    """Returns `train/images`, `train_img` or `images/train` for `train`, or else `split` itself."""
    suffixed_names = [f"{split.name}{joint}{n}" for n in IMAGE_DIRECTORY_NAMES for joint in "_-"]
    candidates = find_subdirectories(split, IMAGE_DIRECTORY_NAMES)
    candidates += find_subdirectories(split.parent, suffixed_names)
    nested_candidates = [
        path
        for parent in find_subdirectories(split.parent, IMAGE_DIRECTORY_NAMES)
        for path in find_subdirectories(parent, [split.name])
    ]
    for candidate in candidates + nested_candidates:
        if find_label_directories(candidate):
            return candidate
    return split if split.is_dir() else next(iter(nested_candidates), split)


def find_label_directories(image_directory: Path) -> list[Path]:
    """Returns the directories that parallel `image_directory`, as `labels/a` does `images/a`."""
    prefix = IMAGE_SUFFIX_PATTERN.sub("", image_directory.name)
    suffixed_names = [f"{prefix}{joint}{name}" for name in LABEL_DIRECTORY_NAMES for joint in "_-"]
    directories = find_subdirectories(image_directory.parent, suffixed_names)
    for ancestor in [image_directory, *image_directory.parents[:2]]:
        if is_image_directory_name(ancestor.name):
            subpath = image_directory.relative_to(ancestor)
            siblings = find_subdirectories(ancestor.parent, LABEL_DIRECTORY_NAMES)
            directories += [sibling / subpath for sibling in siblings]
    return list(filter(Path.is_dir, directories))


def get_path_key(path: Path) -> Path:
    """Returns a normalized path for comparisons. Symbolic links stay distinct."""
    return Path(os.path.normpath(path.absolute()).casefold())
