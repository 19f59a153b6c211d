"""Samples intensity profiles across centerlines, to refine their position and measure width."""

import math
from itertools import pairwise

import numpy as np

from crack_tf.image.transforms import sample_gray
from crack_tf.measurement.polylines import SAMPLE_SPACING_PX, ResampledPolylines, compute_normals
from crack_tf.measurement.profile_valleys import find_profile_valleys
from crack_tf.measurement.tracing import Branch
from crack_tf.measurement.width import estimate_widths

SECTION_LENGTH_PX = 250  # The interior contrast is assumed constant over this length.
MAX_PORE_LENGTH_PX = 20  # A shorter widening is a pore, and is excluded from the width.
MAX_PORE_ASPECT_RATIO = 1.5  # So is one that is shorter than this multiple of its own width.

# The columns of a measured branch. `STEP` is 0 where both sides of the valley are equally bright,
# and 1 at a step edge. `DEPTH`, `EDGE_WIDTH` and `FWHM` are those of `ProfileValleys`.
X, Y, WIDTH, UNCERTAINTY, DEPTH, EDGE_WIDTH, FWHM, STEP = range(8)


def measure_branches(image: np.ndarray, branches: list[Branch]) -> list[np.ndarray]:
    """Measures the position and width of each branch every `SAMPLE_SPACING_PX`.

    Args:
        image: `(height, width, 3)` uint8 RGB array.
        branches: Approximate centerlines.

    Returns:
        For each branch, an `(n, 8)` array with the columns `X` to `STEP`, in pixels. All but `X`
        and `Y` are running medians.
    """
    samples = ResampledPolylines([branch.polyline for branch in branches])
    radius_px = samples.get_sorted_windows(samples.radius_px, 3)[:, -1]
    # Pixel steps would add up to 8% to the length, and the skeleton of a wide mask is noisy.
    smoothing_radius = 1 + (radius_px / (2 * SAMPLE_SPACING_PX)).astype(int)
    points = samples.smooth_points(samples.points, smoothing_radius)
    normals = compute_normals(samples.compute_tangents(points, smoothing_radius + 1))

    sections = samples.assign_sections(SECTION_LENGTH_PX)
    half_lengths_px = _choose_profile_half_lengths(radius_px, sections)
    shift_px = np.zeros(len(points))
    measurements = np.zeros((len(points), STEP + 1))
    width_px = measurements[:, WIDTH]
    for half_length_px in np.unique(half_lengths_px):
        batch = half_lengths_px == half_length_px
        profiles = sample_profiles(image, points[batch], normals[batch], half_length_px)
        valleys = find_profile_valleys(profiles, radius_px[batch] + 1.5)
        _, batch_sections = np.unique(sections[batch], return_inverse=True)
        shift_px[batch] = valleys.center_px
        measurements[batch, WIDTH:] = np.column_stack(
            [
                *estimate_widths(valleys, batch_sections),
                valleys.depth,
                valleys.edge_width_px,
                valleys.fwhm_px,
                _compute_step_fractions(profiles, valleys.center_px),
            ]
        )

    slices = [slice(*bounds) for bounds in pairwise(samples.bounds.tolist())]
    extents = [
        _find_crack_extent(width_px[rows], radius_px[rows], branch.free_ends)
        for rows, branch in zip(slices, branches, strict=True)
    ]
    # A profile at an endpoint crosses only part of the crack, so one further inward replaces it.
    first, last = (np.array(extents) + samples.bounds[:-1, None])[samples.polyline_indices].T
    inset = np.minimum(smoothing_radius, (last - first) / 2)
    sources = np.clip(np.arange(len(points)), first + inset, last - inset).round().astype(int)

    shift_px = shift_px.clip(-radius_px - 1, radius_px + 1)[sources]
    shift_px = samples.get_sorted_windows(shift_px, 1)[:, 1]
    centers = samples.smooth_points(points + shift_px[:, None] * normals, smoothing_radius)
    centers = centers.clip(-0.5, np.array(image.shape[1::-1]) - 0.5)
    measurements[:, WIDTH:] = _apply_running_median(samples, measurements[sources, WIDTH:])
    measurements[:, :WIDTH] = centers
    return [
        _slice_fractional(measurements[rows], *extent)
        for rows, extent in zip(slices, extents, strict=True)
    ]


def sample_profiles(
    image: np.ndarray, points: np.ndarray, normals: np.ndarray, half_length_px: int
) -> np.ndarray:
    """Returns `(n, 2 * half_length_px + 1)` gray levels along the normals of `(n, 2)` points.

    Each profile is the mean of two parallel ones, which covers the pixels between the points.
    """
    (x, y), (dx, dy) = (pairs.T[..., None].astype(np.float32) for pairs in (points, normals))
    offsets = np.arange(-half_length_px, half_length_px + 1, dtype=np.float32)
    x, y = x + offsets * dx, y + offsets * dy
    # Adjacent rows sample adjacent pixels, which are then in the CPU cache.
    shifts = np.array([-0.25, 0.25], np.float32)[:, None] * SAMPLE_SPACING_PX
    x, y = x[:, None] + shifts * dy[:, None], y[:, None] - shifts * dx[:, None]
    pairs = sample_gray(image, x.reshape(-1, len(offsets)), y.reshape(-1, len(offsets)))
    return (pairs[::2] + pairs[1::2]) / 2


def _choose_profile_half_lengths(radius_px: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Returns half-lengths that extend beyond the mask, rounded up to a few sizes for batching."""
    required_px = np.zeros(sections[-1] + 1)
    np.maximum.at(required_px, sections, 1.6 * radius_px + 8)
    exponents = np.ceil(np.log(required_px / 16) / np.log(1.5)).clip(0)
    return (16 * 1.5**exponents).astype(int)[sections]


def _compute_step_fractions(profiles: np.ndarray, center_px: np.ndarray) -> np.ndarray:
    """Returns the difference between each profile's two ends, over its range from the center.

    This is 0 for a crack with equal concrete on both sides, and 1 for a step edge.
    """
    left, right = profiles[:, :4].mean(1), profiles[:, -4:].mean(1)
    center_columns = (center_px + profiles.shape[1] / 2).astype(int).clip(0, profiles.shape[1] - 1)
    floor = np.minimum(profiles[np.arange(len(profiles)), center_columns], np.minimum(left, right))
    return np.abs(left - right) / (np.maximum(left, right) - floor + 4)


def _apply_running_median(samples: ResampledPolylines, columns: np.ndarray) -> np.ndarray:
    """Filters each column with a window that grows with the first, the width, to remove pores."""
    radius = MAX_PORE_LENGTH_PX // SAMPLE_SPACING_PX
    columns = np.ascontiguousarray(columns.T, np.float32)
    windows = samples.get_sorted_windows(columns, radius)
    medians, peak_width = windows[..., radius].copy(), windows[0, :, -2]
    while (is_wide := MAX_PORE_ASPECT_RATIO * peak_width > radius * SAMPLE_SPACING_PX).any():
        radius = radius * 3 // 2
        medians[:, is_wide] = samples.get_sorted_windows(columns, radius, is_wide)[..., radius]
    return medians.T


def _find_crack_extent(
    width_px: np.ndarray, radius_px: np.ndarray, free_ends: tuple[bool, bool]
) -> tuple[float, float]:
    """Returns the fractional sample indices of a crack's ends, which a wide mask overshoots."""
    trims = []
    for is_free, step in zip(free_ends, (1, -1), strict=True):
        max_trim = min(int(radius_px[::step][0] / SAMPLE_SPACING_PX) + 2, (len(width_px) - 2) // 3)
        end_widths = width_px[::step][: max_trim + 2].tolist()
        half_maximum = max(end_widths) / 2
        index = next(index for index, width in enumerate(end_widths) if width >= half_maximum)
        if is_free and 0 < index <= max_trim:
            slope = end_widths[index] - end_widths[index - 1]
            trims.append(index - (end_widths[index] - half_maximum) / slope)
        else:
            trims.append(0.0)
    return trims[0], len(width_px) - 1 - trims[1]


def _slice_fractional(rows: np.ndarray, start: float, end: float) -> np.ndarray:
    """Returns the rows from index `start` to `end` inclusive, interpolating the first and last."""
    first, last = math.floor(start), math.ceil(end)
    sliced = rows[first : last + 1].copy()
    sliced[0] += (start - first) * (rows[first + 1] - rows[first])
    sliced[-1] += (last - end) * (rows[last - 1] - rows[last])
    return sliced
