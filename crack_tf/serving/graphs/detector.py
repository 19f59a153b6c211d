"""The serving graph of a detector: from an image of any size to a padded list of labeled boxes."""

import keras
import numpy as np
import tensorflow as tf

from crack_tf.image import transforms
from crack_tf.inference.detector import Detector
from crack_tf.inference.served_model import CANDIDATES_SIGNATURE, DEFAULT_SIGNATURE
from crack_tf.layers import decode_boxes
from crack_tf.layers.nms import apply_nms
from crack_tf.serving.graphs.base import Outputs, Responses, ServingGraph, Signature, guard_tensor
from crack_tf.serving.graphs.transforms import letterbox
from crack_tf.serving.verification import BOX_TOLERANCE_PX, verify_close, verify_equal

DETECT_SIGNATURE = "detect"


class DetectorGraph(ServingGraph):
    """Serves the boxes before and after non-maximum suppression."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(model)
        self._reference = Detector(model, runtime="tensorflow")
        input_px = self._reference.input_px
        self._forward = self.trace_network(model, (1, input_px, input_px, 3))
        # At these sizes, OpenCV and TensorFlow resize to identical pixels.
        self.test_sizes = [(input_px, 3 * input_px // 4), (2 * (input_px // 2), 2 * input_px)]

    def get_signatures(self) -> dict[str, Signature]:
        return {
            DEFAULT_SIGNATURE: Signature(self.predict_boxes),
            DETECT_SIGNATURE: Signature(self.predict_boxes, upright=True),
            CANDIDATES_SIGNATURE: Signature(self.predict_candidates),
        }

    def predict_boxes(self, image: tf.Tensor) -> Outputs:
        """Returns the boxes that remain after thresholding and non-maximum suppression."""
        rows, scale_factors = self._predict_rows(image)
        outputs = apply_nms(rows, self._reference.thresholds)
        boxes, scores, class_indices, _ = (output[0] for output in outputs)
        max_coordinates = tf.cast(tf.tile(tf.shape(image)[:2][::-1], [2]), tf.float32)
        boxes = tf.clip_by_value(boxes / scale_factors, 0, max_coordinates)
        # Padding rows have no area, and neither have boxes in the letterbox padding.
        is_valid = tf.reduce_all(boxes[:, 2:] > boxes[:, :2], axis=1)
        labels = tf.gather(self._reference.class_names, class_indices)
        return {
            "boxes": _compact_rows(boxes, is_valid),
            "scores": _compact_rows(scores, is_valid),
            "labels": _compact_rows(labels, is_valid),
            "count": tf.math.count_nonzero(is_valid, dtype=tf.int32),
        }

    def predict_candidates(self, image: tf.Tensor) -> Outputs:
        """Returns every box, before thresholding and non-maximum suppression."""
        rows, scale_factors = self._predict_rows(image)
        boxes, scores = decode_boxes(rows)
        return {"boxes": boxes[0] / scale_factors, "scores": scores[0]}

    def verify(self, image: np.ndarray, responses: Responses) -> None:
        # The candidates test the network even if it detects nothing in `image`.
        square, scale_factors = transforms.letterbox(image, self._reference.input_px)
        boxes, scores = decode_boxes(self.model(square[None].astype("float32"), training=False))
        candidates = responses[CANDIDATES_SIGNATURE]
        verify_close("boxes", candidates["boxes"], boxes[0] / scale_factors, BOX_TOLERANCE_PX)
        verify_close("scores", candidates["scores"], scores[0])

        defects = self._reference(image)
        for outputs in (responses[DEFAULT_SIGNATURE], responses[DETECT_SIGNATURE]):
            verify_equal("count", outputs["count"].item(), len(defects))
            for defect in defects:  # Boxes with equal scores may be in either order.
                distances = np.abs(outputs["boxes"] - defect.box).max(axis=1)
                has_label = outputs["labels"] == defect.label.encode()
                index = np.where(has_label, distances, np.inf).argmin()
                verify_equal("labels", outputs["labels"][index].decode(), defect.label)
                verify_close("boxes", outputs["boxes"][index], defect.box, BOX_TOLERANCE_PX)
                verify_close("scores", outputs["scores"][index], defect.score)

    def _predict_rows(self, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        square, scale_factors = letterbox(image, self._reference.input_px)
        rows = self._forward(square[None])
        has_nan = tf.reduce_any(tf.math.is_nan(rows))
        return guard_tensor(rows, ~has_nan, "The model returned NaN."), scale_factors


def _compact_rows(values: tf.Tensor, is_valid: tf.Tensor) -> tf.Tensor:
    """Moves the valid rows to the front, and fills the rest with zeros or empty strings."""
    padded = tf.concat([tf.boolean_mask(values, is_valid), tf.zeros_like(values)], 0)
    return tf.ensure_shape(padded[: values.shape[0]], values.shape)
