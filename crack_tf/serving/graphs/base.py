"""The base class of the serving graphs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from crack_tf.inference.freezing import Shape, freeze_model
from crack_tf.models.batch_norm_folding import fold_batch_norm

type Outputs = dict[str, tf.Tensor]
# Maps each signature's name to the outputs that it returned for one image.
type Responses = Mapping[str, Mapping[str, np.ndarray]]

IMAGE_SPEC = tf.TensorSpec((None, None, 3), tf.uint8)
# Constants run faster than variables, but TensorFlow copies them many times while it loads a model.
MAX_FROZEN_PARAMETER_COUNT = 3_000_000


class Signature(NamedTuple):
    """A signature whose input is a batch of encoded images.

    Attributes:
        predict: Maps one `(height, width, 3)` uint8 RGB image to its outputs.
        upright: Whether the EXIF orientation is applied first.
    """

    predict: Callable[[tf.Tensor], Outputs]
    upright: bool = False


class ServingGraph(ABC):
    """Preprocessing, a network and post-processing for one image, as TensorFlow ops.

    Attributes:
        model: The Keras model.
        test_sizes: Image sizes that together cover every branch of the graph.
    """

    test_sizes: list[tuple[int, int]]

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self._folded_models: list[keras.Model] = []  # A graph references its variables weakly.

    def trace_network(self, model: keras.Model, input_shape: Shape) -> Callable:
        """Returns `model` as a graph function of float32 batches of `input_shape`."""
        if model.count_params() <= MAX_FROZEN_PARAMETER_COUNT:
            return freeze_model(model, input_shape)
        folded = fold_batch_norm(model)
        self._folded_models.append(folded)
        forward = tf.function(lambda batch: folded(batch, training=False), autograph=False)
        return forward.get_concrete_function(tf.TensorSpec(input_shape))

    @abstractmethod
    def get_signatures(self) -> dict[str, Signature]:
        """Returns the signatures by name, including `serving_default`."""

    @abstractmethod
    def verify(self, image: np.ndarray, responses: Responses) -> None:
        """Raises `ExportError` unless `responses` match the results of `crack_tf.inference`."""


def guard_tensor(value: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    """Returns `value` if `condition` is true at run time, and otherwise fails the request."""
    with tf.control_dependencies([tf.debugging.Assert(condition, [message])]):
        return tf.identity(value)
