"""The interface between the training loop and a task."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import keras
import tensorflow as tf

from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.models.registry import TaskName
from crack_tf.training.recipe import Recipe
from crack_tf.training.splits import Data, LabelOptions, Splits
from crack_tf.training.validation import Validator


class Task(ABC):
    """A run's recipe and data, and how its type of model trains on them.

    Attributes:
        name: The task's name in the model registry.
        score_name: The logged value that selects the best epoch.
        recipe: The hyperparameters.
        sets: The datasets. Each sample has a `checksum`.
    """

    name: TaskName
    score_name: str

    def __init__(self, recipe: Recipe, sets: list[Splits]) -> None:
        self.recipe, self.sets = recipe, sets

    @classmethod
    @abstractmethod
    def read(cls, recipe: Recipe, data: Data, options: LabelOptions) -> Self:
        """Reads and validates the datasets."""

    @abstractmethod
    def create_batches(
        self,
        model: keras.Model,
        batch_size: int,
        store: ExampleStore,
        seed: int,
        context: tf.distribute.InputContext,
    ) -> tf.data.Dataset:
        """Returns infinite training batches of a static shape, from this worker's shard."""

    @abstractmethod
    def create_validator(
        self, model: keras.Model, store: ExampleStore, compile_model: Callable[[keras.Model], None]
    ) -> Validator | None:
        """Returns the object that computes `score_name`, or `None` without validation data."""

    def create_metrics(self, model: keras.Model) -> list[keras.metrics.Metric]:
        return []

    def create_callbacks(self, model: keras.Model) -> list[keras.callbacks.Callback]:
        """Returns the task's own callbacks. It is called after `create_batches`."""
        return []

    def get_builder_args(self) -> dict[str, Any]:
        """Returns the arguments of a new model that depend on the data."""
        return {}

    def prepare_for_training(self, model: keras.Model) -> keras.Model:
        """Checks that `model` suits the data, and adds the layers that only training needs."""
        return model

    def prepare_for_saving(self, model: keras.Model) -> keras.Model:
        """Removes the layers that only training needs."""
        return model

    def get_checksums(self) -> list[tuple[str, int]]:
        """Returns each dataset's name and a checksum of its images and labels."""
        return [
            (dataset.name, sum(sample.checksum for sample in dataset.train + dataset.val))
            for dataset in self.sets
        ]

    def get_input_size(self, model: keras.Model) -> tuple[int, int]:
        """Returns the model's fixed `(height, width)`, or else the recipe's crop size."""
        input_shape = model.inputs[0].shape
        if input_shape[1] is None:
            return self.recipe.crop_size
        size = input_shape[1], input_shape[2]
        if self.recipe.crop_size not in (size, Recipe().crop_size):
            warnings.warn(f"`crop_px` is ignored: {model.name} accepts only {size}.", stacklevel=1)
        return size


def select_worker_samples[T](samples: list[T], context: tf.distribute.InputContext) -> list[T]:
    """Returns this worker's shard. A dataset with fewer samples than workers is not sharded."""
    if len(samples) < context.num_input_pipelines:
        return samples
    return samples[context.input_pipeline_id :: context.num_input_pipelines]
