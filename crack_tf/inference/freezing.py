"""Freezing: tracing a Keras model into a TensorFlow graph whose weights are constants."""

from collections.abc import Callable

import keras
import tensorflow as tf

from crack_tf.models.batch_norm_folding import fold_batch_norm

type Shape = tuple[int | None, ...]


def freeze_model(model: keras.Model, input_shape: Shape, input_dtype: str = "float32") -> Callable:
    """Returns the inference graph of `model`, with batch normalization folded.

    Args:
        model: A Keras model with one input, on the TensorFlow backend.
        input_shape: Shape of the input batch; `None` marks a dynamic axis.
        input_dtype: The graph casts its input from this dtype to float32.

    Returns:
        A concrete function with the output structure of `model`, in float32.
    """
    model = fold_batch_norm(model)
    trainable = [weight.numpy() for weight in model.trainable_variables]
    non_trainable = [weight.numpy() for weight in model.non_trainable_variables]

    def forward(batch: tf.Tensor) -> tf.Tensor:
        # Constant weights enable constant folding and kernel fusion.
        constants = [list(map(tf.constant, weights)) for weights in (trainable, non_trainable)]
        outputs, _ = model.stateless_call(*constants, tf.cast(batch, tf.float32), training=False)
        return keras.tree.map_structure(lambda output: tf.cast(output, tf.float32), outputs)

    input_spec = tf.TensorSpec(input_shape, input_dtype)
    return tf.function(forward, autograph=False).get_concrete_function(input_spec)
