"""Procedural texture of uncracked concrete, and the camera model."""

import cv2
import numpy as np
from numpy.random import Generator

from crack_tf.data.synthetic.canvas import Canvas, generate_blobs, shift_image
from crack_tf.data.synthetic.noise import (
    Size,
    generate_fractal_noise,
    generate_smooth_noise,
    sample_log_uniform,
)

BARE_TINTS = [
    (1, 1, 1),
    (1, 1, 0.95),
    (1.04, 1, 0.92),
    (0.97, 1, 1.02),
    (1.08, 1, 0.86),
    (0.97, 1, 0.96),
]
PAINTED_TINTS = [(1.1, 1, 0.75), (1.05, 1, 0.66), (1, 1, 0.94), (0.82, 1, 1.14), (1.22, 0.95, 0.82)]


def generate_concrete(rng: Generator, size: Size) -> Canvas:
    """Returns a canvas of bare or painted concrete with an empty mask."""
    is_painted = rng.random() < 0.3
    shade = cv2.convertScaleAbs(_generate_texture(rng, size, is_painted), alpha=128, beta=128)
    base_color = _generate_base_color(rng, size, is_painted)
    image = cv2.multiply(base_color, cv2.merge([shade] * 3), scale=1 / 128)
    canvas = Canvas(image, np.zeros(size, bool), rng)
    if rng.random() < 0.35:
        _draw_weathering(canvas)
    if rng.random() < 0.75:
        _draw_pores(canvas)
    return canvas


def simulate_camera(
    image: np.ndarray, rng: Generator, *, preserve_widths: bool = False
) -> np.ndarray:
    """Adds lens blur, sensor noise and random JPEG compression; less with `preserve_widths`."""
    blur_px = sample_log_uniform(rng, 0.4, 0.7 if preserve_widths else 1.2)
    image = cv2.GaussianBlur(image, (0, 0), blur_px)
    sensor_noise = cv2.GaussianBlur(rng.integers(0, 256, image.shape[:2], np.uint8), (3, 3), 0.6)
    gain = sample_log_uniform(rng, 0.02, 0.1)
    image = cv2.addWeighted(image, 1, cv2.merge([sensor_noise] * 3), gain, -128 * gain)
    if preserve_widths or rng.random() < 0.5:
        return image
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))]
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)
    return cv2.cvtColor(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)


def _generate_base_color(rng: Generator, size: Size, is_painted: bool) -> np.ndarray:
    """Returns the surface color under uneven illumination, without texture."""
    color = rng.choice(PAINTED_TINTS if is_painted else BARE_TINTS) * rng.normal(1, 0.012, 3)
    color = 1 + (color - 1) * rng.uniform(0.4, 1)  # Desaturation.
    illumination = 1 + generate_smooth_noise(rng, (24, 24), 16)[..., None] * rng.uniform(0.01, 0.1)
    temperature = generate_fractal_noise(rng, (24, 24), 8)[..., None]
    color_cast = 1 + temperature * [1, 0, -1.5] * rng.uniform(0, 0.015)
    brightness = rng.triangular(65, 160, 215)
    low_resolution = np.clip(color * illumination * color_cast * brightness, 0, 255)
    return cv2.resize(low_resolution.astype(np.uint8), size[::-1])


def _generate_texture(rng: Generator, size: Size, is_painted: bool) -> np.ndarray:
    """Returns relative brightness variation: mottling, fine relief, streaks and aggregate."""
    strength = 0.4 if is_painted else 1.0
    cell_px = max(*size, 256) * rng.uniform(0.1, 0.4)
    texture = generate_fractal_noise(rng, size, cell_px, rng.uniform(0.65, 0.92))
    texture *= strength * sample_log_uniform(rng, 0.015, 0.06)

    # Bump shading: grazing light shows the slope of the height field.
    relief = generate_smooth_noise(rng, size, sample_log_uniform(rng, 1.5, 5))
    relief -= shift_image(relief, complex(rng.integers(-1, 2), 1))
    texture += relief * (strength * sample_log_uniform(rng, 0.01, 0.08))

    if rng.random() < 0.4:
        stretch = sample_log_uniform(rng, 4, 25)
        streaks = generate_fractal_noise(rng, size, cell_px / 4, 0.75, stretch)
        texture += streaks * (strength * rng.uniform(0.01, 0.05))
    if not is_painted and rng.random() < 0.3:
        stones = generate_fractal_noise(rng, size, sample_log_uniform(rng, 3, 14), 0.5)
        stones -= np.clip(stones, -1, 1)  # Soft thresholding keeps only the extremes.
        texture += np.clip(stones, -0.4, 0.4, out=stones) * rng.uniform(0.2, 0.8)
    return np.maximum(texture, -0.9, out=texture)


def _draw_weathering(canvas: Canvas) -> None:
    """Draws patches of dirt, efflorescence or worn paint."""
    rng = canvas.rng
    cell_px = canvas.sample_length(40, 250)
    field = generate_fractal_noise(rng, canvas.size, cell_px, rng.uniform(0.55, 0.8))
    field -= rng.uniform(0.2, 1.3)
    np.maximum(field, 0, out=field)
    coverage = cv2.convertScaleAbs(field, alpha=sample_log_uniform(rng, 120, 1500))
    canvas.shade(coverage, rng.uniform(0.7, 1.2) * np.array([1, 1, rng.uniform(0.9, 1.02)]))


def _draw_pores(canvas: Canvas) -> None:
    """Draws air voids with Pareto-distributed radii, some with a highlighted edge."""
    rng = canvas.rng
    pores_per_pixel = sample_log_uniform(rng, 3e-5, 8e-4)
    count = rng.poisson(canvas.mask.size * pores_per_pixel / canvas.feature_scale)
    radii_px = np.minimum(0.3 + rng.pareto(2.5, count), 6) * canvas.sample_length(0.8, 2.6)
    pores = generate_blobs(rng, canvas.sample_points(count), radii_px)
    coverage = canvas.apply_noise_mask(canvas.rasterize_polygons(pores), 0.5, 7)
    if rng.random() < 0.4:
        canvas.shade(shift_image(coverage, 2 * canvas.light_direction), 1.15)
    canvas.shade(coverage, rng.uniform(0.15, 0.65))
