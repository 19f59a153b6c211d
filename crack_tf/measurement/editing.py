"""Measures a crack that the inspector draws, by snapping clicked points to the dark line."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from crack_tf.image.io import to_rgb_image
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.intensity_profiles import measure_branches, sample_profiles
from crack_tf.measurement.measure import summarize_measurements
from crack_tf.measurement.polylines import (
    ResampledPolylines,
    compute_normals,
    compute_segment_lengths,
)
from crack_tf.measurement.profile_valleys import find_profile_valleys
from crack_tf.measurement.scale import Scale
from crack_tf.measurement.tracing import Branch

MAX_LENGTH_PX = 200_000
MAX_DEVIATION_PX = 96  # From the clicked polyline, between two clicks.
DEVIATION_SLOPE = (
    0.6  # The permitted deviation grows by this much per pixel from the nearest click.
)
BLACK_HAT_SIZE_PX = 31  # Dark lines narrower than this attract the path; step edges do not.
MAX_STEP_PX = 6  # Across the line, between two consecutive samples.
# Path costs, relative to a reward of 1 for a sample on a black line.
STEP_COST = 0.004  # Per squared pixel of a step across the line.
DEVIATION_COST = 0.0005  # Per pixel from the clicked polyline.
PROFILE_HALF_LENGTHS_PX = (24, 72, 216, 648)


def measure_polyline(
    image: np.ndarray, points: ArrayLike, scale: Scale | None = None, snap_radius_px: float = 16
) -> Crack:
    """Snaps a polyline to the darkest line near it, and measures that as a crack.

    The line is the minimum-cost path through a corridor around the polyline, found by dynamic
    programming. Only the corridor is read, so the time does not depend on the image size.

    Args:
        image: As for `measure`.
        points: `(n, 2)` clicked `(x, y)` pixels, in order along the crack.
        scale: The photo's scale, if any.
        snap_radius_px: The maximum distance from a click to the crack.

    Returns:
        A crack with one branch, `id` 0 and `origin` `"inspector"`.

    Example:
        >>> image = np.full((60, 200), 200, "uint8")
        >>> image[29:32] = 0
        >>> round(measure_polyline(image, [(10, 24), (190, 37)]).max_width_px)
        3
    """
    image = to_rgb_image(image)
    centerline, normals = _snap_to_dark_line(image, _validate_points(points, image), snap_radius_px)
    radius_px = _estimate_radius(image, centerline, normals)
    polyline = np.column_stack([centerline, np.full(len(centerline), radius_px)])
    measurements = measure_branches(image, [Branch(polyline, free_ends=(False, False))])
    return replace(summarize_measurements(measurements, []), origin="inspector").apply_scale(scale)


def _validate_points(points: ArrayLike, image: np.ndarray) -> np.ndarray:
    array = np.asarray(points, float)
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"`points` must have shape (n, 2). Received: {array.shape}")
    height, width = image.shape[:2]
    is_inside = ((array >= -0.5) & (array <= (width, height))).all(1)
    if not is_inside.all():
        raise ValueError(
            f"`points` must lie inside the {width}×{height} image. "
            f"Received: {array[~is_inside][0].tolist()}"
        )
    length_px = compute_segment_lengths(array).sum()
    if not 2 <= length_px <= MAX_LENGTH_PX:
        raise ValueError(
            f"`points` must form a line of 2 to {MAX_LENGTH_PX} px. Received: {length_px:.1f} px"
        )
    return array


def _snap_to_dark_line(
    image: np.ndarray, clicks: np.ndarray, snap_radius_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `(n, 2)` points on the dark line, and the corridor's `(n, 2)` normals."""
    samples = ResampledPolylines([np.column_stack([clicks, np.zeros(len(clicks))])])
    normals = compute_normals(samples.compute_tangents(samples.points, 6))

    click_positions = np.append(0, compute_segment_lengths(clicks).cumsum())
    positions = np.linspace(0, click_positions[-1], len(normals))
    next_clicks = np.searchsorted(click_positions, positions).clip(1, len(clicks) - 1)
    click_distances = np.minimum(
        positions - click_positions[next_clicks - 1], click_positions[next_clicks] - positions
    )
    max_deviations = snap_radius_px + (DEVIATION_SLOPE * click_distances).clip(0, MAX_DEVIATION_PX)

    half_length_px = int(max_deviations.max()) + BLACK_HAT_SIZE_PX
    offsets = np.arange(-half_length_px, half_length_px + 1)
    corridor = sample_profiles(image, samples.points, normals, half_length_px)
    background = cv2.morphologyEx(corridor, cv2.MORPH_CLOSE, np.ones((1, BLACK_HAT_SIZE_PX)))
    contrast = cv2.blur((background - corridor) / np.maximum(background, 16), (3, 1))
    costs = DEVIATION_COST * np.abs(offsets) - contrast
    costs[np.abs(offsets) > max_deviations[:, None]] = np.inf
    return samples.points + offsets[_find_min_cost_path(costs), None] * normals, normals


def _find_min_cost_path(costs: np.ndarray) -> np.ndarray:
    """Returns one column index per row of `costs`, by the Viterbi algorithm."""
    row_count, column_count = costs.shape
    step_costs = STEP_COST * np.arange(-MAX_STEP_PX, MAX_STEP_PX + 1) ** 2
    totals = np.full((row_count, column_count + 2 * MAX_STEP_PX), np.inf)
    inner_totals = totals[:, MAX_STEP_PX:-MAX_STEP_PX]
    predecessors = sliding_window_view(totals, column_count, axis=1)  # (rows, steps, columns)
    inner_totals[0] = costs[0]
    for row in range(1, row_count):
        inner_totals[row] = costs[row] + (predecessors[row - 1] + step_costs[:, None]).min(0)

    path = [int(inner_totals[-1].argmin())]
    for row in range(row_count - 2, -1, -1):
        step_index = int((predecessors[row, :, path[-1]] + step_costs).argmin())
        path.append(path[-1] + step_index - MAX_STEP_PX)
    return np.array(path[::-1])


def _estimate_radius(image: np.ndarray, centerline: np.ndarray, normals: np.ndarray) -> float:
    """Returns the radius of a mask that would cover the crack, from profiles of several lengths."""
    stride = 1 + len(centerline) // 48
    depths, radii = [], []
    for half_length_px in PROFILE_HALF_LENGTHS_PX:
        profiles = sample_profiles(image, centerline[::stride], normals[::stride], half_length_px)
        valleys = find_profile_valleys(profiles, search_radius_px=2)
        depths.append(np.median(valleys.contrast[:, half_length_px]))
        radii.append(np.percentile(valleys.fwhm_px / 2 + np.abs(valleys.center_px), 75))
    # A profile that ends inside a wide crack has no depth, so the shortest deep one is used.
    is_deep = np.array(depths) >= 0.5 * max(depths)
    return float(radii[is_deep.argmax()]) + 1
