"""Local alignment of two photos at full resolution, by coarse-to-fine template matching.

A homography is several pixels off wherever there is parallax or lens distortion, which is more
than the width of a crack. So each patch gets a translation of its own.

Patches are sampled on a square grid in the source photo. A *cell* is one step of that grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from crack_tf.mapping.homographies import compute_zoom, get_corners, is_inside
from crack_tf.measurement.scale import project_points

# These are in cells.
PATCH_RADIUS = 40
SEARCH_RADIUS = 6
COARSE_PATCH_RADIUS = 24
COARSE_SEARCH_RADIUS = 16
BACKGROUND_WINDOW = 15
NOISE_SIGMA = 0.8

COARSE_CELL_RATIO = 4
# Above this correlation the coarse search is skipped, and below the next one nothing was found.
CONFIDENT_CORRELATION = 0.6
MIN_CORRELATION = 0.35
BLACK_LEVEL = 8  # Added to the background, so that noise in the dark has little contrast.


class ImagePyramid:
    """An RGB image with the Gaussian pyramid of its gray levels."""

    def __init__(self, image: np.ndarray) -> None:
        self.image = image
        self._levels = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)]
        while min(self._levels[-1].shape) >= 2 * BACKGROUND_WINDOW:
            self._levels.append(cv2.pyrDown(self._levels[-1]))

    def sample_contrast(self, grid_to_image: np.ndarray, radius: int) -> np.ndarray:
        """Samples the Weber contrast against the local median: 0 on concrete, near 1 at black.

        Contrast does not depend on the illumination, and a median leaves no halo around a crack
        or along the edge of a shadow.

        Args:
            grid_to_image: The homography from cells, with the origin at the center, to pixels.
            radius: The number of cells on each side of the center.

        Returns:
            `(2 * radius + 1, 2 * radius + 1)` float32 array, 0 outside the image.
        """
        cell_px = compute_zoom(grid_to_image, np.zeros((1, 2)))[0]
        level = int(np.clip(round(math.log2(cell_px)), 0, len(self._levels) - 1))
        gray, shape = self._levels[level], (2 * radius + 1,) * 2
        patch_to_gray = np.diag([1, 1, 2**level]) @ grid_to_image @ _get_grid((-radius,) * 2, 1)
        corners = project_points(patch_to_gray, get_corners(shape))
        # OpenCV warps no image with a side over 32,767, so it gets a crop.
        left, top = np.clip(corners.min(0), 0, np.array(gray.shape[::-1]) - 1).astype(int)
        right, bottom = corners.max(0).clip(0).astype(int) + 2
        crop = gray[top:bottom, left:right]
        matrix = _get_grid((-left, -top), 1) @ patch_to_gray
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpPerspective(crop, matrix, shape, None, flags, cv2.BORDER_REPLICATE)

        background = cv2.medianBlur(patch, BACKGROUND_WINDOW).astype(np.float32)
        smoothed = cv2.GaussianBlur(patch.astype(np.float32), (0, 0), NOISE_SIGMA)
        contrast = (background - smoothed) / (background + BLACK_LEVEL)
        if not is_inside(corners, gray.shape).all():
            contrast *= cv2.warpPerspective(np.ones_like(crop), matrix, shape, None, flags)
        return contrast


@dataclass(frozen=True, eq=False)
class AlignedPatches:
    """The same part of the surface in two photos.

    Attributes:
        source: The contrast of the source photo, from `ImagePyramid.sample_contrast`.
        target: The contrast of the target photo on the same grid.
        shift_px: The `(x, y)` to add to a source pixel before the homography is applied.
        correlation: The normalized cross-correlation at that shift.
    """

    source: np.ndarray
    target: np.ndarray
    shift_px: np.ndarray
    correlation: float


def align_patches(
    source: ImagePyramid,
    target: ImagePyramid,
    homography: np.ndarray,
    center: np.ndarray,
    cell_px: float,
    initial_shift_px: np.ndarray,
) -> AlignedPatches | None:
    """Finds a patch of the source photo in the target photo.

    Args:
        source: The photo that the patch is cut from.
        target: The photo that is searched.
        homography: The approximate mapping from source pixels to target pixels.
        center: The `(x, y)` source pixel at the center of the patch.
        cell_px: The spacing of the grid, in source pixels.
        initial_shift_px: The shift to try first, such as that of the adjacent patch.

    Returns:
        `None` if the target has no similar patch near that position.
    """

    def sample_target(shift_px: np.ndarray, spacing_px: float, radius: int) -> np.ndarray:
        return target.sample_contrast(homography @ _get_grid(center + shift_px, spacing_px), radius)

    def refine_shift(shift_px: np.ndarray) -> AlignedPatches:
        window = sample_target(shift_px, cell_px, PATCH_RADIUS + SEARCH_RADIUS)
        offset, correlation = _match_template(window, patch)
        window_center = tuple(offset + PATCH_RADIUS + SEARCH_RADIUS)
        aligned = cv2.getRectSubPix(window, patch.shape, window_center)
        return AlignedPatches(patch, aligned, shift_px + cell_px * offset, correlation)

    patch = source.sample_contrast(_get_grid(center, cell_px), PATCH_RADIUS)
    best = refine_shift(initial_shift_px)
    if best.correlation < CONFIDENT_CORRELATION:
        coarse_px = COARSE_CELL_RATIO * cell_px
        offset, _ = _match_template(
            sample_target(np.zeros(2), coarse_px, COARSE_PATCH_RADIUS + COARSE_SEARCH_RADIUS),
            source.sample_contrast(_get_grid(center, coarse_px), COARSE_PATCH_RADIUS),
        )
        best = max(best, refine_shift(coarse_px * offset), key=lambda found: found.correlation)
    return best if best.correlation >= MIN_CORRELATION else None


def _get_grid(center: np.ndarray | tuple[float, ...], cell_px: float) -> np.ndarray:
    """Returns the 3×3 matrix from cells to pixels."""
    return np.array([(cell_px, 0, center[0]), (0, cell_px, center[1]), (0, 0, 1)])


def _match_template(window: np.ndarray, patch: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns the subpixel offset of `patch` from the center of `window`, and the correlation."""
    scores = cv2.matchTemplate(_clip_outliers(window), _clip_outliers(patch), cv2.TM_CCORR_NORMED)
    _, peak, _, (x, y) = cv2.minMaxLoc(scores)
    radius = len(scores) // 2
    if not 0 < min(x, y) <= max(x, y) < 2 * radius:  # The true maximum is outside the window.
        return np.zeros(2), 0.0
    # The vertex of the parabola through the peak and its neighbors, on each axis.
    previous, following = scores[[y, y - 1], [x - 1, x]], scores[[y, y + 1], [x + 1, x]]
    fraction = (following - previous) / (2 * (2 * peak - previous - following) + 1e-9)
    return np.array([x, y]) + fraction - radius, peak


def _clip_outliers(contrast: np.ndarray) -> np.ndarray:
    """Limits strong features, so that a crack in only one photo does not outweigh the texture."""
    limit = 2 * np.abs(contrast).mean()
    return contrast.clip(-limit, limit)
