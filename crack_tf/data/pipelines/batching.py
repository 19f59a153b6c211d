"""The last stage of every pipeline."""

import math

import tensorflow as tf


def batch_examples(
    examples: tf.data.Dataset, batch_size: int, example_count: int | None = None
) -> tf.data.Dataset:
    """Batches `(image, label)` pairs, casts both to float32 and prefetches.

    Args:
        examples: Pairs whose shapes agree within a batch.
        batch_size: Examples per batch.
        example_count: The length of `examples`, so that `len` and Keras's progress bar work. If
            `None`, `examples` is infinite and the batch axis is static.
    """
    batches = examples.batch(batch_size, drop_remainder=example_count is None)
    if example_count is not None:
        batch_count = math.ceil(example_count / batch_size)
        batches = batches.apply(tf.data.experimental.assert_cardinality(batch_count))
    return batches.map(_cast_to_float32).prefetch(2)


def _cast_to_float32(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.cast(images, tf.float32), tf.cast(labels, tf.float32)
