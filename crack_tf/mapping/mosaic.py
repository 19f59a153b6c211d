"""Renders the mosaic of a surface, one photo at a time."""

from __future__ import annotations

import math

import cv2
import numpy as np

from crack_tf.image.transforms import shrink_image
from crack_tf.mapping.features import get_resize_matrix
from crack_tf.mapping.homographies import get_corners
from crack_tf.mapping.placement import Placement
from crack_tf.measurement.scale import project_points

# The mosaic is a map. Widths are measured in the photos, at their full resolution.
PIXELS_PER_PHOTO = 700_000
MAX_PIXELS = 30_000_000
MAX_SIDE_PX = 16_000
BACKGROUND_LEVEL = 255
GAIN_LIMITS = (0.75, 1.33)


class Mosaic:
    """An image of a surface, on which each added photo covers the earlier ones.

    Args:
        surface_size: The surface's `(height, width)`.
        photo_count: The number of its photos, which sets the resolution.

    Attributes:
        image: `(height, width, 3)` uint8 RGB. It covers the surface, and is no larger.
    """

    def __init__(self, surface_size: tuple[int, int], photo_count: int) -> None:
        pixel_count = min(PIXELS_PER_PHOTO * photo_count, MAX_PIXELS)
        self._zoom = min(
            1, math.sqrt(pixel_count / math.prod(surface_size)), MAX_SIDE_PX / max(surface_size)
        )
        size = tuple(max(1, round(side * self._zoom)) for side in surface_size)
        self._from_surface = get_resize_matrix(surface_size, size)
        self._is_covered = np.zeros(size, np.uint8)
        self.image = np.full((*size, 3), BACKGROUND_LEVEL, np.uint8)

    def get_required_side_px(self, placement: Placement) -> int:
        """Returns the longer side that a photo has in the mosaic."""
        return math.ceil(max(placement.size) * placement.zoom * self._zoom)

    def add_photo(self, image: np.ndarray, placement: Placement) -> None:
        """Draws a photo, or a reduced copy of it, at the brightness of what it covers."""
        side_px = self.get_required_side_px(placement)
        if max(image.shape) > 1.5 * side_px:  # Warping alone would alias.
            image = shrink_image(image, side_px)
        homography = self._from_surface @ placement.homography
        homography = homography @ get_resize_matrix(image.shape, placement.size)
        corner_pixels = get_corners(image.shape).clip(0, np.array(image.shape[1::-1]) - 1)
        corners = project_points(homography, corner_pixels)
        left, top = np.floor(corners.min(0)).clip(0).astype(int)
        right, bottom = np.ceil(corners.max(0)).astype(int) + 1
        canvas, is_covered = (a[top:bottom, left:right] for a in (self.image, self._is_covered))

        homography = np.array([(1, 0, -left), (0, 1, -top), (0, 0, 1)]) @ homography
        warped = cv2.warpPerspective(
            image, homography, is_covered.shape[::-1], borderMode=cv2.BORDER_REPLICATE
        )
        mask = np.zeros_like(is_covered)
        cv2.fillConvexPoly(mask, (corners - (left, top)).round().astype(np.int32), 1)
        old_level, new_level = (sum(cv2.mean(a, mask & is_covered)) for a in (canvas, warped))
        if new_level:
            warped = cv2.convertScaleAbs(warped, alpha=np.clip(old_level / new_level, *GAIN_LIMITS))
        canvas[:] = cv2.copyTo(warped, mask, canvas.copy())
        is_covered |= mask
