"""The first stage of every pipeline: samples converted once, and stored where a graph reads them.

An *example* is a dictionary of arrays. Its `"image"` is `(height, width, channels)` uint8: RGB,
then the mask or an unused channel if there are four.
Shapes may differ between examples.
"""

import hashlib
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines import tfrecords
from crack_tf.data.pipelines.sampling import derive_seed

type Example = dict[str, np.ndarray]
type ExampleTensors = dict[str, tf.Tensor]

CONVERSION_THREAD_COUNT = 4
# TensorFlow slices a tensor without copying it if the slice is aligned to this many bytes.
ALIGNMENT = 64


class ExampleStore:
    """Keeps datasets decoded in memory while they fit, and the others in sharded TFRecord files.

    Args:
        cache_gb: The memory budget of all datasets together.
        tfrecord_directory: Where TFRecord files are written, and reused while the samples are
            unchanged. By default a temporary directory, which is deleted when Python exits.
    """

    def __init__(self, cache_gb: float, tfrecord_directory: str | Path | None = None) -> None:
        self.free_bytes = cache_gb * 1e9
        self.tfrecord_directory = tfrecord_directory

    def create_dataset(
        self,
        samples: Sequence[Any],
        convert: Callable[[Any], Example],
        conversion_key: object,
        shuffle_seed: int | None = None,
    ) -> tf.data.Dataset:
        """Returns a dataset with one example per sample.

        Args:
            samples: Objects with a `name`, a `checksum` and an `image_path`.
            convert: Loads one sample.
            conversion_key: A value whose `repr` identifies `convert` and its settings.
            shuffle_seed: If given, every iteration has a new order.
        """
        is_shuffled = shuffle_seed is not None
        if is_shuffled:  # TFRecords are shuffled only locally, and samples come sorted by class.
            order = np.random.default_rng(0).permutation(len(samples))
            samples = [samples[index] for index in order]
        fingerprint = _compute_fingerprint(samples, conversion_key)
        if self.tfrecord_directory and Path(self.tfrecord_directory, fingerprint).is_dir():
            spec = _infer_spec(convert(samples[0]))
            directory = Path(self.tfrecord_directory, fingerprint)
            return tfrecords.read_examples(directory, spec, len(samples), shuffle_seed)

        examples = _convert_in_parallel(convert, samples)
        loaded, byte_count = [], 0
        for example in examples:
            loaded.append(example)
            byte_count += sum(array.nbytes for array in example.values())
            if byte_count > self.free_bytes:
                break
        else:
            self.free_bytes -= byte_count
            return _create_memory_dataset(loaded, shuffle_seed)

        directory = Path(self.tfrecord_directory or _get_temporary_directory().name, fingerprint)
        image_paths = [sample.image_path for sample in samples]
        tfrecords.write_examples(directory, itertools.chain(loaded, examples), image_paths)
        return tfrecords.read_examples(
            directory, _infer_spec(loaded[0]), len(samples), shuffle_seed
        )


def _create_memory_dataset(examples: list[Example], shuffle_seed: int | None) -> tf.data.Dataset:
    """Shuffles indices rather than images, so that an iterator's checkpoint stays small.

    It empties `examples`, so that their memory is released as it is copied.
    """
    columns = {
        name: _RaggedArrays([example.pop(name) for example in examples], spec)
        for name, spec in _infer_spec(examples[0]).items()
    }

    def get_example(index: tf.Tensor) -> ExampleTensors:
        return {name: column.get_array(index) for name, column in columns.items()}

    indices = tf.data.Dataset.range(len(examples))
    if shuffle_seed is not None:
        indices = indices.shuffle(len(examples), derive_seed(shuffle_seed, "shuffle"))
    return indices.map(get_example)


class _RaggedArrays:
    """Arrays of different shapes, stored end to end in one flat tensor."""

    def __init__(self, arrays: list[np.ndarray], spec: tf.TensorSpec) -> None:
        sizes = np.array([array.size for array in arrays], np.int64)
        padded_sizes = sizes + -sizes % ALIGNMENT
        starts = np.cumsum(padded_sizes) - padded_sizes
        values = np.zeros(padded_sizes.sum(), arrays[0].dtype)
        shapes = np.array([array.shape for array in arrays], np.int64)
        for start, size in zip(starts[::-1], sizes[::-1], strict=True):
            values[start : start + size] = arrays.pop().ravel()
        with tf.device("CPU"):
            # Each new iterator copies every plain tensor that its dataset captures, but not an
            # `Optional`'s contents. A variable would prevent checkpointing the iterator.
            self.values = tf.experimental.Optional.from_value(tf.constant(values))
            self.starts = tf.constant(starts)
            self.shapes = tf.constant(shapes)
        self.static_shape = spec.shape

    def get_array(self, index: tf.Tensor) -> tf.Tensor:
        start, shape = self.starts[index], self.shapes[index]
        values = self.values.get_value()[start : start + tf.reduce_prod(shape)]
        return tf.ensure_shape(tf.reshape(values, shape), self.static_shape)


def _infer_spec(example: Example) -> dict[str, tf.TensorSpec]:
    """Only the last axis of a multi-dimensional array, its channels or coordinates, is static."""
    specs = {}
    for name, array in example.items():
        shape: list[int | None] = [None] * array.ndim
        if array.ndim > 1:
            shape[-1] = array.shape[-1]
        specs[name] = tf.TensorSpec(shape, array.dtype)
    return specs


def _convert_in_parallel(
    convert: Callable[[Any], Example], samples: Sequence[Any]
) -> Iterator[Example]:
    with ThreadPoolExecutor(CONVERSION_THREAD_COUNT) as pool:
        for batch in itertools.batched(samples, CONVERSION_THREAD_COUNT, strict=False):
            yield from pool.map(convert, batch)


def _compute_fingerprint(samples: Sequence[Any], conversion_key: object) -> str:
    """Samples without a checksum may have changed, so their fingerprint never repeats."""
    identities = [(sample.name, sample.checksum or uuid4()) for sample in samples]
    description = ascii((tfrecords.FORMAT_VERSION, conversion_key, identities))
    return hashlib.sha256(description.encode()).hexdigest()[:24]


@cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="crack_tf-", ignore_cleanup_errors=True)
