"""Greedy point-feature label placement on an occupancy grid."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

CELLS_PER_LABEL_HEIGHT = 2
# The costs of covering one grid cell, in cells of distance from the anchor.
LINE_COST = 1.5
ANCHOR_COST = 20.0
OCCUPIED_COST = 1e6
INITIAL_SEARCH_RADIUS_CELLS = 8


def place_labels(
    anchors: np.ndarray,
    widths: Sequence[float],
    height: float,
    bounds: Sequence[float],
    polylines: Sequence[np.ndarray] = (),
    reserved_boxes: Sequence[Sequence[float]] = (),
) -> np.ndarray:
    """Positions each label near its anchor, clear of the other labels and, if possible, of lines.

    Labels do not overlap as long as they fill at most a fifth of `bounds`.

    Args:
        anchors: `(n, 2)` points that the labels name. Earlier labels get the better positions.
        widths: The width of each label.
        height: The height of every label.
        bounds: The `xyxy` box that contains all labels. It must be larger than any one of them.
        polylines: `(m, 2)` arrays of lines that labels should not cover.
        reserved_boxes: `xyxy` boxes that labels must not cover.

    Returns:
        `(n, 2)` array with the minimum `(x, y)` corner of each label.
    """
    cell_size = height / CELLS_PER_LABEL_HEIGHT
    origin = np.array(bounds[:2], float)

    def to_cells(points: np.ndarray) -> np.ndarray:
        return np.floor((np.reshape(points, (-1, 2)) - origin) / cell_size).astype(np.int32)

    column_count, row_count = to_cells(np.array(bounds[2:]))[0]
    costs = np.zeros((row_count, column_count), np.float64)
    cv2.polylines(costs, [to_cells(line) for line in polylines], False, LINE_COST)
    anchor_cells = to_cells(anchors).clip(0, (column_count - 1, row_count - 1))
    costs[anchor_cells[:, 1], anchor_cells[:, 0]] = ANCHOR_COST
    for box in reserved_boxes:
        (left, top), (right, bottom) = to_cells(np.array(box)).clip(0)
        costs[top : bottom + 1, left : right + 1] = OCCUPIED_COST

    corners = []
    for (anchor_column, anchor_row), width in zip(anchor_cells.tolist(), widths, strict=True):
        # The extra cell is a gap, so that adjacent labels do not read as one.
        label_columns = math.ceil(width / cell_size) + 1
        label_rows = CELLS_PER_LABEL_HEIGHT + 1
        column, row = _find_cheapest_position(
            costs, anchor_column, anchor_row, label_columns, label_rows
        )
        costs[row : row + label_rows, column : column + label_columns] = OCCUPIED_COST
        corners.append((column + 0.5, row + 0.5))
    return origin + cell_size * np.reshape(corners, (-1, 2))


def _find_cheapest_position(
    costs: np.ndarray, anchor_column: int, anchor_row: int, label_columns: int, label_rows: int
) -> tuple[int, int]:
    """Returns the `(column, row)` that minimizes the covered cost plus the distance to the anchor.

    The search window doubles until it contains a free position or the whole grid.
    """
    radius = INITIAL_SEARCH_RADIUS_CELLS
    while True:
        left = max(0, anchor_column - label_columns - radius)
        top = max(0, anchor_row - label_rows - radius)
        right = anchor_column + label_columns + radius
        bottom = anchor_row + label_rows + radius
        window = costs[top:bottom, left:right]

        integral = cv2.integral(window)
        row_sums = integral[label_rows:] - integral[:-label_rows]
        covered_costs = row_sums[:, label_columns:] - row_sums[:, :-label_columns]
        dx = _get_gaps(left - anchor_column, covered_costs.shape[1], label_columns)
        dy = _get_gaps(top - anchor_row, covered_costs.shape[0], label_rows)
        total_costs = covered_costs + np.hypot(dx, dy[:, None])

        row, column = divmod(int(total_costs.argmin()), total_costs.shape[1])
        if total_costs[row, column] < OCCUPIED_COST or window.shape == costs.shape:
            return left + column, top + row
        radius *= 2


def _get_gaps(first_offset: int, count: int, label_size: int) -> np.ndarray:
    """Returns the distances from 0 to `count` consecutive intervals of length `label_size`."""
    starts = np.arange(first_offset, first_offset + count)
    return np.maximum(np.maximum(starts, 1 - label_size - starts), 0)
