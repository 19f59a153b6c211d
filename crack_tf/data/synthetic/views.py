"""Simulated photos of a plane surface: an image seen from another viewpoint, in other light."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation


def render_view(
    image: np.ndarray,
    center: tuple[float, float],
    size: tuple[int, int],
    zoom: float = 1,
    rotation_deg: float = 0,
    tilt_deg: tuple[float, float] = (0, 0),
) -> tuple[np.ndarray, np.ndarray]:
    """Photographs an image with a pinhole camera whose focal length is the view's longer side.

    Args:
        image: `(height, width, 3)` uint8 RGB. Beyond its border the view is a uniform gray.
        center: The `(x, y)` pixel of `image` that the camera points at.
        size: The view's `(height, width)`.
        zoom: The magnification at that pixel.
        rotation_deg: The camera's roll.
        tilt_deg: Its angles from the surface's normal, about the x and the y axis.

    Returns:
        The view, and the 3×3 homography from pixels of `image` to its own.
    """
    height, width = size
    focal_px = max(size)
    camera = np.array([(focal_px, 0, (width - 1) / 2), (0, focal_px, (height - 1) / 2), (0, 0, 1)])
    pose = Rotation.from_euler("xyz", [*tilt_deg, rotation_deg], degrees=True).as_matrix()
    pose[:, 2] = 0, 0, focal_px / zoom
    homography = camera @ pose @ np.array([(1, 0, -center[0]), (0, 1, -center[1]), (0, 0, 1)])
    if zoom < 0.8:  # Warping alone would alias.
        image = cv2.GaussianBlur(image, (0, 0), 0.4 / zoom)
    view = cv2.warpPerspective(
        image, homography, (width, height), flags=cv2.INTER_CUBIC, borderValue=cv2.mean(image)
    )
    return view, homography / homography[2, 2]


def relight_image(image: np.ndarray, rng: Generator, noise_stddev: float = 2) -> np.ndarray:
    """Changes exposure, gamma, white balance and shading, and adds sensor noise."""
    levels = np.linspace(0, 1, 256)[:, None, None] ** rng.uniform(0.85, 1.15)
    gains = rng.uniform(0.8, 1.1) * rng.uniform(0.96, 1.04, 3)
    relit: np.ndarray = cv2.LUT(image, (255 * levels * gains).astype(np.float32))
    shading = rng.uniform(0.85, 1.1, (3, 3)).astype(np.float32)
    relit *= cv2.resize(shading, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]
    relit += noise_stddev * rng.standard_normal((*image.shape[:2], 1), np.float32)
    return relit.clip(0, 255).round().astype(np.uint8)
