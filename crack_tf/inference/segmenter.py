"""Tiled inference with a segmentation model."""

from dataclasses import asdict

import cv2
import keras
import numpy as np

from crack_tf.image.tiling import TilingPolicy
from crack_tf.inference.network import NetworkSpec
from crack_tf.inference.predictor import Predictor
from crack_tf.inference.served_model import PROBABILITIES_SIGNATURE, ServedModel, decode_gray_png
from crack_tf.layers import CBAM, RAM, SIM
from crack_tf.models.registry import get_task, select_crack_channel

# These make every output pixel depend on the whole tile, so tiles have the papers' training size.
GLOBAL_POOLING_LAYERS = (CBAM, RAM, SIM, keras.layers.GroupNormalization)
GLOBAL_POOLING_TILE_PX = 256
RANGE_TOLERANCE = 1e-5  # ONNX Runtime approximates the sigmoid, and can leave [0, 1] slightly.


class Segmenter(Predictor):
    """Predicts the crack probability of each pixel of an image, at its native resolution.

    Example:
        >>> probability = Segmenter("fast_unet")(image) / 255
    """

    task = "segmenter"

    @classmethod
    def build_spec(cls, model: keras.Model) -> NetworkSpec:
        cls.validate_task(get_task(model), model.name)
        model = select_crack_channel(model)
        input_shape, output_shape = model.input_shape, model.output_shape
        is_rgb = len(input_shape) == 4 and input_shape[3] == 3
        if not is_rgb or input_shape[1] != input_shape[2] or output_shape[3:] != (1,):
            raise ValueError(
                "Expected a segmenter from (batch, height, width, 3), square or of any size, to "
                f"(batch, height, width, 1). Received: {model.name}, from {input_shape} to "
                f"{output_shape}"
            )
        tiling = get_tiling_policy(model)
        tile_shape = (1, tiling.input_px, tiling.input_px, 3)
        return NetworkSpec(model, tile_shape, {"tiling": asdict(tiling)}, is_aligned=True)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Maps a `(height, width, 3)` uint8 RGB image to `(height, width)` uint8 probabilities.

        A value of 255 is a probability of 1.
        """
        if isinstance(self.network, ServedModel):  # The served graph applies the same tiling.
            outputs = self.network.predict(image, PROBABILITIES_SIGNATURE)
            return decode_gray_png(outputs["probability_png_bytes"])
        tiling = TilingPolicy(**self.network.metadata["tiling"])
        network = self.network

        def predict_tile(tile: np.ndarray) -> np.ndarray:
            bottom, right = map(tiling.get_padding, tile.shape[:2])
            padded = cv2.copyMakeBorder(tile, 0, bottom, 0, right, cv2.BORDER_REFLECT)
            probability = network(padded[None])[0, :, :, 0]
            self._validate_probability(probability, padded.shape[:2])
            return cv2.convertScaleAbs(probability, alpha=255)

        return tiling.predict(predict_tile, image)

    def _validate_probability(self, probability: np.ndarray, shape: tuple[int, ...]) -> None:
        minimum, maximum = probability.min(), probability.max()
        is_in_range = -RANGE_TOLERANCE <= minimum <= maximum <= 1 + RANGE_TOLERANCE  # Not if NaN.
        if probability.shape != shape or not is_in_range:
            raise ValueError(
                f"Segmenter {self.name!r} must return probabilities of shape {shape}. "
                f"Received: shape {probability.shape}, values from {minimum:g} to {maximum:g}"
            )


def get_tiling_policy(model: keras.Model) -> TilingPolicy:
    """Returns the tiling that Python and the exported graphs use for a segmenter."""
    has_global_pooling = _has_global_pooling(model)
    tile_px = model.input_shape[1] or (GLOBAL_POOLING_TILE_PX if has_global_pooling else None)
    if tile_px is None:
        return TilingPolicy()
    return TilingPolicy(tile_px, fixed_size=True, blend=has_global_pooling)


def get_fixed_tile_px(model: keras.Model) -> int | None:
    """Returns the tile size that a segmenter requires, or `None` if it accepts any."""
    return get_tiling_policy(model).input_px


def _has_global_pooling(layer: keras.Layer) -> bool:
    sublayers = getattr(layer, "layers", ())
    return isinstance(layer, GLOBAL_POOLING_LAYERS) or any(map(_has_global_pooling, sublayers))
