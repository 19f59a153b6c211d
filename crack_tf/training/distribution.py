"""Devices and data parallelism: one GPU, several GPUs, or several machines."""

import math
import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf


class MultiWorkerStrategy(tf.distribute.MultiWorkerMirroredStrategy):
    """A `MultiWorkerMirroredStrategy` that works with Keras 3's `fit`.

    Keras passes `reduce` a nested batch when it builds the model, and asks it to reduce scalar
    metrics along axis 0. The base class rejects both. Like the base class, this reads the cluster
    from the `TF_CONFIG` environment variable, and must be created before any TensorFlow op runs.

    Example:
        >>> strategy = MultiWorkerStrategy()
        >>> train("fast_unet", "deepcrack", "runs/cluster", strategy=strategy)
    """

    def reduce(self, reduce_op: Any, value: Any, axis: int | None) -> Any:
        reduce_tensor = super().reduce

        def reduce_leaf(leaf: Any) -> tf.Tensor:
            is_scalar = self.experimental_local_results(leaf)[0].shape.rank == 0
            return reduce_tensor(reduce_op, leaf, axis=None if is_scalar else axis)

        return tf.nest.map_structure(reduce_leaf, value)


def distribute_batches(
    strategy: tf.distribute.Strategy | None,
    batch_size: int,
    create_batches: Callable[[int, tf.distribute.InputContext], tf.data.Dataset],
) -> Any:
    """Builds one pipeline per worker, whose batches have one size on every replica.

    Args:
        strategy: The strategy, if any.
        batch_size: The global batch size. It is rounded up to a multiple of the replica count.
        create_batches: Takes a replica's batch size and the worker's input context.
    """
    if strategy is None:
        return create_batches(batch_size, tf.distribute.InputContext())
    replica_count = strategy.num_replicas_in_sync
    replica_batch_size = math.ceil(batch_size / replica_count)
    if batch_size % replica_count:
        warnings.warn(
            f"batch_size={batch_size} is not divisible among {replica_count} devices, so it is "
            f"rounded up to {replica_batch_size * replica_count}.",
            stacklevel=1,
        )
    return strategy.distribute_datasets_from_function(
        lambda context: create_batches(replica_batch_size, context)
    )


def average_over_workers(strategy: tf.distribute.Strategy | None, value: float) -> float:
    """Returns the mean of every worker's `value`. All workers must call this together."""
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return value
    values = strategy.experimental_distribute_values_from_function(lambda _: tf.constant(value))
    return float(strategy.reduce("MEAN", values, axis=None))


def get_worker_directory(strategy: tf.distribute.Strategy | None, directory: Path) -> Path:
    """Returns `directory` on the chief, and a hidden subdirectory on any other worker.

    Every worker saves its own checkpoints, so a run resumes with or without a shared file system.
    """
    resolver = getattr(strategy, "cluster_resolver", None)
    if resolver is None or resolver.task_type in (None, "chief"):
        return directory
    if resolver.task_id == 0 and "chief" not in resolver.cluster_spec().jobs:
        return directory
    return directory / f".{resolver.task_type}-{resolver.task_id}"


def reserve_gpus_for_backend() -> None:
    """Keeps `tf.data` from allocating the GPU memory that another Keras backend needs."""
    if keras.backend.backend() != "tensorflow":
        with suppress(RuntimeError):  # TensorFlow is initialized already.
            tf.config.set_visible_devices([], "GPU")


def has_gpu() -> bool:
    if keras.backend.backend() == "tensorflow":
        return bool(tf.config.get_visible_devices("GPU"))
    return keras.distribution.list_devices()[0].startswith(("gpu", "cuda"))


def describe_devices(strategy: tf.distribute.Strategy | None) -> str:
    """Returns a phrase such as `"2 × GPU (NVIDIA T4)"`, and warns of a GPU that is unusable."""
    description = "GPU" if has_gpu() else "CPU"
    if description == "GPU" and keras.backend.backend() == "tensorflow":
        details = tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0])
        description += f" ({details.get('device_name', 'unknown model')})"
    if description == "CPU" and shutil.which("nvidia-smi"):
        warnings.warn(
            f"An NVIDIA driver is installed, but {keras.backend.backend()} finds no GPU, so this "
            "run uses the CPU. For TensorFlow, install the CUDA libraries with crack_tf's `gpu` "
            "extra, and set TF_CPP_MIN_LOG_LEVEL=0 to see which library fails to load.",
            stacklevel=1,
        )
    replica_count = strategy.num_replicas_in_sync if strategy else 1
    return description if replica_count == 1 else f"{replica_count} × {description}"
