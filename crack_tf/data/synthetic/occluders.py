"""Look-alikes in front of the surface, which cast shadows and occlude cracks."""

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
from crack_tf.data.synthetic.noise import sample_log_uniform

# Rubber, three steels, blue paint, rust and plastic, as multiples of the mean brightness.
MATERIAL_COLORS = [
    (0.12, 0.12, 0.13), (0.2, 0.2, 0.2), (0.4, 0.42, 0.45), (0.8, 0.88, 1),
    (0.4, 0.65, 0.95), (0.55, 0.32, 0.2), (1.4, 1.4, 1.35),
]  # fmt: skip
PLANT_COLORS = [(0.35, 0.55, 0.18), (0.6, 0.75, 0.3), (1.15, 1, 0.6), (0.45, 0.3, 0.16)]


def draw_cables(canvas: Canvas) -> None:
    """Draws sagging cables or a straight pipe."""
    rng = canvas.rng
    is_pipe = rng.random() < 0.35
    width_px = canvas.sample_length(10, 60) if is_pipe else canvas.sample_length(1.5, 9)
    paths = []
    for _ in range(1 if is_pipe else rng.integers(1, 4)):
        sag = np.zeros(5) if is_pipe else rng.normal(0, 0.12, 5)
        paths.append(smooth_path(np.linspace(-1.2, 1.2, 5) + 1j * sag) * canvas.diagonal_px)
    paths = canvas.place_randomly(paths)
    _draw_cylinders(canvas, paths, width_px, _sample_color(rng, MATERIAL_COLORS))


def draw_railing(canvas: Canvas) -> None:
    """Draws parallel bars or wire mesh."""
    rng = canvas.rng
    gap_px = canvas.sample_length(14, 110)
    offsets_px = np.arange(-canvas.diagonal_px, canvas.diagonal_px, gap_px)
    bars = offsets_px[:, None] + np.array([rng.choice([0, -1j]), 1j]) * canvas.diagonal_px
    if rng.random() < 0.65:
        crossbars = bars.real * rng.choice([1, 1, 3]) + 1j * np.array([-1, 1]) * canvas.diagonal_px
        bars = np.concatenate([bars, crossbars * get_rotation(rng.uniform(1.1, np.pi / 2))])
    (bars,) = canvas.place_randomly([bars])
    width_px = gap_px * sample_log_uniform(rng, 0.04, 0.2)
    _draw_cylinders(canvas, list(bars), width_px, _sample_color(rng, MATERIAL_COLORS))


def draw_plants(canvas: Canvas) -> None:
    """Draws grass, or stems with leaves."""
    rng = canvas.rng
    fractions = np.linspace(0, 1, 12)
    stems = []
    for _ in range(rng.integers(3, 12)):
        directions = get_rotation(rng.normal(0, 0.45) + rng.normal(0, 0.8) * fractions)
        stem = directions.cumsum() * canvas.sample_length(6, 22)
        stems.append(stem + 1j * rng.normal(0, 12) - 60)
    stems = canvas.place_randomly(stems)
    _draw_cylinders(canvas, stems, canvas.sample_length(1.5, 5), _sample_color(rng, PLANT_COLORS))
    if rng.random() < 0.5:
        leaf_centers = rng.choice(np.concatenate(stems), 12)
        radii_px = rng.uniform(0.5, 1, 12) * canvas.sample_length(4, 14)
        leaves = generate_blobs(rng, leaf_centers, radii_px)
        canvas.occlude(canvas.rasterize_polygons(leaves), _sample_color(rng, PLANT_COLORS))


def draw_crack_gauge(canvas: Canvas) -> None:
    """Draws a plate with a printed scale and two screws."""
    rng = canvas.rng
    scale_px = canvas.sample_length(30, 120)
    outline = np.array([-1 - 0.4j, 1 - 0.4j, 1 + 0.4j, -1 + 0.4j])
    screws = [end + 0.08 * get_rotation(np.linspace(0, 2 * np.pi, 12)) for end in (-0.82, 0.82)]
    ticks = [k / 10 + np.array([0, 0.15j if k % 3 else 0.3j]) for k in range(-6, 7)]
    paths = [outline, np.array([-0.6, 0.6]), *screws, *ticks]
    plate, *markings = canvas.place_randomly(path * scale_px for path in paths)
    plate_color = np.full(3, rng.uniform(0.8, 1.5))
    _draw_occluder(canvas, canvas.rasterize_polygons([plate]), scale_px / 12, plate_color)
    ink_color = np.full(3, rng.uniform(0.15, 0.5))
    canvas.paint(canvas.rasterize_polylines(markings, scale_px / 45), ink_color)


def draw_object_edge(canvas: Canvas) -> None:
    """Draws the corner of a beam, a sign or an opening, with a shadow beside it."""
    rng = canvas.rng
    side = get_rotation(float(rng.choice([np.pi / 2, rng.uniform(0.6, 3)])))
    outline = np.array([0, 1, 1 + side, side]) * 2 * canvas.diagonal_px
    coverage = canvas.rasterize_polygons(canvas.place_randomly([outline]))
    shadow = shift_image(coverage, canvas.light_direction * canvas.sample_length(2, 8))
    canvas.shade(shadow, rng.uniform(0.26, 0.8))
    canvas.occlude(coverage, _sample_color(rng, MATERIAL_COLORS))
    canvas.shade(canvas.apply_noise_mask(coverage, 0.8, canvas.sample_length(30, 200)), 0.75)


def _sample_color(rng: Generator, palette: list) -> np.ndarray:
    return rng.choice(palette) * rng.uniform(0.75, 1.15) * rng.normal(1, 0.03, 3)


def _draw_cylinders(
    canvas: Canvas, paths: list[np.ndarray], width_px: float, color: np.ndarray
) -> None:
    """Draws cylinders along `paths`, with a specular highlight if wider than 5 px."""
    _draw_occluder(canvas, canvas.rasterize_polylines(paths, width_px), width_px, color)
    if width_px > 5:
        offset = canvas.light_direction * width_px / 6
        highlight = canvas.rasterize_polylines([path - offset for path in paths], width_px / 4)
        canvas.shade(blur_coverage(highlight, width_px / 7), canvas.rng.uniform(1.2, 1.9))


def _draw_occluder(
    canvas: Canvas, coverage: np.ndarray, depth_px: float, color: np.ndarray
) -> None:
    """Draws an opaque shape, usually with a drop shadow."""
    rng = canvas.rng
    if rng.random() < 0.65:
        gap_px = depth_px * rng.uniform(0.3, 1) + sample_log_uniform(rng, 1, 12)
        shadow = shift_image(coverage, canvas.light_direction * gap_px)
        shadow = blur_coverage(shadow, 0.5 + gap_px / 5)
        canvas.shade(shadow, rng.uniform(0.4, 0.8))
    canvas.occlude(coverage, color)
