"""A survey's output directory, which never overwrites a file that the user created or edited."""

import hashlib
import itertools
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

import filelock

from crack_tf.filesystem import write_atomically
from crack_tf.inspection.results import Result
from crack_tf.inspection.results_file import Line, encode_record, read_latest_lines

RESULTS_FILENAME = "results.jsonl"
SURFACES_FILENAME = "surfaces.jsonl"
STATE_DIRECTORY = ".crack_tf"


class OutputDirectory:
    """Reads and writes the files of one survey.

    A manifest holds the digest of every file written. A file that does not match it belongs to
    the user, such as a spreadsheet with added notes, and the new output gets another name.

    Results are kept in three JSON Lines files. `results.jsonl` holds the finished ones. During a
    run, `pending.jsonl` holds a failed placeholder for each unfinished photo, and
    `outdated.jsonl` the earlier results that the run is replacing, in case it cannot.

    Args:
        root: The directory. It is created on the first write.
        writer_id: Gives this process a manifest file of its own, since appends to one file from
            several machines are not atomic.
    """

    def __init__(self, root: str | Path, writer_id: str | None = None) -> None:
        self.root = Path(root)
        self.state_directory = self.root / STATE_DIRECTORY
        manifest_name = f"written-{writer_id}.txt" if writer_id else "written.txt"
        self._manifest_path = self.state_directory / manifest_name
        self._results_path = self.root / RESULTS_FILENAME
        self._pending_path = self.state_directory / "pending.jsonl"
        self._outdated_path = self.state_directory / "outdated.jsonl"
        self._lock = threading.RLock()
        self._loaded_manifest: dict[str, tuple[str, ...]] | None = None

    def exists(self) -> bool:
        """Returns whether anything was ever written here."""
        return self.state_directory.is_dir()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Holds the directory's lock. Raises `ValueError` if another process has it."""
        self.state_directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.state_directory / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"Another run is writing to {self.root}.") from None
        with lock:
            self._loaded_manifest = None  # Another process may have written in the meantime.
            yield

    def write(self, name: str, data: bytes) -> str:
        """Writes a file atomically, and returns `name` or the alternative name that it got."""
        digest = hashlib.sha256(data).hexdigest()
        is_locked = False
        for candidate in generate_alternative_names(name):
            path = self.resolve(candidate)
            existing_digest = compute_file_digest(path)
            is_replaceable = existing_digest in (digest, *self._manifest.get(candidate, ()))
            if not is_replaceable and path.exists():
                continue
            # The manifest is written first, so that a kill cannot leave an output unlisted.
            self._add_to_manifest(candidate, digest)
            if existing_digest == digest:  # A rebuild changes few of a survey's files.
                break
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(data)
                break
            except PermissionError:  # Windows locks a file that is open in Excel.
                if is_locked:
                    raise
                is_locked = True
        return candidate

    def remove(self, name: str) -> None:
        """Deletes a file if it was written here and is unchanged."""
        if self.owns(name):
            self.resolve(name).unlink()

    def list_written(self, prefix: str) -> list[str]:
        """Lists the names under `prefix` that were ever written, except outdated results' files."""
        names = (name for name in self._manifest if name.startswith(prefix))
        return sorted(name for name in names if name not in self._outdated_files)

    def owns(self, name: str) -> bool:
        """Returns whether the file exists exactly as it was written."""
        return compute_file_digest(self.resolve(name)) in self._manifest.get(name, ())

    def is_output(self, path: Path) -> bool:
        """Returns whether a path under `root` was ever written."""
        name = path.relative_to(self.root).as_posix()
        return name in (RESULTS_FILENAME, SURFACES_FILENAME) or name in self._manifest

    def read_results(self) -> Iterator[Result]:
        """Yields the latest result of each photo, sorted by name."""
        return (line.to_result(self.root) for line in self.read_lines())

    def list_names(self) -> list[str]:
        """Returns the sorted photo names, without parsing the results."""
        return [line.name for line in self.read_lines()]

    def read_lines(self) -> Iterator[Line]:
        """Yields the unparsed lines of `results`."""
        return read_latest_lines([self._pending_path, self._results_path])

    def read_outdated_lines(self) -> Iterator[Line]:
        return read_latest_lines([self._outdated_path])

    def append(self, result: Result) -> None:
        """Saves one result, which supersedes an earlier one of the same name."""
        data = encode_record(result.to_record())
        with self._lock, self._results_path.open("ab") as file:
            file.write(data)

    def replace_results(self, results: Iterable[Result]) -> None:
        """Rewrites `results.jsonl` atomically. `results` may be reading from it."""
        self.state_directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(self._results_path) as path, path.open("wb") as file:
            file.writelines(encode_record(result.to_record()) for result in results)
        self._pending_path.unlink(missing_ok=True)

    def drop_superseded(self) -> None:
        """Leaves one line per photo in `results.jsonl`."""
        with write_atomically(self._results_path) as path, path.open("wb") as file:
            file.writelines(line.data for line in read_latest_lines([self._results_path]))

    def replace_lines(self, lines: Iterable[tuple[str, bytes]]) -> None:
        """Rewrites the three result files from `(kind, line)` pairs, which may be read from them.

        The kind is `"finished"`, `"pending"` or `"outdated"`.
        """
        # The stack replaces them in reverse order, so a result is never in none of the files.
        paths = {
            "finished": self._results_path,
            "pending": self._pending_path,
            "outdated": self._outdated_path,
        }
        with ExitStack() as replacements:
            temporary_paths = {
                kind: replacements.enter_context(write_atomically(path))
                for kind, path in paths.items()
            }
            with ExitStack() as stack:
                files = {
                    kind: stack.enter_context(path.open("wb"))
                    for kind, path in temporary_paths.items()
                }
                for kind, data in lines:
                    files[kind].write(data)
        for path in (self._pending_path, self._outdated_path):
            if not path.stat().st_size:
                path.unlink()
        self.__dict__.pop("_outdated_files", None)

    def merge_manifests(self) -> None:
        """Moves the entries of the writers' own manifest files into the main one."""
        for path in sorted(self.state_directory.glob("written-*.txt")):
            with self._manifest_path.open("ab") as manifest:
                manifest.write(path.read_bytes())
            path.unlink()
        self._loaded_manifest = None

    @property
    def _manifest(self) -> dict[str, tuple[str, ...]]:
        """The digests that were ever written under each name."""
        with self._lock:
            if self._loaded_manifest is None:
                manifest: dict[str, tuple[str, ...]] = {}
                for path in self.state_directory.glob("written*.txt"):
                    with path.open(encoding="ascii", errors="replace") as file:
                        for entry in file:
                            digest, _, quoted_name = entry.strip().partition(":")
                            if name := unquote(quoted_name):
                                manifest[name] = (*manifest.get(name, ()), digest)
                self._loaded_manifest = manifest
            return self._loaded_manifest

    @cached_property
    def _outdated_files(self) -> set[str]:
        results = (line.to_result(self.root) for line in self.read_outdated_lines())
        return {name for result in results for name in result.files.values()}

    def _add_to_manifest(self, name: str, digest: str) -> None:
        with self._lock:
            digests = self._manifest.get(name, ())
            if digest not in digests:
                self.state_directory.mkdir(parents=True, exist_ok=True)
                with self._manifest_path.open("a", encoding="ascii") as file:
                    file.write(f"\n{digest}:{quote(name)}")
                self._manifest[name] = (*digests, digest)

    def resolve(self, name: str) -> Path:
        """Returns the path of an output. `name` may be untrusted, as in `results.jsonl`."""
        relative_path = Path(name)
        if ".." in relative_path.parts or relative_path.anchor:
            raise ValueError(f"{name!r} lies outside {self.root}")
        return self.root / relative_path


def compute_file_digest(path: Path) -> str | None:
    """Returns the SHA-256 of a regular file, or `None` if it is missing or unreadable."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def generate_alternative_names(name: str) -> Iterator[str]:
    """Yields `a.png`, `a (2).png`, `a (3).png` and so on."""
    yield name
    path = PurePosixPath(name)
    for number in itertools.count(2):
        yield str(path.with_stem(f"{path.stem} ({number})"))
