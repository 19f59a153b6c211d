"""Procedural noise. Each generator has mean 0 and a standard deviation of about 1."""

import cv2
import numpy as np
from numpy.random import Generator

Size = tuple[int, int]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Samples a number between `low` and `high` whose logarithm is uniform."""
    return low * (high / low) ** rng.random()


def generate_value_noise(rng: Generator, positions_px: np.ndarray, cell_px: float) -> np.ndarray:
    """Returns 1-D value noise at ascending `positions_px`, with knots about `cell_px` apart."""
    steps = rng.uniform(0.3, 1.7, int(positions_px[-1] / cell_px) + 3)
    knots = (np.cumsum(steps) - 1.7) * cell_px
    return np.interp(positions_px, knots, rng.normal(size=len(knots)))


def generate_smooth_noise(
    rng: Generator, size: Size, cell_px: float, stretch: float = 1
) -> np.ndarray:
    """Returns bicubic 2-D value noise with cells `cell_px` wide and `stretch` times as tall."""
    grid_size = int(size[0] / (cell_px * stretch)) + 2, int(size[1] / cell_px) + 2
    grid = rng.random(grid_size, np.float32)  # Several times faster than Gaussian samples.
    grid -= 0.5
    grid *= 4
    return cv2.resize(grid, size[::-1], interpolation=cv2.INTER_CUBIC)


def generate_fractal_noise(
    rng: Generator, size: Size, cell_px: float, persistence: float = 0.6, stretch: float = 1
) -> np.ndarray:
    """Sums octaves of value noise up to `cell_px`, each finer one scaled by `persistence`."""
    if cell_px < 4:
        return generate_smooth_noise(rng, size, cell_px, stretch)
    # Coarse-to-fine recursion computes only the last octave at full resolution.
    half_size = size[0] // 2 + 1, size[1] // 2 + 1
    coarse = generate_fractal_noise(rng, half_size, cell_px / 2, persistence, stretch)
    coarse = cv2.resize(coarse, size[::-1])
    strength = persistence ** np.log2(cell_px / 2)
    return cv2.scaleAdd(generate_smooth_noise(rng, size, 2, stretch), strength, coarse, dst=coarse)
