"""Coarse-to-fine inference: segmenting at full resolution only where a coarse mask is set.

Cracks cover a small fraction of an image, so this skips most of the network's computation. Region
growing then extends the refined area along each crack that leaves it.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

# Maps a (height, width, 3) uint8 RGB image to (height, width) probabilities scaled to uint8.
type SegmentFunction = Callable[[np.ndarray], np.ndarray]
type Window = tuple[slice, slice]

CELL_PX = 64
MAX_WINDOW_ROWS = 4  # In cells. Short windows fit a diagonal crack more tightly.
MARGIN_PX = 32
# A crack that the coarse mask missed is faint, and responds only if the window shows more of it.
GROWTH_MARGIN_PX = 64
GROWTH_THRESHOLD = 0.25
MAX_REFINED_FRACTION = 0.5


def refine_regions(
    segment: SegmentFunction,
    image: np.ndarray,
    coarse_mask: np.ndarray,
    coarse_stride: int = 2,
    growth_threshold: float = GROWTH_THRESHOLD,
    max_refined_fraction: float = MAX_REFINED_FRACTION,
) -> np.ndarray:
    """Segments the cells that `coarse_mask` selects, and grows the region along the cracks.

    Args:
        segment: Called on each window, with a margin of context.
        image: `(height, width, 3)` uint8 array.
        coarse_mask: Boolean array with one element per `coarse_stride` pixels on each axis.
        coarse_stride: A divisor of `CELL_PX`.
        growth_threshold: A pixel above this probability in a window's margin selects its cell.
        max_refined_fraction: If `coarse_mask` selects a larger fraction of the cells, the whole
            image is segmented, because the margins would cost more than the skipped cells.

    Returns:
        `(height, width)` probabilities scaled to uint8; 0 in the cells that were skipped.
    """
    selected = compute_cell_maxima(coarse_mask, image.shape[:2], coarse_stride)
    if selected.mean() > max_refined_fraction:
        return segment(image)

    probability = np.zeros(image.shape[:2], np.uint8)
    visited = np.zeros_like(selected)
    margin_px = MARGIN_PX
    while (pending := selected & ~visited).any():
        for cells in cover_with_windows(pending):
            rows, columns = (slice(CELL_PX * axis.start, CELL_PX * axis.stop) for axis in cells)
            top = max(rows.start - margin_px, 0)
            left = max(columns.start - margin_px, 0)
            output = segment(image[top : rows.stop + margin_px, left : columns.stop + margin_px])
            probability[rows, columns] = output[
                rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
            ]
            visited[cells] = True
            crack_rows, crack_columns = find_nonzero(output > int(255 * growth_threshold))
            selected[(top + crack_rows) // CELL_PX, (left + crack_columns) // CELL_PX] = True
        margin_px = GROWTH_MARGIN_PX
    return probability


def cover_with_windows(cells: np.ndarray) -> Iterator[Window]:
    """Yields the bounding box of each connected component in each band of a boolean grid."""
    for top in range(0, len(cells), MAX_WINDOW_ROWS):
        labels, _ = ndimage.label(cells[top : top + MAX_WINDOW_ROWS], np.ones((3, 3)))
        for rows, columns in ndimage.find_objects(labels):
            yield slice(top + rows.start, top + rows.stop), columns


def find_nonzero(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the same as `np.nonzero` for a 2D boolean array, several times faster."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def compute_cell_maxima(values: np.ndarray, image_size: tuple[int, ...], stride: int) -> np.ndarray:
    """Max-pools an array with one element per `stride` pixels into the cells of an image."""
    row_count, column_count = (math.ceil(side / CELL_PX) for side in image_size)
    pool_size = CELL_PX // stride
    bottom_padding = row_count * pool_size - values.shape[0]
    right_padding = column_count * pool_size - values.shape[1]
    padded = np.pad(values, [(0, bottom_padding), (0, right_padding)])
    pooled_rows = padded.reshape(row_count, pool_size, -1).max(axis=1)
    return pooled_rows.reshape(row_count, column_count, pool_size).max(axis=2)
