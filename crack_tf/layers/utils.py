"""Utilities for writing layers."""

import keras

# A static shape, in which `None` is a dimension that is known only at run time.
Shape = tuple[int | None, ...]


def build_sublayers(
    parent: keras.Layer, input_channels: int, *sublayers: keras.Layer
) -> keras.Sequential:
    """Builds `sublayers` as a `Sequential` for `(batch, height, width, input_channels)` inputs.

    The sublayers take the dtype policy of `parent` instead of the global one.

    Assign the result to an attribute of `parent`. A `.keras` file stores weights under the names
    of such attributes, so renaming one makes saved models fail to load.
    """
    sequential = keras.Sequential(list(sublayers))
    for layer in (sequential, *sublayers):
        layer.dtype_policy = parent.dtype_policy
    sequential.build((None, None, None, input_channels))
    return sequential
