"""The checks that an export must pass: supported ops, and outputs equal to those of Keras."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from crack_tf.data.synthetic import synthetic_scene
from crack_tf.data.synthetic.defect_scenes import MIN_SIDE_PX, defect_scene
from crack_tf.models.registry import get_task

TOLERANCE = 1e-3
BOX_TOLERANCE_PX = 0.1

PYTHON_OPS = "Python code, which a server cannot run. Implement the layer with `keras.ops`"
XLA_OPS = "XLA, which the stock server disables. Keras uses it for `Conv2D(groups=...)`"
RANDOM_OPS = "random numbers, so it is not deterministic. A layer ignores `training=False`"
HALF_PRECISION_OPS = "half precision, which is slow on most CPUs. A layer ignores its dtype policy"
OP_PATTERNS = {
    PYTHON_OPS: re.compile("PyFunc"),
    XLA_OPS: re.compile("^_?Xla"),
    RANDOM_OPS: re.compile("Random|TruncatedNormal|Multinomial|^Rng|^Stateful(Uniform|Standard)"),
}
HALF_PRECISION_DTYPES = {tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum}


class ExportError(ValueError):
    """The format does not support a model, or an export failed verification."""


def create_test_image(model: keras.Model, size: tuple[int, int]) -> np.ndarray:
    """Generates an image with defects, since empty outputs would agree trivially."""
    if get_task(model) == "detector" and min(size) >= MIN_SIDE_PX:
        return defect_scene(size, seed=1).photo
    return synthetic_scene(size, cracks=2).photo


def use_cpu() -> AbstractContextManager:
    """Places ops on the CPU. A GPU's reduced-precision arithmetic exceeds `TOLERANCE`."""
    return tf.device("/CPU:0")


def verify_close(name: str, actual: Any, expected: Any, atol: float = TOLERANCE) -> None:
    """Raises `ExportError` unless the output `name` has the expected shape and values."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    verify_equal(f"shape of {name}", actual.shape, expected.shape)
    if not np.allclose(actual, expected, atol=atol, rtol=TOLERANCE):
        max_error = np.abs(actual - expected).max()
        raise ExportError(
            f"The export's {name} differs from Keras by up to {max_error:g}; "
            f"the tolerance is {atol:g}."
        )


def verify_equal(name: str, actual: object, expected: object) -> None:
    """Raises `ExportError` unless the output `name` equals `expected`."""
    if actual != expected:
        raise ExportError(
            f"Expected the export's {name} to be {reprlib.repr(expected)}. "
            f"Received: {reprlib.repr(actual)}"
        )


def verify_ops(directory: Path) -> None:
    """Raises `ExportError` if a SavedModel contains Python, XLA, random or half-precision ops."""
    saved_model = SavedModel.FromString((directory / "saved_model.pb").read_bytes())
    graph = saved_model.meta_graphs[0].graph_def
    function_nodes = [node for function in graph.library.function for node in function.node_def]
    node_names = {
        problem: node.name
        for node in (*graph.node, *function_nodes)
        for problem in _find_op_problems(node)
    }
    if node_names:
        messages = [
            f"The model uses {problem} (at {name})." for problem, name in node_names.items()
        ]
        raise ExportError(" ".join(messages))


def _find_op_problems(node: tf.compat.v1.NodeDef) -> Iterator[str]:
    yield from (problem for problem, pattern in OP_PATTERNS.items() if pattern.search(node.op))
    if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
        yield XLA_OPS
    if any(attribute.type in HALF_PRECISION_DTYPES for attribute in node.attr.values()):
        yield HALF_PRECISION_OPS
