"""A photo's position on a surface, and the scale that it shares with the photos around it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree

from crack_tf.mapping.homographies import compute_zoom, get_corners, is_plausible
from crack_tf.measurement.scale import Scale, project_points

# A small error in a photo's tilt grows with the distance from it.
MAX_SCALE_DISTANCE_DIAGONALS = 2.5


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a photo lies in the pixel coordinates of its surface.

    Attributes:
        size: The photo's `(height, width)`.
        homography: The 3×3 matrix from its pixels to the surface's.
        error_px: The registration error with the photos that overlap it, in surface pixels.
    """

    size: tuple[int, int]
    homography: np.ndarray
    error_px: float = 0.0

    @cached_property
    def footprint(self) -> np.ndarray:
        """The photo's `(4, 2)` corners on the surface."""
        return self.to_surface(get_corners(self.size))

    @cached_property
    def photo_center(self) -> np.ndarray:
        """The `(1, 2)` center of the photo, in its own pixels."""
        return get_corners(self.size).mean(0, keepdims=True)

    @cached_property
    def zoom(self) -> float:
        """The size of the photo's central pixel, in surface pixels."""
        return float(compute_zoom(self.homography, self.photo_center)[0])

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.homography)

    def to_surface(self, points: np.ndarray) -> np.ndarray:
        """Maps `(..., 2)` pixels of the photo to the surface."""
        return project_points(self.homography, points)

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        """Maps `(..., 2)` pixels of the surface to the photo."""
        return project_points(self.inverse, points)


def propagate_scales(
    placements: Sequence[Placement], scales: Sequence[Scale | None]
) -> list[Scale | None]:
    """Gives each photo without a scale that of the nearest photo with one, if it is near enough."""
    donor_indices = [index for index, scale in enumerate(scales) if scale]
    if not donor_indices:
        return list(scales)
    centers = np.array([placement.footprint.mean(0) for placement in placements])
    diagonals = np.array([placement.zoom * math.hypot(*placement.size) for placement in placements])

    def derive_scale(index: int) -> Scale | None:
        distances = np.hypot(*(centers[donor_indices] - centers[index]).T)
        distances /= np.maximum(diagonals[donor_indices], diagonals[index])
        donor_index = donor_indices[distances.argmin()]
        donor_scale = scales[donor_index]
        if donor_scale is None or distances.min() > MAX_SCALE_DISTANCE_DIAGONALS:
            return None
        return _transfer_scale(donor_scale, placements[donor_index], placements[index])

    return [scale or derive_scale(index) for index, scale in enumerate(scales)]


def compute_surface_scale(
    placements: Sequence[Placement], scales: Sequence[Scale | None], size: tuple[int, int]
) -> Scale | None:
    """Returns the scale of a `(height, width)` surface from those of its photos.

    It has the perspective of the most central marker, and is otherwise uniform.
    """
    scaled = [(p, scale) for p, scale in zip(placements, scales, strict=True) if scale]
    if not scaled:
        return None
    surface = Placement(size, np.eye(3))
    scaled.sort(key=lambda pair: math.dist(pair[0].footprint.mean(0), surface.photo_center[0]))
    for placement, scale in scaled:
        surface_scale = scale.source == "marker" and _transfer_scale(scale, placement, surface)
        if surface_scale:
            return surface_scale
    pixel_sizes_mm = [
        compute_zoom(_get_matrix(scale), placement.photo_center)[0] / placement.zoom
        for placement, scale in scaled
    ]
    return Scale("overlap", float(np.median(pixel_sizes_mm)))


def _get_matrix(scale: Scale) -> np.ndarray:
    return np.array(scale.homography or np.diag([scale.mm_per_px, scale.mm_per_px, 1]))


def _transfer_scale(scale: Scale, donor: Placement, recipient: Placement) -> Scale | None:
    if scale.homography:
        homography = np.array(scale.homography) @ donor.inverse @ recipient.homography
    else:
        # The donor's tilt is unknown, and the surface's plane averages that of all its photos.
        mm_per_surface_px = scale.mm_per_px / donor.zoom
        homography = np.diag([mm_per_surface_px, mm_per_surface_px, 1]) @ recipient.homography
    if not is_plausible(homography, recipient.size):
        return None
    mm_per_px = float(compute_zoom(homography, recipient.photo_center)[0])
    return Scale("overlap", mm_per_px, (homography / homography[2, 2]).tolist())


def list_overlapping_pairs(placements: Sequence[Placement]) -> list[tuple[int, int]]:
    """Returns the index pairs `(i, j)`, with `i < j`, of the photos whose footprints intersect."""
    footprints = np.array([placement.footprint for placement in placements], np.float32)
    centers = footprints.mean(1)
    radii = np.linalg.norm(footprints - centers[:, None], axis=2).max(1)
    # Of two circles that intersect, the larger has the other's center within twice its radius.
    neighbors = KDTree(centers).query_ball_point(centers, 2 * radii)
    pairs = {
        (min(i, j), max(i, j)) for i, indices in enumerate(neighbors) for j in indices if i != j
    }
    return [
        (i, j)
        for i, j in sorted(pairs)
        if cv2.intersectConvexConvex(footprints[i], footprints[j])[0] > 0
    ]
