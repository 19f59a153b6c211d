"""Writes the report's files, and deletes those that no longer belong to it."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from crack_tf.inspection.output_directory import OutputDirectory


class OutputWriter:
    """Writes files in groups, such as the files of one photo.

    Groups may share a file, and different groups may be written from different threads.
    """

    def __init__(self, output_directory: OutputDirectory) -> None:
        self._output_directory = output_directory
        self._groups: dict[Hashable, tuple[str, ...]] = {}
        self._reference_counts: Counter[str] = Counter()
        self._alternative_names: dict[str, str] = {}
        self._lock = threading.Lock()

    def write_group(self, key: Hashable, files: Mapping[str, bytes]) -> list[str]:
        """Replaces the files of a group, and returns the names under which they were saved."""
        saved_names = [self._output_directory.write(name, data) for name, data in files.items()]
        with self._lock:
            for name, saved_name in zip(files, saved_names, strict=True):
                self._alternative_names.pop(name, None)
                if saved_name != name:
                    self._alternative_names[name] = saved_name
        self.set_group(key, saved_names)
        return saved_names

    def set_group(self, key: Hashable, saved_names: Sequence[str]) -> None:
        """Makes existing files a group, and deletes those that thereby leave their last group."""
        with self._lock:
            self._reference_counts.update(saved_names)
            for name in self._groups.get(key, ()):
                self._reference_counts[name] -= 1
                if not self._reference_counts[name]:
                    del self._reference_counts[name]
                    self._output_directory.remove(name)
            self._groups[key] = tuple(saved_names)

    def has_files(self, prefix: str) -> bool:
        """Returns whether any group has a file whose name starts with `prefix`."""
        with self._lock:
            return any(name.startswith(prefix) for name in self._reference_counts)

    def remove_stale_files(self, prefixes: Iterable[str], kept_names: Iterable[str]) -> None:
        """Deletes the unedited outputs under `prefixes` that are in no group or `kept_names`."""
        current_names = {*kept_names, *self._reference_counts}
        for prefix in prefixes:
            for name in set(self._output_directory.list_written(prefix)) - current_names:
                self._output_directory.remove(name)

    def list_notes(self) -> list[str]:
        """Returns a sentence for each file that had to be saved under another name."""
        return [
            f"{name} was edited or is open, so the new one is {saved_name}."
            for name, saved_name in list(self._alternative_names.items())
        ]
