"""Locates the valley that a crack leaves in an intensity profile across it."""

from dataclasses import dataclass

import numpy as np

MIN_DEFOCUS_DEPTH = 0.25  # The edge width of a shallower valley is mostly noise.
BACKGROUND_WINDOW_PX = 5  # The background on each side is the median of this many samples.


@dataclass(frozen=True)
class ProfileValleys:
    """The valley in each of `n` profiles.

    Contrast is the Weber contrast against the background: 0 on the concrete and 1 at black.

    Attributes:
        offsets_px: `(samples,)` distance of each sample from the profile center.
        contrast: `(n, samples)` contrast of the whole profiles.
        center_px: `(n,)` offset of each valley from the profile center.
        fwhm_px: `(n,)` full width at half maximum, which includes blur.
        area_px: `(n,)` contrast integrated over the valley.
        depth: `(n,)` contrast at the minimum.
        edge_width_px: `(n,)` depth over the mean slope at the half-maximum points.
    """

    offsets_px: np.ndarray
    contrast: np.ndarray
    center_px: np.ndarray
    fwhm_px: np.ndarray
    area_px: np.ndarray
    depth: np.ndarray
    edge_width_px: np.ndarray


def find_profile_valleys(
    profiles: np.ndarray, search_radius_px: np.ndarray | float
) -> ProfileValleys:
    """Finds the valley nearest to the center of each profile, with subpixel half-maximum points.

    Args:
        profiles: `(n, samples)` gray levels, sampled one pixel apart.
        search_radius_px: Scalar or `(n,)` maximum distance of the minimum from the center.
    """
    gray = np.asarray(profiles, np.float32)
    profile_count, sample_count = gray.shape
    rows, x = np.arange(profile_count), np.arange(sample_count, dtype=np.float32)
    center = (sample_count - 1) / 2
    is_out_of_range = np.abs(x - center) > np.reshape(search_radius_px, (-1, 1))
    minimum = np.where(is_out_of_range, np.inf, gray).argmin(1)

    # A rough background level locates the edges, and the background is then sampled beside them.
    # Next to a shadow, the valley is only as deep as its darker side.
    is_right = x > minimum[:, None]
    # `reduceat` takes the maxima of both sides of all rows in one call.
    side_starts = np.column_stack([np.zeros_like(minimum), minimum + 1]).clip(0, sample_count - 1)
    side_maxima = np.maximum.reduceat(
        gray.ravel(), (side_starts + sample_count * rows[:, None]).ravel()
    )
    darker_side = np.minimum(side_maxima[::2], side_maxima[1::2])
    rough_background = np.minimum(np.sort(gray, axis=1)[:, -2 * BACKGROUND_WINDOW_PX], darker_side)
    floor = gray[rows, minimum]
    left, right, slope = _find_crossings(gray, minimum, is_right, (rough_background + floor) / 2)
    rough_depth = (rough_background - floor) / np.maximum(rough_background, 1)
    margin = _compute_blur_margin(right - left, (rough_background - floor) / slope, rough_depth)
    contrast = _compute_contrast(gray, left, right, margin)
    depth, inverted = contrast[rows, minimum].clip(1e-3), -contrast
    left, right, slope = _find_crossings(inverted, minimum, is_right, -depth / 2)
    fwhm, edge_width = right - left, depth / slope

    margin = _compute_blur_margin(fwhm, edge_width, depth)
    zero_left, zero_right, _ = _find_crossings(inverted, minimum, is_right, np.zeros_like(depth))
    start, end = np.maximum(zero_left, left - margin), np.minimum(zero_right, right + margin)
    is_in_valley = (x > start[:, None]) & (x < end[:, None])
    area = (contrast * is_in_valley).sum(1).clip(0)
    return ProfileValleys(
        x - center, contrast, (left + right) / 2 - center, fwhm, area, depth, edge_width
    )


def _compute_blur_margin(fwhm: np.ndarray, edge_width: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Returns how far blur may extend a valley beyond its half-maximum points."""
    max_margin = np.where(depth > MIN_DEFOCUS_DEPTH, edge_width, 0).clip(4, 12)
    return np.clip(0.8 * fwhm, 1.5, max_margin)


def _find_crossings(
    values: np.ndarray, start: np.ndarray, is_right: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns where each row reaches `level` left and right of `start`, and the mean slope."""
    row_count, sample_count = values.shape
    rows = np.arange(row_count)
    is_above = values >= level[:, None]
    is_above[:, 0] = is_above[:, -1] = True
    is_above[rows, start] = False
    left_index = sample_count - 1 - (is_above & ~is_right)[:, ::-1].argmax(1)
    right_index = (is_above & is_right).argmax(1)
    crossings, slopes = [], []
    for outer_index, inward_step in [(left_index, 1), (right_index, -1)]:
        flat_indices = rows * sample_count + outer_index
        outer, inner = values.take(flat_indices), values.take(flat_indices + inward_step)
        slopes.append(np.maximum(outer - inner, 1e-6))
        fraction = ((outer - level) / slopes[-1]).clip(0, 1)
        crossings.append((outer_index + inward_step * fraction).astype(np.float32))
    return crossings[0], crossings[1], (slopes[0] + slopes[1]) / 2


def _compute_contrast(
    gray: np.ndarray, left: np.ndarray, right: np.ndarray, margin: np.ndarray
) -> np.ndarray:
    """Returns the contrast against a background interpolated between the two sides."""
    profile_count, sample_count = gray.shape
    offsets = np.arange(BACKGROUND_WINDOW_PX)
    left_columns = np.floor(left - margin)[:, None] - offsets
    right_columns = np.ceil(right + margin)[:, None] + offsets
    columns = np.stack([left_columns, right_columns]).astype(int).clip(0, sample_count - 1)
    windows = np.sort(gray.take(sample_count * np.arange(profile_count)[:, None] + columns), axis=2)
    left_level, right_level = windows[..., BACKGROUND_WINDOW_PX // 2]

    x = np.arange(sample_count, dtype=np.float32)
    fraction = ((x - left[:, None]) / (right - left + 1e-3)[:, None]).clip(0, 1)
    background = left_level[:, None] + (right_level - left_level)[:, None] * fraction
    return (background - gray) / np.maximum(background, 1)
