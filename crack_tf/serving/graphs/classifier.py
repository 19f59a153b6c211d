"""The serving graph of a classifier: from a patch, or a whole image, to one classification."""

import keras
import numpy as np
import tensorflow as tf

from crack_tf.image.tiling import PATCH_PX, get_patch_bounds
from crack_tf.inference.classifier import NEIGHBOR_PATCH_COUNTS, Classifier
from crack_tf.inference.served_model import DEFAULT_SIGNATURE
from crack_tf.inspection.classification import classify_image
from crack_tf.serving.graphs.base import Outputs, Responses, ServingGraph, Signature, guard_tensor
from crack_tf.serving.graphs.tiling import TF_NUMPY
from crack_tf.serving.graphs.transforms import resize_image
from crack_tf.serving.verification import verify_close, verify_equal


class ClassifierGraph(ServingGraph):
    """Serves the result of `crack_tf.classify`."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(model)
        self._reference = Classifier(model, runtime="tensorflow")
        _, height, width, _ = model.input_shape
        self._input_size = (height, width) if height else None
        self._forward = self.trace_network(model, (None, height, width, 3))
        height, width = self._patch_size = self._input_size or (PATCH_PX, PATCH_PX)
        self.test_sizes = [(height, width), (2 * height, 2 * width + 7)]

    def get_signatures(self) -> dict[str, Signature]:
        return {DEFAULT_SIGNATURE: Signature(self.predict_class)}

    def predict_class(self, image: tf.Tensor) -> Outputs:
        """Returns the class probabilities and the label, aggregated over the patches."""
        probabilities = self._scan_patches(image)
        is_finite = tf.reduce_all(tf.math.is_finite(probabilities))
        probabilities = guard_tensor(probabilities, is_finite, "The model returned NaN.")
        class_names, crack_index = self._reference.class_names, self._reference.crack_index
        crack_probability = _aggregate_patch_probabilities(probabilities[..., crack_index])

        # The other classes divide the remainder in proportion to their mean probabilities.
        is_crack = tf.one_hot(crack_index, len(class_names))
        other_means = tf.reduce_mean(probabilities, (0, 1)) * (1 - is_crack)
        fractions = tf.math.divide_no_nan(other_means, tf.reduce_sum(other_means))
        best_other_index = tf.argmax(other_means - is_crack, output_type=tf.int32)
        label_index = tf.where(crack_probability > 0.5, crack_index, best_other_index)
        return {
            "probabilities": crack_probability * is_crack + (1 - crack_probability) * fractions,
            "crack_probability": crack_probability,
            "label": tf.gather(class_names, label_index),
        }

    def verify(self, image: np.ndarray, responses: Responses) -> None:
        expected = classify_image(self._reference, image)
        outputs = responses[DEFAULT_SIGNATURE]
        crack_element = outputs["probabilities"][self._reference.crack_index]
        verify_close("crack_probability", outputs["crack_probability"], expected.crack_probability)
        verify_close("probabilities", crack_element, expected.crack_probability)
        verify_equal("label", outputs["label"].item().decode(), expected.label)

    def _scan_patches(self, image: tf.Tensor) -> tf.Tensor:
        """Returns the `(rows, columns, classes)` probabilities of `Classifier.scan`."""
        image_shape = tf.shape(image, tf.int64)
        tops, height = get_patch_bounds(image_shape[0], self._patch_size[0], TF_NUMPY)
        lefts, width = get_patch_bounds(image_shape[1], self._patch_size[1], TF_NUMPY)

        def classify_row(top: tf.Tensor) -> tf.Tensor:
            def crop_patch(left: tf.Tensor) -> tf.Tensor:
                patch = image[top : top + height, left : left + width]
                return resize_image(patch, self._input_size) if self._input_size else patch

            patches = tf.map_fn(crop_patch, lefts, fn_output_signature=tf.uint8)
            return self._forward(tf.cast(patches, tf.float32))

        return tf.map_fn(classify_row, tops, fn_output_signature=tf.float32, parallel_iterations=1)


def _aggregate_patch_probabilities(probabilities: tf.Tensor) -> tf.Tensor:
    """Computes `crack_tf.inference.classifier.aggregate_patch_probabilities` in a graph."""
    patch_count = tf.cast(tf.size(probabilities), tf.float32)
    neighbor_count = tf.math.count_nonzero(patch_count >= NEIGHBOR_PATCH_COUNTS, dtype=tf.int32)
    ones = [1, 1, 1, 1]
    grid = probabilities[None, ..., None]
    neighborhoods = tf.image.extract_patches(grid, [1, 3, 3, 1], ones, ones, "SAME")[0]
    support = tf.math.top_k(neighborhoods, neighbor_count + 1).values[..., -1]
    maximum = tf.minimum(tf.reduce_max(tf.minimum(probabilities, support)), 1)
    return maximum / (maximum + (1 - maximum) * tf.sqrt(patch_count))
