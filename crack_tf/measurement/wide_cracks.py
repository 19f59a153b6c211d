"""Completes the mask of a crack that is wider than the segmenter's receptive field.

The segmenter marks only the edges of such a crack. Its interior is recovered by thresholding: a
dark region is added to the mask if the mask lies along its outline, and if it is elongated, bounded
on both sides, much darker than its surroundings, and has rough edges. Stains have less contrast;
joints, gaps and painted strokes have smooth edges.
"""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

SEARCH_SIZE_PX = 400  # Candidates are found in a subsampled image with at most this side.
MIN_WIDTH_PX = 24
MAX_WIDTH_FRACTION = 0.35  # Of the image's shorter side.
MAX_INTERIOR_BRIGHTNESS = 0.5  # Relative to the concrete.
MIN_OUTLINE_SUPPORT = 0.2  # The fraction of the outline that the mask must touch.
MAX_COVERED_FRACTION = 0.97  # A region that the mask already covers is left as it is.
MIN_ELONGATION = 2.5  # Length over width.
MAX_BORDER_CONTACT = 4  # In widths: a crack meets the image border only at its two ends.
MIN_CONTRAST = 0.62  # Between the lighter quartile inside and the darker quartile outside.
MIN_ROUGHNESS_PX = 0.4


def fill_wide_cracks(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Adds the interior of each wide crack to a mask that marks parts of it.

    Args:
        image: `(height, width, 3)` uint8 RGB array.
        mask: `(height, width)` boolean array, which is not modified.

    Returns:
        The completed mask; `mask` itself if there is nothing to add.
    """
    stride = -(-max(mask.shape) // SEARCH_SIZE_PX)
    small_mask = mask[::stride, ::stride].astype(np.uint8)
    if not small_mask.any():
        return mask
    small_gray = cv2.medianBlur(np.ascontiguousarray(image[::stride, ::stride, 1]), 3)
    concrete_level = np.percentile(small_gray[::4, ::4], 70)
    is_dark = (small_gray < MAX_INTERIOR_BRIGHTNESS * concrete_level).view(np.uint8)
    if not is_dark.any():
        return mask
    opening_size = max(3, MIN_WIDTH_PX // stride) | 1
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (opening_size, opening_size))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(is_dark, cv2.MORPH_OPEN, disk)
    )
    is_near_mask = cv2.dilate(small_mask, np.ones((5, 5))) > 0

    filled_mask = mask
    for label in np.unique(labels[is_near_mask & (labels > 0)]):
        if statistics[label, cv2.CC_STAT_AREA] < MIN_ELONGATION * opening_size**2:
            continue
        region = (labels == label).view(np.uint8)
        is_covered = small_mask[region > 0].mean() > MAX_COVERED_FRACTION
        small_width = None if is_covered else _measure_ribbon_width(region, is_near_mask)
        if small_width is None:
            continue
        neighborhood = cv2.dilate(region, np.ones((7, 7)))
        is_outside = neighborhood > cv2.dilate(region, np.ones((3, 3)))
        if not is_outside.any():
            continue
        inside_level = np.percentile(small_gray[region > 0], 75)
        outside_level = np.percentile(small_gray[is_outside], 25)
        if inside_level > (1 - MIN_CONTRAST) * outside_level:
            continue
        threshold = (inside_level + outside_level) / 2
        window, interior = _segment_interior(image, neighborhood, threshold, stride)
        if _measure_roughness(interior, small_width * stride) < MIN_ROUGHNESS_PX:
            continue
        filled_mask = mask.copy() if filled_mask is mask else filled_mask
        union = interior | filled_mask[window]
        filled_mask[window] = _fill_holes(union, interior, (small_width * stride) ** 2)
    return filled_mask


def _measure_ribbon_width(region: np.ndarray, is_near_mask: np.ndarray) -> float | None:
    """Returns the mean width of a region that is shaped like a crack; otherwise `None`."""
    outline = _get_outline(region)
    is_on_border = _is_on_border(outline, region.shape)
    x, y = outline[~is_on_border].T
    if not len(x) or is_near_mask[y, x].mean() < MIN_OUTLINE_SUPPORT:
        return None
    segment_lengths = np.hypot(*(outline - np.roll(outline, 1, axis=0)).T)
    length = segment_lengths[~is_on_border].sum() / 2
    width = np.count_nonzero(region) / max(length, 1)
    # A region along the border has concrete on one side only.
    is_two_sided = is_on_border.sum() <= min(MAX_BORDER_CONTACT * width, 1.2 * length)
    is_narrow = width <= min(length / MIN_ELONGATION, MAX_WIDTH_FRACTION * min(region.shape))
    return float(width) if is_two_sided and is_narrow else None


def _segment_interior(
    image: np.ndarray, neighborhood: np.ndarray, threshold: float, stride: int
) -> tuple[tuple[slice, slice], np.ndarray]:
    """Returns a window, and in it the largest dark component inside a subsampled region."""
    left, top, width, height = cv2.boundingRect(neighborhood)
    window = np.s_[top * stride : (top + height) * stride, left * stride : (left + width) * stride]
    gray = cv2.blur(np.ascontiguousarray(image[window][..., 1]), (3, 3))
    small_crop = neighborhood[top : top + height, left : left + width]
    is_allowed: np.ndarray = cv2.resize(
        small_crop, None, fx=stride, fy=stride, interpolation=cv2.INTER_NEAREST
    )
    is_dark = is_allowed[: gray.shape[0], : gray.shape[1]] & (gray < threshold)
    _, labels = cv2.connectedComponents(is_dark)
    areas = np.bincount(labels[::stride, ::stride].ravel(), minlength=2)
    return window, (labels == 1 + areas[1:].argmax()).view(np.uint8)


def _measure_roughness(interior: np.ndarray, width_px: float) -> float:
    """Returns the median distance of the outline from a smoothed copy of itself, in pixels."""
    if not interior.any():
        return 0.0
    outline = _get_outline(interior)
    smoothed = gaussian_filter1d(outline.astype(float), width_px / 4, axis=0, mode="wrap")
    # Twicing removes the offset that smoothing causes along a curve.
    residuals = outline - smoothed
    residuals -= gaussian_filter1d(residuals, width_px / 4, axis=0, mode="wrap")
    tangents = np.gradient(smoothed, axis=0)
    cross_products = residuals[:, 0] * tangents[:, 1] - residuals[:, 1] * tangents[:, 0]
    distances = np.abs(cross_products) / np.hypot(*tangents.T).clip(1e-6)
    is_edge = ~_is_on_border(outline, interior.shape)
    return float(np.median(distances[is_edge])) if is_edge.any() else 0.0


def _fill_holes(union: np.ndarray, interior: np.ndarray, max_area_px: float) -> np.ndarray:
    """Fills the small holes of `union` that touch `interior`, such as debris in the crack."""
    contours, _ = cv2.findContours(union, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        is_small_hole = 0 < cv2.contourArea(contour, oriented=True) < max_area_px
        columns, rows = contour[:, 0].astype(int).T
        if is_small_hole and interior[rows, columns].any():
            cv2.drawContours(union, [contour], 0, 1, cv2.FILLED)
    return union


def _get_outline(region: np.ndarray) -> np.ndarray:
    """Returns the `(n, 2)` boundary pixels of the largest component of a uint8 mask."""
    contours, _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=cv2.contourArea)[:, 0]


def _is_on_border(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return ((points == 0) | (points == np.array(size[::-1]) - 1)).any(1)
