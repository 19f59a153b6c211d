"""Registers photos from very different viewpoints, with SIFT.

A revisit may come from another distance and angle, which ORB keypoints do not survive. SIFT costs
about twenty times as much, so it is only for the photos that are left without a counterpart.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from crack_tf.mapping.features import Features, compute_features, get_resize_matrix
from crack_tf.mapping.homographies import is_plausible
from crack_tf.mapping.registration import (
    MATCH_RATIO,
    MIN_INLIERS,
    RANSAC_THRESHOLD_PX,
    Registration,
    register_pair,
)
from crack_tf.measurement.scale import project_points

MAX_KEYPOINTS = 1000
CONTRAST_THRESHOLD = 0.02  # Half of the default, since concrete has little contrast.
VOTE_NEIGHBOR_COUNT = 5  # A keypoint may have a true match in several overlapping photos.
VOTE_RATIO = 0.75


@dataclass(frozen=True, eq=False)
class SiftFeatures:
    """A photo's `Features`, with `(n, 2)` SIFT keypoints and `(n, 128)` RootSIFT descriptors."""

    features: Features
    points: np.ndarray
    descriptors: np.ndarray


def compute_sift_features(features: Features) -> SiftFeatures:
    """Detects and describes the SIFT keypoints of a photo's working image."""
    detector = cv2.SIFT.create(MAX_KEYPOINTS, contrastThreshold=CONTRAST_THRESHOLD)
    keypoints, found = detector.detectAndCompute(features.load_gray(), None)
    descriptors = np.asarray(found if keypoints else np.zeros((0, 128)), np.float32)
    points = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2))
    return SiftFeatures(
        features, points, np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1))
    )


def rank_references(
    queries: Sequence[SiftFeatures], references: Sequence[SiftFeatures], count: int
) -> list[list[int]]:
    """Returns for each query the indices of the `count` references with the most close matches."""
    owners = np.repeat(range(len(references)), [len(item.points) for item in references])
    if len(references) <= count or len(owners) < VOTE_NEIGHBOR_COUNT:
        return [list(range(len(references)))[:count] for _ in queries]
    descriptors = np.concatenate([item.descriptors for item in references])
    index = cv2.flann.Index(descriptors, {"algorithm": 1, "trees": 2})  # Randomized k-d trees.

    def rank_for_query(query: SiftFeatures) -> list[int]:
        if not len(query.points):
            return []
        nearest, squared_distances = index.knnSearch(query.descriptors, VOTE_NEIGHBOR_COUNT)
        is_close = squared_distances < VOTE_RATIO**2 * squared_distances[:, -1:]
        votes = Counter(owners[nearest[is_close].astype(int)].tolist())
        return [owner for owner, _ in votes.most_common(count)]

    return [rank_for_query(query) for query in queries]


def register_wide_baseline(source: SiftFeatures, target: SiftFeatures) -> Registration | None:
    """Warps the source by a homography from SIFT matches, and then calls `register_pair`."""
    if min(len(source.points), len(target.points)) < MIN_INLIERS:
        return None
    neighbors = cv2.BFMatcher().knnMatch(source.descriptors, target.descriptors, k=2)
    pairs = [
        (a.queryIdx, a.trainIdx) for a, b in neighbors if a.distance < MATCH_RATIO * b.distance
    ]
    if len(pairs) < MIN_INLIERS:
        return None
    source_indices, target_indices = np.transpose(pairs)
    homography, inliers = cv2.findHomography(
        source.points[source_indices],
        target.points[target_indices],
        cv2.USAC_DEFAULT,
        RANSAC_THRESHOLD_PX,
    )
    source_gray, target_gray = source.features.load_gray(), target.features.load_gray()
    if homography is None or inliers.sum() < MIN_INLIERS:
        return None
    if not is_plausible(homography, source_gray.shape, max_zoom_ratio=20):
        return None

    warped = cv2.warpPerspective(
        source_gray, homography, target_gray.shape[::-1], borderValue=cv2.mean(source_gray)
    )
    registration = register_pair(compute_features(warped, target.features.size), target.features)
    if registration is None:
        return None
    source_to_warped = (
        get_resize_matrix(target_gray.shape, target.features.size)
        @ homography
        @ get_resize_matrix(source.features.size, source_gray.shape)
    )
    return replace(
        registration,
        homography=registration.homography @ source_to_warped,
        source_points=project_points(np.linalg.inv(source_to_warped), registration.source_points),
    )
