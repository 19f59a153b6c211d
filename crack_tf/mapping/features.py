"""The features of one image: ORB keypoints for matching, and its texture for verification."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crack_tf.image.transforms import shrink_image

WORKING_SIDE_PX = 800
MAX_KEYPOINTS = 1000
DESCRIPTOR_BYTES = 32
PYRAMID_FACTOR, PYRAMID_LEVELS = 1.19, 7
NOISE_LEVEL = 0.5  # In gray levels. Contrast normalization does not amplify what is below it.


@dataclass(frozen=True, eq=False)
class Features:
    """What registration needs of an image.

    Attributes:
        size: The photo's `(height, width)`.
        points: `(n, 2)` float32 keypoints, as `(x, y)` pixels of the working image.
        descriptors: `(n, 32)` uint8 ORB descriptors.
        load_gray: Returns the working image, a reduced gray copy of the photo. A large survey
            reads it on demand, since most pairs are rejected by their keypoints.
    """

    size: tuple[int, int]
    points: np.ndarray
    descriptors: np.ndarray
    load_gray: Callable[[], np.ndarray]


def compute_features(
    image: np.ndarray, size: tuple[int, int] | None = None, max_side_px: int = WORKING_SIDE_PX
) -> Features:
    """Detects and describes the keypoints of an image.

    Args:
        image: `(height, width, 3)` RGB or `(height, width)` gray, uint8.
        size: The photo's `(height, width)`, if `image` is a reduced copy such as its thumbnail.
        max_side_px: The longer side of the working image. Keypoints are detected at half of it.
    """
    gray = to_working_image(image, max_side_px)
    reduced = shrink_image(gray, max_side_px // 2)
    # With equal contrast everywhere, the keypoints cover plain concrete as well as graffiti.
    normalized = cv2.convertScaleAbs(normalize_contrast(reduced, 13).clip(-3), alpha=40, beta=128)
    points: np.ndarray = np.zeros((0, 2))
    descriptors: np.ndarray = np.zeros((0, DESCRIPTOR_BYTES), np.uint8)
    detector = cv2.ORB.create(
        MAX_KEYPOINTS, PYRAMID_FACTOR, PYRAMID_LEVELS, edgeThreshold=16, fastThreshold=40
    )
    if min(reduced.shape) > detector.getPatchSize():
        keypoints, found_descriptors = detector.detectAndCompute(normalized, None)
        if keypoints:
            points, descriptors = np.array(cv2.KeyPoint.convert(keypoints)), found_descriptors
    points = (points + 0.5) * np.divide(gray.shape, reduced.shape)[::-1] - 0.5
    return Features(size or image.shape[:2], points.astype(np.float32), descriptors, lambda: gray)


def to_working_image(image: np.ndarray, max_side_px: int = WORKING_SIDE_PX) -> np.ndarray:
    """Returns a gray copy of an RGB or gray image, with no side over `max_side_px`."""
    image = shrink_image(image, max_side_px)
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def normalize_contrast(gray: np.ndarray, window_px: int) -> np.ndarray:
    """Subtracts the local mean and divides by the local standard deviation; returns float32."""
    window = window_px, window_px
    detail = gray.astype(np.float32)
    detail -= cv2.blur(cv2.blur(detail, window), window)
    variance = cv2.blur(cv2.blur(detail * detail, window), window)
    return detail / cv2.sqrt(variance + NOISE_LEVEL**2)


def get_resize_matrix(size: tuple[float, ...], new_size: tuple[float, ...]) -> np.ndarray:
    """Returns the 3×3 matrix that resizing from one `(height, width)` to another applies."""
    scale_y, scale_x = np.divide(new_size[:2], size[:2])
    return np.array([(scale_x, 0, (scale_x - 1) / 2), (0, scale_y, (scale_y - 1) / 2), (0, 0, 1)])
