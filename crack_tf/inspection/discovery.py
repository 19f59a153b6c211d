"""Finds the photos in files and directory trees, and names each uniquely."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath

from crack_tf.filesystem import PHOTO_SUFFIXES, escape_path, find_files, normalize_path
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.photos import Photo
from crack_tf.inspection.video import VIDEO_SUFFIXES

# Image formats that cannot be decoded. They are listed so that they are reported as failed.
UNSUPPORTED_SUFFIXES = frozenset(
    {".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".iiq", ".3fr"}
    | {".gif", ".jp2", ".jxl"}
)
MAX_STEM_BYTES = 220  # File systems allow 255 bytes, and outputs append suffixes.


@dataclass(frozen=True)
class Listing:
    """The files that were found.

    Attributes:
        photos: The files to process, in traversal order.
        skipped: The other files, except hidden ones and the outputs of surveys.
        roots: The absolute paths that were searched.
    """

    photos: list[Photo]
    skipped: list[Path]
    roots: list[Path]


def list_photos(paths: Sequence[str | Path], output_directory: Path | None = None) -> Listing:
    """Finds the photos in `paths`, and names each by its path below their common directory.

    Args:
        paths: Files, directories and glob patterns.
        output_directory: A directory to leave out if it lies inside one of `paths`.

    Raises:
        FileNotFoundError: If a path does not exist.
        ValueError: If there is no photo.
    """
    roots = [match for path in paths for match in _expand_pattern(Path(path))]
    if missing := [str(root) for root in roots if not root.exists()]:
        raise FileNotFoundError(f"There is no file or directory {', '.join(missing)}")

    files = {
        normalize_path(file): file for root in roots for file in _list_files(root, output_directory)
    }
    photo_stems = {file.with_suffix("") for file in files if file.suffix.lower() in PHOTO_SUFFIXES}
    directories = [normalize_path(root if root.is_dir() else root.parent) for root in roots]
    common_depth = len(get_common_path_parts(directory.parts for directory in directories))

    photos, skipped = [], []
    for absolute_path, file in files.items():
        if _is_photo(absolute_path, photo_stems):
            photos.append(Photo(file, _create_name(absolute_path.parts[common_depth:])))
        else:
            skipped.append(file)
    if not photos:
        raise ValueError(f"There are no photos in {', '.join(map(str, roots))}.")
    return Listing(photos, skipped, [normalize_path(root) for root in roots])


def get_common_path_parts(directories: Iterable[tuple[str, ...]]) -> list[str]:
    """Returns the longest common prefix of paths that are given as tuples of parts."""
    levels = zip(*directories, strict=False)
    return [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]


def _expand_pattern(path: Path) -> list[Path]:
    """Expands `~` and `*` as a Unix shell would, since Windows and notebooks do not."""
    if path.exists():
        return [path]
    matches = glob.glob(os.path.expanduser(path))  # noqa: PTH111, PTH207
    return [Path(match) for match in sorted(matches)] or [path]


def _list_files(root: Path, output_directory: Path | None) -> Iterator[Path]:
    """Yields the files under `root` that no survey wrote."""
    if not root.is_dir():
        if not root.name.startswith("._"):
            yield root
        return

    excluded = output_directory.resolve() if output_directory else None
    if excluded and root.resolve() not in excluded.parents:
        excluded = None

    @cache
    def get_surveys(directory: Path) -> list[OutputDirectory]:
        """Returns the output directories between `root` and `directory`."""
        outer = [] if directory == root else get_surveys(directory.parent)
        survey = OutputDirectory(directory)
        return [*outer, survey] if survey.exists() else outer

    @cache
    def is_excluded(directory: Path) -> bool:
        return excluded is not None and directory.resolve().is_relative_to(excluded)

    for file in find_files(root, suffixes=None):
        surveys = get_surveys(file.parent)
        if not is_excluded(file.parent) and not any(survey.is_output(file) for survey in surveys):
            yield file


def _is_photo(path: Path, photo_stems: set[Path]) -> bool:
    suffix = path.suffix.lower()
    if suffix in PHOTO_SUFFIXES:
        return not path.is_fifo()  # Opening a named pipe would block.
    if suffix in UNSUPPORTED_SUFFIXES or suffix in VIDEO_SUFFIXES:
        # A RAW file or a Live Photo's clip shows the same as the photo beside it.
        is_companion = (
            suffix not in VIDEO_SUFFIXES - {".mov"} and path.with_suffix("") in photo_stems
        )
        return not is_companion and not path.is_fifo()
    return path.is_dir()  # An unreadable directory is reported as a failed photo.


def _create_name(parts: Sequence[str]) -> str:
    # Paths on different Windows drives have no common directory, so the first part is like "D:\".
    parts = [escape_path(part).replace(":\\", "").replace("\\", "_") for part in parts]
    name = PurePosixPath(*parts)
    stem = name.stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore")
    return str(name.with_stem(stem))
