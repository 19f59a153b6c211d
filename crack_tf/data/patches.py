"""Image patches with one class each, from class directories or cut from images with masks."""

import hashlib
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from crack_tf.class_names import BINARY_CLASS_NAMES, CRACK, NO_CRACK
from crack_tf.data.errors import FAIL_FAST, ErrorCollector, format_first_items
from crack_tf.data.formats.directories import get_path_key, parse_split_name
from crack_tf.data.formats.labels import find_label_formats
from crack_tf.data.formats.layouts import find_split, find_split_images, find_splits
from crack_tf.data.samples import Sample
from crack_tf.filesystem import find_files
from crack_tf.image.io import read_photo
from crack_tf.image.tiling import PATCH_PX

# Directory names, in lowercase and without separators. SDNET2018 uses CD, UD and the like.
CLASS_DIRECTORY_PATTERNS = {
    CRACK: re.compile("(with)?crack(s|ed)?|pos(itive)?|c[dpw]|有?裂[缝縫纹]"),
    NO_CRACK: re.compile(
        "(no[nt]?|un|without)crack(s|ed)?|crackfree|neg(ative)?|sound|intact|u[dpw]|[无無]裂[缝縫纹]"
    ),
}
MAX_CLASS_DIRECTORY_DEPTH = 3
# The interval of the shuffled groups that each split receives.
SPLIT_INTERVALS = {"train": (0, 0.7), "val": (0.7, 0.85), "test": (0.85, 1)}


@dataclass(frozen=True, eq=False)
class Patch:
    """A small image and its class.

    Attributes:
        name: Its path, or another name for messages.
        label: Its class name.
        group: Shared by the patches of one source image, which stay in one split.
        checksum: Shared by patches with the same pixels.
        load: Returns the `(height, width, 3)` uint8 RGB image.
        image_path: The file for which `read_photo` returns the image, if there is one.
    """

    name: str
    label: str
    group: str
    checksum: int
    load: Callable[[], np.ndarray]
    image_path: Path | None = None


def has_class_directories(directory: str | Path) -> bool:
    """Returns whether there is a directory of cracks beside another class, and no label files."""
    has_classes = bool(_find_class_directories(_get_search_root(Path(directory))))
    return has_classes and not find_label_formats(directory)


def is_split_directory(directory: str | Path) -> bool:
    """Returns whether `directory` is named as a split, such as `val`."""
    return parse_split_name(Path(directory).resolve().name) is not None


def read_patches(directory: str | Path, error_collector: ErrorCollector = FAIL_FAST) -> list[Patch]:
    """Reads every image in the class directories under `directory`, without duplicates."""
    directory = Path(directory)
    search_root = _get_search_root(directory)
    class_directories = _find_class_directories(search_root)
    if not class_directories:
        raise ValueError(
            f"{directory} has no class directories. Expected one named crack, Cracked or Positive, "
            "beside one such as no_crack, Non-cracked or Negative."
        )
    labels_by_path = {
        path: _parse_class_directory_name(class_directory.name)
        for class_directory in class_directories
        for path in find_files(class_directory)
    }
    paths = list(labels_by_path)
    if search_root != directory:
        image_sets = find_split_images(directory, error_collector)
        split_keys = {get_path_key(path) for images in image_sets for path in images.paths}
        paths = [path for path in paths if get_path_key(path) in split_keys]
    if not paths:
        raise ValueError(f"There are no images in {format_first_items(class_directories)}.")
    patches = error_collector.read_concurrently(
        lambda path: _read_patch(path, labels_by_path[path]), paths
    )
    return _remove_duplicates(patches)


def split_patches(patches: Sequence[Patch], seed: int = 0) -> dict[str, list[Patch]]:
    """Splits patches 70/15/15 into `"train"`, `"val"` and `"test"`, stratified and by group.

    Groups are ordered by a hash, so the split depends on no directory's name or order, and adding
    files moves only the few groups at its boundaries.
    """
    groups = defaultdict(list)
    for patch in patches:
        groups[patch.group].append(patch)

    def hash_group(name: str) -> bytes:
        return hashlib.sha256(f"{seed} {name!a}".encode()).digest()

    strata = defaultdict(list)
    for name in sorted(groups, key=hash_group):
        strata[frozenset(patch.label for patch in groups[name])].append(groups[name])

    splits: dict[str, list[Patch]] = {split: [] for split in SPLIT_INTERVALS}
    for split, (start, stop) in SPLIT_INTERVALS.items():
        for stratum in strata.values():
            for group in stratum[round(start * len(stratum)) : round(stop * len(stratum))]:
                splits[split] += group
    return splits


def read_patch_splits(
    directory: str | Path, splits: Sequence[str], seed: int = 0
) -> list[list[Patch]]:
    """Reads splits of a dataset of class directories.

    Args:
        directory: The dataset. Without splits of its own, it is split by `split_patches`.
        splits: Each is `"train"`, `"val"`, `"test"` or `"all"`.
        seed: Determines the generated split.

    Returns:
        The patches of each of `splits`.

    Example:
        >>> train, val = read_patch_splits("metu", ["train", "val"])
    """
    valid_splits = [*SPLIT_INTERVALS, "all"]
    if invalid := [split for split in splits if split not in valid_splits]:
        raise ValueError(f"`split` must be one of {valid_splits}, got {invalid[0]!r}.")
    split_paths = find_splits(directory)
    if split_paths and "all" in splits:
        raise ValueError(f"{directory} has several splits. Name one of {list(split_paths)}.")

    patches = {split: read_patches(path) for split, path in split_paths.items() if split in splits}
    if not split_paths:
        all_patches = read_patches(directory)
        patches = split_patches(all_patches, seed) | {"all": all_patches}
    elif "train" in split_paths and "val" not in split_paths and {"train", "val"} & set(splits):
        parts = split_patches(patches.get("train") or read_patches(split_paths["train"]), seed)
        patches |= {"train": parts["train"] + parts["test"], "val": parts["val"]}
    if empty := [split for split in splits if not patches.get(split)]:
        raise ValueError(f"{directory} has no `{empty[0]}` split, or too few images to create one.")
    return [patches[split] for split in splits]


def cut_patches(sample: Sample, side_px: int = PATCH_PX) -> Iterator[Patch]:
    """Cuts one patch per cell of a grid: centered on the cell's crack, if it has one.

    Args:
        sample: An image with a mask.
        side_px: The side of a cell and of a patch.

    Returns:
        An iterator of patches with the label `"crack"` or `"no_crack"`.

    Example:
        >>> patches = list(cut_patches(read_samples("deepcrack/train")[0]))
    """
    image, mask = sample.load()
    size = np.minimum(side_px, mask.shape)
    for cell in np.ndindex(*(mask.shape // size)):
        corner = np.multiply(cell, size)
        crack_pixels = np.argwhere(mask[_get_window(corner, size)])
        if len(crack_pixels):
            offsets = crack_pixels - size // 2
            nearest_offset = offsets[np.square(offsets).sum(1).argmin()]
            corner = np.clip(corner + nearest_offset, 0, mask.shape - size)
        pixels = image[_get_window(corner, size)].copy()
        name = f"{sample.name} at {corner[1]},{corner[0]}"
        label = CRACK if len(crack_pixels) else NO_CRACK
        yield Patch(name, label, sample.name, sample.checksum, pixels.copy)


def get_patch_class_names(patches: Sequence[Patch]) -> list[str]:
    """Returns `"crack"` (class 0, as in the paper), `"no_crack"`, then the others by name."""
    other_names = {patch.label for patch in patches} - set(BINARY_CLASS_NAMES)
    return [*BINARY_CLASS_NAMES, *sorted(other_names)]


def _parse_class_directory_name(name: str) -> str:
    """Returns `"crack"` or `"no_crack"` if `name` denotes it, or else `name`."""
    compact_name = re.sub(r"[\s_-]", "", name.casefold())
    for class_name, pattern in CLASS_DIRECTORY_PATTERNS.items():
        if pattern.fullmatch(compact_name):
            return class_name
    return name


def _get_search_root(directory: Path) -> Path:
    """Returns the dataset's root for a split that is no directory, such as a listed one."""
    split = parse_split_name(directory.name)
    is_virtual = (
        split and not directory.is_dir() and find_split(directory.parent, split) == directory
    )
    return directory.parent if is_virtual else directory


def _find_class_directories(root: Path, depth: int = MAX_CLASS_DIRECTORY_DEPTH) -> list[Path]:
    children = sorted(filter(Path.is_dir, root.glob("[!.@$_]*"))) if depth else []
    class_names = [_parse_class_directory_name(child.name) for child in children]
    if len(children) > 1 and CRACK in class_names:
        return children
    return [path for child in children for path in _find_class_directories(child, depth - 1)]


def _read_patch(path: Path, label: str) -> Patch:
    checksum = int.from_bytes(hashlib.sha256(read_photo(path).data).digest()[:8])
    # SDNET2018's 7001-12.jpg was cut from the image 7001, but crack-12.jpg is independent.
    source_match = re.fullmatch(r"(.*\d)-\d+", path.stem)
    group = source_match[1] if source_match else str(checksum)
    return Patch(str(path), label, group, checksum, partial(read_photo, path), path)


def _remove_duplicates(patches: list[Patch]) -> list[Patch]:
    """Keeps one of each set of identical patches, or none if their labels conflict."""
    copies_by_checksum = defaultdict(list)
    for patch in patches:
        copies_by_checksum[patch.checksum].append(patch)
    unique_patches, conflicting_names = [], []
    for copies in copies_by_checksum.values():
        if len({patch.label for patch in copies}) == 1:
            unique_patches.append(copies[0])
        else:
            conflicting_names.append(copies[0].name)
    if conflicting_names:
        names = format_first_items(conflicting_names)
        warnings.warn(f"Images that are in two classes are excluded: {names}.", stacklevel=1)
    return unique_patches


def _get_window(corner: np.ndarray, size: np.ndarray) -> tuple[slice, slice]:
    (top, left), (bottom, right) = corner, corner + size
    return slice(top, bottom), slice(left, right)
