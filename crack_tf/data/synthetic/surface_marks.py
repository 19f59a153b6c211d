"""Look-alikes in the plane of the surface: paint, ink, joints, stains and shadows."""

import cv2
import numpy as np
from numpy.random import Generator

from crack_tf.data.synthetic.canvas import (
    Canvas,
    blur_coverage,
    generate_blobs,
    get_rotation,
    shift_image,
    smooth_path,
)
from crack_tf.data.synthetic.noise import (
    generate_smooth_noise,
    generate_value_noise,
    sample_log_uniform,
)

# Red, magenta, blue, light blue, green, orange and white, as multiples of the mean brightness.
PAINT_COLORS = [
    (1.1, 0.25, 0.25), (0.9, 0.2, 0.65), (0.15, 0.3, 0.8), (0.75, 1.1, 1.4),
    (0.2, 0.6, 0.35), (1.4, 0.8, 0.2), (1.45, 1.45, 1.45),
]  # fmt: skip
# Rust, algae, soot and efflorescence.
STAIN_GAINS = [(0.9, 0.68, 0.42), (0.6, 0.64, 0.48), (0.5, 0.5, 0.5), (1.35, 1.35, 1.32)]
# Glyphs as strokes through a 3×3 grid, numbered from 1 at the top left to 9 at the bottom right.
GLYPHS = [
    "2179932", "428", "1367779", "13655697", "1446 39", "3114697", "3179644", "1338",
    "2149763 32", "64136697", "7229 46", "17 1364 4697", "3179", "17 13997", "31179 45", "17 349",
    "1779", "71155339", "7119933", "71 1364 59", "314697", "13 28", "1793", "1883", "19 37", "46",
]  # fmt: skip


def draw_graffiti(canvas: Canvas) -> None:
    """Draws large spray-painted letters or loops, with overspray."""
    rng = canvas.rng
    width_px = canvas.sample_length(5, 60)
    height_px = width_px * rng.uniform(4, 9) + 30
    if rng.random() < 0.5:
        paths = _generate_text_paths(rng, height_px, int(rng.integers(1, 4)))
    else:
        paths = [smooth_path(rng.normal(0, height_px / 2, (6, 2)) @ [1, 1j])]
    coverage = canvas.rasterize_polylines(canvas.place_randomly(paths), width_px)
    coverage = blur_coverage(coverage, width_px * rng.uniform(0.03, 0.3))
    spray_strength = sample_log_uniform(rng, 0.1, 0.6)
    spray_cell_px = sample_log_uniform(rng, 1.3, 3.5)
    coverage = canvas.apply_noise_mask(coverage, spray_strength, spray_cell_px)
    coverage = canvas.apply_noise_mask(coverage, rng.uniform(0, 0.5), 2 * width_px)
    # Saturating the coverage makes the center of a stroke solid and leaves its edges noisy.
    coverage = cv2.convertScaleAbs(coverage, alpha=rng.uniform(1, 2.2))
    canvas.paint(coverage, _sample_ink_color(rng), rng.uniform(0.6, 1))


def draw_handwriting(canvas: Canvas) -> None:
    """Draws one or two rows of handwritten characters."""
    rng = canvas.rng
    height_px = canvas.sample_length(12, 90)
    paths = [
        path + 1.6j * height_px * row
        for row in range(rng.integers(1, 3))
        for path in _generate_text_paths(rng, height_px, int(rng.integers(2, 7)))
    ]
    _draw_pen_strokes(canvas, paths, height_px * rng.uniform(0.04, 0.13))


def draw_pen_line(canvas: Canvas) -> None:
    """Draws a circle, a rectangle, an arrow or a curve."""
    rng = canvas.rng
    shapes = [
        [
            get_rotation(np.linspace(0, rng.uniform(4, 7), 50))
            * np.linspace(0.5, rng.uniform(0.4, 0.6))
        ],
        [np.array([0, 1, 1 + 0.7j, 0.7j, -0.05j])],
        [np.array([-1, 0]), np.array([-0.2 + 0.1j, 0, -0.2 - 0.1j])],
        [smooth_path(np.linspace(-2, 2, 4) + 1j * rng.normal(0, 0.7, 4), 4)],
    ]
    scale_px = canvas.sample_length(40, 250)
    paths = [path * scale_px for path in shapes[rng.integers(len(shapes))]]
    _draw_pen_strokes(canvas, paths, canvas.sample_length(1.5, 7))


def draw_joints(canvas: Canvas) -> None:
    """Draws straight joints or formwork lines."""
    rng = canvas.rng
    width_px = canvas.sample_length(1, 5) if rng.random() < 0.7 else canvas.sample_length(5, 24)
    gap_px = 2 * width_px + canvas.sample_length(4, 200)
    line = np.array([-1, 1]) * canvas.diagonal_px
    paths = [line + 1j * gap_px * row for row in range(rng.choice([1, 1, 2, 3, 5]))]
    if rng.random() < 0.3:
        paths.append(np.array([0, -1j * canvas.diagonal_px]))
    coverage = canvas.rasterize_polylines(canvas.place_randomly(paths), width_px)
    _shade_grooves(canvas, coverage, width_px)


def draw_masonry(canvas: Canvas) -> None:
    """Draws the mortar joints of bricks, blocks or tiles."""
    rng = canvas.rng
    height_px = canvas.diagonal_px * sample_log_uniform(rng, 0.07, 0.35) + 8
    length_px = height_px * rng.uniform(1, 3)
    stagger = rng.choice([0, 0.5, 0.5])
    rows = np.arange(-canvas.diagonal_px, canvas.diagonal_px, height_px)
    columns = np.arange(-canvas.diagonal_px, canvas.diagonal_px, length_px)
    bed_joints = 1j * rows[:, None] + [-canvas.diagonal_px, canvas.diagonal_px]
    corners = (1j * rows + np.arange(len(rows)) % 2 * stagger * length_px)[:, None] + columns
    head_joints = corners.reshape(-1, 1) + np.array([0, 1j * height_px])
    (lines,) = canvas.place_randomly([np.concatenate([bed_joints, head_joints])])
    width_px = height_px * sample_log_uniform(rng, 0.02, 0.12)
    _shade_grooves(canvas, canvas.rasterize_polylines(lines, width_px), width_px)


def draw_drip_stains(canvas: Canvas) -> None:
    """Draws streaks of rust, dirt or efflorescence."""
    rng = canvas.rng
    width_px = canvas.sample_length(2.5, 25)
    paths = []
    for offset_px in rng.normal(0, 20 + 2 * width_px, rng.integers(1, 7)):
        axial_px = np.linspace(0, canvas.diagonal_px * rng.uniform(0.15, 0.9), 8)
        lateral_px = offset_px + 1.5 * generate_value_noise(rng, axial_px, 80)
        paths.append(lateral_px + 1j * (axial_px - canvas.diagonal_px / 4))
    coverage = canvas.rasterize_polylines(canvas.place_randomly(paths), width_px)
    coverage = blur_coverage(coverage, width_px * rng.uniform(0.2, 0.6))
    coverage = canvas.apply_noise_mask(coverage, 0.7, canvas.sample_length(40, 120))
    coverage = canvas.apply_noise_mask(coverage, 0.15, 2)
    canvas.shade(coverage, rng.choice(STAIN_GAINS) ** rng.uniform(0.5, 1.3))


def draw_shadow(canvas: Canvas) -> None:
    """Draws the shadow of an edge, a post or a wire."""
    rng = canvas.rng
    depth_px = canvas.sample_length(4, 60) if rng.random() < 0.4 else canvas.diagonal_px
    band = np.array([-1, 1, 1, -1]) * canvas.diagonal_px + np.array([0, 0, 1j, 1j]) * depth_px
    coverage = canvas.rasterize_polygons(canvas.place_randomly([band]))
    coverage = blur_coverage(coverage, canvas.sample_length(0.5, 6))
    canvas.shade(coverage, rng.uniform(0.4, 0.8) * np.array([0.97, 1, rng.uniform(1, 1.1)]))


def draw_repair_patch(canvas: Canvas) -> None:
    """Draws a patch whose irregular boundary is a step edge, where a crack is a valley."""
    rng = canvas.rng
    center = canvas.sample_points(1)
    radius_px = np.array([canvas.sample_length(30, 250)])
    shape = canvas.rasterize_polygons(generate_blobs(rng, center, radius_px))
    edge_noise = generate_smooth_noise(rng, canvas.size, sample_log_uniform(rng, 3, 14))
    field = blur_coverage(shape, 6) + edge_noise * 25
    coverage = blur_coverage((field > 128).astype(np.uint8) * 255, canvas.blur_px)
    canvas.shade(coverage, rng.choice([0.6, 0.75, 1.2, 1.3]) * rng.normal(1, 0.03, 3))


def draw_specks(canvas: Canvas) -> None:
    """Draws holes, or dashes too short to be cracks."""
    rng = canvas.rng
    count = int(rng.integers(3, 25))
    if rng.random() < 0.5:
        radii_px = rng.uniform(0.3, 1, count) * canvas.sample_length(3, 16)
        holes = generate_blobs(rng, canvas.sample_points(count), radii_px)
        coverage = canvas.rasterize_polygons(holes)
    else:
        steps = rng.normal(0, canvas.sample_length(2, 5), (count, 3, 2)) @ [1, 1j]
        dashes = canvas.sample_points(count)[:, None] + steps.cumsum(1)
        coverage = canvas.rasterize_polylines(dashes, canvas.sample_length(2, 5))
    canvas.shade(canvas.apply_noise_mask(coverage, 0.3, 9), rng.uniform(0.1, 0.5))


def _sample_ink_color(rng: Generator) -> np.ndarray:
    color = np.full(3, rng.uniform(0.08, 0.4)) if rng.random() < 0.55 else rng.choice(PAINT_COLORS)
    return color * rng.uniform(0.9, 1.1, 3)


def _generate_text_paths(rng: Generator, height_px: float, letter_count: int) -> list[np.ndarray]:
    """Returns the strokes of `letter_count` random glyphs, centered on 0."""
    slant = rng.normal(-0.1, 0.15)
    paths = []
    for position, glyph in enumerate(rng.choice(GLYPHS, letter_count)):
        keys = np.arange(9) % 3 * 0.3 + (np.arange(9) // 3 - 1) * 0.5 * (1j + slant)
        keys = keys + rng.normal(0, 0.04, (9, 2)) @ [1, 1j] + 0.85 * (position - letter_count / 2)
        for stroke in glyph.split():
            paths.append(smooth_path(keys[[int(key) - 1 for key in stroke]] * height_px, 2))
    return paths


def _draw_pen_strokes(canvas: Canvas, paths: list[np.ndarray], width_px: float) -> None:
    rng = canvas.rng
    coverage = canvas.rasterize_polylines(canvas.place_randomly(paths), width_px)
    coverage = canvas.apply_noise_mask(coverage, sample_log_uniform(rng, 0.1, 0.6), 2)
    canvas.paint(coverage, _sample_ink_color(rng), rng.uniform(0.55, 1))


def _shade_grooves(canvas: Canvas, coverage: np.ndarray, width_px: float) -> None:
    """Shades lines unevenly, usually darker, and randomly highlights one edge."""
    rng = canvas.rng
    strength = rng.uniform(0.1, 0.7)
    coverage = canvas.apply_noise_mask(
        coverage, strength, width_px * sample_log_uniform(rng, 2, 20)
    )
    coverage = canvas.apply_noise_mask(coverage, rng.uniform(0, 0.2), 2)
    if rng.random() < 0.5:
        highlight = shift_image(coverage, canvas.light_direction * (1 + width_px / 2))
        canvas.shade(highlight, rng.uniform(1.1, 1.3))
    canvas.shade(coverage, rng.uniform(0.15, 0.8) if rng.random() < 0.85 else 1.3)
