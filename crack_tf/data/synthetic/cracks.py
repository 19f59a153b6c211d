"""Procedural cracks with exact centerlines and widths."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from crack_tf.data.synthetic.canvas import (
    Canvas,
    blur_coverage,
    generate_blobs,
    get_rotation,
    shift_image,
)
from crack_tf.data.synthetic.noise import (
    Size,
    generate_fractal_noise,
    generate_value_noise,
    sample_log_uniform,
)

MIN_WIDTH_PX = 0.7
MAX_NATURAL_WIDTH_PX = 40
MIN_MASK_WIDTH_PX = 3  # The typical brush width of a hairline crack's label.


@dataclass(frozen=True, eq=False)
class GroundTruthCrack:
    """One unbranched crack segment, including any occluded part."""

    points: np.ndarray  # (n, 2) xy; integers are pixel centers.
    width_px: np.ndarray  # (n,)

    @property
    def length_px(self) -> float:
        return float(np.hypot(*np.diff(self.points, axis=0).T).sum())


def draw_uniform_crack(canvas: Canvas, width_px: float) -> list[GroundTruthCrack]:
    """Draws a dark, unbranched crack of constant width across the image."""
    # Shorter wavelengths would increase the effective width.
    path = _generate_crossing_path(canvas, min_wavelength_px=width_px)
    crack = _create_crack(path, np.full(len(path), float(width_px)))
    coverage, mask = rasterize_cracks([crack], canvas.size)
    _shade_crack(canvas, coverage, canvas.rng.uniform(0.08, 0.2))
    canvas.mask |= mask
    return [crack]


def draw_natural_crack(canvas: Canvas) -> list[GroundTruthCrack]:
    """Draws a branching crack of varying width. Returns the trunk, then its branches."""
    rng = canvas.rng
    width_range_px = (0.9, 5) if rng.random() < 0.85 else (5, 28)
    width_px = sample_log_uniform(rng, *width_range_px)
    path = _generate_crossing_path(canvas, width_px / 3)
    is_tapered = rng.random() < 0.4
    if is_tapered:
        path = path[: max(2, int(len(path) * rng.uniform(0.5, 1)))]
    widths_px = _generate_widths(rng, path, width_px, is_tapered)
    cracks = [_create_crack(path, widths_px)]
    branch_count = rng.poisson(0.8 * canvas.feature_scale)
    cracks += [_generate_branch(canvas, path, widths_px) for _ in range(branch_count)]

    coverage, mask = rasterize_cracks(cracks, canvas.size)
    if width_px > 6:
        coverage = _roughen_edges(rng, coverage, width_px)
        mask |= coverage > 127
    _draw_edge_effects(canvas, path, coverage, width_px)
    # Dust lowers the contrast locally. Hairlines get a lower gain so that they stay visible.
    dust_strength = rng.uniform(0.1, 0.45)
    dust_cell_px = sample_log_uniform(rng, 4, 40) + 2 * width_px
    coverage = canvas.apply_noise_mask(coverage, dust_strength, dust_cell_px)
    max_gain = float(np.interp(width_px, [1, 3, 12], [0.55, 0.72, 0.4]))
    _shade_crack(canvas, coverage, rng.triangular(0.03, 0.7 * max_gain, max_gain))
    canvas.mask |= mask
    return cracks


def rasterize_cracks(cracks: list[GroundTruthCrack], size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Returns the coverage map of `cracks` and their boolean label mask."""
    coverage, mask = np.zeros(size, np.uint8), np.zeros(size, bool)
    for crack in cracks:
        path = crack.points @ [1, 1j]
        for start_index in range(0, len(path) - 1, 64):  # Chunks bound the memory.
            chunk = slice(start_index, start_index + 65)
            _rasterize_segments(path[chunk], crack.width_px[chunk], coverage, mask)
    return coverage, mask


def _rasterize_segments(
    path: np.ndarray, widths_px: np.ndarray, coverage: np.ndarray, mask: np.ndarray
) -> None:
    """Updates `coverage` and `mask` in place from point-to-segment distances."""
    start, step = path[:-1, None], np.diff(path)[:, None]

    # Each segment is evaluated only in a square window around its midpoint.
    window_radius = int((max(widths_px.max(), MIN_MASK_WIDTH_PX) + abs(step).max()) / 2) + 2
    offsets = np.arange(-window_radius, window_radius + 1)
    pixels = np.round(start + step / 2) + (offsets + 1j * offsets[:, None]).ravel()
    projection = np.clip(((pixels - start) * step.conj()).real / (abs(step) ** 2 + 1e-9), 0, 1)
    distance = abs(pixels - start - projection * step)
    radius = (widths_px[:-1, None] + projection * np.diff(widths_px)[:, None]) / 2

    in_range = _is_inside(pixels, (coverage.shape[0], coverage.shape[1]))
    in_range &= distance < radius + MIN_MASK_WIDTH_PX / 2
    distance, radius = distance[in_range], radius[in_range]
    y, x = pixels[in_range].imag.astype(int), pixels[in_range].real.astype(int)
    # The overlap of the pixel, distance ± 0.5, with the crack, ± radius.
    overlap = np.minimum(distance + 0.5, radius) - np.maximum(distance - 0.5, -radius)
    np.maximum.at(coverage, (y, x), np.rint(255 * overlap.clip(0, 1)).astype(np.uint8))
    in_mask = distance <= np.maximum(radius, MIN_MASK_WIDTH_PX / 2)
    mask[y[in_mask], x[in_mask]] = True


def _generate_fractal_path(
    rng: Generator, length_px: float, min_wavelength_px: float
) -> np.ndarray:
    """Returns a path from 0 along the x axis, displaced by octaves of value noise."""
    step_px = max(2, min_wavelength_px / 2)
    arc_length_px = np.arange(0, length_px + 2 * step_px, step_px)
    path = arc_length_px.astype(complex)
    amplitude = rng.uniform(0.07, 0.17)
    cell_px = 2 * step_px + 1
    while cell_px < length_px / 2:
        lateral_noise = generate_value_noise(rng, arc_length_px, cell_px)
        axial_noise = generate_value_noise(rng, arc_length_px, cell_px)
        path += amplitude * cell_px**0.95 * (1j * lateral_noise + 0.3 * axial_noise)
        cell_px *= 2.2
    return path - path[0]


def _generate_crossing_path(canvas: Canvas, min_wavelength_px: float) -> np.ndarray:
    """Returns a fractal path from border to border through the central 70% of the image."""
    path = _generate_fractal_path(canvas.rng, 2.2 * canvas.diagonal_px, min_wavelength_px)
    middle = len(path) // 2
    center = complex(canvas.size[1] - 1, canvas.size[0] - 1) / 2
    anchor = center + 0.7 * (canvas.sample_points(1) - center)
    path = anchor + (path - path[middle]) * get_rotation(canvas.rng.uniform(0, 2 * np.pi))
    first_half = _clip_path(path[middle::-1], canvas.size)
    return np.concatenate([first_half[:0:-1], _clip_path(path[middle:], canvas.size)])


def _generate_branch(
    canvas: Canvas, trunk: np.ndarray, trunk_widths_px: np.ndarray
) -> GroundTruthCrack:
    """Returns a narrower, tapered crack that starts at a random point of `trunk`."""
    rng = canvas.rng
    branch_index = rng.integers(len(trunk))
    width_px = trunk_widths_px[branch_index] * rng.uniform(0.4, 0.9)
    angle = np.angle(trunk[-1] - trunk[0]) + rng.choice([-1, 1]) * rng.uniform(0.4, 1.4)
    length_px = canvas.diagonal_px * sample_log_uniform(rng, 0.08, 0.5)
    path = _generate_fractal_path(rng, length_px, width_px / 3)
    path = _clip_path(trunk[branch_index] + path * get_rotation(angle), canvas.size)
    return _create_crack(path, _generate_widths(rng, path, width_px, is_tapered=True))


def _generate_widths(
    rng: Generator, path: np.ndarray, width_px: float, is_tapered: bool
) -> np.ndarray:
    arc_length_px = np.r_[0, np.cumsum(abs(np.diff(path)))]
    log_variation = 0.25 * generate_value_noise(rng, arc_length_px, 90)
    fine_amplitude = rng.uniform(0.1, 0.25)
    log_variation += fine_amplitude * generate_value_noise(rng, arc_length_px, 4 + width_px / 2)
    taper = np.minimum(np.linspace(2, 0, len(path)), 1) ** 0.7 if is_tapered else 1
    return np.clip(width_px * np.exp(log_variation) * taper, MIN_WIDTH_PX, MAX_NATURAL_WIDTH_PX)


def _roughen_edges(rng: Generator, coverage: np.ndarray, width_px: float) -> np.ndarray:
    """Perturbs the boundary of a wide crack with fractal noise."""
    blurred = blur_coverage(coverage, width_px / 6)
    height, width = coverage.shape
    edge_noise = generate_fractal_noise(rng, (height, width), width_px / 2, 0.7)
    roughened = blurred * (1 + 0.4 * edge_noise) > 110
    return np.maximum(coverage, blur_coverage(roughened.astype(np.uint8) * 255, 0.6))


def _draw_edge_effects(
    canvas: Canvas, path: np.ndarray, coverage: np.ndarray, width_px: float
) -> None:
    """Randomly adds a halo, a highlight along one edge, and chips."""
    rng = canvas.rng
    if rng.random() < 0.4:
        blur_px = width_px / 2 + sample_log_uniform(rng, 1.5, 12)
        halo = cv2.convertScaleAbs(blur_coverage(coverage, blur_px), alpha=2.5 * blur_px / width_px)
        canvas.shade(canvas.apply_noise_mask(halo, 0.6, 25), rng.uniform(0.72, 1.2))
    if rng.random() < 0.3:
        highlight = shift_image(coverage, canvas.light_direction * (1.5 + width_px / 4))
        canvas.shade(highlight, rng.uniform(1.08, 1.3))
    if rng.random() < 0.4:
        count = len(path) // 25
        radii_px = rng.uniform(0.4, 1, count) * (2.5 + 0.7 * width_px)
        anchors = rng.choice(path, count)
        centers = anchors + radii_px * get_rotation(rng.uniform(0, 2 * np.pi, count))
        chips = canvas.rasterize_polygons(generate_blobs(rng, centers, radii_px))
        canvas.shade(canvas.apply_noise_mask(chips, 0.6, 3), rng.uniform(0.6, 0.9))


def _shade_crack(canvas: Canvas, coverage: np.ndarray, gain: float) -> None:
    """Darkens the crack's interior without unmasking the cracks that it crosses."""
    mask = canvas.mask.copy()
    canvas.shade(coverage, gain * np.array([1, 1, canvas.rng.uniform(0.9, 1.15)]))
    canvas.mask[:] = mask


def _is_inside(points: np.ndarray, size: Size) -> np.ndarray:
    x, y = points.real, points.imag
    return (x >= 0) & (x <= size[1] - 1) & (y >= 0) & (y <= size[0] - 1)


def _clip_path(path: np.ndarray, size: Size) -> np.ndarray:
    """Truncates `path` where it first leaves the image."""
    outside = np.flatnonzero(~_is_inside(path[1:], size))
    path = path[: outside[0] + 2] if len(outside) else path
    return path.real.clip(0, size[1] - 1) + 1j * path.imag.clip(0, size[0] - 1)


def _create_crack(path: np.ndarray, widths_px: np.ndarray) -> GroundTruthCrack:
    return GroundTruthCrack(np.c_[path.real, path.imag], widths_px)
