"""Compares two roughly aligned images where they overlap, patch by patch and line by line."""

from __future__ import annotations

import cv2
import numpy as np

from crack_tf.mapping.features import get_resize_matrix, normalize_contrast
from crack_tf.mapping.homographies import get_corners, is_inside
from crack_tf.measurement.scale import project_points

PATCH_RADIUS_PX = 12
SEARCH_RADIUS_PX = 8
MAX_PATCHES = 80
MIN_PATCH_RMS = 0.4  # Of the normalized texture. Sky and clipped highlights are below it.
MIN_CORRELATION = 0.4
MIN_PEAK_MARGIN = 0.12  # A straight edge correlates all along itself, and has no distinct peak.

MIN_LINE_DARKNESS = 10  # In gray levels.
MIN_LINE_EXTENT_PX = 80
MAX_MISSING_DARKNESS_RATIO = 0.3


class Overlap:
    """The common area of two gray images, at the resolution of the coarser one.

    Args:
        source: One image.
        target: The other.
        homography: From `source` to `target`.
        zoom: Its typical factor on lengths.

    Attributes:
        centers: `(n, 2)` integer grid of patch centers, in the coarser image.
    """

    def __init__(
        self, source: np.ndarray, target: np.ndarray, homography: np.ndarray, zoom: float
    ) -> None:
        self._is_source_coarser = zoom > 1
        fine, coarse = source, target
        if self._is_source_coarser:
            fine, coarse, homography, zoom = target, source, np.linalg.inv(homography), 1 / zoom
        self._fine_to_coarse = homography
        self.centers = _choose_patch_centers(fine.shape, coarse.shape, homography)
        if not len(self.centers):
            return

        reach_px = PATCH_RADIUS_PX + SEARCH_RADIUS_PX
        left, top = self._origin = self.centers.min(0) - reach_px
        right, bottom = self.centers.max(0) + reach_px + 1
        cropped = coarse[top:bottom, left:right]
        to_crop = np.array([(1, 0, -left), (0, 1, -top), (0, 0, 1)]) @ homography
        self._footprint = project_points(to_crop, get_corners(fine.shape))
        if zoom < 0.8:  # Warping alone would alias.
            fine = cv2.resize(fine, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            to_crop = to_crop @ get_resize_matrix((zoom, zoom), (1, 1))
        warped = cv2.warpPerspective(
            fine, to_crop, cropped.shape[::-1], borderMode=cv2.BORDER_REFLECT
        )
        self._images = [
            cv2.GaussianBlur(image.astype(np.float32), (5, 5), 0.8) for image in (warped, cropped)
        ]

    def locate_patches(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Searches the coarser image for each patch of the finer, by normalized cross-correlation.

        Returns:
            The `(n, 2)` centers of the patches that were found, in the source and in the target,
            and the number of patches that had any texture.
        """
        # After contrast normalization, a joint or a tie hole weighs no more than the concrete.
        fine, coarse = (normalize_contrast(image, 7) for image in self._images)
        offsets, patch_count = np.full(self.centers.shape, np.nan), 0
        for index, center in enumerate((self.centers - self._origin).tolist()):
            patch = _crop_square(fine, center, PATCH_RADIUS_PX)
            window = _crop_square(coarse, center, PATCH_RADIUS_PX + SEARCH_RADIUS_PX)
            if min(_compute_rms(patch), _compute_rms(window)) > MIN_PATCH_RMS:
                patch_count += 1
                offsets[index] = _find_peak(cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED))
        is_found = ~np.isnan(offsets[:, 0])
        fine_points = project_points(np.linalg.inv(self._fine_to_coarse), self.centers[is_found])
        coarse_points = (self.centers + offsets)[is_found]
        if self._is_source_coarser:
            return coarse_points, fine_points, patch_count
        return fine_points, coarse_points, patch_count

    def has_unmatched_line(self) -> bool:
        """Returns whether either image has a long, dark line where the other has none."""
        is_common: np.ndarray = np.zeros(self._images[0].shape, np.uint8)
        cv2.fillConvexPoly(is_common, self._footprint.round().astype(np.int32), 1)
        is_common = cv2.erode(is_common, np.ones((15, 15), np.uint8))
        if not is_common.any():
            return False
        # The black-hat transform is how much darker a pixel is than both its sides.
        kernel = np.ones((9, 9), np.uint8)
        darkness = [
            cv2.morphologyEx(cv2.convertScaleAbs(image), cv2.MORPH_BLACKHAT, kernel)
            for image in self._images
        ]
        # Exposure and blur scale the darkness of texture and of lines alike.
        levels = [cv2.mean(image, is_common)[0] + 0.1 for image in darkness]
        for index, other_index in (0, 1), (1, 0):
            gain = min(levels[other_index] / levels[index], 1)
            nearby_darkness = cv2.dilate(darkness[other_index], np.ones((7, 7), np.uint8))
            is_missing = (
                nearby_darkness < np.float32(MAX_MISSING_DARKNESS_RATIO * gain) * darkness[index]
            )
            mask = (is_common > 0) & is_missing & (darkness[index] > MIN_LINE_DARKNESS)
            if _has_long_line(mask.astype(np.uint8)):
                return True
        return False


def _has_long_line(mask: np.ndarray) -> bool:
    """Returns whether a uint8 mask has a long, thin component, once small gaps are closed."""
    if cv2.countNonZero(mask) < MIN_LINE_EXTENT_PX:
        return False
    dilated = cv2.dilate(mask, np.ones((7, 7), np.uint8))
    # Text, such as a camera's date stamp, becomes a band that is thicker than a line.
    bands = cv2.dilate(cv2.erode(dilated, np.ones((15, 15), np.uint8)), np.ones((35, 35), np.uint8))
    boxes = cv2.connectedComponentsWithStats(cv2.subtract(dilated, bands))[2][1:]
    return bool((np.hypot(*boxes[:, 2:4].T) > MIN_LINE_EXTENT_PX).any())


def _choose_patch_centers(
    size: tuple[int, ...], target_size: tuple[int, ...], homography: np.ndarray
) -> np.ndarray:
    """Returns an `(n, 2)` integer grid over the overlap, in the target image of `homography`."""
    footprint = project_points(homography, get_corners(size)).astype(np.float32)
    area, overlap = cv2.intersectConvexConvex(footprint, get_corners(target_size).astype("f4"))
    if area <= 0:
        return np.zeros((0, 2), int)
    reach_px = PATCH_RADIUS_PX + SEARCH_RADIUS_PX
    spacing_px = max(np.sqrt(area / MAX_PATCHES), 1.5 * PATCH_RADIUS_PX)
    lower, upper = overlap.min((0, 1)) + reach_px + 1, overlap.max((0, 1)) - reach_px - 1
    counts = ((upper - lower) / spacing_px + 1.5).clip(0).astype(int)
    grid = np.meshgrid(*map(np.linspace, lower, upper, counts))
    centers = np.stack(grid, -1).reshape(-1, 2).round().astype(int)
    corners = centers[:, None] + PATCH_RADIUS_PX * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    is_in_source = is_inside(project_points(np.linalg.inv(homography), corners), size).all(1)
    return centers[is_in_source & is_inside(centers, target_size, reach_px)]


def _crop_square(image: np.ndarray, center: list[int], radius: int) -> np.ndarray:
    x, y = center
    return image[y - radius : y + radius + 1, x - radius : x + radius + 1]


def _compute_rms(image: np.ndarray) -> float:
    return cv2.norm(image) / image.size**0.5


def _find_peak(correlations: np.ndarray) -> tuple[float, float]:
    """Returns the subpixel offset of a distinct maximum from the center, or NaN."""
    _, peak, _, (x, y) = cv2.minMaxLoc(correlations)
    if peak < MIN_CORRELATION or not 0 < min(x, y) <= max(x, y) < 2 * SEARCH_RADIUS_PX:
        return np.nan, np.nan
    # The vertex of the parabola through the peak and its neighbors, on each axis.
    dx, dy = (
        (after - before) / (2 * (2 * peak - before - after) + 1e-9)
        for before, _, after in (
            correlations[y, x - 1 : x + 2].tolist(),
            correlations[y - 1 : y + 2, x].tolist(),
        )
    )
    correlations[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3] = -1
    if peak - correlations.max() < MIN_PEAK_MARGIN:
        return np.nan, np.nan
    return x + dx - SEARCH_RADIUS_PX, y + dy - SEARCH_RADIUS_PX
