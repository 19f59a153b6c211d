"""Local geometry of 3×3 homographies. Points are `(x, y)`, with the origin at a pixel's center."""

import numpy as np

from crack_tf.measurement.scale import project_points


def get_corners(size: tuple[int, ...]) -> np.ndarray:
    """Returns the `(4, 2)` corners of a `(height, width)` image, clockwise from the top left."""
    height, width = size[:2]
    return np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5


def compute_jacobians(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the `(n, 2, 2)` derivatives of a homography at `(n, 2)` points."""
    denominators = points @ homography[2, :2] + homography[2, 2]
    projected = project_points(homography, points)
    numerators = homography[:2, :2] - projected[:, :, None] * homography[2, :2]
    return numerators / denominators[:, None, None]


def compute_zoom(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the `(n,)` factors by which lengths grow: the square root of the area ratio."""
    denominators = points @ homography[2, :2] + homography[2, 2]
    return np.sqrt(np.abs(np.linalg.det(homography) / denominators**3))


def is_inside(points: np.ndarray, size: tuple[int, ...], margin_px: float = 0) -> np.ndarray:
    """Returns which `(..., 2)` points are at least `margin_px` inside a `(height, width)` image."""
    upper_bounds = np.array(size[1::-1]) - 0.5 - margin_px
    return ((points >= margin_px - 0.5) & (points <= upper_bounds)).all(-1)


def is_plausible(
    homography: np.ndarray,
    size: tuple[int, ...],
    max_zoom_ratio: float = 4,
    max_anisotropy: float = 3,
) -> bool:
    """Returns whether a homography maps a `(height, width)` image as a change of viewpoint could.

    Args:
        homography: The 3×3 matrix.
        size: The size of the image that it maps.
        max_zoom_ratio: The limit on the ratio between the zooms at two corners.
        max_anisotropy: The limit on the ratio between the stretches in two directions.
    """
    corners = get_corners(size)
    denominators = corners @ homography[2, :2] + homography[2, 2]
    # A mirror image, or a corner beyond the vanishing line, has a negative area ratio.
    if not np.isfinite(homography).all() or (np.linalg.det(homography) * denominators <= 0).any():
        return False
    stretches = np.linalg.svd(compute_jacobians(homography, corners), compute_uv=False)
    zooms = np.sqrt(stretches.prod(1))
    is_isotropic = (stretches[:, 0] < max_anisotropy * stretches[:, 1]).all()
    return bool(is_isotropic and zooms.max() < max_zoom_ratio * zooms.min())
