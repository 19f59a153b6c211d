"""The mapping from image pixels to millimeters on the concrete surface."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crack_tf.image.exif import Exif
from crack_tf.measurement.polylines import compute_normals

# Toward the vanishing line the pixel size diverges, and so does any error in the homography.
MAX_PIXEL_SIZE_RATIO = 5


@dataclass(frozen=True)
class Scale:
    """The ground sample distance of an image, with optional perspective or lens distortion.

    Attributes:
        source: How the scale was obtained.
        mm_per_px: The pixel size; at the marker or the optical center, if it varies.
        homography: 3×3 matrix from pixels to millimeters on the wall, from a marker.
        distortion: The lens model that is removed from pixel coordinates; see `Exif.distortion`.

    Example:
        >>> Scale.from_two_points((0, 0), (30, 40), distance_mm=100).mm_per_px
        2.0
    """

    source: Literal[
        "mm_per_px", "distance", "marker", "two_points", "geotiff", "rangefinder", "overlap"
    ]
    mm_per_px: float
    homography: list[list[float]] | None = None
    distortion: list[float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "mm_per_px", validate_positive("mm_per_px", self.mm_per_px))

    @classmethod
    def from_two_points(cls, start: ArrayLike, end: ArrayLike, distance_mm: float) -> Scale:
        """Returns the scale at which the `(x, y)` pixels are `distance_mm` apart."""
        distance_px = math.dist(np.asarray(start, float), np.asarray(end, float))
        if not 1 <= distance_px < math.inf:
            raise ValueError(
                f"The two points must be at least 1 px apart. Received: {start!r} and {end!r}"
            )
        return cls("two_points", validate_positive("distance_mm", distance_mm) / distance_px)

    @classmethod
    def from_exif(cls, exif: Exif, distance_m: float | None = None) -> Scale | None:
        """Returns the scale of a wall that faces the camera, by the pinhole model.

        Args:
            exif: The photo's metadata.
            distance_m: From the lens to the wall. If `None`, the rangefinder's value is used.

        Returns:
            `None` without a distance, or without a focal length (see `exif.focal_note`).
        """
        source: Any = "rangefinder" if distance_m is None else "distance"
        distance_m = exif.distance_m if distance_m is None else distance_m
        if distance_m is None or exif.focal_length_px is None:
            return None
        mm_per_px = 1000 * validate_positive("distance_m", distance_m) / exif.focal_length_px
        return cls(source, mm_per_px, distortion=exif.distortion)

    @property
    def is_uniform(self) -> bool:
        """Whether all pixels have the size `mm_per_px`."""
        return self.homography is None and self.distortion is None

    def to_mm(self, points: np.ndarray) -> np.ndarray:
        """Maps `(n, 2)` pixel coordinates `(x, y)` to millimeters on the wall, with y down."""
        if self.distortion is not None and len(points):
            points = _undistort_points(self.distortion, points)
        if self.homography is None:
            return points * self.mm_per_px
        return project_points(self.homography, points)

    def covers_points(self, points: np.ndarray) -> bool:
        """Returns whether all `(n, 2)` points are far enough from the vanishing line to map."""
        if self.homography is None:
            return True
        # A pixel covers an area of det(H) / w³, which is negative beyond the vanishing line.
        w = np.column_stack([points, np.ones(len(points))]) @ self.homography[2]
        px_per_mm2 = w**3 / np.linalg.det(self.homography)
        return bool(np.all(px_per_mm2 > (MAX_PIXEL_SIZE_RATIO * self.mm_per_px) ** -2))

    def compute_width_scale(self, points: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        """Returns millimeters per pixel of width, for lines with unit `tangents` at `points`."""
        if self.is_uniform:
            return np.full(len(points), self.mm_per_px)
        tangents_mm, normals_mm = (
            self.to_mm(points + vectors / 2) - self.to_mm(points - vectors / 2)
            for vectors in (tangents, compute_normals(tangents))
        )
        # On the wall the two vectors span a parallelogram, whose height is the width.
        areas_mm2 = np.abs(np.linalg.det(np.stack([tangents_mm, normals_mm], 1)))
        return areas_mm2 / np.hypot(*tangents_mm.T)

    def compute_area_mm2(self, size: tuple[int, int]) -> float | None:
        """Returns the wall area in a `(height, width)` image; `None` near the vanishing line."""
        height, width = size
        corners = np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5
        if not self.covers_points(corners):
            return None
        # Distortion bends the sides, so the shoelace formula is applied to many points on each.
        sides = np.linspace(corners, np.roll(corners, -1, 0), 16, endpoint=False, axis=1)
        x, y = self.to_mm(sides.reshape(-1, 2)).T
        return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def _undistort_points(distortion: list[float], points: np.ndarray) -> np.ndarray:
    """Maps `(n, 2)` pixels to those of an ideal pinhole camera with square pixels."""
    fx, fy, cx, cy, *coefficients = distortion
    camera_matrix = np.array([(fx, 0, cx), (0, fy, cy), (0, 0, 1)])
    # The default of 5 iterations leaves errors of several pixels in the corners of a wide lens.
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-5
    normalized = cv2.undistortPoints(
        np.array(points, float)[:, None], camera_matrix, np.array(coefficients), criteria=criteria
    )
    return normalized[:, 0] * (fx + fy) / 2 + (cx, cy)


def project_points(homography: ArrayLike, points: np.ndarray) -> np.ndarray:
    """Maps `(..., 2)` points through a 3×3 homography."""
    matrix = np.asarray(homography)
    homogeneous = points @ matrix[:, :2].T + matrix[:, 2]
    return homogeneous[..., :2] / homogeneous[..., 2:]


def validate_positive(name: str, value: Any) -> float:
    """Returns `value` as a float, or raises a `ValueError` that names the argument `name`."""
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if not is_number or isinstance(value, bool) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive, finite number. Received: {value!r}")
    return float(value)
