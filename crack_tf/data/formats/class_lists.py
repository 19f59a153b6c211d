"""Files that name a dataset's classes: YOLO's lists, and the legends of mask images."""

import csv
from pathlib import Path

from crack_tf.data.formats.crack_classes import MaskValue
from crack_tf.data.formats.directories import parse_split_name
from crack_tf.data.formats.parsing import locate_errors, parse_class_name, read_lines, read_yaml
from crack_tf.data.formats.shapes import BACKGROUND_LABEL, IGNORE_LABEL
from crack_tf.data.formats.split_lists import DEFAULT_YAML_NAMES, YAML_SUFFIXES, find_data_yaml

YOLO_NAMES_FILES = [*DEFAULT_YAML_NAMES, "classes.txt", "obj.names", "_darknet.labels"]


def find_yolo_class_names(split: Path, label_directory: Path) -> dict[int, str]:
    """Returns the name of each class id, from the list nearest to the labels, or else `{}`."""
    directories = _get_search_directories(split, label_directory)
    paths: list[Path | None] = [split.parent]  # The dataset may be given as its YAML file.
    paths += [directory / name for directory in directories for name in YOLO_NAMES_FILES]
    for path in paths:
        if path and path.is_file() and (class_names := _read_yolo_names(path)):
            return class_names
    yaml_path = find_data_yaml(split.parent if parse_split_name(split.name) else split)
    return _read_yolo_names(yaml_path) if yaml_path else {}


def find_mask_class_names(split: Path, mask_directory: Path) -> dict[MaskValue, str]:
    """Returns the name of each mask value, from the legend nearest to the masks, or else `{}`."""
    parsers = {
        "_classes.csv": _parse_roboflow_legend,
        "labelmap.txt": _parse_cvat_legend,
        "class_names.txt": _parse_labelme_legend,
    }
    for directory in _get_search_directories(split, mask_directory):
        for name, parse in parsers.items():
            if (path := directory / name).is_file():
                lines = [line for line in read_lines(path) if line and not line.startswith("#")]
                with locate_errors(path):
                    return parse(lines)
    return {}


def _get_search_directories(split: Path, label_directory: Path) -> list[Path]:
    directories = [label_directory, split, label_directory.parent, split.parent]
    if split.parent.name == split.name:  # Extracting `train.zip` can give `train/train`.
        directories.append(split.parent.parent)
    return directories


def _read_yolo_names(path: Path) -> dict[int, str]:
    if path.suffix.lower() in YAML_SUFFIXES:
        names = read_yaml(path).get("names") or []
    else:
        names = "\n".join(read_lines(path)).strip().splitlines()
    with locate_errors(path):
        if isinstance(names, str):
            raise ValueError(f"`names` must be a list or a mapping, got {names[:40]!r}")
        items = enumerate(names) if isinstance(names, list) else names.items()
        return {int(class_id): parse_class_name(name) for class_id, name in items}


def _parse_roboflow_legend(lines: list[str]) -> dict[MaskValue, str]:
    """Parses `Pixel Value, Class` rows."""
    rows = [row for row in csv.reader(lines, skipinitialspace=True) if any(row)]
    if not rows or [name.strip().casefold() for name in rows[0][:2]] != ["pixel value", "class"]:
        raise ValueError("expected the comma-separated header `Pixel Value, Class`")
    return {int(value): parse_class_name(name) for value, name, *_ in rows[1:]}


def _parse_cvat_legend(lines: list[str]) -> dict[MaskValue, str]:
    """Parses `name:R,G,B::` lines. A mask holds either the colors or the lines' indices."""
    class_names: dict[MaskValue, str] = {}
    if not any(":" in line for line in lines):  # Another tool's file of the same name.
        return class_names
    for index, line in enumerate(lines):
        if ":" not in line:
            raise ValueError(f"expected lines such as `crack:128,0,0::`, got {line[:40]!r}")
        name, color, *_ = line.split(":")
        class_names[index] = parse_class_name(name)
        if color:
            class_names[tuple(map(int, color.split(",")))] = class_names[index]
    return class_names


def _parse_labelme_legend(lines: list[str]) -> dict[MaskValue, str]:
    """Parses one name per line. Indices are known only if the background is listed first."""
    names = [line for line in lines if line != IGNORE_LABEL]
    return dict(enumerate(names)) if names[:1] == [BACKGROUND_LABEL] else {}
