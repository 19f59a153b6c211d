"""Conversion of a Keras model to ONNX, verified against Keras."""

import logging
import re
import textwrap
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx

from crack_tf.inference.freezing import Shape, freeze_model
from crack_tf.inference.onnx_ops import UPSAMPLING_OP_NAME
from crack_tf.inference.onnx_rewrites import fuse_input_layout
from crack_tf.inference.onnx_runtime import create_session
from crack_tf.layers import CropLike, PixelShuffle

OPSET = 17
TOLERANCE = 1e-3
# Two shapes verify that the dynamic axes stay dynamic. The sizes suit any stride up to 32.
TEST_SHAPES = [(1, 96, 160, 3), (2, 224, 64, 3)]
# Matches the error messages of ONNX Runtime and of the TFLite converter.
UNSUPPORTED_OP_PATTERN = re.compile(r"(?:No Op registered for |error: 'tf\.)(\w+)")

# Its failures reach the caller as exceptions.
logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)


class ConversionError(ValueError):
    """A model has no equivalent ONNX graph."""


def convert_function(function: Callable, input_spec: tf.TensorSpec) -> bytes:
    """Returns the serialized ONNX model of a function of one tensor."""
    traced = tf.function(function, [input_spec], autograph=False)
    onnx_model, _ = tf2onnx.convert.from_function(traced, [input_spec], OPSET)
    fuse_input_layout(onnx_model)
    return onnx_model.SerializeToString()


def convert_model(model: keras.Model, input_shape: Shape, is_aligned: bool = False) -> bytes:
    """Converts `model`, and verifies on random images that ONNX Runtime agrees with Keras.

    Args:
        model: A Keras model whose one input is a batch of RGB images from 0 to 255.
        input_shape: Shape of that batch; `None` marks a dynamic axis.
        is_aligned: Whether the height and width of every batch are multiples of 32.

    Returns:
        A serialized ONNX model with the uint8 input `images`. Its outputs are those of `model`,
        in the order of `keras.tree.flatten`.

    Raises:
        ConversionError: If an op is unsupported, or an output differs or is not finite.
    """
    try:
        simplified = _simplify_layers(model, input_shape, is_aligned)
        frozen = freeze_model(simplified, input_shape, "uint8")
        input_spec = tf.TensorSpec(input_shape, tf.uint8, name="images")
        graph = convert_function(lambda images: keras.tree.flatten(frozen(images)), input_spec)
        _verify_graph(graph, model, input_shape)
    except MemoryError:  # Not a property of the model.
        raise
    except Exception as error:  # The converter and the runtime have no common exception type.
        raise ConversionError(describe_conversion_error(error)) from error
    return graph


def describe_conversion_error(error: Exception) -> str:
    """Returns the names of the unsupported ops, or else the shortened error message."""
    op_names = sorted(set(UNSUPPORTED_OP_PATTERN.findall(str(error))))
    if op_names:
        return f"unsupported op {', '.join(op_names)}"
    return textwrap.shorten(str(error), 600)


def _verify_graph(graph: bytes, model: keras.Model, input_shape: Shape) -> None:
    session = create_session(graph)
    rng = np.random.default_rng(0)
    for shape in _list_test_shapes(input_shape):
        images = rng.integers(0, 256, shape, np.uint8)
        with tf.device("/CPU:0"):  # A GPU's reduced-precision arithmetic exceeds the tolerance.
            expected_outputs = keras.tree.flatten(model(images.astype(np.float32), training=False))
        outputs = session.run(None, {"images": images})
        for output, expected in zip(outputs, expected_outputs, strict=True):
            # ONNX Runtime's fused activations map NaN to a number, so NaN must not compare equal.
            np.testing.assert_allclose(
                output, expected, TOLERANCE, TOLERANCE, equal_nan=False, verbose=False
            )


def _list_test_shapes(input_shape: Shape) -> list[tuple[int, ...]]:
    return sorted({tuple(map(_select_size, input_shape, shape)) for shape in TEST_SHAPES})


def _select_size(fixed_size: int | None, test_size: int) -> int:
    return fixed_size or test_size


def _simplify_layers(model: keras.Model, input_shape: Shape, is_aligned: bool) -> keras.Model:
    """Returns an equivalent model with single-op resampling, and without redundant crops."""
    if not isinstance(model, keras.Function):
        return model
    redundant_crops = _find_redundant_crops(model, input_shape) if is_aligned else set()

    def call_layer(layer: keras.Layer, *args: Any, **kwargs: Any) -> object:
        if layer in redundant_crops:
            return args[0][0]
        function = _get_single_op_equivalent(layer)
        if function:
            layer = keras.layers.Lambda(function, layer.compute_output_shape)
        return layer(*args, **kwargs)

    return keras.models.clone_model(model, clone_function=lambda x: x, call_function=call_layer)


def _find_redundant_crops(model: keras.Model, input_shape: Shape) -> set[keras.Layer]:
    """Returns the `CropLike` layers that remove nothing at any of the test shapes."""
    crops = {layer for layer in model.layers if type(layer) is CropLike}

    def call_layer(layer: keras.Layer, *args: Any, **kwargs: Any) -> object:
        output = layer(*args, **kwargs)
        if layer in crops and (None in output.shape or args[0][0].shape != output.shape):
            crops.remove(layer)
        return output

    for shape in _list_test_shapes(input_shape) if crops else ():
        images = keras.tree.pack_sequence_as(model.input, [keras.Input(batch_shape=shape)])
        keras.models.clone_model(model, images, lambda x: x, call_layer)
    return crops


def _get_single_op_equivalent(layer: keras.Layer) -> Callable | None:
    if type(layer) is PixelShuffle:
        return lambda x: tf.nn.depth_to_space(x, layer.factor)
    if type(layer) is keras.layers.UpSampling2D and layer.interpolation == "nearest":
        return lambda x: tf.raw_ops.ResizeNearestNeighbor(
            images=x, size=tf.shape(x)[1:3] * layer.size, name=UPSAMPLING_OP_NAME
        )
    return None
