"""Rejects width readings that measure a stain, a chipped edge or a shadow instead of the crack.

A crack's opening varies slowly along its length. Where it is wider it is also darker, and its edges
stay sharp. A stretch that is much wider than the rest but not like this is an outlier, and so is
one that lacks concrete on one side. Its width is interpolated from the adjacent readings.
"""

import numpy as np

from crack_tf.measurement.intensity_profiles import (
    DEPTH,
    EDGE_WIDTH,
    FWHM,
    STEP,
    UNCERTAINTY,
    WIDTH,
)
from crack_tf.measurement.polylines import SAMPLE_SPACING_PX

MAX_STEP_FRACTION = 0.55
# Hysteresis thresholds, as multiples of the crack's median width, each plus `WIDTH_TOLERANCE_PX`.
HIGH_WIDTH_RATIO, LOW_WIDTH_RATIO = 1.8, 1.3
WIDTH_TOLERANCE_PX = 1.0
MIN_OPENING_ELONGATION = 4  # Length over width of a wide stretch.
# An opening is either very dark, or dark with very sharp edges. Each row has a minimum depth, a
# maximum ratio of edge width to FWHM (0.72 for a Gaussian), and a maximum edge width in pixels.
OPENING_CRITERIA = ((0.78, 0.5, np.inf), (0.6, 0.2, 5.5))
# Or it is darker than the rest of the crack, and about as sharp.
MIN_DEPTH, MIN_DEPTH_GAIN, MAX_EDGE_GAIN = 0.45, 1.1, 1.25
MIN_INLIER_FRACTION = 0.25


def replace_width_outliers(branches: list[np.ndarray]) -> None:
    """Replaces, in place, the outliers in the widths and uncertainties of one crack.

    Args:
        branches: The crack's rows from `measure_branches`.
    """
    rows = np.concatenate(branches)
    is_two_sided = rows[:, STEP] <= MAX_STEP_FRACTION
    if is_two_sided.mean() < MIN_INLIER_FRACTION:
        is_two_sided[:] = True  # The crack follows a boundary, so there is no better reading.
    median_width = np.median(rows[is_two_sided, WIDTH])
    is_wide = rows[:, WIDTH] > HIGH_WIDTH_RATIO * median_width + WIDTH_TOLERANCE_PX
    if is_two_sided.all() and not is_wide.any():
        return

    is_candidate = rows[:, WIDTH] > LOW_WIDTH_RATIO * median_width + WIDTH_TOLERANCE_PX
    run_indices = np.cumsum(~is_candidate)
    run_lengths_px = SAMPLE_SPACING_PX * np.bincount(run_indices, is_candidate)[run_indices]
    is_long = run_lengths_px >= MIN_OPENING_ELONGATION * rows[:, WIDTH]
    is_candidate &= ~(is_long & _is_opening(rows, rows[is_two_sided & ~is_wide]))
    run_indices = np.cumsum(~is_candidate)
    is_outlier = is_candidate & (np.bincount(run_indices, is_wide & is_candidate) > 0)[run_indices]
    is_inlier = is_two_sided & ~is_outlier

    columns = (WIDTH, UNCERTAINTY)
    medians = np.median(rows[is_inlier][:, columns], axis=0)
    bounds = np.cumsum([0, *map(len, branches)])
    for index in np.flatnonzero(~np.logical_and.reduceat(is_inlier, bounds[:-1])):
        branch, inliers = branches[index], is_inlier[bounds[index] : bounds[index + 1]]
        indices = np.arange(len(branch))
        for column, median in zip(columns, medians, strict=True):
            estimates = (
                np.interp(indices, indices[inliers], branch[inliers, column])
                if inliers.any()
                else median
            )
            # The factor keeps the maximum on a reading that was measured, not interpolated.
            replacements = np.minimum(branch[:, column], 0.999 * estimates)
            branch[:, column] = np.where(inliers, branch[:, column], replacements)


def _is_opening(rows: np.ndarray, reference_rows: np.ndarray) -> np.ndarray:
    """Returns whether each row looks like an open crack, by itself or against the reference."""
    depth, edge_width_px = rows[:, DEPTH], rows[:, EDGE_WIDTH]
    reference_depth = np.sort(reference_rows[:, DEPTH])[len(reference_rows) * 9 // 10]
    is_opening = depth >= max(MIN_DEPTH, MIN_DEPTH_GAIN * reference_depth)
    is_opening &= edge_width_px <= MAX_EDGE_GAIN * np.median(reference_rows[:, EDGE_WIDTH])
    for min_depth, max_edge_ratio, max_edge_width_px in OPENING_CRITERIA:
        edge_limit_px = np.minimum(max_edge_ratio * rows[:, FWHM] + 1, max_edge_width_px)
        is_opening |= (depth >= min_depth) & (edge_width_px <= edge_limit_px)
    return is_opening
