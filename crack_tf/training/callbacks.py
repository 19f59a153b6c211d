"""The learning-rate schedule, which also ends a run."""

import math
from collections.abc import Callable

import keras

from crack_tf.training.recipe import Recipe

# On JAX, setting the rate takes longer than a step on a GPU, so it is not set at every step.
MAX_RATE_UPDATE_COUNT = 500


class LearningRateSchedule(keras.callbacks.Callback):
    """Sets the learning rate from the run's progress, and stops training when that reaches 1.

    Progress is the fraction of the steps or of the time budget, whichever is greater, so a run
    that is short of time still ends with a low learning rate.

    Args:
        recipe: Defines the schedule.
        get_elapsed_minutes: Returns the training time so far.
    """

    def __init__(self, recipe: Recipe, get_elapsed_minutes: Callable[[], float]) -> None:
        super().__init__()
        self.recipe = recipe
        self.get_elapsed_minutes = get_elapsed_minutes
        self.step = 0
        self.progress_at_update = -math.inf
        self.compile_minutes = 0.0

    def get_progress(self, step: int) -> float:
        """Returns the completed fraction of the run after `step` steps."""
        step_progress = step / self.recipe.step_count
        if self.recipe.minutes is None:
            return step_progress
        elapsed, budget = self.get_elapsed_minutes(), self.recipe.minutes
        if elapsed >= budget:
            return 1.0
        time_progress = (elapsed - self.compile_minutes) / (budget - self.compile_minutes)
        return max(step_progress, time_progress)

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self.step = epoch * self.recipe.steps_per_epoch

    def on_train_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        # The offset keeps the first step of a warm-up from having a rate of 0.
        progress = min(self.get_progress(self.step) + 1e-3, 1)
        if progress - self.progress_at_update >= 1 / MAX_RATE_UPDATE_COUNT:
            self.model.optimizer.learning_rate = self.recipe.get_learning_rate(progress)
            self.progress_at_update = progress

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self.step += 1
        if not math.isfinite(logs["loss"]):
            raise ValueError(
                f"The loss is {logs['loss']} at step {self.step}. Lower `learning_rate`, which is "
                f"{self.recipe.learning_rate:g}."
            )
        if self.step == 1:  # Otherwise compiling the first step could use up the whole warm-up.
            self.compile_minutes = self.get_elapsed_minutes()
        if self.get_progress(self.step) >= 1:
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        logs["steps"] = self.step
