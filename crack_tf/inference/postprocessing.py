"""From an image to the crack mask that `inspect` reports.

The steps are exposure correction, multi-scale inference and hysteresis thresholding. The network
classifies each pixel from its neighborhood, so it cannot use the fact that cracks are long and
false positives (pores, scratches) are short. Hysteresis thresholding does: it keeps a component,
including its low-probability pixels, only if enough of its length has a high probability.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from crack_tf.inference.multiscale import (
    CELL_PX,
    SegmentFunction,
    compute_cell_maxima,
    find_nonzero,
    refine_regions,
)

EXPOSURE_SAMPLE_STRIDE = 16
EXPOSURE_PERCENTILE = 75
CLOSE_UP_FACTOR = 4


@dataclass(frozen=True)
class PostprocessingSettings:
    """The thresholds of `find_cracks`. Probabilities range from 0 to 1, gray levels to 255.

    Attributes:
        dark_gray_level: An image whose 75th percentile is below this is brightened.
        target_gray_level: The 75th percentile after brightening.
        max_gain: Upper limit of the brightening factor.
        close_up_max_pixels: Up to this pixel count the second scale is 1/4; above it, 1/2.
        wide_crack_min_width_px: The 1/4 scale contributes only cracks at least this wide.
        half_scale_weight: Multiplies the probabilities at 1/2 scale. It is below
            `seed_threshold`, so that scale can extend a crack but cannot seed one.
        full_resolution_max_pixels: Above this pixel count, inference is coarse-to-fine.
        refine_threshold: Probability at 1/2 scale above which a cell is refined. It is low
            because a hairline crack barely responds at that scale.
        refine_fraction: If that selects a larger fraction of the cells, the threshold rises, as
            it must for a network that also responds to texture.
        max_refine_threshold: Upper limit of the raised threshold.
        mask_threshold: A pixel above this probability is a candidate.
        low_threshold: A pixel above this probability is a candidate if it is on a ridge.
        ridge_ratio: A pixel is on a ridge if it exceeds this fraction of its 3×3 maximum.
        min_diagonal_px: Components with a shorter bounding-box diagonal are removed.
        cell_px: Cell size of the grid on which components are grouped.
        max_gap_cells: Components at most this many cells apart are in one group.
        seed_threshold: A cell with a pixel above this probability is a seed.
        seed_length_fraction: Seed length that a group needs, as a fraction of the image diagonal.
        max_seed_length_px: Upper limit of that required length.
        verifier_threshold: A narrow group with a lower mean verifier score is removed.
        verifier_wide_fill: A group that covers a larger fraction of its cells is wide.
        verifier_wide_threshold: Replaces `verifier_threshold` for a wide group. It is lower,
            because the verifier takes wide cracks for gaps.
        verifier_max_fill: A group that covers a larger fraction is kept whatever its score.

    Example:
        >>> settings = PostprocessingSettings(full_resolution_max_pixels=math.inf)
        >>> mask = find_cracks(Segmenter("fast_unet"), image, settings)
    """

    dark_gray_level: float = 85
    target_gray_level: float = 125
    max_gain: float = 4.0
    close_up_max_pixels: float = 1_000_000
    wide_crack_min_width_px: int = 52
    half_scale_weight: float = 0.6
    full_resolution_max_pixels: float = 1_000_000
    refine_threshold: float = 0.01
    refine_fraction: float = 0.08
    max_refine_threshold: float = 0.1
    mask_threshold: float = 0.5
    low_threshold: float = 0.25
    ridge_ratio: float = 0.6
    min_diagonal_px: float = 16
    cell_px: int = 8
    max_gap_cells: int = 4
    seed_threshold: float = 0.7
    seed_length_fraction: float = 0.08
    max_seed_length_px: float = 100
    verifier_threshold: float = 0.3
    verifier_wide_fill: float = 0.45
    verifier_wide_threshold: float = 0.07
    verifier_max_fill: float = 0.8


DEFAULT_SETTINGS = PostprocessingSettings()


def find_cracks(
    segment: SegmentFunction, image: np.ndarray, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> np.ndarray:
    """Returns the crack mask of an image.

    Args:
        segment: Maps an RGB image to probabilities scaled to uint8, as a `Segmenter` does.
        image: `(height, width, 3)` uint8 RGB array.
        settings: The thresholds.

    Returns:
        `(height, width)` boolean array.

    Example:
        >>> mask = find_cracks(Segmenter("fast_unet"), image)
    """
    return threshold_probability(predict_multiscale(segment, image, settings), settings)


def predict_multiscale(
    segment: SegmentFunction, image: np.ndarray, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> np.ndarray:
    """Returns the per-pixel maximum of the uint8 probabilities at full and at reduced scale."""
    height, width = image.shape[:2]
    if min(height, width) < CLOSE_UP_FACTOR:  # Too small to downscale.
        return segment(image)
    image = correct_exposure(image, settings)
    if height * width <= settings.close_up_max_pixels:
        return _predict_close_up(segment, image, settings)
    return _predict_large_image(segment, image, settings)


def correct_exposure(
    image: np.ndarray, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> np.ndarray:
    """Applies a global gain to an underexposed image, in which recall would otherwise halve.

    The dark regions of other images are unchanged, because most are gaps or vegetation.
    """
    green_samples = image[::EXPOSURE_SAMPLE_STRIDE, ::EXPOSURE_SAMPLE_STRIDE, 1]
    gray_level = np.percentile(green_samples, EXPOSURE_PERCENTILE)
    if gray_level >= settings.dark_gray_level:
        return image
    gain = min(settings.target_gray_level / max(gray_level, 1), settings.max_gain)
    return cv2.convertScaleAbs(image, alpha=gain)


def _predict_large_image(
    segment: SegmentFunction, image: np.ndarray, settings: PostprocessingSettings
) -> np.ndarray:
    """Adds the 1/2 scale, at which blurred and low-contrast cracks respond more strongly."""
    half_scale = segment(_downscale(image, 2))
    if math.prod(image.shape[:2]) <= settings.full_resolution_max_pixels:
        full_scale = segment(image)
    else:
        selected = select_cells(compute_cell_maxima(half_scale, image.shape[:2], 2), settings)
        full_scale = refine_regions(segment, image, selected, coarse_stride=CELL_PX)
    weighted_half_scale = cv2.convertScaleAbs(half_scale, alpha=settings.half_scale_weight)
    return _fuse_scales(full_scale, weighted_half_scale)


def select_cells(
    cell_maxima: np.ndarray, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> np.ndarray:
    """Returns which cells to refine, from the maximum uint8 probability of each at 1/2 scale."""
    descending = np.sort(cell_maxima, axis=None)[::-1]
    quantile = descending[int(settings.refine_fraction * (descending.size - 1))]
    low, high = int(255 * settings.refine_threshold), int(255 * settings.max_refine_threshold)
    return cell_maxima > max(low, min(quantile, high))


def _predict_close_up(
    segment: SegmentFunction, image: np.ndarray, settings: PostprocessingSettings
) -> np.ndarray:
    """Adds the 1/4 scale for wide cracks only, because it would dilate the narrow ones."""
    quarter_scale = segment(_downscale(image, CLOSE_UP_FACTOR))
    kernel_px = settings.wide_crack_min_width_px // CLOSE_UP_FACTOR
    opened = cv2.morphologyEx(quarter_scale, cv2.MORPH_OPEN, np.ones((kernel_px, kernel_px)))
    wide_cracks = np.minimum(quarter_scale, cv2.dilate(opened, np.ones((5, 5))))
    return _fuse_scales(segment(image), wide_cracks)


def _downscale(image: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _fuse_scales(full_scale: np.ndarray, reduced_scale: np.ndarray) -> np.ndarray:
    upscaled = cv2.resize(reduced_scale, full_scale.shape[::-1])
    return np.maximum(full_scale, upscaled, out=upscaled)


def threshold_probability(
    probability: np.ndarray, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> np.ndarray:
    """Applies hysteresis thresholding to `(height, width)` uint8 probabilities.

    Returns:
        `(height, width)` boolean array.
    """
    mask = find_candidate_pixels(probability, settings)
    remove_small_components(mask, settings.min_diagonal_px)
    remove_low_confidence_components(mask, probability, settings)
    return mask.view(bool)


def find_candidate_pixels(
    probability: np.ndarray, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> np.ndarray:
    """Returns a uint8 mask of 0 and 1, from a threshold that adapts to the local maximum.

    A global threshold as low as `settings.low_threshold` would widen every crack.
    """
    # One full-size buffer holds the local maximum, then the threshold, then the mask.
    threshold = cv2.dilate(probability, np.ones((3, 3)))
    cv2.convertScaleAbs(threshold, threshold, alpha=settings.ridge_ratio)
    low, high = round(255 * settings.low_threshold), round(255 * settings.mask_threshold)
    threshold.clip(low, high, out=threshold)
    return np.greater(probability, threshold, out=threshold)


def remove_small_components(mask: np.ndarray, min_diagonal_px: float) -> None:
    """Sets to 0, in place, each connected component with a short bounding-box diagonal.

    Args:
        mask: `(height, width)` uint8 array; nonzero pixels are foreground.
        min_diagonal_px: Components with a shorter diagonal are removed.
    """
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        is_hole = cv2.contourArea(contour, oriented=True) > 0
        _, _, width, height = cv2.boundingRect(contour)
        if not is_hole and math.hypot(width, height) < min_diagonal_px:
            cv2.drawContours(mask, [contour], 0, 0, cv2.FILLED)


def remove_low_confidence_components(
    mask: np.ndarray, probability: np.ndarray, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> None:
    """Groups components across small gaps, and removes in place the groups with too few seeds.

    Args:
        mask: `(height, width)` uint8 array of 0 and 1.
        probability: `(height, width)` probabilities scaled to uint8.
        settings: The grid, the gap size and the seed thresholds.
    """
    height, width = mask.shape
    cell_px = settings.cell_px
    # The mask is sparse, so a coordinate list and a coarse grid are cheaper than the full array.
    rows, columns = find_nonzero(mask.view(bool))
    cell_indices = (rows // cell_px, columns // cell_px)
    cell_maxima = np.zeros((math.ceil(height / cell_px), math.ceil(width / cell_px)), np.uint8)
    np.maximum.at(cell_maxima, cell_indices, probability[rows, columns])

    gap_kernel = np.ones((settings.max_gap_cells + 1,) * 2)
    group_count, group_labels = cv2.connectedComponents(cv2.dilate(cell_maxima, gap_kernel))
    seed_labels = group_labels[cell_maxima > 255 * settings.seed_threshold].astype(int)
    seed_lengths_px = cell_px * np.bincount(seed_labels, minlength=group_count)
    diagonal_px = math.hypot(height, width)
    required_px = min(settings.seed_length_fraction * diagonal_px, settings.max_seed_length_px)
    is_retained = seed_lengths_px >= required_px
    mask[rows, columns] = is_retained[group_labels[cell_indices]]
