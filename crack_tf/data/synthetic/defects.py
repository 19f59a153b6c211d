"""Renderers of the seven defect classes. Each draws on a canvas and returns a boolean mask."""

import cv2
import numpy as np

from crack_tf.data.synthetic.canvas import (
    Canvas,
    blur_coverage,
    generate_blobs,
    get_rotation,
    shift_image,
)
from crack_tf.data.synthetic.cracks import draw_uniform_crack
from crack_tf.data.synthetic.noise import (
    generate_fractal_noise,
    generate_smooth_noise,
    generate_value_noise,
)

RUST_COLOR = np.array([0.8, 0.42, 0.22])
RUST_STAIN_GAIN = np.array([0.85, 0.68, 0.52])
DAMP_GAIN = np.array([0.5, 0.56, 0.5])


def draw_crack(canvas: Canvas) -> np.ndarray:
    """Draws a crack of constant width."""
    draw_uniform_crack(canvas, canvas.rng.uniform(1.5, 4.5))
    return canvas.mask


def draw_spalling(canvas: Canvas) -> np.ndarray:
    """Draws a shallow, rough recess with a sharp edge."""
    rng = canvas.rng
    region = _generate_region(canvas, edge_noise=0.12)
    canvas.shade(region, rng.choice([0.75, 1.25]) * np.array([1.05, 1, 0.9]))
    _shade_relief(canvas, region, cell_px=rng.uniform(4, 8))
    _shade_recess(canvas, region, depth_px=rng.uniform(2.5, 5))
    return region > 127


def draw_exposed_rebar(canvas: Canvas) -> np.ndarray:
    """Draws one to three corroded, ribbed bars in grooves."""
    rng = canvas.rng
    width_px = max(3, min(canvas.size) * rng.uniform(0.06, 0.1))
    rotation = get_rotation((canvas.size[0] > canvas.size[1]) * np.pi / 2 + rng.normal(0, 0.08))
    count = rng.integers(1, 4)
    lateral_offsets = (np.arange(count) - (count - 1) / 2) * 0.26j * min(canvas.size)
    axial_offsets = np.arange(-0.38, 0.38, 0.7 * width_px / max(canvas.size)) * max(canvas.size)
    bars = _get_center(canvas) + rotation * (lateral_offsets[:, None] + axial_offsets)

    blurred_bars = blur_coverage(canvas.rasterize_polylines(bars, 2 * width_px), width_px / 3)
    edge_noise = generate_smooth_noise(rng, canvas.size, width_px)
    groove = _threshold_field(canvas, blurred_bars * (1 + 0.4 * edge_noise) - 127)
    canvas.shade(groove, RUST_STAIN_GAIN)
    _shade_relief(canvas, groove, cell_px=3)
    _shade_recess(canvas, groove, depth_px=2)
    bar_coverage = canvas.rasterize_polylines(bars, width_px)
    canvas.shade(shift_image(bar_coverage, canvas.light_direction * width_px / 3), 0.4)
    canvas.occlude(bar_coverage, RUST_COLOR * rng.uniform(0.7, 1.1))
    ribs = bars.reshape(-1, 1) + rotation * width_px * np.array([-0.15 - 0.45j, 0.15 + 0.45j])
    canvas.shade(canvas.rasterize_polylines(ribs, 1), 0.55)
    return np.maximum(groove, bar_coverage) > 127


def draw_seepage(canvas: Canvas) -> np.ndarray:
    """Draws a damp stain below a horizontal joint, with efflorescence at its edge."""
    rng = canvas.rng
    height, width = canvas.size
    columns, row_fractions = np.arange(width), np.linspace(0, 1, height)[:, None]
    top = 0.1 + 0.01 * generate_value_noise(rng, columns, 15)
    run_lengths = np.clip(0.65 + 0.2 * generate_value_noise(rng, columns, 3 + width / 25), 0.2, 0.8)
    envelope = np.sqrt(np.clip(1 - np.linspace(-1.15, 1.15, width) ** 2, 0, 1))
    bottom = top + run_lengths * envelope
    signed_distance = np.minimum(row_fractions - top, bottom - row_fractions)
    stain = blur_coverage(_threshold_field(canvas, signed_distance), 1.5)
    canvas.shade(canvas.apply_noise_mask(cv2.dilate(stain, np.ones((5, 5))) - stain, 0.8, 9), 1.3)
    streaks = np.clip(0.85 + 0.12 * generate_smooth_noise(rng, canvas.size, 4, stretch=20), 0, 1)
    canvas.shade((stain * streaks).astype(np.uint8), DAMP_GAIN * rng.uniform(0.8, 1.15))
    return stain > 100


def draw_honeycomb(canvas: Canvas) -> np.ndarray:
    """Draws exposed aggregate with dark voids."""
    rng = canvas.rng
    region = _generate_region(canvas, edge_noise=0.15)
    radius_px = 2.5 + min(canvas.size) * rng.uniform(0.015, 0.03)
    centers = _sample_jittered_grid(canvas, region, gap_px=1.8 * radius_px)
    canvas.shade(region, 0.25)
    for group_centers in np.array_split(centers, 3):
        radii_px = radius_px * rng.uniform(0.8, 1.3, len(group_centers))
        stones = canvas.rasterize_polygons(generate_blobs(rng, group_centers, radii_px))
        stones = np.minimum(stones, region)
        canvas.occlude(stones, rng.uniform(0.65, 1.15) * rng.normal(1, 0.02, 3))
        canvas.shade(cv2.subtract(stones, shift_image(stones, -2 * canvas.light_direction)), 0.6)
    return region > 127


def draw_pitting(canvas: Canvas) -> np.ndarray:
    """Draws a cluster of small pits."""
    rng = canvas.rng
    region = _generate_region(canvas, edge_noise=0.1)
    centers = _sample_jittered_grid(canvas, region, gap_px=rng.uniform(5, 8))
    radii_px = rng.uniform(0.6, 2, len(centers))
    pits = canvas.rasterize_polygons(generate_blobs(rng, centers, radii_px))
    canvas.shade(shift_image(pits, 1.5 * canvas.light_direction), 1.2)
    canvas.shade(pits, rng.uniform(0.25, 0.45))
    return pits > 60


def draw_cavity(canvas: Canvas) -> np.ndarray:
    """Draws a deep hole with a shadowed floor."""
    hole = _generate_region(canvas, edge_noise=0.07, radius_fraction=canvas.rng.uniform(0.45, 0.7))
    canvas.shade(hole, 0.6)
    _shade_relief(canvas, hole, cell_px=5)
    floor = shift_image(hole, -0.06 * min(canvas.size) * canvas.light_direction)
    floor_shadow = blur_coverage(floor, 0.03 * min(canvas.size))
    canvas.shade(np.minimum(floor_shadow, hole), canvas.rng.uniform(0.08, 0.2))
    return hole > 127


DEFECT_RENDERERS = {
    "crack": draw_crack,
    "spalling": draw_spalling,
    "exposed_rebar": draw_exposed_rebar,
    "seepage": draw_seepage,
    "honeycomb": draw_honeycomb,
    "pitting": draw_pitting,
    "cavity": draw_cavity,
}


def _get_center(canvas: Canvas) -> complex:
    return complex(canvas.size[1] - 1, canvas.size[0] - 1) / 2


def _threshold_field(canvas: Canvas, field: np.ndarray) -> np.ndarray:
    """Returns the coverage map of `field > 0`."""
    return blur_coverage((field > 0).astype(np.uint8) * 255, canvas.blur_px)


def _generate_region(canvas: Canvas, edge_noise: float, radius_fraction: float = 0.8) -> np.ndarray:
    """Returns the coverage map of a noisy ellipse spanning `radius_fraction` of the canvas."""
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in canvas.size)
    radius_noise = generate_fractal_noise(canvas.rng, canvas.size, min(canvas.size) / 3, 0.55)
    radius_noise *= edge_noise
    # tanh bounds the noise, so the ellipse neither vanishes nor reaches the border.
    radius = radius_fraction + 0.18 * np.tanh(radius_noise / 0.18)
    return _threshold_field(canvas, radius - np.hypot(x, y[:, None]))


def _sample_jittered_grid(canvas: Canvas, coverage: np.ndarray, gap_px: float) -> np.ndarray:
    """Returns shuffled points of a jittered grid with spacing `gap_px`, inside `coverage`."""
    y, x = np.mgrid[0 : canvas.size[0] : gap_px, 0 : canvas.size[1] : gap_px]
    points = (x + 1j * y)[coverage[y.astype(int), x.astype(int)] > 127]
    jitter = canvas.rng.normal(0, gap_px / 4, (len(points), 2)) @ [1, 1j]
    return canvas.rng.permutation(points + jitter)


def _shade_relief(canvas: Canvas, coverage: np.ndarray, cell_px: float) -> None:
    """Applies bump shading, from the slope of fractal noise along the light direction."""
    relief = generate_fractal_noise(canvas.rng, canvas.size, 2 * cell_px, 0.6)
    slope = relief - shift_image(relief, 1.5 * canvas.light_direction)
    for sign, gain in [(1, 1.3), (-1, 0.6)]:
        canvas.shade((coverage * np.clip(sign * slope, 0, 1)).astype(np.uint8), gain)


def _shade_recess(canvas: Canvas, coverage: np.ndarray, depth_px: float) -> None:
    """Adds a shadow on one side of a shape and a highlight on the other."""
    for direction, gain in [(1, 0.35), (-0.5, 1.3)]:
        floor = shift_image(coverage, direction * depth_px * canvas.light_direction)
        canvas.shade(cv2.subtract(coverage, floor), gain)
