"""The files of a training run: its state, history, checkpoint and best model."""

import csv
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import keras

from crack_tf.filesystem import write_atomically
from crack_tf.plots.history import plot_history
from crack_tf.training.recipe import Recipe

STATE_FILE = "run.json"
BEST_MODEL_FILE = "model.keras"
HISTORY_FILE = "history.csv"
CURVES_FILE = "history.png"
VALIDATION_LIST_FILE = "validation.txt"
LOCK_FILE = ".lock"
TFRECORD_DIRECTORY = ".tfrecords"
STATE_FORMAT = 2

type HistoryRow = dict[str, float]


class RunDirectory:
    """Reads and writes one run's directory. Every file is replaced atomically.

    Args:
        path: A new or empty directory, or that of an earlier run.

    Attributes:
        settings: The recipe and the checksums of the data and of the starting model.
        history: A row of scores per validated epoch. Epoch 0 is the model that is fine-tuned.
        unvalidated_row: The training logs of an epoch that is saved but not yet validated.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.settings: dict[str, Any] = {}
        self.history: list[HistoryRow] = []
        self.unvalidated_row: HistoryRow | None = None
        self._state_format = STATE_FORMAT

    @property
    def last_row(self) -> HistoryRow:
        """The logs of the last saved epoch."""
        rows = [{"epoch": 0, "minutes": 0.0}, *self.history]
        return self.unvalidated_row or rows[-1]

    @property
    def epoch_count(self) -> int:
        """The number of epochs that are trained and saved."""
        return int(self.last_row["epoch"])

    @property
    def checkpoint_path(self) -> Path:
        """The model and its optimizer after the last saved epoch."""
        return self.path / f"epoch_{self.epoch_count}.keras"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Creates the directory, excludes other runs from it and loads its state."""
        if not (self.path / STATE_FILE).exists() and any(self.path.glob("[!.]*")):
            raise ValueError(f"{self.path} is not empty and holds no run. Choose a new directory.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / LOCK_FILE).acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"Another run is training in {self.path}.") from None
        with lock:
            self.load_state()
            yield

    def load_state(self) -> None:
        path = self.path / STATE_FILE
        if not path.exists():
            return
        try:
            state = json.loads(path.read_bytes())
            self.settings, self.history = state["settings"], state["history"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is damaged, or is not the state of a training run.") from None
        self.unvalidated_row = state.get("unvalidated_row")
        self._state_format = state.get("format", 1)

    def apply_settings(self, settings: dict[str, Any], ignored_keys: set[str]) -> None:
        """Starts a run with `settings`, or checks that they match those of the run to resume."""
        settings = json.loads(json.dumps(settings, default=str))
        if not self.epoch_count:
            self.history = []
        else:
            saved = asdict(Recipe()) | self.settings  # A key that is absent had its default.
            changed_keys = [
                key
                for key in settings
                if key not in ignored_keys and saved.get(key) != settings[key]
            ]
            if changed_keys == ["data"] and self._state_format == 1:
                changed_keys = self._compare_dataset_names(settings["data"])
            if changed_keys:
                raise ValueError(
                    f"{self.path} holds a run with different {', '.join(changed_keys)}. To resume "
                    f"it, give the same data and {self.path / STATE_FILE} as the recipe. "
                    "Otherwise choose a new directory."
                )
        self.settings = settings
        self._save_state()

    def save_checkpoint(self, model: keras.Model, row: HistoryRow) -> None:
        """Saves an epoch before its validation, which is slow and may be interrupted."""
        previous_path = self.checkpoint_path
        self.unvalidated_row = row
        self.save_model(model, self.checkpoint_path.name)
        self._save_state()
        previous_path.unlink(missing_ok=True)

    def save_model(self, model: keras.Model, file_name: str) -> None:
        with write_atomically(self.path / file_name) as temporary_path:
            model.save(temporary_path)

    def save_validation_list(self, names: list[str]) -> None:
        with write_atomically(self.path / VALIDATION_LIST_FILE) as temporary_path:
            lines = "".join(f"{name}\n" for name in names)
            temporary_path.write_text(lines, "utf-8", errors="backslashreplace")

    def append_row(self, row: HistoryRow) -> None:
        """Records a validated epoch."""
        self.history.append(row)
        self.unvalidated_row = None
        with suppress(PermissionError):  # Excel locks a file that it shows. The next epoch retries.
            self._save_history()
        self._save_state()

    def _compare_dataset_names(self, checksums: list[list]) -> list[str]:
        """Format 1 has checksums of masks that were rasterized differently."""
        if [name for name, _ in checksums] != [name for name, _ in self.settings["data"]]:
            return ["data"]
        warnings.warn(
            f"The labels differ from those that the run in {self.path} started with, as they do if "
            "version 0.2.1 read them from polygons. The run resumes with the current labels.",
            stacklevel=1,
        )
        return []

    def _save_history(self) -> None:
        # Epoch 0 has no training columns, and the latest row gives the order.
        columns = dict.fromkeys(name for row in reversed(self.history) for name in row)
        with (
            write_atomically(self.path / HISTORY_FILE) as temporary_path,
            temporary_path.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.DictWriter(file, list(columns))
            writer.writeheader()
            writer.writerows(self.history)
        if self.epoch_count:  # Epoch 0 alone has no curve.
            with write_atomically(self.path / CURVES_FILE) as temporary_path:
                plot_history(self.path / HISTORY_FILE).savefig(temporary_path)

    def _save_state(self) -> None:
        state = {
            "format": STATE_FORMAT,
            "settings": self.settings,
            "history": self.history,
            "unvalidated_row": self.unvalidated_row,
        }
        with write_atomically(self.path / STATE_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(state, indent=1), "utf-8")
