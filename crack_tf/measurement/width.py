"""Subpixel crack width, by Bayesian fitting of a blurred box profile.

Blur preserves the area of a profile's valley, so the width is that area divided by the contrast of
the crack's interior. A wide crack shows this contrast directly, as a flat minimum. A narrow one
does not: a gray crack and a narrower black one blur to nearly the same Gaussian. A grid of
templates, each a combination of width and blur, is therefore fitted to the valley, and weighted by
likelihood and prior. The posterior median gives the width, and its spread the uncertainty.
"""

import numpy as np
from scipy.special import erf

from crack_tf.measurement.profile_valleys import ProfileValleys

# Gaussian priors, as (mean, standard deviation). Contrast is 0 on the concrete and 1 at black.
INTERIOR_CONTRAST_PRIOR = (0.89, 0.08)
LOG_BLUR_PX_PRIOR = (0.0, 0.45)
# A second prior component, as {contrast: density}, for interiors lightened by dust or light.
LOW_CONTRAST_PRIOR = {0.15: 0, 0.2: 1e-8, 0.38: 1e-6, 0.48: 0.12, 0.7: 0.2, 1.0: 0.2, 1.05: 0}

MIN_LOG_POSTERIOR = -10  # Relative to the best template. Less probable ones are skipped.
MODEL_ERROR = 0.004  # The relative residual that remains because no lens matches the templates.
MAX_DEGREES_OF_FREEDOM = 30  # Surface texture is correlated, so it does not average out.
# A section is out of focus if its edges are wide in pixels, and as wide relative to the FWHM as a
# Gaussian's (0.72). Each pair is the start and the end of a linear transition.
DEFOCUS_EDGE_WIDTHS_PX = (4.5, 6.0)
DEFOCUS_EDGE_RATIOS = (0.5, 0.62)
MAX_WIDTH_TO_FWHM_RATIO = 1.05
MIN_UNCERTAINTY_PX = 0.25
RELATIVE_UNCERTAINTY = 0.1  # For rough and chipped edges.

# Profiles are compared at these distances from the center, in units of the half width at half
# maximum (HWHM).
_OFFSET_STEP = 0.05
_OFFSETS = np.arange(0, 2.4, _OFFSET_STEP)
_CONTRAST_GRID = np.arange(0, 3, 0.01)
_BATCH_SIZE = 64  # Sections per batch, which bounds memory on a densely cracked image.


def estimate_widths(
    valleys: ProfileValleys, section_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates the width of each valley.

    Args:
        valleys: `n` valleys across one or more cracks.
        section_indices: `(n,)` consecutive integers from 0. The valleys of one section are assumed
            to have the same interior contrast.

    Returns:
        `(n,)` widths and `(n,)` half-widths of their 90% intervals, in pixels.
    """
    profiles, weights, hwhm_px = _average_profiles(valleys, section_indices)
    batches = [slice(start, start + _BATCH_SIZE) for start in range(0, len(profiles), _BATCH_SIZE)]
    contrast, contrast_uncertainty = np.hstack(
        [_fit_interior_contrast(profiles[rows], weights[rows], hwhm_px[rows]) for rows in batches]
    )
    # Defocus hides the interior, so the prior replaces the fit, which the uncertainty then covers.
    prior_gap = (INTERIOR_CONTRAST_PRIOR[0] - contrast).clip(0)
    correction = _estimate_defocus(valleys, section_indices, 2 * hwhm_px) * prior_gap
    contrast_uncertainty = np.maximum(contrast_uncertainty, correction / contrast)
    contrast = contrast + correction

    # Blur never narrows a valley. This bound applies where a crack is darker than its section.
    max_width_px = MAX_WIDTH_TO_FWHM_RATIO * valleys.fwhm_px
    width_px = np.minimum(valleys.area_px / contrast[section_indices], max_width_px)
    relative_uncertainty = np.hypot(RELATIVE_UNCERTAINTY, contrast_uncertainty[section_indices])
    return width_px, np.hypot(MIN_UNCERTAINTY_PX, width_px * relative_uncertainty)


def compute_group_medians(values: np.ndarray, group_indices: np.ndarray) -> np.ndarray:
    """Returns the median of `values` in each group; the upper one for a group of even size."""
    counts = np.bincount(group_indices)
    order = np.lexsort((values, group_indices))
    return values[order[counts.cumsum() - (counts + 1) // 2]]


def _estimate_defocus(
    valleys: ProfileValleys, section_indices: np.ndarray, fwhm_px: np.ndarray
) -> np.ndarray:
    """Returns a weight for each section: 0 if it is in focus and 1 if it is out of focus."""
    edge_width_px = compute_group_medians(valleys.edge_width_px, section_indices)
    is_blurred = np.interp(edge_width_px, DEFOCUS_EDGE_WIDTHS_PX, (0, 1))
    is_gaussian = np.interp(edge_width_px / fwhm_px, DEFOCUS_EDGE_RATIOS, (0, 1))
    return is_blurred * is_gaussian


def _average_profiles(
    valleys: ProfileValleys, section_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each section's mean contrast at `_OFFSETS`, the weight of each value, and its HWHM.

    The crack crosses each profile at a different subpixel phase, so the mean is supersampled.
    """
    area, fwhm = valleys.area_px + 1e-3, valleys.fwhm_px.clip(1)
    median_area = compute_group_medians(area, section_indices)
    median_fwhm = compute_group_medians(fwhm, section_indices)
    # Endpoints, junctions and pores are outliers that would hide the small differences of shape.
    gain = median_area[section_indices] / area
    fwhm_ratio = median_fwhm[section_indices] / fwhm
    outlier_score = np.hypot(np.log(gain) / 0.15, np.log(fwhm_ratio) / 0.075)
    profile_weights = 1 / (1 + np.square(outlier_score**2))

    distances = np.abs(valleys.offsets_px - valleys.center_px[:, None])
    bin_size_px = _OFFSET_STEP * median_fwhm[section_indices, None] / 2
    bins = (distances / bin_size_px + 0.5).astype(np.int32)
    flat_indices = np.flatnonzero(bins < len(_OFFSETS))
    rows = flat_indices // bins.shape[1]
    cells = section_indices.take(rows), bins.take(flat_indices)
    shape = len(median_area), len(_OFFSETS)
    weighted_contrast = (profile_weights * gain).take(rows) * valleys.contrast.take(flat_indices)
    weights = _scatter_add(*cells, profile_weights.take(rows), shape)
    means = _scatter_add(*cells, weighted_contrast, shape) / (weights + 1e-12)
    return means.astype(np.float32), weights.astype(np.float32), median_fwhm / 2


def _fit_interior_contrast(
    profiles: np.ndarray, weights: np.ndarray, hwhm_px: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each section's interior contrast before blur, and its relative uncertainty."""
    # Weighted least squares for each section (rows) and template (columns).
    correlation = (weights * profiles) @ _TEMPLATES.T
    contrast = correlation / (weights @ _SQUARED_TEMPLATES.T + 1e-12)
    energy = (weights * profiles**2).sum(1, keepdims=True) + 1e-12
    residual = (1 - correlation * contrast / energy).clip(0)

    log_posterior = -_count_degrees_of_freedom(weights) / 2 * np.log(residual + MODEL_ERROR**2)
    log_blur_px = np.log(hwhm_px)[:, None] + _LOG_TEMPLATE_BLURS
    log_posterior += _gaussian_log_pdf(log_blur_px, *LOG_BLUR_PX_PRIOR)
    grid_positions = contrast / _CONTRAST_GRID.item(1) + 0.5
    grid_indices = grid_positions.clip(0, len(_CONTRAST_GRID) - 1).astype(np.int32)
    log_posterior += _LOG_CONTRAST_PRIOR.take(grid_indices)

    log_posterior -= log_posterior.max(1, keepdims=True)
    cells = np.flatnonzero(log_posterior > MIN_LOG_POSTERIOR)
    rows, shape = cells // len(_TEMPLATES), (len(profiles), len(_CONTRAST_GRID))
    posterior = np.exp(log_posterior.take(cells))
    cdf = _scatter_add(rows, grid_indices.take(cells), posterior, shape).cumsum(1)
    low, median, high = (
        _CONTRAST_GRID[(cdf > quantile * cdf[:, -1:]).argmax(1)].clip(min(LOW_CONTRAST_PRIOR), 1)
        for quantile in (0.05, 0.5, 0.95)
    )
    return median, np.maximum(median / low - 1, 1 - median / high)


def _count_degrees_of_freedom(weights: np.ndarray) -> np.ndarray:
    """Returns each section's effective sample count, minus the fitted parameters."""
    offset_count = (weights > 0.5).sum(1, keepdims=True, dtype=np.float32).clip(1)
    # An axis-aligned crack is sampled at few offsets, but many times at each.
    repeat_count = (weights.sum(1, keepdims=True) / offset_count).clip(1)
    parameter_count = 3  # Contrast, width and blur.
    sample_count = offset_count + 3 * np.log2(repeat_count)
    return (sample_count - parameter_count).clip(0, MAX_DEGREES_OF_FREEDOM)


def _scatter_add(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Returns an array of `shape` with the sum of `values` at each `(row, column)`."""
    flat_indices = (rows * shape[1] + columns).ravel()
    return np.bincount(flat_indices, values.ravel(), shape[0] * shape[1]).reshape(shape)


def _gaussian_log_pdf(values: np.ndarray, mean: float, stddev: float) -> np.ndarray:
    """Returns the log density, up to a constant."""
    return -0.5 * ((values - mean) / stddev) ** 2


def _render_box_profile(x: np.ndarray, width: np.ndarray, sharpening: float) -> np.ndarray:
    """Returns a box of contrast 1 after a Gaussian blur of 1 and a camera's unsharp mask."""
    fine, coarse = (
        (erf((width / 2 + x) / sigma / 2**0.5) + erf((width / 2 - x) / sigma / 2**0.5)) / 2
        for sigma in (1, 1.8)
    )
    return fine + sharpening * (fine - coarse)


def _build_templates() -> tuple[np.ndarray, np.ndarray]:
    """Returns the profiles of black cracks at `_OFFSETS`, and the blur of each in HWHM units."""
    widths, x = np.geomspace(0.1, 30, 40)[:, None], np.arange(0.01, 20, 0.02)
    templates, blurs = [], []
    for sharpening in (0, 1):
        profiles = _render_box_profile(x, widths, sharpening)
        hwhm = x[(profiles > profiles[:, :1] / 2).sum(1), None]
        # Sharpening adds area to a valley, and its overshoot is not subtracted from that.
        area_gain = 2 * np.trapezoid(profiles.clip(0), x)[:, None] / widths
        for hwhm_ratio in np.linspace(0.9, 1.06, 17):  # The measured HWHM is inexact.
            offsets = _OFFSETS * hwhm / hwhm_ratio
            templates.append(_render_box_profile(offsets, widths, sharpening) / area_gain)
            blurs.append(hwhm_ratio / hwhm[:, 0])
    return np.concatenate(templates, dtype=np.float32), np.concatenate(blurs, dtype=np.float32)


def _build_log_contrast_prior() -> np.ndarray:
    """Returns the log prior density of the interior contrast on `_CONTRAST_GRID`."""
    gaussian = np.exp(_gaussian_log_pdf(_CONTRAST_GRID, *INTERIOR_CONTRAST_PRIOR))
    tail = np.interp(_CONTRAST_GRID, list(LOW_CONTRAST_PRIOR), list(LOW_CONTRAST_PRIOR.values()))
    return np.log(gaussian + tail + 1e-100).astype(np.float32)


_TEMPLATES, _TEMPLATE_BLURS = _build_templates()
_SQUARED_TEMPLATES, _LOG_TEMPLATE_BLURS = _TEMPLATES**2, np.log(_TEMPLATE_BLURS)
_LOG_CONTRAST_PRIOR = _build_log_contrast_prior()
