"""The serving graph of a segmenter: from an image of any size to a mask of that size."""

from dataclasses import replace
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from crack_tf.image.tiling import TilingPolicy
from crack_tf.inference.postprocessing import DEFAULT_SETTINGS, find_cracks
from crack_tf.inference.segmenter import Segmenter, get_tiling_policy
from crack_tf.inference.served_model import (
    DEFAULT_SIGNATURE,
    PROBABILITIES_SIGNATURE,
    decode_gray_png,
)
from crack_tf.inference.verifier import Verifier
from crack_tf.serving.graphs.base import (
    IMAGE_SPEC,
    Outputs,
    Responses,
    ServingGraph,
    Signature,
    guard_tensor,
)
from crack_tf.serving.graphs.components import draw_points
from crack_tf.serving.graphs.postprocessing import predict_multiscale, threshold_probability
from crack_tf.serving.graphs.tiling import predict_tiles
from crack_tf.serving.graphs.transforms import pad_symmetric
from crack_tf.serving.graphs.verifier import remove_rejected_components
from crack_tf.serving.verification import verify_close

INSPECT_SIGNATURE = "inspect"
MASK_THRESHOLD = 127  # A probability of 0.5, scaled to uint8.
# Wider margins bring the raw mask closer to that of a single pass over the whole image.
RAW_MASK_MARGIN_PX = 64
# A rounding error can add or remove a whole component, so this check detects only gross failures.
MAX_MASK_MISMATCH = 0.5


class SegmenterGraph(ServingGraph):
    """Serves the mask of `inspect`, the raw mask and the probability map."""

    def __init__(self, model: keras.Model, verifier: keras.Model | None = None) -> None:
        super().__init__(model)
        self._reference = Segmenter(model, runtime="tensorflow")
        self._tiling = self._raw_mask_tiling = get_tiling_policy(model)
        if not self._tiling.fixed_size:
            self._raw_mask_tiling = replace(self._tiling, max_margin_px=RAW_MASK_MARGIN_PX)
        self._forward = self.trace_network(
            model, (1, self._tiling.input_px, self._tiling.input_px, 3)
        )
        segment = tf.function(partial(self._segment, tiling=self._tiling), autograph=False)
        self._segment_image = segment.get_concrete_function(IMAGE_SPEC)
        self._reference_verifier = self._score_cells = None
        if verifier is not None:
            self._reference_verifier = Verifier(verifier)
            self._score_cells = self.trace_network(verifier, (1, None, None, 3))
        two_tiles_px = self._tiling.tile_px + 75
        self.test_sizes = [(90, two_tiles_px), (two_tiles_px, 60)]

    def get_signatures(self) -> dict[str, Signature]:
        return {
            DEFAULT_SIGNATURE: Signature(self.predict_raw_mask),
            PROBABILITIES_SIGNATURE: Signature(self.predict_probabilities),
            INSPECT_SIGNATURE: Signature(self.predict_crack_mask, upright=True),
        }

    def predict_crack_mask(self, image: tf.Tensor) -> Outputs:
        """Returns the mask of `inspect`, before its correction by `extract_cracks`."""
        probability = predict_multiscale(self._segment_image, image, DEFAULT_SETTINGS)
        points = threshold_probability(probability, DEFAULT_SETTINGS)
        if self._score_cells is not None:
            points = remove_rejected_components(self._score_cells, image, points, DEFAULT_SETTINGS)
        return _encode_mask(tf.ensure_shape(draw_points(points, tf.shape(image)[:2]), (None, None)))

    def predict_raw_mask(self, image: tf.Tensor) -> Outputs:
        """Returns the pixels whose probability exceeds 0.5."""
        return _encode_mask(self._segment(image, self._raw_mask_tiling) > MASK_THRESHOLD)

    def predict_probabilities(self, image: tf.Tensor) -> Outputs:
        """Returns the output of a `Segmenter`, which the client post-processes."""
        probability = self._segment_image(image)
        return {
            "probability_png_bytes": _encode_gray_png(probability),
            "crack_fraction": _compute_fraction(probability > MASK_THRESHOLD),
        }

    def verify(self, image: np.ndarray, responses: Responses) -> None:
        png = responses[PROBABILITIES_SIGNATURE]["probability_png_bytes"].item()
        verify_close("probability_png_bytes", decode_gray_png(png), self._reference(image), atol=1)

        if self._tiling.fixed_size:
            probability = self._reference(image)
        else:
            probability = self._raw_mask_tiling.predict(self._reference, image)
        outputs = responses[DEFAULT_SIGNATURE]
        mask = decode_gray_png(outputs["mask_png_bytes"].item())
        is_borderline = np.isin(probability, (MASK_THRESHOLD, MASK_THRESHOLD + 1))
        expected_mask = np.where(is_borderline, mask, 255 * (probability > MASK_THRESHOLD))
        verify_close("mask_png_bytes", mask, expected_mask)
        verify_close("crack_fraction", outputs["crack_fraction"], mask.mean() / 255)

        mask = decode_gray_png(responses[INSPECT_SIGNATURE]["mask_png_bytes"].item()) > 0
        expected_mask = find_cracks(self._reference, image)
        if self._reference_verifier:
            expected_mask, _ = self._reference_verifier.verify(image, expected_mask)
        mismatch = np.sum(mask ^ expected_mask) / max(int(np.sum(mask | expected_mask)), 1)
        verify_close("1 - IoU of the inspect mask", mismatch, 0, MAX_MASK_MISMATCH)

    def _segment(self, image: tf.Tensor, tiling: TilingPolicy) -> tf.Tensor:
        return predict_tiles(tiling, self._predict_tile, image)

    def _predict_tile(self, tile: tf.Tensor) -> tf.Tensor:
        size = tf.shape(tile)[:2]
        padded = pad_symmetric(tile, size + self._tiling.get_padding(size))
        probability = tf.squeeze(self._forward(tf.cast(padded[None], tf.float32)), (0, 3))
        # NaN fails both comparisons. Cast to uint8, it would be reported as crack-free.
        is_in_range = tf.reduce_all((probability >= 0) & (probability <= 1))
        message = "The model returned NaN or values outside [0, 1]."
        probability = guard_tensor(probability, is_in_range, message)
        return tf.cast(255 * probability + 0.5, tf.uint8)[: size[0], : size[1]]


def _encode_mask(mask: tf.Tensor) -> Outputs:
    png = _encode_gray_png(tf.cast(mask, tf.uint8) * 255)
    return {"mask_png_bytes": png, "crack_fraction": _compute_fraction(mask)}


def _encode_gray_png(image: tf.Tensor) -> tf.Tensor:
    return tf.io.encode_png(image[..., None], compression=1)


def _compute_fraction(mask: tf.Tensor) -> tf.Tensor:
    # Rows are averaged first, because a float32 sum of ones saturates at 2**24.
    return tf.reduce_mean(tf.reduce_mean(tf.cast(mask, tf.float32), axis=1))
