"""Rasterization and alpha compositing for procedural scenes.

Points are complex numbers, `x + 1j * y`: addition translates, multiplication rotates and scales.
A coverage map is a `(height, width)` uint8 array: the fraction of each pixel that a shape covers,
from 0 to 255.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.random import Generator

from crack_tf.data.synthetic.noise import generate_smooth_noise, sample_log_uniform

SUBPIXEL_BITS = 4
MIN_VISIBLE_CONTRAST = 0.25  # A crack that retains less of its contrast is occluded.


def get_rotation(radians: float | np.ndarray) -> np.ndarray:
    """Returns the unit complex number that rotates points by `radians`."""
    return np.exp(1j * radians)


def smooth_path(points: np.ndarray, iteration_count: int = 3) -> np.ndarray:
    """Smooths a polyline by Chaikin's corner cutting."""
    for _ in range(iteration_count):
        cut_points = points[:-1, None] + np.diff(points)[:, None] * [0.25, 0.75]
        points = np.concatenate([points[:1], cut_points.ravel(), points[-1:]])
    return points


def generate_blobs(rng: Generator, centers: np.ndarray, radii_px: np.ndarray) -> np.ndarray:
    """Returns randomly perturbed ellipses as `(n, 10)` complex vertices."""
    count = len(centers)
    vertices = get_rotation(np.linspace(0, 2 * np.pi, 10, endpoint=False))
    vertices = vertices * rng.uniform(0.7, 1.2, (count, 10))
    ellipses = vertices.real + 1j * vertices.imag * rng.uniform(0.5, 1, (count, 1))
    transforms = radii_px * get_rotation(rng.uniform(0, np.pi, count))
    return centers[:, None] + ellipses * transforms[:, None]


def blur_coverage(coverage: np.ndarray, blur_px: float) -> np.ndarray:
    """Applies a Gaussian blur with sigma `blur_px`; from 2 px, two constant-time box filters."""
    if blur_px < 2:
        return cv2.GaussianBlur(coverage, (0, 0), blur_px)
    window = (int(1.2 * blur_px) * 2 + 1,) * 2
    return cv2.blur(cv2.blur(coverage, window), window)


def shift_image(coverage: np.ndarray, offset_px: complex) -> np.ndarray:
    """Translates `image` by whole pixels, replicating its border."""
    dx, dy = round(offset_px.real), round(offset_px.imag)
    padding = max(abs(dx), abs(dy))
    padded = cv2.copyMakeBorder(coverage, padding, padding, padding, padding, cv2.BORDER_REPLICATE)
    return padded[padding - dy :, padding - dx :][: coverage.shape[0], : coverage.shape[1]]


class Canvas:
    """An image and its crack mask, modified in place, with one light direction and one defocus."""

    def __init__(self, image: np.ndarray, mask: np.ndarray, rng: Generator) -> None:
        self.image, self.mask, self.rng = image, mask, rng
        self.size = image.shape[0], image.shape[1]
        self.diagonal_px = float(np.hypot(*self.size))
        self.feature_scale = max(1, self.diagonal_px / 700) ** 0.7  # Features grow with the image.
        self.brightness = max(float(image[::16, ::16].mean()), 10)
        self.blur_px = sample_log_uniform(rng, 0.5, 1.4)
        # The direction in which shadows are cast.
        self.light_direction = complex(get_rotation(rng.uniform(0, 2 * np.pi)))

    def sample_length(self, low_px: float, high_px: float) -> float:
        """Samples a log-uniform length and multiplies it by `feature_scale`."""
        return sample_log_uniform(self.rng, low_px, high_px) * self.feature_scale

    def sample_points(self, count: int) -> np.ndarray:
        """Samples `count` points uniformly from the image."""
        y, x = self.rng.random((2, count)) * (np.array(self.size)[:, None] - 1)
        return x + 1j * y

    def place_randomly(self, paths: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Applies one random rotation, translation and perspective to paths centered on 0."""
        rng = self.rng
        axis_angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.05)
        rotation = get_rotation(axis_angle if rng.random() < 0.55 else rng.uniform(0, 2 * np.pi))
        anchor = self.sample_points(1)
        perspective = complex(*rng.uniform(-0.2, 0.2, 2)) / self.diagonal_px
        return [
            anchor + rotation * path / np.maximum(1 + (path * perspective).real, 0.3)
            for path in paths
        ]

    def rasterize_polylines(self, paths: Iterable[np.ndarray], width_px: float) -> np.ndarray:
        """Returns the coverage map of anti-aliased polylines."""
        coverage = np.zeros(self.size, np.uint8)
        thickness = max(round(width_px - 1), 1)  # Anti-aliasing adds about a pixel.
        polylines = _to_fixed_point(paths)
        cv2.polylines(coverage, polylines, False, 255, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
        return blur_coverage(coverage, self.blur_px)

    def rasterize_polygons(self, outlines: Iterable[np.ndarray]) -> np.ndarray:
        """Returns the coverage map of filled polygons."""
        coverage = np.zeros(self.size, np.uint8)
        for vertices in _to_fixed_point(outlines):
            cv2.fillPoly(coverage, [vertices], 255, cv2.LINE_AA, SUBPIXEL_BITS)
        return blur_coverage(coverage, self.blur_px)

    def apply_noise_mask(self, coverage: np.ndarray, strength: float, cell_px: float) -> np.ndarray:
        """Attenuates `coverage` by smooth noise with cells of `cell_px`."""
        noise = generate_smooth_noise(self.rng, self.size, cell_px)
        mean = 255 * (1 - strength / 2)
        attenuation = cv2.convertScaleAbs(noise, alpha=127 * strength, beta=mean)
        return cv2.multiply(coverage, attenuation, scale=1 / 255)

    def shade(self, coverage: np.ndarray, gain: float | np.ndarray) -> None:
        """Multiplies the covered pixels by `gain`, a scalar or an RGB triple."""
        gains = np.broadcast_to(gain, 3)
        self._blend(coverage, np.c_[np.diag(gains), np.zeros(3)])

    def paint(self, coverage: np.ndarray, color: np.ndarray, opacity: float = 1) -> None:
        """Tints the covered pixels with `color`, preserving their luminance texture."""
        color_matrix = np.outer(color, np.ones(3) / 3) * opacity + np.eye(3) * (1 - opacity)
        self._blend(coverage, np.c_[color_matrix, np.zeros(3)])

    def occlude(self, coverage: np.ndarray, color: np.ndarray) -> None:
        """Replaces the covered pixels with `color`, in multiples of the mean brightness."""
        self._blend(coverage, np.c_[np.zeros((3, 3)), np.minimum(color * self.brightness, 245)])

    def _blend(self, coverage: np.ndarray, matrix: np.ndarray) -> None:
        """Alpha-blends `matrix @ (r, g, b, 1)` over the image, and unmasks occluded cracks."""
        x, y, width, height = cv2.boundingRect(coverage)
        if width == 0:
            return
        window = np.s_[y : y + height, x : x + width]
        image, coverage = self.image[window], coverage[window]
        target = cv2.transform(image, matrix)
        contrast_loss = 1 - matrix[:, :3].sum() / 3
        if contrast_loss > 1 - MIN_VISIBLE_CONTRAST:
            filtered_coverage = cv2.medianBlur(coverage, 3)  # Keeps paint noise out of the mask.
            max_visible_coverage = int(255 * (1 - MIN_VISIBLE_CONTRAST) / contrast_loss)
            self.mask[window][filtered_coverage > max_visible_coverage] = 0
            # Restore sensor noise: a noise-free region would be a shortcut for the model.
            sensor_noise = cv2.blur(self.rng.integers(0, 256, coverage.shape, np.uint8), (2, 2))
            gain = self.rng.uniform(0.02, 0.1)
            target = cv2.addWeighted(target, 1, cv2.merge([sensor_noise] * 3), gain, -128 * gain)
        weight = coverage * np.float32(1 / 255)
        image[:] = cv2.blendLinear(target, image, weight, 1 - weight)


def _to_fixed_point(paths: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Converts complex paths to OpenCV's `(n, 2)` fixed-point coordinates."""
    scaled = (np.asarray(path, complex) * 2**SUBPIXEL_BITS for path in paths)
    return [path.view(float).reshape(-1, 2).astype(np.int32) for path in scaled]
