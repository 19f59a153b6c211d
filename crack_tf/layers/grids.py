"""YOLOv3's output layer, and the decoding of its raw predictions into boxes.

Reference:
    Redmon and Farhadi, "YOLOv3: An Incremental Improvement", 2018, section 2.1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import KerasTensor, ops

from crack_tf.class_names import validate_class_names
from crack_tf.layers.utils import Shape

STRIDES = (8, 16, 32)
ANCHORS_PER_CELL = 3
BOX_COLUMN_COUNT = 5  # tx, ty, tw, th and the objectness logit.
PRIOR_COLUMN_COUNT = 5  # The cell's center x, center y and span, and the anchor's width and height.
DEFAULT_SCORE_THRESHOLD = 0.25
MAX_LOG_SCALE = 8.0  # Keeps exp(tw) and exp(th) finite.


@keras.saving.register_keras_serializable("crack_tf")
class YoloGrids(keras.layers.Layer):
    """Flattens the three prediction grids into one row per cell and anchor.

    The input is a list of `(batch, height, width, 3 * (5 + classes))` grids at strides 8, 16 and
    32. The output is `(batch, rows, 5 + classes + 5)`. A row holds tx, ty, tw, th, the objectness
    logit and the class logits, followed by its prior: the cell's center and span and the anchor's
    size. The losses and `decode_boxes` read the priors from the rows, so they always use the
    model's own anchors. `Rows` names the columns.

    Args:
        class_names: The classes, in the order of the logits.
        anchors: Nine `(width, height)` pairs in pixels, three for each stride.
        input_px: The side of the square that images are resized to fit.
        reach: The side, in cells, of the square within which a cell can predict a box center.
        thresholds: The minimum score of a reported box, for each class.

    Example:
        >>> grids = [keras.Input((side, side, 3 * (5 + 1))) for side in (52, 26, 13)]
        >>> YoloGrids(["crack"], COCO_ANCHORS)(grids).shape
        (None, None, 11)
    """

    def __init__(
        self,
        class_names: Sequence[str],
        anchors: Sequence[Sequence[float]],
        input_px: int = 416,
        reach: float = 1.0,
        thresholds: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        if np.shape(anchors) != (9, 2) or not np.min(anchors) > 0:
            raise ValueError(
                "`anchors` must be nine positive (width, height) pairs. "
                f"Received: anchors={anchors}"
            )
        self.class_names = validate_class_names(class_names)
        self.anchors = np.asarray(anchors, float).tolist()
        self.input_px = input_px
        self.reach = reach
        self.thresholds = list(thresholds or [DEFAULT_SCORE_THRESHOLD] * len(self.class_names))

    def call(self, grids: list[KerasTensor]) -> KerasTensor:
        anchors = np.reshape(self.anchors, (len(STRIDES), ANCHORS_PER_CELL, 2)).astype("float32")
        rows = [self._flatten_grid(*level) for level in zip(grids, STRIDES, anchors, strict=True)]
        return ops.concatenate(rows, axis=1)

    def _flatten_grid(self, grid: KerasTensor, stride: int, anchors: np.ndarray) -> KerasTensor:
        batch, height, width, channels = ops.shape(grid)
        logits_shape = (batch, height, width, ANCHORS_PER_CELL, channels // ANCHORS_PER_CELL)
        logits = ops.reshape(grid, logits_shape)

        center_y = (ops.cast(ops.arange(height), "float32") + 0.5) * stride
        center_x = (ops.cast(ops.arange(width), "float32") + 0.5) * stride
        span = self.reach * stride
        columns = [center_x[:, None], center_y[:, None, None], span, anchors[:, 0], anchors[:, 1]]
        zeros = ops.zeros_like(logits[..., 0])  # Adding it broadcasts a column to every row.
        priors = ops.stack([zeros + column for column in columns], axis=-1)

        rows = ops.concatenate([logits, priors], axis=-1)
        return ops.reshape(rows, (batch, height * width * ANCHORS_PER_CELL, rows.shape[-1]))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        column_count = BOX_COLUMN_COUNT + len(self.class_names) + PRIOR_COLUMN_COUNT
        return (input_shape[0][0], None, column_count)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "class_names": list(self.class_names),
            "anchors": [list(anchor) for anchor in self.anchors],
            "input_px": self.input_px,
            "reach": self.reach,
            "thresholds": list(self.thresholds),
        }


class Rows(NamedTuple):
    """The columns of a `YoloGrids` output.

    Attributes:
        t_xy: `(batch, rows, 2)` logits of the box center's offset.
        t_wh: `(batch, rows, 2)` logarithms of the box size relative to the anchor.
        objectness: `(batch, rows)` logits.
        class_logits: `(batch, rows, classes)` logits.
        cell_center: `(batch, rows, 2)` pixel x and y.
        span: `(batch, rows, 1)` side, in pixels, of the square that contains the box center.
        anchor: `(batch, rows, 2)` width and height in pixels.
    """

    t_xy: KerasTensor
    t_wh: KerasTensor
    objectness: KerasTensor
    class_logits: KerasTensor
    cell_center: KerasTensor
    span: KerasTensor
    anchor: KerasTensor

    @classmethod
    def from_outputs(cls, outputs: KerasTensor) -> Rows:
        """Splits a detector's `(batch, rows, 5 + classes + 5)` outputs into columns."""
        logits = outputs[..., :-PRIOR_COLUMN_COUNT]
        priors = ops.stop_gradient(outputs[..., -PRIOR_COLUMN_COUNT:])
        return cls(
            t_xy=logits[..., :2],
            t_wh=logits[..., 2:4],
            objectness=logits[..., 4],
            class_logits=logits[..., BOX_COLUMN_COUNT:],
            cell_center=priors[..., :2],
            span=priors[..., 2:3],
            anchor=priors[..., 3:],
        )

    def boxes(self) -> KerasTensor:
        """Returns pixel `xyxy` boxes. With `reach=1` these are YOLOv3's σ(t) + c and p·exp(t)."""
        center = self.cell_center + (ops.sigmoid(self.t_xy) - 0.5) * self.span
        half_size = self.anchor * ops.exp(ops.minimum(self.t_wh, MAX_LOG_SCALE)) / 2
        return ops.concatenate([center - half_size, center + half_size], axis=-1)


def decode_boxes(outputs: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
    """Decodes a detector's raw outputs, without non-maximum suppression.

    Args:
        outputs: `(batch, rows, 5 + classes + 5)`, from `YoloGrids`.

    Returns:
        `(batch, rows, 4)` pixel `xyxy` boxes, and `(batch, rows, classes)` scores: the objectness
        times the class probability.

    Example:
        >>> boxes, scores = decode_boxes(crack_tf.load_pretrained("yolov3")(images))
    """
    rows = Rows.from_outputs(outputs)
    scores = ops.sigmoid(rows.objectness)[..., None] * ops.sigmoid(rows.class_logits)
    return rows.boxes(), scores
