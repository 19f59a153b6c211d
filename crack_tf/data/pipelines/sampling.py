"""Seeded randomness for pipelines: stateless random numbers, and weighted mixing of datasets."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf


class StatelessRandom:
    """Random tensors that depend only on one example's seed, with NumPy's method names.

    A stateful op such as `tf.random.uniform` gives results that depend on the order in which the
    threads of a parallel `map` reach it. Stateless ops are reproducible and can be checkpointed.

    Args:
        seed: Scalar int64 tensor.
    """

    def __init__(self, seed: tf.Tensor | int) -> None:
        self._seed = tf.cast(seed, tf.int64)
        # Advances while the graph is traced, so that each op gets a distinct seed pair.
        self._op_indices = itertools.count()

    def random(self) -> tf.Tensor:
        """Returns a float32 scalar, uniform on `[0, 1)`."""
        return self.uniform(0.0, 1.0)

    def uniform(self, low: float, high: float, size: Sequence[int] = ()) -> tf.Tensor:
        """Returns a float32 tensor of shape `size`, uniform on `[low, high)`."""
        return tf.random.stateless_uniform(size, self._create_seed_pair(), low, high)

    def normal(self, mean: float, stddev: float, size: Sequence[int] = ()) -> tf.Tensor:
        """Returns a normally distributed float32 tensor of shape `size`."""
        return tf.random.stateless_normal(size, self._create_seed_pair(), mean, stddev)

    def integers(self, stop: tf.Tensor | int) -> tf.Tensor:
        """Returns an int32 scalar, uniform on `[0, stop)`."""
        return tf.random.stateless_uniform((), self._create_seed_pair(), 0, stop, tf.int32)

    def choice(self, values: tf.Tensor | Sequence[float]) -> tf.Tensor:
        """Returns one element of `values` along its first axis."""
        return tf.gather(values, self.integers(tf.shape(values)[0]))

    def _create_seed_pair(self) -> tf.Tensor:
        return tf.stack([self._seed, next(self._op_indices)])


def map_with_rng(
    dataset: tf.data.Dataset, augment: Callable[[Any, StatelessRandom], Any], seed: int
) -> tf.data.Dataset:
    """Maps `augment(element, rng)` in parallel, with a new seed for each element of each epoch."""

    def augment_with_seed(element: Any, element_seed: tf.Tensor) -> Any:
        return augment(element, StatelessRandom(element_seed))

    seeds = tf.data.Dataset.random(derive_seed(seed, "augment"), rerandomize_each_iteration=True)
    seeded = tf.data.Dataset.zip(dataset, seeds)
    return seeded.map(augment_with_seed, num_parallel_calls=tf.data.AUTOTUNE)


def mix_datasets(
    datasets: Sequence[tf.data.Dataset], weights: Sequence[float], seed: int
) -> tf.data.Dataset:
    """Samples from infinite `datasets` in proportion to `weights`."""
    if len(datasets) == 1:
        return datasets[0]
    probabilities = [weight / sum(weights) for weight in weights]
    return tf.data.Dataset.sample_from_datasets(
        datasets, probabilities, derive_seed(seed, "mix"), rerandomize_each_iteration=True
    )


def derive_seed(seed: int, *keys: str | int) -> int:
    """Returns a seed for an independent random stream, identified by `keys`."""
    entropy = list(repr((int(seed), *keys)).encode())
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)
