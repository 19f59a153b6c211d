"""Saving, validating and model selection after each epoch."""

import math
import time

import keras

from crack_tf.models.saving import copy_model
from crack_tf.training.compilation import get_frozen_layers
from crack_tf.training.run_directory import BEST_MODEL_FILE, HistoryRow, RunDirectory
from crack_tf.training.tasks.base import Task
from crack_tf.training.validation import Validator


class Checkpoint(keras.callbacks.Callback):
    """Saves each epoch, then validates it and keeps the best, so a kill loses at most one epoch.

    Args:
        directory: The run's locked directory.
        task: Names the score that selects the best epoch, and prepares a model for saving.
        validator: Scores an epoch. If `None`, the last epoch is kept.
    """

    def __init__(self, directory: RunDirectory, task: Task, validator: Validator | None) -> None:
        super().__init__()
        self.directory, self.task, self.validator = directory, task, validator
        self.on_train_begin()

    def get_elapsed_minutes(self) -> float:
        """Returns the training time so far, including that before the run was resumed."""
        return (time.monotonic() - self._start_time) / 60

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._start_time = time.monotonic() - 60 * self.directory.last_row["minutes"]

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        row = {"epoch": epoch + 1, "minutes": self.get_elapsed_minutes(), **logs}
        self.directory.save_checkpoint(self.model, row)
        logs |= self.validate_epoch(self.model, row)

    def validate_epoch(self, model: keras.Model, row: HistoryRow) -> dict[str, float]:
        """Adds `row` and the validation scores to the history, and saves `model` if it is best."""
        scores = self.validator.compute_scores(model) if self.validator else {}
        row = row | scores
        if row["epoch"]:
            row["minutes"] = self.get_elapsed_minutes()
        if find_best_row([*self.directory.history, row], self.task.score_name) is row:
            self._save_best_model(model)
        self.directory.append_row(row)
        return scores

    def _save_best_model(self, model: keras.Model) -> None:
        best_model = copy_model(self.task.prepare_for_saving(model))
        for layer in get_frozen_layers(best_model, self.task.recipe):
            layer.trainable = True  # A later run must not inherit this run's frozen layers.
        self.directory.save_model(best_model, BEST_MODEL_FILE)


def find_best_row(history: list[HistoryRow], score_name: str) -> HistoryRow:
    """Returns the row with the highest score.

    On a tie, or without scores, the later epoch wins. Epoch 0 must be beaten outright.
    """

    def get_rank(row: HistoryRow) -> tuple[float, bool, float]:
        score = row.get(score_name, -math.inf)
        return -math.inf if math.isnan(score) else score, row["epoch"] == 0, row["epoch"]

    return max(history, key=get_rank)


def format_outcome(history: list[HistoryRow], score_name: str) -> str:
    """Says which epoch was kept and, after fine-tuning, how it compares with the starting model."""
    best_row = find_best_row(history, score_name)
    if score_name not in best_row:
        return f"Kept the last epoch, {best_row['epoch']}, which was not validated."
    if history[0]["epoch"] != 0:
        return f"Kept epoch {best_row['epoch']}, with {score_name} {best_row[score_name]:.3f}."
    best_trained_row = find_best_row(history[1:], score_name)
    trained_score = best_trained_row.get(score_name, math.nan)
    comparison = (
        f"{score_name}: {history[0][score_name]:.3f} before training, "
        f"{trained_score:.3f} after (epoch {best_trained_row['epoch']})."
    )
    if best_row is best_trained_row:
        return f"{comparison} Kept epoch {best_row['epoch']}."
    return (
        f"{comparison} No epoch beat the starting model, so its weights were kept. "
        "Try a lower learning rate, more steps or more labeled images."
    )
