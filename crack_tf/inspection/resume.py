"""Matches the photos of a run with the results that the survey already holds."""

from __future__ import annotations

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from crack_tf.filesystem import escape_path, from_portable_path, normalize_path
from crack_tf.image.exif import read_exif
from crack_tf.inspection.output_directory import OutputDirectory, generate_alternative_names
from crack_tf.inspection.photos import Photo
from crack_tf.inspection.results_file import Line, reject_malformed_record
from crack_tf.inspection.scale_source import ScaleSetting


@dataclass(frozen=True, slots=True)
class SavedEntry:
    """The fields of a saved result that planning needs, without its findings.

    Attributes:
        file: The absolute path of the photo's file, with non-UTF-8 bytes escaped.
        scale_setting: `None` if an earlier release did not save it and it cannot be derived.
        is_outdated: Whether an interrupted run left the result in `outdated.jsonl`.
    """

    name: str
    file: str
    fragment: str
    photo_sha256: str | None
    settings_sha256: str | None
    is_failed: bool
    source_missing: bool
    taken: str | None
    model: str | None
    detector: str | None
    scale_setting: ScaleSetting | None
    limit_mm: float | None
    files: dict[str, str]
    is_outdated: bool = False


@dataclass(frozen=True, slots=True)
class Match:
    """A photo of the run.

    Attributes:
        photo: It has its final name in the survey.
        photo_sha256: `None` if the file is unreadable or has not been hashed.
        earlier: The saved result of the same photo.
        displaced: The saved result of different content at the same path, as on a reused card.
    """

    photo: Photo
    photo_sha256: str | None
    earlier: SavedEntry | None
    displaced: SavedEntry | None


def load_entries(output: OutputDirectory) -> list[SavedEntry]:
    """Reads an entry for each photo, preferring an outdated result to a failed placeholder."""
    root = normalize_path(output.root)
    entries = {line.name: _parse_entry(line, root) for line in output.read_lines()}
    for line in output.read_outdated_lines():
        placeholder = entries.get(line.name)
        if placeholder is None or placeholder.is_failed:
            entry = replace(_parse_entry(line, root), is_outdated=True)
            if placeholder:  # It holds the settings that the interrupted run was given.
                entry = replace(
                    entry, scale_setting=placeholder.scale_setting, limit_mm=placeholder.limit_mm
                )
            entries[line.name] = entry
    return list(entries.values())


def get_photo_digest(file_digest: str | None, fragment: str) -> str | None:
    """Returns a digest that also distinguishes the pages, frames or windows of one file."""
    if file_digest is None or not fragment:
        return file_digest
    return hashlib.sha256(f"{file_digest}{fragment}".encode()).hexdigest()


def match_photos(
    photos: Sequence[Photo], digests: Sequence[str | None], entries: Sequence[SavedEntry]
) -> tuple[list[Match], list[SavedEntry]]:
    """Pairs photos with saved results by path and digest, and gives each photo a unique name.

    Returns:
        A match for each photo, and the entries that match no photo.
    """
    files = [escape_path(normalize_path(photo.path)) for photo in photos]
    unmatched = {entry.name: entry for entry in entries}
    by_location = defaultdict(list)
    for entry in entries:
        by_location[entry.file, entry.fragment].append(entry)
    at_location = [
        by_location.get((file, photo.fragment), [])
        for file, photo in zip(files, photos, strict=True)
    ]
    earlier: dict[int, SavedEntry] = {}

    def match_remaining(get_candidates: Callable[[int], Iterable[SavedEntry]]) -> None:
        for index in range(len(photos)):
            if index not in earlier:
                candidates = (entry for entry in get_candidates(index) if entry.name in unmatched)
                if entry := next(candidates, None):
                    earlier[index] = unmatched.pop(entry.name)

    def find_unchanged(index: int) -> list[SavedEntry]:
        digest = digests[index]
        return [entry for entry in at_location[index] if digest and entry.photo_sha256 == digest]

    def find_same_name(index: int) -> list[SavedEntry]:
        entry = unmatched.get(photos[index].name)
        return [entry] if entry and digests[index] and entry.photo_sha256 == digests[index] else []

    def find_moved(index: int) -> list[SavedEntry]:
        moved = moved_by_digest.get(digests[index] or "")
        return [moved.popleft()] if moved else []

    def find_replaceable(index: int) -> Iterator[SavedEntry]:
        # An edited photo keeps its capture time; another photo under the same name does not.
        for entry in at_location[index]:
            if entry.is_failed or (
                entry.taken and entry.taken == _read_capture_time(photos[index])
            ):
                yield entry

    match_remaining(find_unchanged)
    match_remaining(find_same_name)
    run_files = set(files)
    moved_by_digest: dict[str | None, deque[SavedEntry]] = defaultdict(deque)
    for entry in unmatched.values():
        if entry.source_missing or entry.file in run_files or not Path(entry.file).exists():
            moved_by_digest[entry.photo_sha256].append(entry)
    match_remaining(find_moved)
    match_remaining(find_replaceable)

    names = _assign_names(photos, files, earlier, list(unmatched.values()))
    matches = []
    for index, photo in enumerate(photos):
        displaced = [entry for entry in at_location[index] if entry.name in unmatched]
        displaced.sort(key=lambda entry: entry.source_missing)
        matches.append(
            Match(
                replace(photo, name=names[index]),
                digests[index],
                earlier.get(index),
                displaced[0] if displaced else None,
            )
        )
    return matches, list(unmatched.values())


def is_source_missing(entry: SavedEntry, searched_roots: set[Path]) -> bool:
    """Returns whether an entry that matches no photo of the run has lost its photo."""
    was_searched = is_under(entry, searched_roots)
    return was_searched or entry.source_missing or not Path(entry.file).exists()


def is_under(entry: SavedEntry, paths: set[Path]) -> bool:
    """Returns whether the entry's file is one of `paths`, or is below one of them."""
    file = Path(entry.file)
    return not paths.isdisjoint([file, *file.parents])


def select_prunable(
    missing: dict[str, SavedEntry], searched_roots: set[Path]
) -> dict[str, SavedEntry]:
    """Returns the entries of `missing` whose photos are known to be gone.

    Outside the searched directories, a path that does not exist may only mean that a drive is not
    mounted, or that the survey was moved without its photos.
    """
    # A shell expands `photos/*.jpg` to the files that exist, so their siblings count as searched.
    directories = {root.parent for root in searched_roots if not root.is_dir()}
    return {
        name: entry
        for name, entry in missing.items()
        if is_under(entry, searched_roots) or Path(entry.file).parent in directories
    }


def _read_capture_time(photo: Photo) -> str | None:
    return read_exif(photo.path).taken


def _assign_names(
    photos: Sequence[Photo],
    files: Sequence[str],
    earlier: dict[int, SavedEntry],
    others: Sequence[SavedEntry],
) -> list[str]:
    """A photo that has not moved keeps its name. No photo takes the name of another's result."""
    kept_names = {
        index: entry.name
        for index, entry in earlier.items()
        if entry.file == files[index] or entry.name == photos[index].name
    }
    # New names are relative to the directories that the existing names are relative to.
    roots = {_get_name_root(entry.file, entry.name) for entry in others}
    roots |= {_get_name_root(files[index], name) for index, name in kept_names.items()}
    # Windows and macOS ignore case.
    used_names = {entry.name.casefold() for entry in [*others, *earlier.values()]}

    names = []
    for index, photo in enumerate(photos):
        if (name := kept_names.get(index)) is None:
            preferred_name = _get_preferred_name(roots, files[index], photo.name, bool(others))
            own_name = earlier[index].name if index in earlier else None
            filenames = generate_alternative_names(preferred_name.removesuffix(photo.fragment))
            name = next(
                candidate
                for candidate in (filename + photo.fragment for filename in filenames)
                if candidate == own_name or candidate.casefold() not in used_names
            )
            used_names.add(name.casefold())
        names.append(name)
    return names


def _get_name_root(file: str, name: str) -> Path:
    """Returns the directory that `name` is relative to."""
    directories = Path(file).parents
    return directories[min(name.count("/"), len(directories) - 1)]


def _get_preferred_name(roots: set[Path], file: str, name: str, has_others: bool) -> str:
    """Prefixes the name of a photo from a further directory with that directory's name."""
    root = _get_name_root(file, name)
    if known_root := next((path for path in (root, *root.parents) if path in roots), None):
        return (root.relative_to(known_root) / name).as_posix()
    return f"{root.name or '_'}/{name}" if has_others else name


def _parse_entry(line: Line, root: Path) -> SavedEntry:
    record = line.to_record()
    with reject_malformed_record(line.location):
        return SavedEntry(
            name=line.name,
            file=escape_path(from_portable_path(record["source"] or line.name, root)),
            fragment=record.get("fragment", ""),
            photo_sha256=record["photo_sha256"],
            settings_sha256=record["settings_sha256"],
            is_failed=record["error"] is not None,
            source_missing=record.get("source_missing", False),
            taken=record["taken"],
            model=record["model"],
            detector=record.get("detector"),
            scale_setting=_get_scale_setting(record),
            limit_mm=record.get("original_limit_mm", record["limit_mm"]),
            files=dict(record["files"]),
        )


def _get_scale_setting(record: dict) -> ScaleSetting | None:
    """Derives the setting from the scale for releases up to 0.2.1, which did not save it."""
    if (setting := record.get("scale_setting")) is not None:
        return {name: value and float(value) for name, value in setting.items()}
    scale = record["original_scale"]
    if scale is None:
        return {}
    return {"mm_per_px": float(scale["mm_per_px"])} if scale["source"] == "mm_per_px" else None
