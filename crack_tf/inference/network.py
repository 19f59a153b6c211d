"""Running a Keras image model in the fastest available runtime."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from crack_tf.inference.freezing import Shape, freeze_model
from crack_tf.inference.graph_cache import CacheEntry, GraphCache, is_cacheable
from crack_tf.inference.model_source import (
    ModelSource,
    compute_digest,
    get_display_name,
    resolve_model,
)
from crack_tf.inference.onnx_runtime import create_session

RUNTIME_VARIABLE = "CRACK_TF_RUNTIME"
RUNTIMES = ("auto", "onnx", "tensorflow")

logger = logging.getLogger(__name__)


class NetworkSpec(NamedTuple):
    """What a `Network` runs.

    Attributes:
        model: A Keras model with one input: a batch of RGB images from 0 to 255.
        input_shape: Shape of that batch; `None` marks a dynamic axis.
        metadata: JSON-serializable properties that are cached with the graph.
        is_aligned: Whether the caller pads the height and width to multiples of 32, which lets
            the graph omit the layers that crop odd sizes.
    """

    model: keras.Model
    input_shape: Shape
    metadata: dict[str, Any]
    is_aligned: bool = False


type BuildSpec = Callable[[keras.Model], NetworkSpec]


def build_default_spec(model: keras.Model) -> NetworkSpec:
    """Returns the spec that runs `model` unchanged, with any batch size."""
    return NetworkSpec(model, (None, *model.inputs[0].shape[1:]), {})


class Network:
    """Maps a `(batch, height, width, 3)` uint8 array to a Keras model's outputs.

    The outputs are float32 NumPy arrays, nested as the model's are. Calls are thread-safe.

    Args:
        source: A Keras model, the name of a shipped model, or the path of a `.keras` file.
        build_spec: Validates and adapts the Keras model. On a cache hit it is not called, and no
            Keras model is built.
        runtime: `"onnx"`, `"tensorflow"` or `"auto"`; by default `$CRACK_TF_RUNTIME`, or else
            `"auto"`. That selects ONNX Runtime if there is no GPU and the graph can be cached,
            since conversion takes seconds. A model that does not convert runs in TensorFlow.

    Attributes:
        name: The name under which reports list the model.
        digest: Digest of the model's architecture and weights.
        metadata: That of the `NetworkSpec`.
        runtime: The runtime in use: `"onnx"` or `"tensorflow"`.

    Example:
        >>> network = Network("squeezenet")
        >>> network(np.zeros((4, 227, 227, 3), np.uint8)).shape
        (4, 2)
    """

    def __init__(
        self,
        source: ModelSource,
        build_spec: BuildSpec = build_default_spec,
        runtime: str | None = None,
    ) -> None:
        self.name = get_display_name(source)
        self.digest = compute_digest(source)
        runtime = _select_runtime(source, runtime)
        cache = None
        if runtime != "tensorflow" and isinstance(source, str | Path):
            cache = GraphCache(source, self.digest, build_spec.__qualname__)
        entry = cache.load() if cache else None

        if entry is None or not entry.graph:
            model = resolve_model(source)
            spec = build_spec(model)
            # Another process may have replaced the file between hashing and loading it.
            if cache and not (is_cacheable(model) and compute_digest(source) == self.digest):
                cache = None
            if entry is None and (cache or runtime == "onnx"):
                entry = derive_graph(spec)
                if cache:
                    cache.store(entry)

        if entry and entry.graph:
            self.runtime, self.metadata = "onnx", entry.metadata
            self._forward = _create_onnx_function(entry)
        else:
            self.runtime, self.metadata = "tensorflow", spec.metadata
            self._forward = _create_keras_function(spec)

    def __call__(self, images: np.ndarray) -> Any:
        return self._forward(images)


def derive_graph(spec: NetworkSpec) -> CacheEntry:
    """Converts a model to ONNX. The entry's graph is empty if the model does not convert."""
    # tf2onnx takes a second to import, and a cache hit does not need it.
    from crack_tf.inference.onnx_conversion import ConversionError, convert_model

    try:
        graph = convert_model(spec.model, spec.input_shape, spec.is_aligned)
    except ConversionError as error:
        logger.warning("%s runs in TensorFlow. ONNX conversion failed: %s", spec.model.name, error)
        return CacheEntry(b"", None, spec.metadata)
    outputs = spec.model(keras.Input(batch_shape=spec.input_shape))
    output_indices = range(len(keras.tree.flatten(outputs)))
    return CacheEntry(graph, keras.tree.pack_sequence_as(outputs, output_indices), spec.metadata)


def _select_runtime(source: ModelSource, runtime: str | None) -> str:
    runtime = runtime or os.environ.get(RUNTIME_VARIABLE) or "auto"
    if runtime not in RUNTIMES:
        raise ValueError(
            f"`runtime` or {RUNTIME_VARIABLE} must be one of {RUNTIMES}. Received: {runtime!r}"
        )
    if keras.backend.backend() != "tensorflow":
        return "tensorflow"
    if runtime == "auto" and (
        isinstance(source, keras.Model) or tf.config.get_visible_devices("GPU")
    ):
        return "tensorflow"
    return runtime


def _create_onnx_function(entry: CacheEntry) -> Callable[[np.ndarray], Any]:
    session, output_structure = create_session(entry.graph), entry.output_structure

    def forward(images: np.ndarray) -> Any:
        outputs = session.run(None, {"images": images})
        return keras.tree.map_structure(outputs.__getitem__, output_structure)

    return forward


def _create_keras_function(spec: NetworkSpec) -> Callable[[np.ndarray], Any]:
    if keras.backend.backend() != "tensorflow":
        return lambda images: spec.model.predict_on_batch(images.astype(np.float32))
    frozen = freeze_model(spec.model, spec.input_shape, "uint8")
    return lambda images: keras.tree.map_structure(np.asarray, frozen(images))
