"""Splits that a file declares: Ultralytics' `data.yaml`, and lists such as `train.txt`."""

import os
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

from crack_tf.data.errors import ErrorCollector, format_first_items
from crack_tf.data.formats.directories import (
    IMAGE_DIRECTORY_NAMES,
    SPLIT_NAMES,
    find_subdirectories,
    get_path_key,
    is_image_directory_name,
    parse_split_name,
)
from crack_tf.data.formats.parsing import read_lines, read_yaml
from crack_tf.filesystem import PHOTO_SUFFIXES, find_files

YAML_SUFFIXES = (".yaml", ".yml")
DEFAULT_YAML_NAMES = ["data.yaml", "data.yml", "dataset.yaml"]
YAML_NULLS = ("", "~", "null", "Null", "NULL", "None")
# Pascal VOC keeps separate lists for detection and for segmentation.
BOX_LIST_DIRECTORIES = ["ImageSets/Main", "ImageSets/Segmentation", "ImageSets", "splits", "."]
MASK_LIST_DIRECTORIES = ["ImageSets/Segmentation", *BOX_LIST_DIRECTORIES]

# An image's path, followed by a second column such as its mask or its class.
FIRST_COLUMN = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES))}))[\s,]", re.I)


def find_data_yaml(root: Path) -> Path | None:
    """Returns `root` if it is a YAML file, or else the dataset's YAML file in that directory."""
    if root.is_file():
        return root if root.suffix.lower() in YAML_SUFFIXES else None
    for name in DEFAULT_YAML_NAMES:
        if (root / name).is_file():
            return root / name
    paths = [
        path
        for suffix in YAML_SUFFIXES
        for path in sorted(root.glob(f"[!.]*{suffix}", case_sensitive=False))
        if path.is_file() and re.search(rb"(?m)^[\x80-\xff\"']*names\W*:", path.read_bytes())
    ]
    if len(paths) > 1:
        raise ValueError(
            f"{root} has several dataset files: {format_first_items(paths)}. "
            "Pass one of them instead of the directory."
        )
    return paths[0] if paths else None


def find_yaml_sources(root: Path, split: str) -> list[Path]:
    """Returns the image directories and list files that the dataset's YAML file gives `split`.

    A `val` or `test` that repeats `train` counts as absent, as does one whose paths are all
    missing: Roboflow lists three splits even if it exports one.
    """
    yaml_path = find_data_yaml(root)
    if yaml_path is None:
        return []
    content = read_yaml(yaml_path)
    entries: Any = next((content[key] for key in SPLIT_NAMES[split] if key in content), [])
    entries = entries if isinstance(entries, list) else [entries]
    prefix = content.get("path", "")
    if not all(isinstance(entry, str) for entry in [prefix, *entries]):
        raise ValueError(f"{yaml_path}: `path` must be a string, and `{split}` one or a list.")

    prefix = "" if prefix in YAML_NULLS else prefix
    sources = {}
    for entry in entries:
        if entry not in YAML_NULLS:
            # Files in the directory that the user named take precedence over the original of a
            # copied dataset. Roboflow's `../train/images` always means `train/images`.
            is_local = root.is_dir() or (entry.startswith("..") and not prefix)
            local_path = _strip_parents(entry) if is_local else None
            path = PureWindowsPath(prefix, entry)
            sources[entry] = _resolve_path(path, yaml_path.parent, yaml_path.parent, local_path)

    paths = list(dict.fromkeys(filter(None, sources.values())))
    if paths and (missing := [entry for entry, path in sources.items() if not path]):
        raise ValueError(f"{yaml_path} lists {format_first_items(missing)}, which is missing.")
    if split != "train" and paths == find_yaml_sources(root, "train"):
        return []
    return paths


def find_list_file(root: Path, split: str, boxes: bool = False) -> Path | None:
    """Returns the text file that lists the images of `split`, such as `train.txt`."""
    for directory in BOX_LIST_DIRECTORIES if boxes else MASK_LIST_DIRECTORIES:
        paths = sorted((root / directory).glob("*.txt", case_sensitive=False))
        candidates = [path for path in paths if parse_split_name(path.stem) == split]
        if split == "train":
            candidates += [path for path in paths if path.stem.casefold() == "trainval"]
        for path in candidates:
            # Beside `test.jpg`, `test.txt` is a YOLO label.
            is_label = any(
                sibling.suffix.lower() in PHOTO_SUFFIXES
                for sibling in path.parent.glob(f"{path.stem}.*")
            )
            if not is_label and any(read_lines(path)):
                return path
    return None


def read_list_file(path: Path, root: Path, error_collector: ErrorCollector) -> list[Path]:
    """Returns the images in a list of paths, file names or stems. `root` is the dataset's."""
    if not get_path_key(path).is_relative_to(get_path_key(root)):
        root = path.parent
    images_by_name = None
    images, missing = [], []
    for line in read_lines(path):
        if not line or line.startswith("#"):
            continue
        entry = (match[1] if (match := FIRST_COLUMN.match(line)) else line).strip('"')
        listed_path = PureWindowsPath(entry)
        if listed_path.suffix.lower() in PHOTO_SUFFIXES and (
            image := _resolve_path(listed_path, path.parent, root, _strip_parents(entry))
        ):
            images.append(image)
            continue
        if images_by_name is None:
            images_by_name = _index_images(root)
        matches = images_by_name.get(listed_path.as_posix().casefold())
        matches = matches or images_by_name.get(listed_path.name.casefold()) or set()
        if len({match.parent for match in matches}) == 1:
            images += matches  # A stem also matches a mask beside its image.
        else:
            missing.append(entry[:200])
    error_collector.add_errors(missing, lambda name: f"No unique image for {name} in {path}.")
    return images


def _strip_parents(entry: str) -> Path | None:
    """Returns a relative `entry` without its `..` components, or `None` for an absolute one."""
    path = PureWindowsPath(entry)
    return None if path.anchor else Path(*(part for part in path.parts if part != ".."))


def _resolve_path(
    path: PureWindowsPath, base: Path, root: Path, local_path: Path | None
) -> Path | None:
    """Finds a path that may have been written on another machine, or before `root` was moved.

    Args:
        path: The path as written. `PureWindowsPath` accepts both separators.
        base: The directory that a relative `path` starts from.
        root: The directory in which the trailing components of `path` are tried, longest first.
        local_path: A path under `root` that is preferred if `path` leads out of `root`.
    """
    literal_path = Path(os.path.normpath(base / path.as_posix()))
    candidates = [literal_path]
    if local_path and not get_path_key(literal_path).is_relative_to(get_path_key(root)):
        candidates.insert(0, root / local_path)
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    # `val/images` must not be shortened to `images`, which may hold every split.
    is_split = len(parts) > 1 and parse_split_name(parts[-2]) and is_image_directory_name(parts[-1])
    suffix_count = len(parts) - 1 if is_split else len(parts)
    candidates += [root.joinpath(*parts[start:]) for start in range(suffix_count)]
    return next(filter(os.path.exists, candidates), None)


def _index_images(root: Path) -> dict[str, set[Path]]:
    """Indexes the images by relative path and by name, each with and without its suffix."""
    directory = next(iter(find_subdirectories(root, IMAGE_DIRECTORY_NAMES)), root)
    images_by_name = defaultdict(set)
    for image in find_files(directory):
        relative_path = image.relative_to(directory)
        for key in (relative_path, relative_path.with_suffix(""), image.name, image.stem):
            images_by_name[Path(key).as_posix().casefold()].add(image)
    return images_by_name
