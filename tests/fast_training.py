"""Patches that shorten the tests that train. Building a graph costs far more than running it."""

import os
from contextlib import contextmanager
from functools import partialmethod
from unittest import mock

import keras
import tensorflow as tf


def apply_fused_adam_update(optimizer, gradient, variable, learning_rate):
    """`Adam.update_step` as one TensorFlow kernel. Keras traces about 60 ops per variable."""
    index = optimizer._get_variable_index(variable)
    step = tf.cast(optimizer.iterations.value, "float32") + 1
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=optimizer._momentums[index].handle,
        v=optimizer._velocities[index].handle,
        beta1_power=optimizer.beta_1**step,
        beta2_power=optimizer.beta_2**step,
        lr=learning_rate,
        beta1=optimizer.beta_1,
        beta2=optimizer.beta_2,
        epsilon=optimizer.epsilon,
        grad=tf.convert_to_tensor(gradient),
    )


@contextmanager
def reduce_graph_cost():
    """Fuses Adam's update, and disables Grappler unless `CRACK_TF_SLOW` is set."""
    set_options = tf.config.optimizer.set_experimental_options
    set_options({"disable_meta_optimizer": not os.getenv("CRACK_TF_SLOW")})
    try:
        with mock.patch.object(keras.optimizers.Adam, "update_step", apply_fused_adam_update):
            yield
    finally:
        set_options({"disable_meta_optimizer": False})


def compile_eagerly():
    """Returns a patch under which `compile` sets `run_eagerly`, for runs of one or two steps."""
    eager_compile = partialmethod(keras.Model.compile, run_eagerly=True)
    return mock.patch.object(keras.Model, "compile", eager_compile)
