"""Directory traversal, atomic writes, and paths that are safe to store and to print."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"}
    | {".heic", ".heif", ".hif", ".avif"}
)
SYSTEM_DIRECTORIES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
# C0 and C1 controls except tab and line feed, and the bidirectional overrides.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def find_files(
    directory: Path, suffixes: Collection[str] | None = PHOTO_SUFFIXES
) -> Iterator[Path]:
    """Yields the files under `directory`, depth first and sorted by name, without hidden ones.

    Symbolic links to directories are followed once each. A subdirectory that cannot be listed is
    yielded itself, so that reading it reports the error.

    Args:
        directory: The root of the traversal.
        suffixes: The lower-case suffixes to include; `None` includes every file.
    """
    visited = set()

    def walk(parent: Path) -> Iterator[Path]:
        visited.add(parent.resolve())
        try:
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError:
            if parent == directory:
                raise
            entries = []
            yield parent
        for entry in entries:
            path = Path(entry)
            if entry.name.startswith(".") or entry.name in SYSTEM_DIRECTORIES:
                continue
            if not _is_directory(entry):
                if suffixes is None or path.suffix.lower() in suffixes:
                    yield path
            elif path.resolve() not in visited:
                yield from walk(path)

    return walk(directory)


def _is_directory(entry: os.DirEntry) -> bool:
    with suppress(OSError):  # A symbolic link that refers to itself raises ELOOP.
        return entry.is_dir()
    return False


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` if the block finishes without an exception.

    The temporary file is hidden, is in the same directory and has the same suffix.

    Example:
        >>> with write_atomically(Path("model.keras")) as temporary_path:
        ...     model.save(temporary_path)
    """
    temporary_path = path.with_name(f".partial-{uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def get_cache_directory() -> Path:
    """Returns `$CRACK_TF_CACHE`, or `~/.cache/crack_tf` if that is not set."""
    return Path(os.environ.get("CRACK_TF_CACHE") or "~/.cache/crack_tf").expanduser()


def normalize_path(path: str | Path) -> Path:
    """Returns the absolute path without `..`. Unlike `Path.resolve`, it keeps symbolic links."""
    return Path(os.path.normpath(Path(path).absolute()))


def to_portable_path(path: str | Path, start: str | Path) -> str:
    """Returns `path` relative to the directory `start`, for storing in an output.

    A relative path that would spell out the user's home directory starts with `~` instead.

    Example:
        >>> to_portable_path("/data/photos/a.jpg", "/data/survey")
        '../photos/a.jpg'
    """
    path, start = normalize_path(path), normalize_path(start)
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  `Path.home` raises if there is none.
    if home.name and path.is_relative_to(home) and not start.is_relative_to(home):
        return escape_path(("~" / path.relative_to(home)).as_posix())
    with suppress(ValueError):  # No relative path leads from one Windows drive to another.
        path = Path(os.path.relpath(path, start))
    text = escape_path(path.as_posix())
    return f"./{text}" if text.startswith("~/") else text


def from_portable_path(text: str, start: str | Path) -> Path:
    """Returns the absolute path for the output of `to_portable_path`."""
    return normalize_path(Path(text).expanduser() if text.startswith("~/") else Path(start, text))


def escape_path(path: str | Path) -> str:
    """Backslash-escapes the bytes of a file name that are not UTF-8, which JSON cannot hold."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def escape_control_characters(text: str) -> str:
    """Backslash-escapes control characters, so that a file name cannot control a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
