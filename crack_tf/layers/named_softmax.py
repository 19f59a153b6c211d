"""Output layers for models with named classes."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from crack_tf.class_names import BINARY_CLASS_NAMES, validate_class_names
from crack_tf.layers.utils import Shape


@keras.saving.register_keras_serializable("crack_tf")
class NamedSoftmax(keras.layers.Layer):
    """A float32 softmax over the last axis that stores the class names in the model.

    A model that ends in it is a classifier if its output is `(batch, classes)`, and a multi-class
    segmenter if its output is `(batch, height, width, classes)`.

    Args:
        class_names: The classes, in the order of the logits.

    Example:
        >>> probabilities = NamedSoftmax(["crack", "no_crack"])(keras.layers.Dense(2)(features))
    """

    def __init__(self, class_names: Sequence[str] = BINARY_CLASS_NAMES, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.class_names = validate_class_names(class_names)

    def call(self, logits: KerasTensor) -> KerasTensor:
        # `ops.softmax` caches its logits, which binary cross-entropy would read as sigmoid logits.
        return ops.exp(ops.log_softmax(logits))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) not in (2, 4) or input_shape[-1] != len(self.class_names):
            raise ValueError(
                f"Expected 2D or 4D inputs with a logit for each of {self.class_names} in the "
                f"last axis. Received: input_shape={input_shape}"
            )
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"class_names": list(self.class_names)}


@keras.saving.register_keras_serializable("crack_tf")
class SelectChannel(keras.layers.Layer):
    """Selects one class of a multi-class output, in float32.

    Args:
        channel: The index in the last axis.

    Example:
        >>> SelectChannel(1)(keras.Input((8, 8, 3))).shape
        (None, 8, 8, 1)
    """

    def __init__(self, channel: int, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.channel = channel

    def call(self, x: KerasTensor) -> KerasTensor:
        return x[..., self.channel : self.channel + 1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"channel": self.channel}
