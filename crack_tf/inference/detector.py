"""Whole-image and tiled inference with an object detector."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import keras
import numpy as np
import tensorflow as tf

from crack_tf.image.tiling import get_blended_tiles
from crack_tf.image.transforms import letterbox
from crack_tf.inference.defects import Defect, View, merge_views
from crack_tf.inference.network import NetworkSpec
from crack_tf.inference.predictor import Predictor
from crack_tf.inference.served_model import CANDIDATES_SIGNATURE, ServedModel
from crack_tf.layers import decode_boxes
from crack_tf.layers.nms import suppress_boxes
from crack_tf.models.registry import get_output_layer, get_task

# A graph function has much less overhead per call than the same ops in eager mode.
_decode_boxes = tf.function(decode_boxes, autograph=False)
_suppress_boxes = tf.function(suppress_boxes, autograph=False)


class Detector(Predictor):
    """Detects and classifies the defects in an image.

    Example:
        >>> defects = Detector("yolov3")(image, tile_px=1024)
    """

    task = "detector"

    @classmethod
    def build_spec(cls, model: keras.Model) -> NetworkSpec:
        cls.validate_task(get_task(model), model.name)
        grids = get_output_layer(model)
        metadata = {
            "class_names": list(grids.class_names),
            "thresholds": [float(threshold) for threshold in grids.thresholds],
            "input_px": int(grids.input_px),
        }
        return NetworkSpec(model, (1, grids.input_px, grids.input_px, 3), metadata)

    @property
    def class_names(self) -> list[str]:
        """The classes that the model detects."""
        return self.network.metadata["class_names"]

    @property
    def thresholds(self) -> list[float]:
        """The minimum score of a reported box, for each class."""
        return self.network.metadata["thresholds"]

    @property
    def input_px(self) -> int:
        """Side of the square to which an image or a tile is letterboxed."""
        return self.network.metadata["input_px"]

    def __call__(
        self,
        image: np.ndarray,
        tile_px: int | None = None,
        thresholds: Sequence[float] | None = None,
    ) -> list[Defect]:
        """Returns the defects in an image, in descending order of score.

        Args:
            image: `(height, width, 3)` uint8 RGB array.
            tile_px: If set, overlapping tiles of this side are searched too, which finds the small
                defects that downscaling a large image to `input_px` removes.
            thresholds: Replaces the model's thresholds.
        """
        self.validate_tile_px(tile_px)
        defects, views = [], []
        for view in _list_views(image.shape[:2], tile_px):
            view_defects = self._detect_in_view(image, view, thresholds or self.thresholds)
            defects += view_defects
            views += [view] * len(view_defects)
        merged = merge_views(defects, views)
        return [replace(defect, id=number) for number, defect in enumerate(merged, 1)]

    def validate_tile_px(self, tile_px: int | None) -> None:
        """Raises `ValueError` if tiles of `tile_px` would be upscaled by a factor above 2."""
        min_px = self.input_px // 2
        if tile_px is not None and not (isinstance(tile_px, Integral) and tile_px >= min_px):
            raise ValueError(
                f"`tile_px` must be an integer of at least {min_px}. Received: {tile_px}"
            )

    def _detect_in_view(
        self, image: np.ndarray, view: View, thresholds: Sequence[float]
    ) -> list[Defect]:
        left, top, right, bottom = view
        square, scale_factors = letterbox(image[top:bottom, left:right], self.input_px)
        candidates = self._predict_candidates(square)
        if any(np.isnan(array).any() for array in candidates):
            raise ValueError(f"Detector {self.name!r} returned NaN in its raw outputs.")
        outputs = _suppress_boxes(*candidates, np.array(thresholds, np.float32))
        boxes, scores, class_indices, box_count = (np.asarray(output)[0] for output in outputs)

        offset = [left, top] * 2
        boxes = (boxes[:box_count] / scale_factors + offset).clip(offset, [right, bottom] * 2)
        return [
            Defect(self.class_names[class_index], float(score), tuple(box.tolist()))
            for box, score, class_index in zip(boxes, scores, class_indices, strict=False)
            if (box[2:] > box[:2]).all()  # A box in the letterbox padding is clipped to no area.
        ]

    def _predict_candidates(self, square: np.ndarray) -> list[np.ndarray]:
        """Returns `(1, rows, 4)` boxes and `(1, rows, classes)` scores, before suppression."""
        if isinstance(self.network, ServedModel):
            outputs = self.network.predict(square, CANDIDATES_SIGNATURE)
            return [np.array([outputs[key]], np.float32) for key in ("boxes", "scores")]
        return list(map(np.asarray, _decode_boxes(self.network(square[None]))))


def _list_views(image_size: tuple[int, ...], tile_px: int | None) -> list[View]:
    """Returns the whole image, followed by its tiles if it is larger than `tile_px`."""
    height, width = image_size
    views = [(0, 0, width, height)]
    if tile_px and max(height, width) > tile_px:
        axes = [get_blended_tiles(side, tile_px, overlap_px=tile_px // 4) for side in image_size]
        for (rows, _), (columns, _) in itertools.product(*axes):
            views.append((columns.start, rows.start, columns.stop, rows.stop))
    return views
