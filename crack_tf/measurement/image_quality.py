"""No-reference image quality: exposure and blur, for the whole image and by region.

The image is divided into a grid of cells, and one small patch is sampled from each, so the time
does not depend on the image size.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import numpy as np

from crack_tf.image.io import to_rgb_image

PATCH_SIZE_PX = 48
MAX_GRID_SIZE = 8

MAX_DARK_LEVEL = 35
MIN_SKY_LEVEL, MAX_SKY_STDDEV = 150, 2.5
MIN_CLIPPED_LEVEL, MAX_CLIPPED_FRACTION = 252, 0.7
MAX_EDGE_WIDTH_PX = 5.8  # A sharp image gives about 3, and a Gaussian blur of 3 px about 6.5.
MAX_DIRECTIONAL_EDGE_WIDTH_PX = 7.5  # For motion blur.
# Hysteresis thresholds: a blurred region starts above the high one and extends above the low one.
HIGH_REGION_EDGE_WIDTH_PX, LOW_REGION_EDGE_WIDTH_PX = 6.5, 5.2
MAX_REGION_PIXEL_FRACTION = 0.9  # Of dark or clipped pixels in a patch.
MIN_FALSE_COLOR_SATURATION = 0.5

# The values of `Quality.problem`. They are stored in `results.jsonl`.
TOO_SMALL = "too small"
TOO_DARK = "too dark"
OVEREXPOSED = "burnt out"
TOO_BLURRED = "too blurred"
FEATURELESS = "without any detail"
THERMAL = "a thermal image"
PARTIAL_PREFIX = "partly "  # Precedes `TOO_DARK`, `OVEREXPOSED` or `TOO_BLURRED`.


@dataclass(frozen=True)
class Quality:
    """Whether, and where, an image could show a crack.

    Attributes:
        finest_width_px: The narrowest crack that would be visible above the blur and texture.
        problem: Why some or all of the image cannot be assessed, such as `"too dark"` or
            `"partly too blurred"`; `None` if all of it can.
        unassessed_regions: Disjoint pixel `xyxy` boxes that cover what cannot be assessed.
        unassessed_fraction: The fraction of the valid image area in those boxes.
    """

    finest_width_px: float | None
    problem: str | None = None
    unassessed_regions: list[list[int]] = field(default_factory=list)
    unassessed_fraction: float = 0.0

    @classmethod
    def from_problem(
        cls, problem: str, size: tuple[int, ...], finest_width_px: float | None = None
    ) -> Quality:
        """Returns the quality of a `(height, width)` image of which no part can be assessed."""
        return cls(finest_width_px, problem, [[0, 0, int(size[1]), int(size[0])]], 1.0)


def assess_quality(
    image: np.ndarray, valid_mask: np.ndarray | None = None, crack_mask: np.ndarray | None = None
) -> Quality:
    """Finds the parts of an image that are too dark, overexposed or too blurred to show a crack.

    Args:
        image: `(height, width)` gray or `(height, width, 3 or 4)` RGB(A) array, 0 to 255.
        valid_mask: `(height, width)` boolean array. False pixels, such as the transparent border
            of an orthophoto, are ignored.
        crack_mask: `(height, width)` boolean array. The interior of a wide crack is dark, but is
            not reported as a region that cannot be assessed.

    Example:
        >>> assess_quality(np.zeros((100, 100), "uint8")).problem
        'too dark'
    """
    image = to_rgb_image(image)
    size = image.shape[:2]
    if min(size) < PATCH_SIZE_PX:
        return Quality.from_problem(TOO_SMALL, size)
    corners, is_sampled = _choose_patch_corners(size, valid_mask)
    if not is_sampled.any():
        return Quality.from_problem(TOO_SMALL, size)
    color_strip = np.concatenate(
        [image[y : y + PATCH_SIZE_PX, x : x + PATCH_SIZE_PX] for y, x in corners[is_sampled]]
    )
    patches = cv2.cvtColor(color_strip, cv2.COLOR_RGB2GRAY).astype(np.float32)
    patches = patches.reshape(-1, PATCH_SIZE_PX, PATCH_SIZE_PX)

    means = patches.mean((1, 2))
    dark_fractions = _compute_row_fractions(patches <= MAX_DARK_LEVEL)
    clipped_fractions = _compute_row_fractions(patches >= MIN_CLIPPED_LEVEL)
    if _is_underexposed(patches, means, dark_fractions):
        return Quality.from_problem(TOO_DARK, size)
    if clipped_fractions.mean() > MAX_CLIPPED_FRACTION:
        return Quality.from_problem(OVEREXPOSED, size)
    if _is_false_color(color_strip):
        return Quality.from_problem(THERMAL, size)

    detail = _apply_band_pass(patches)
    contrast, gradients = np.ptp(detail, axis=(1, 2)), _compute_max_gradients(detail)
    if contrast.max() < 1:
        return Quality.from_problem(FEATURELESS, size)
    # An edge's width is its contrast over its gradient, for faint texture as for a joint. Sensor
    # noise is sharp even in a blurred image, so part of its gradient is subtracted, and the
    # patches with the most contrast decide.
    edge_widths_px = contrast / (gradients.max(0) - 0.2 * _estimate_noise(patches)).clip(1e-3)
    high_contrast_indices = np.argsort(-contrast)[: 1 + len(contrast) // 6]
    edge_width_px = float(np.percentile(edge_widths_px[high_contrast_indices], 25))
    # Motion blur affects one direction in all patches; a joint does so only in some.
    directional_edge_width_px = np.percentile(contrast / gradients.clip(1e-3), 25, axis=1).max()
    roughness = float(np.median(detail.std((1, 2)) / means.clip(1)))
    finest_width_px = _estimate_finest_width(edge_width_px, roughness)
    has_motion_blur = directional_edge_width_px > MAX_DIRECTIONAL_EDGE_WIDTH_PX
    if edge_width_px > MAX_EDGE_WIDTH_PX or has_motion_blur:
        return Quality.from_problem(TOO_BLURRED, size, finest_width_px)

    patch_flags = {
        TOO_DARK: dark_fractions > MAX_REGION_PIXEL_FRACTION,
        OVEREXPOSED: clipped_fractions > MAX_REGION_PIXEL_FRACTION,
        TOO_BLURRED: edge_widths_px > HIGH_REGION_EDGE_WIDTH_PX,
    }
    is_seed, is_candidate = np.zeros((2, *is_sampled.shape), bool)
    is_seed[is_sampled] = np.any(list(patch_flags.values()), axis=0)
    if crack_mask is not None:
        centers = corners + PATCH_SIZE_PX // 2
        is_seed &= ~crack_mask[centers[..., 0], centers[..., 1]]
    is_candidate[is_sampled] = edge_widths_px > LOW_REGION_EDGE_WIDTH_PX
    is_unassessed = _grow_regions(is_seed, is_seed | is_candidate)
    if not is_unassessed.any():
        return Quality(finest_width_px)
    is_counted = is_unassessed[is_sampled]
    problem = max(patch_flags, key=lambda name: patch_flags[name][is_counted].sum())
    regions = _merge_cells_into_boxes(is_unassessed, size)
    return Quality(finest_width_px, PARTIAL_PREFIX + problem, regions, float(is_counted.mean()))


def _choose_patch_corners(
    size: tuple[int, ...], valid_mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each cell's patch corner as `(rows, columns, 2)` `(y, x)`, and whether it has one."""
    grid_shape = tuple(min(MAX_GRID_SIZE, 1 + side // PATCH_SIZE_PX) for side in size)
    cell_size = np.divide(size, grid_shape)
    centers = (np.moveaxis(np.indices(grid_shape), 0, -1) + 0.5) * cell_size
    corners = (centers - PATCH_SIZE_PX / 2).clip(0, np.subtract(size, PATCH_SIZE_PX)).astype(int)
    if valid_mask is None:
        return corners, np.ones(grid_shape, bool)

    # Each patch moves to the nearest position in its cell where it is valid.
    stride = PATCH_SIZE_PX // 6
    is_valid = cv2.erode(
        valid_mask[::stride, ::stride].astype(np.uint8),
        np.ones((7, 7)),
        anchor=(0, 0),
        borderValue=0,
    )
    is_sampled = np.zeros(grid_shape, bool)
    for cell in np.ndindex(grid_shape):
        start = ((corners[cell] - cell_size / 2).clip(0) // stride).astype(int)
        stop = ((corners[cell] + cell_size / 2) // stride).astype(int) + 1
        candidates = stride * (np.argwhere(is_valid[*map(slice, start, stop)]) + start)
        if len(candidates):
            corners[cell] = candidates[np.abs(candidates - corners[cell]).sum(1).argmin()]
            is_sampled[cell] = True
    return corners, is_sampled


def _grow_regions(is_seed: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Returns the 4-connected components of `is_candidate` that contain a 2×2 block of seeds.

    A single seed is ignored, because one patch may fall on a hole, a shadow or a smooth spot.
    """
    blocks = cv2.erode(is_seed.view(np.uint8), np.ones((2, 2)), anchor=(0, 0), borderValue=0)
    _, labels = cv2.connectedComponents(is_candidate.view(np.uint8), connectivity=4)
    return np.isin(labels, labels[blocks > 0])


def _merge_cells_into_boxes(cells: np.ndarray, size: tuple[int, ...]) -> list[list[int]]:
    """Covers the true cells of a grid with disjoint pixel `xyxy` boxes, by merging equal runs."""
    row_edges, column_edges = (
        np.linspace(0, side, count + 1).round().astype(int).tolist()
        for side, count in zip(size, cells.shape, strict=True)
    )
    boxes: list[list[int]] = []
    for row, top, bottom in zip(cells, row_edges, row_edges[1:], strict=False):
        for start, stop in np.flatnonzero(np.diff(row, prepend=0, append=0)).reshape(-1, 2):
            left, right = column_edges[start], column_edges[stop]
            above = [box for box in boxes if (box[0], box[2], box[3]) == (left, right, top)]
            if above:
                above[0][3] = bottom
            else:
                boxes.append([left, top, right, bottom])
    return boxes


def _compute_row_fractions(flags: np.ndarray) -> np.ndarray:
    """Returns the fraction of true values in each `flags[i]`."""
    return flags.reshape(len(flags), -1).view(np.uint8).sum(1, dtype=np.uint16) / flags[0].size


def _is_underexposed(patches: np.ndarray, means: np.ndarray, dark_fractions: np.ndarray) -> bool:
    """Returns whether most of the image is dark, not counting sky."""
    # Smooth, light concrete resembles sky, so the dark part must also be large by itself.
    if dark_fractions.mean() <= 0.25:
        return False
    is_sky = (means > MIN_SKY_LEVEL) & (patches.std((1, 2)) < MAX_SKY_STDDEV)
    return bool(dark_fractions[~is_sky].mean() > 0.5)


def _is_false_color(color_strip: np.ndarray) -> bool:
    """Returns whether nearly all pixels are saturated and their hues vary, as in a thermogram."""
    pixels = cv2.cvtColor(color_strip[::12, ::12], cv2.COLOR_RGB2HSV).reshape(-1, 3)
    is_saturated = pixels[:, 1] > 255 * MIN_FALSE_COLOR_SATURATION
    if is_saturated.mean() < 0.9:
        return False
    # Paint or sodium light is saturated too, but has one hue. OpenCV stores half the angle.
    hue_vectors = np.exp(2j * np.radians(pixels[is_saturated, 0].astype(float)))
    return bool(np.abs(hue_vectors.mean()) < 0.96)


def _estimate_finest_width(edge_width_px: float, roughness: float) -> float:
    """Returns the width of a black line whose contrast, after blur, exceeds the texture's."""
    blur_px = max(2.0, 1.5 * edge_width_px - 2.2)  # Without the blur of `_apply_band_pass`.
    return round(blur_px * min(max(0.15, 4 * roughness), 1), 2)


def _apply_band_pass(patches: np.ndarray) -> np.ndarray:
    """Removes pixel noise with a Gaussian blur, and the lighting's linear trend."""
    blurred = cv2.GaussianBlur(patches.reshape(-1, PATCH_SIZE_PX), (7, 7), 1)
    detail = blurred.reshape(patches.shape)[:, 3:-3, 3:-3]
    ramp = np.linspace(-1, 1, detail.shape[1], dtype=np.float32)
    projection = np.outer(ramp, ramp) / (ramp @ ramp)
    horizontal_trend = (detail.mean(1) @ projection)[:, None]
    vertical_trend = (detail.mean(2) @ projection)[..., None]
    return detail - horizontal_trend - vertical_trend


def _estimate_noise(patches: np.ndarray) -> float:
    """Returns the sensor noise in gray levels, by Immerkær's method on the smoothest patches."""
    residuals = np.diff(np.diff(patches[:, :16], n=2, axis=1), n=2, axis=2) / 6
    return float(np.percentile(residuals.std((1, 2)), 25))


def _compute_max_gradients(detail: np.ndarray) -> np.ndarray:
    """Returns `(4, n)` gray levels per pixel: horizontal, vertical and along both diagonals."""
    shifted_pairs = [
        (detail[:, :, 1:], detail[:, :, :-1], 1),
        (detail[:, 1:], detail[:, :-1], 1),
        (detail[:, 1:, 1:], detail[:, :-1, :-1], 2**0.5),
        (detail[:, 1:, :-1], detail[:, :-1, 1:], 2**0.5),
    ]
    return np.array(
        [np.abs(first - second).max((1, 2)) / step_px for first, second, step_px in shifted_pairs]
    )
