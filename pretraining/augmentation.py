"""Photometric augmentation and generated content, in OpenCV.

Images are `(height, width, 3)` RGB uint8, and masks are `(height, width)` uint8 from 0 to 255.
"""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

INK_COLORS = [(25, 25, 30), (25, 25, 30), (175, 35, 40), (35, 55, 160), (30, 115, 70)]
BRICK_COLORS = [(150, 75, 55), (175, 110, 80), (190, 165, 120), (140, 138, 132), (110, 60, 50)]


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blend_images(background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    alpha = alpha.astype(np.float32)
    return cv2.blendLinear(foreground, background, alpha, 1 - alpha)


def apply_lighting(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Changes exposure, contrast, gamma, white balance and saturation, and may add a shadow."""
    if rng.random() < 0.12:
        field = cv2.resize(rng.standard_normal((3, 3), np.float32), image.shape[1::-1])
        shadow = (field * sample_log_uniform(rng, 1, 90)).clip(0, 1) * rng.uniform(0.3, 0.7)
        image = blend_images(image, np.zeros_like(image), shadow)
    mean = image[::8, ::8].mean() / 255
    levels = np.linspace(0, 1, 256)[:, None]
    levels = mean + (levels - mean) * np.exp(rng.normal(0, 0.2))
    levels = levels.clip(0, 1) ** np.exp(rng.normal(0, 0.15))
    exposure = rng.normal(-0.04, 0.2) if rng.random() < 0.85 else rng.uniform(-1.2, 0.4)
    levels = levels * np.exp(exposure + rng.normal(0, 0.04, 3))
    image = cv2.LUT(image, (255 * levels.clip(0, 1)).round().astype(np.uint8)[None])
    saturation = 0 if rng.random() < 0.05 else rng.uniform(0.6, 1.4)
    return cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)


def apply_camera_effects(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Applies defocus, motion blur or sharpening, then JPEG compression, each at random."""
    draw = rng.random()
    if draw < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), sample_log_uniform(rng, 0.5, 2.2))
    elif draw < 0.25:
        image = cv2.blur(image, (int(rng.choice([3, 5, 7])), 1))
    elif draw < 0.35:
        image = cv2.addWeighted(image, 1.7, cv2.GaussianBlur(image, (0, 0), 1), -0.7, 0)
    if rng.random() < 0.2:
        options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, options)[1], cv2.IMREAD_COLOR))
    return image


def estimate_transmittance(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns the brightness of thin cracks relative to their surroundings, and 1 elsewhere."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    closed = cv2.morphologyEx(gray, cv2.MORPH_CLOSE, np.ones((15, 15)))
    ratio = (gray.astype(np.float32) + 1) / (cv2.blur(closed, (9, 9)).astype(np.float32) + 1)
    # Closing also brightens plain texture, which would leave a halo around each crack.
    ratio = np.minimum(ratio / np.median(ratio[::8, ::8]), 1.05)
    alpha = cv2.blur(cv2.dilate(mask, np.ones((3, 3))), (5, 5)).astype(np.float32) / 255
    return 1 + alpha * (ratio - 1)


def multiply_image(image: np.ndarray, factor: np.ndarray) -> np.ndarray:
    factor = cv2.cvtColor(factor.astype(np.float32), cv2.COLOR_GRAY2RGB)
    return cv2.multiply(image, factor, dtype=cv2.CV_8U)


def fade_cracks(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lowers the contrast of cracks or, rarely, inverts it, as efflorescence does."""
    transmittance = estimate_transmittance(image, mask)
    contrast = rng.uniform(0.35, 0.8) if rng.random() < 0.88 else -rng.uniform(0.6, 1.4)
    faded = 1 + contrast * (transmittance - 1)
    return multiply_image(image, faded / np.maximum(transmittance, 0.1))


def draw_polyline(size: tuple[int, ...], points: np.ndarray, width_px: int) -> np.ndarray:
    """Returns the antialiased coverage of `(n, 2)` points, from 0 to 255."""
    fixed_point = (points * 16).astype(np.int32)
    canvas = np.zeros(size, np.uint8)
    return cv2.polylines(canvas, [fixed_point], False, 255, width_px, cv2.LINE_AA, 4)


def draw_marker_line(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws a felt-tip line parallel to a crack, or along a random walk if there is no crack."""
    offset_px = 2 * int(rng.integers(8, 40)) + 1
    margin = cv2.dilate((mask > 127).view(np.uint8), np.ones((offset_px, offset_px)))
    contours, _ = cv2.findContours(margin, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if contours:
        contour = max(contours, key=len)[:, 0].astype(float)
        points = np.roll(contour, rng.integers(len(contour)), axis=0)[: len(contour) // 2]
    else:
        headings = rng.uniform(0, 2 * np.pi) + gaussian_filter1d(rng.normal(0, 2.5, 700), 10)
        points = np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(axis=0)
        points += rng.uniform(0.3, 0.7, 2) * len(mask) - points[350]
    points = gaussian_filter1d(points, rng.uniform(2, 12), axis=0, mode="nearest")
    coverage = draw_polyline(mask.shape, points, int(rng.integers(3, 11)))
    alpha = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.5, 1.2)) / 255 * (mask < 128)
    color = np.multiply(INK_COLORS[rng.integers(len(INK_COLORS))], rng.uniform(0.7, 1.3))
    ink = np.full_like(image, color.astype(np.uint8))
    return blend_images(image, ink, alpha * rng.uniform(0.7, 1))


def generate_masonry(
    texture: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns brickwork with the surface of `texture`, and the mask of a crack in its joints."""
    size = texture.shape[:2]
    course_px = int(sample_log_uniform(rng, 30, 170))
    half_brick_px = int(course_px * rng.uniform(1, 1.7))
    joint_px = max(int(course_px * rng.uniform(0.08, 0.2)), 3)

    y, x = np.indices(size) + joint_px // 2
    row = y // course_px
    column, x_in_brick = np.divmod(x + row % 2 * half_brick_px, 2 * half_brick_px)
    is_joint = (y % course_px < joint_px) | (x_in_brick < joint_px)
    shades = rng.uniform(0.75, 1.2, (row.max() + 1, column.max() + 1, 1))
    colors = (shades * BRICK_COLORS[rng.integers(len(BRICK_COLORS))])[row, column]
    colors[is_joint] = rng.uniform(95, 205) * np.array([1, 0.97, 0.9])
    roughness = cv2.GaussianBlur(rng.normal(0, 6, (*size, 2)).astype(np.float32), (0, 0), 2)
    grid = np.dstack(list(np.indices(size)[::-1])).astype(np.float32) + roughness
    wall = cv2.remap(colors.astype(np.uint8), grid, None, cv2.INTER_LINEAR, None, 1)
    gray = cv2.cvtColor(texture, cv2.COLOR_RGB2GRAY)
    wall = multiply_image(wall, (gray / gray.mean()) ** rng.uniform(0.8, 1.6))
    if rng.random() < 0.3:
        return wall, np.zeros(size, np.uint8)

    # A stair-step crack: down a head joint, then half a brick along a bed joint.
    corner_x = 2 * half_brick_px * round(size[1] * rng.uniform(0.3, 0.7) / 2 / half_brick_px)
    corners, bias = [], rng.uniform(0.1, 0.9)
    for top in range(0, size[0], course_px):
        corners += [(corner_x, top), (corner_x, top + course_px)]
        corner_x += half_brick_px * (1 if rng.random() < bias else -1)
    distances = np.r_[0, np.abs(np.diff(corners, axis=0)).sum(axis=1).cumsum()]
    samples = np.arange(0, distances[-1], 3.0)
    points = np.column_stack([np.interp(samples, distances, axis) for axis in np.array(corners).T])
    points += gaussian_filter1d(rng.normal(0, joint_px * 0.7, points.shape), 2.5, axis=0)
    points += rng.normal(0, 0.6, points.shape)
    width_px = int(sample_log_uniform(rng, 1, joint_px * 0.7))
    coverage = cv2.GaussianBlur(draw_polyline(size, points, width_px), (0, 0), 0.7) / 255
    opacity = cv2.resize(rng.uniform(0.45, 0.95, (24, 24)), size[::-1])
    cracked = multiply_image(wall, 1 - coverage * opacity)
    return cracked, draw_polyline(size, points, max(width_px, 2))
