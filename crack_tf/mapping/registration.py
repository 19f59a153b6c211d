"""Pairwise registration: a robust homography from keypoints, verified on the surface's texture.

Keypoints alone also match identical formwork panels and similar piers. So patches all over the
overlap are then located by normalized cross-correlation. On one plane surface nearly all are found
where the homography predicts. On a curved or stepped one they are found elsewhere, and on a
similar one they are not found, because pores and stains do not repeat.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crack_tf.mapping.features import Features, get_resize_matrix
from crack_tf.mapping.homographies import compute_zoom, is_inside, is_plausible
from crack_tf.mapping.overlap import SEARCH_RADIUS_PX, Overlap
from crack_tf.measurement.scale import project_points

# The values of `Registration.problem`.
NOT_PLANAR = "no single plane fits"
TEXTURE_DIFFERS = "they look alike, but their texture differs"
SMALL_OVERLAP = "too little overlap to verify"
DATES_DIFFER = "they were taken over a month apart"

# Distances are in pixels of the working images.
MATCH_RATIO = 0.9
RANSAC_THRESHOLD_PX = 6.0
MIN_INLIERS = 10
MIN_SECOND_PLANE_INLIERS = 20
MIN_PATCHES = 12
PLANE_TOLERANCE_PX = 3.0
MIN_FOUND_FRACTION = 0.65
MIN_PLANAR_FRACTION = 0.85


@dataclass(frozen=True, eq=False)
class Registration:
    """The alignment of a source photo with a target photo. Coordinates are full-size pixels.

    Attributes:
        homography: The 3×3 matrix from the source to the target.
        source_points: `(n, 2)` points of the source that fit it.
        target_points: `(n, 2)` positions at which they were found in the target.
        error_px: The root mean square of their residuals, in pixels of the target.
        found_fraction: The fraction of the overlap's patches that were found in both photos.
        planar_fraction: The fraction of those that fit the homography.
        problem: Why the photos must not be joined; `None` if they show one plane surface.
    """

    homography: np.ndarray
    source_points: np.ndarray
    target_points: np.ndarray
    error_px: float
    found_fraction: float
    planar_fraction: float
    problem: str | None


def register_pair(
    source: Features, target: Features, require_same_lines: bool = False
) -> Registration | None:
    """Estimates and verifies the homography between two photos.

    Args:
        source: The features of one photo.
        target: Those of the other.
        require_same_lines: Whether a long, dark line in only one of them means `TEXTURE_DIFFERS`.
            Panels from one mold share even their texture, but not their cracks.

    Returns:
        `None` if their keypoints have nothing in common. Otherwise check `problem`.

    Example:
        >>> registration = register_pair(compute_features(image), compute_features(other_image))
        >>> if registration and not registration.problem:
        ...     points_in_other = project_points(registration.homography, points)
    """
    source_indices, target_indices = match_descriptors(source.descriptors, target.descriptors)
    matches = np.stack([source.points[source_indices], target.points[target_indices]])
    # A date stamp or a propeller matches at the same pixels in all photos, as a second plane would.
    is_static = np.hypot(*(matches[0] - matches[1]).T) < PLANE_TOLERANCE_PX
    registration = _register_matches(source, target, matches[:, ~is_static], require_same_lines)
    if is_static.sum() >= MIN_INLIERS and (registration is None or registration.problem):
        static_registration = _register_matches(source, target, matches, require_same_lines)
        if registration is None or (static_registration and not static_registration.problem):
            return static_registration
    return registration


def _register_matches(
    source: Features, target: Features, matches: np.ndarray, require_same_lines: bool
) -> Registration | None:
    homography, is_inlier = _fit_homography(matches, RANSAC_THRESHOLD_PX)
    if homography is None or _count_distinct(matches[:, is_inlier]) < MIN_INLIERS:
        return None
    source_gray, target_gray = source.load_gray(), target.load_gray()
    if not is_plausible(homography, source_gray.shape):
        return None

    registration, overlap = _verify_homography(
        source_gray, target_gray, homography, matches[:, is_inlier]
    )
    problem = registration.problem
    if problem != SMALL_OVERLAP and _has_second_plane(
        registration.homography, matches, source_gray.shape, target_gray.shape
    ):
        problem = NOT_PLANAR
    elif not problem and require_same_lines and overlap.has_unmatched_line():
        problem = TEXTURE_DIFFERS

    source_to_photo = get_resize_matrix(source_gray.shape, source.size)
    target_to_photo = get_resize_matrix(target_gray.shape, target.size)
    return replace(
        registration,
        homography=target_to_photo @ registration.homography @ np.linalg.inv(source_to_photo),
        source_points=project_points(source_to_photo, registration.source_points),
        target_points=project_points(target_to_photo, registration.target_points),
        error_px=registration.error_px * float(target_to_photo[0, 0]),
        problem=problem,
    )


def match_descriptors(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matches binary descriptors by Hamming distance, with Lowe's ratio test.

    Returns:
        The indices of the matches in `source` and in `target`, the most distinctive first.
    """
    if min(len(source), len(target)) < 2:
        return np.zeros(0, int), np.zeros(0, int)
    # Faster than OpenCV's matcher. With bits as ±1, a·b is bit_count - 2 * distance.
    source_signs, target_signs = (
        np.unpackbits(descriptors, axis=1).astype(np.float32) * 2 - 1
        for descriptors in (source, target)
    )
    bit_count, products = source_signs.shape[1], source_signs @ target_signs.T
    rows, nearest = np.arange(len(source)), products.argmax(1)
    best = products[rows, nearest]
    products[rows, nearest] = -bit_count
    ratios = (bit_count - best + 1) / (bit_count - products.max(1) + 1)
    rows = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < MATCH_RATIO)]
    rows = rows[np.sort(np.unique(nearest[rows], return_index=True)[1])]
    return rows, nearest[rows]


def _fit_homography(
    matches: np.ndarray, threshold_px: float, method: int = cv2.USAC_PROSAC
) -> tuple[np.ndarray | None, np.ndarray]:
    """Returns the robust homography of `(2, n, 2)` point pairs, and which are its inliers."""
    if matches.shape[1] >= MIN_INLIERS:
        homography, mask = cv2.findHomography(
            matches[0], matches[1], method, threshold_px, maxIters=1000
        )
        if homography is not None:
            return homography, mask.ravel() > 0
    return None, np.zeros(matches.shape[1], bool)


def _count_distinct(matches: np.ndarray) -> int:
    """Counts matches without the repeats of one corner at several levels of ORB's pyramid."""
    return min(len(np.unique(points // (2 * RANSAC_THRESHOLD_PX), axis=0)) for points in matches)


def _verify_homography(
    source: np.ndarray, target: np.ndarray, homography: np.ndarray, matches: np.ndarray
) -> tuple[Registration, Overlap]:
    """Refits a homography between two working images to correlated patches, and classifies it."""
    zoom = float(np.median(compute_zoom(homography, matches[0])))
    found_fraction = planar_fraction = 0.0
    problem: str | None = SMALL_OVERLAP
    # Keypoints in one corner of the overlap extrapolate badly, which a second pass corrects.
    for _ in range(2):
        overlap = Overlap(source, target, homography, zoom)
        if len(overlap.centers) < MIN_PATCHES:
            break
        source_points, target_points, patch_count = overlap.locate_patches()
        if patch_count < MIN_PATCHES:
            break
        patches = np.stack([source_points, target_points])
        tolerance_px = PLANE_TOLERANCE_PX * max(zoom, 1)
        refitted, is_inlier = _fit_homography(patches, tolerance_px, cv2.USAC_DEFAULT)
        found_fraction, problem = len(is_inlier) / patch_count, TEXTURE_DIFFERS
        if refitted is None or not is_plausible(refitted, source.shape):
            break
        shifts = project_points(refitted, source_points) - project_points(homography, source_points)
        homography, matches = refitted, patches[:, is_inlier]
        planar_fraction = float(is_inlier.mean())
        if planar_fraction < MIN_PLANAR_FRACTION:
            problem = NOT_PLANAR
        elif found_fraction >= MIN_FOUND_FRACTION:
            problem = None
        if np.abs(shifts).max() < tolerance_px:
            break
    error_px = float(np.sqrt(np.mean(_measure_residuals(homography, matches) ** 2)))
    registration = Registration(
        homography, matches[0], matches[1], error_px, found_fraction, planar_fraction, problem
    )
    return registration, overlap


def _measure_residuals(homography: np.ndarray, matches: np.ndarray) -> np.ndarray:
    return np.hypot(*(project_points(homography, matches[0]) - matches[1]).T)


def _has_second_plane(
    homography: np.ndarray,
    matches: np.ndarray,
    source_size: tuple[int, ...],
    target_size: tuple[int, ...],
) -> bool:
    """Returns whether keypoints in the overlap fit another homography, as beyond a deep step."""
    is_in_overlap = is_inside(project_points(homography, matches[0]), target_size)
    is_in_overlap &= is_inside(project_points(np.linalg.inv(homography), matches[1]), source_size)
    zooms = compute_zoom(homography, matches[0]).clip(1)
    is_outlier = _measure_residuals(homography, matches) > SEARCH_RADIUS_PX * zooms
    outliers = matches[:, is_in_overlap & is_outlier]
    if outliers.shape[1] < MIN_SECOND_PLANE_INLIERS:
        return False
    _, is_inlier = _fit_homography(outliers, RANSAC_THRESHOLD_PX)
    return _count_distinct(outliers[:, is_inlier]) >= MIN_SECOND_PLANE_INLIERS
