"""The path from a recipe and data to a trained model."""

import shutil
import warnings
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from crack_tf.data.errors import format_first_items
from crack_tf.data.formats.crack_classes import CrackValue
from crack_tf.data.pipelines.sampling import derive_seed
from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.models.keras_compatibility import load_keras_file
from crack_tf.models.saving import get_model_path, list_pretrained_models, load_model
from crack_tf.training import distribution
from crack_tf.training.callbacks import LearningRateSchedule
from crack_tf.training.checkpoint import Checkpoint, format_outcome
from crack_tf.training.compilation import (
    build_compiled_model,
    compile_for_validation,
    get_policy_name,
)
from crack_tf.training.recipe import (
    Recipe,
    get_inapplicable_keys,
    resolve_recipe,
    validate_task_keys,
)
from crack_tf.training.run_directory import (
    BEST_MODEL_FILE,
    TFRECORD_DIRECTORY,
    VALIDATION_LIST_FILE,
    RunDirectory,
)
from crack_tf.training.splits import Data, LabelOptions
from crack_tf.training.tasks.base import Task
from crack_tf.training.tasks.classification import ClassificationTask
from crack_tf.training.tasks.detection import DetectionTask
from crack_tf.training.tasks.segmentation import SegmentationTask

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (SegmentationTask, ClassificationTask, DetectionTask)
}


def train(
    recipe: Recipe | str | Path,
    data: Data,
    out: str | Path,
    *,
    crack_value: CrackValue | None = None,
    label_format: str | None = None,
    strategy: tf.distribute.Strategy | None = None,
    verbose: int | str = "auto",
) -> keras.Model:
    """Trains a model by a recipe. Calling it again with the same arguments resumes the run.

    Args:
        recipe: A `Recipe`, or a name or file as in `read_recipe`.
        data: The directory of a dataset, or a list of several.
        out: The directory for `model.keras`, the history and the checkpoint.
        crack_value: As in `segmentation_dataset`.
        label_format: As in `segmentation_dataset`.
        strategy: `tf.distribute.MirroredStrategy()` to divide each batch among this machine's
            GPUs, or `MultiWorkerStrategy()` among several machines.
        verbose: As in `model.fit`.

    Returns:
        The model with the best validation score. When fine-tuning, that is the starting model
        unless an epoch beats it.

    Example:
        >>> model = train("fine_tune", "my_photos", "runs/mine")
    """
    distribution.reserve_gpus_for_backend()
    recipe = resolve_recipe(recipe)
    task_name = recipe.get_task_name()
    validate_task_keys(task_name, recipe.get_modified_keys())
    task = TASKS[task_name].read(recipe, data, LabelOptions(crack_value, label_format))
    return fit_task(task, out, strategy, verbose)


def fit_task(
    task: Task,
    out: str | Path,
    strategy: tf.distribute.Strategy | None = None,
    verbose: int | str = "auto",
) -> keras.Model:
    """Implements `train`, for data that has been read."""
    log: Callable[[str], None] = partial(print, flush=True) if verbose else lambda message: None
    directory = RunDirectory(distribution.get_worker_directory(strategy, Path(out)))
    with directory.lock():
        directory.apply_settings(_get_settings(task), _get_ignored_keys(task))
        _validate_workers_agree(directory, strategy)
        if _is_finished(directory, task.recipe, strategy) and not directory.unvalidated_row:
            log(f"The run in {out} has already finished.")
        else:
            _fit_remaining_epochs(task, directory, strategy, verbose, log)
        shutil.rmtree(directory.path / TFRECORD_DIRECTORY, ignore_errors=True)
        log(format_outcome(directory.history, task.score_name))
        return load_model(directory.path / BEST_MODEL_FILE)


def _fit_remaining_epochs(
    task: Task,
    directory: RunDirectory,
    strategy: tf.distribute.Strategy | None,
    verbose: int | str,
    log: Callable[[str], None],
) -> None:
    recipe = task.recipe
    with strategy.scope() if strategy else nullcontext():
        if directory.epoch_count:
            model = load_keras_file(directory.checkpoint_path, compile=True)
        else:
            model = build_compiled_model(recipe, task)
    for weight in model.trainable_weights if recipe.l2 else ():
        weight.regularizer = keras.regularizers.L2(recipe.l2 / 2)
    policy = get_policy_name(model)
    log(
        f"Training a {task.name} on {distribution.describe_devices(strategy)} in {policy}, with "
        f"{keras.backend.backend()} and XLA {'on' if model.jit_compile else 'off'}."
    )

    store = ExampleStore(recipe.cache_gb, directory.path / TFRECORD_DIRECTORY)

    def create_batches(batch_size: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
        # A resumed run must not repeat the crops of its first epochs.
        seed = derive_seed(recipe.seed, directory.epoch_count, context.input_pipeline_id)
        return task.create_batches(model, batch_size, store, seed, context)

    batches = distribution.distribute_batches(strategy, recipe.batch_size, create_batches)
    validator = task.create_validator(model, store, partial(compile_for_validation, task=task))
    checkpoint = Checkpoint(directory, task, validator)
    if validator is None:
        warnings.warn(
            "This run has no validation data, so it keeps its last epoch, which may be worse than "
            "an earlier one or than the starting model. Add a `val` split with labeled defects.",
            stacklevel=1,
        )
    else:
        directory.save_validation_list(validator.image_names)
        log(
            f"Validating on {len(validator.image_names)} images, listed in "
            f"{directory.path / VALIDATION_LIST_FILE}: {format_first_items(validator.image_names)}."
        )

    if directory.unvalidated_row:
        checkpoint.validate_epoch(model, directory.unvalidated_row)
    elif recipe.start_from and validator and not directory.epoch_count:
        scores = checkpoint.validate_epoch(model, {"epoch": 0, "minutes": 0.0, "steps": 0})
        log(f"The starting model has {task.score_name} {scores[task.score_name]:.3f}.")
    if _is_finished(directory, recipe, strategy):
        return

    def get_elapsed_minutes() -> float:
        # Workers whose clocks differ would set different rates, and stop at different steps.
        return distribution.average_over_workers(strategy, checkpoint.get_elapsed_minutes())

    schedule = LearningRateSchedule(recipe, get_elapsed_minutes)
    model.fit(
        batches,
        initial_epoch=directory.epoch_count,
        epochs=recipe.epochs,
        steps_per_epoch=recipe.steps_per_epoch,
        callbacks=[schedule, *task.create_callbacks(model), checkpoint],
        shuffle=False,
        verbose=verbose,
    )


def _is_finished(
    directory: RunDirectory, recipe: Recipe, strategy: tf.distribute.Strategy | None
) -> bool:
    minutes = distribution.average_over_workers(strategy, directory.last_row["minutes"])
    is_out_of_time = recipe.minutes is not None and minutes >= recipe.minutes
    return directory.epoch_count >= recipe.epochs or is_out_of_time


def _validate_workers_agree(
    directory: RunDirectory, strategy: tf.distribute.Strategy | None
) -> None:
    mean_epoch_count = distribution.average_over_workers(strategy, float(directory.epoch_count))
    if abs(mean_epoch_count - directory.epoch_count) > 1e-3:
        raise ValueError(
            f"The workers' checkpoints are of different epochs: {directory.path} has epoch "
            f"{directory.epoch_count}. Copy the files of the latest one to the other workers."
        )


def _get_settings(task: Task) -> dict[str, Any]:
    """Returns what must be unchanged for a run to resume."""
    start_from = task.recipe.start_from
    model_checksum = start_from and zlib.crc32(get_model_path(start_from).read_bytes())
    return asdict(task.recipe) | {"data": task.get_checksums(), "starting model": model_checksum}


def _get_ignored_keys(task: Task) -> set[str]:
    """Returns the settings that may differ when a run resumes, since they do not affect it."""
    ignored_keys = get_inapplicable_keys(task.name) | {"cache_gb"}
    if task.recipe.start_from in list_pretrained_models():  # An upgrade replaces shipped weights.
        ignored_keys.add("starting model")
    return ignored_keys
