"""Checks a segmenter's mask against the image, and measures the cracks that remain."""

import statistics

import numpy as np

from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.intensity_profiles import FWHM, STEP
from crack_tf.measurement.measure import (
    Piece,
    assemble_cracks,
    group_pieces,
    measure_pieces,
    validate_arguments,
)
from crack_tf.measurement.polylines import SAMPLE_SPACING_PX
from crack_tf.measurement.scale import Scale
from crack_tf.measurement.skeleton import remove_components
from crack_tf.measurement.tracing import MIN_BRANCH_LENGTH_PX, Trace
from crack_tf.measurement.wide_cracks import fill_wide_cracks

# A piece is a step edge if 3/4 of its profiles have at least this step fraction.
MIN_EDGE_STEP_FRACTION = 0.7
MIN_EDGE_LENGTH_PX = 48  # A shorter piece stays if it continues a crack that crosses the edge.
MAX_BLOB_ELONGATION = 3.5  # Length over FWHM.
BLOB_FWHM_RANGE_PX = (8.0, 48.0)


def extract_cracks(
    image: np.ndarray,
    mask: np.ndarray,
    mm_per_px: float | Scale | None = None,
    valid_mask: np.ndarray | None = None,
) -> tuple[list[Crack], np.ndarray]:
    """Like `measure`, but first corrects the errors that a segmenter makes.

    It fills cracks of which only the edges are marked. It removes invalid pixels, step edges, which
    have concrete on one side only, and blobs such as pores, which are about as wide as long.

    Args:
        image: As for `measure`.
        mask: As for `measure`. It is not modified.
        mm_per_px: As for `measure`.
        valid_mask: `(height, width)` boolean array, false on transparent pixels.

    Returns:
        The cracks, longest first, and the corrected boolean mask.
    """
    image, mask, scale = validate_arguments(image, mask, mm_per_px)
    mask = fill_wide_cracks(image, mask)
    if valid_mask is not None:
        mask = mask & valid_mask
    candidates: list[Piece] = []
    rejected: list[Piece] = []
    for piece in measure_pieces(image, mask):
        is_long_edge = _is_step_edge(piece) and _estimate_length(piece) >= MIN_EDGE_LENGTH_PX
        (rejected if is_long_edge or _is_blob(piece) else candidates).append(piece)
    groups = []
    for group in group_pieces(candidates, mask.shape):
        if all(map(_is_step_edge, group)):
            rejected += group
        else:
            groups.append(group)

    mask = mask.copy() if rejected else mask
    for piece in rejected:
        _erase_trace(mask, piece.trace)
    return assemble_cracks(groups, scale), mask


def _is_step_edge(piece: Piece) -> bool:
    step_fractions = np.concatenate([rows[:, STEP] for rows in piece.measurements])
    return bool(np.mean(step_fractions >= MIN_EDGE_STEP_FRACTION) >= 0.75)


def _is_blob(piece: Piece) -> bool:
    min_fwhm_px, max_fwhm_px = BLOB_FWHM_RANGE_PX
    min_fwhm_px = max(min_fwhm_px, _estimate_length(piece) / MAX_BLOB_ELONGATION)
    if min_fwhm_px > max_fwhm_px:
        return False
    fwhm_px = statistics.median(np.concatenate(piece.measurements)[:, FWHM].tolist())
    return min_fwhm_px <= fwhm_px <= max_fwhm_px


def _estimate_length(piece: Piece) -> int:
    return SAMPLE_SPACING_PX * sum(len(rows) - 1 for rows in piece.measurements)


def _erase_trace(mask: np.ndarray, trace: Trace) -> None:
    """Removes a trace's components in place. Only a window around it is labeled, for speed."""
    vertices = np.concatenate([branch.polyline for branch in trace.branches])
    points = np.concatenate([vertices[:, :2], trace.seeds])
    margin_px = 6 * vertices[:, 2].max() + 4 * MIN_BRANCH_LENGTH_PX  # Covers the pruned spurs.
    left, top = (points.min(0) - margin_px).clip(0).astype(int)
    right, bottom = (points.max(0) + margin_px).astype(int)
    window = mask[top:bottom, left:right]
    window[:] = remove_components(window, np.subtract(trace.seeds, (left, top)))
