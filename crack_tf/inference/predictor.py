"""The base class of `Segmenter`, `Classifier` and `Detector`."""

import os
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, ClassVar, Self, cast

import keras

from crack_tf.inference.model_source import ModelSource, compute_digest, resolve_model
from crack_tf.inference.network import RUNTIME_VARIABLE, Network, NetworkSpec
from crack_tf.inference.served_model import ServedModel, is_url
from crack_tf.models.registry import TaskName

__all__ = ["ModelSource", "Predictor", "resolve_model"]

COMMANDS = {"segmenter": "inspect", "classifier": "classify", "detector": "detect"}


class Predictor(ABC):
    """Applies a network, local or served, to images of any size.

    Args:
        model: A Keras model, the name of a shipped model, the path of a `.keras` file, or a model
            on a TF Serving server, as a URL or a `ServedModel`.
        runtime: As for `Network`.

    Attributes:
        network: The `Network` or `ServedModel`.
        name: The name under which reports list the model.
        digest: Changes with the model's architecture and weights.
    """

    task: ClassVar[TaskName]

    def __init__(self, model: ModelSource | ServedModel, runtime: str | None = None) -> None:
        if is_url(model):
            model = ServedModel(str(model)).pin_version()
        self.network: Network | ServedModel
        if isinstance(model, ServedModel):
            self.validate_task(model.metadata["kind"], model.url)
            self.network = model
        else:
            self.network = Network(model, self.build_spec, runtime)
        self.name = self.network.name
        self.digest = self.network.digest

    @classmethod
    def get_cached(cls, model: ModelSource) -> Self:
        """Returns a memoized instance, which is replaced when the model's weights change."""
        if is_url(model):
            return cls(model)
        runtime = os.environ.get(RUNTIME_VARIABLE)
        return _create_memoized(cast(type, cls), model, runtime, compute_digest(model))

    @classmethod
    @abstractmethod
    def build_spec(cls, model: keras.Model) -> NetworkSpec:
        """Validates `model`, and returns the network to run and the metadata to cache."""

    @classmethod
    def validate_task(cls, task: str, model_name: str) -> None:
        """Raises `ValueError` unless `task` is the task of this class."""
        if task != cls.task:
            raise ValueError(
                f"Expected a {cls.task}. Received: {model_name}, which is a {task}. "
                f"Use it with `{COMMANDS[task]}`."
            )


@lru_cache(maxsize=8)
def _create_memoized(cls: type, model: ModelSource, runtime: str | None, digest: str) -> Any:
    return cls(model, runtime)
