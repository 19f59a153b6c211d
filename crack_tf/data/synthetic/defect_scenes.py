"""Procedural scenes for a detector: concrete with defects and their outlines."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from crack_tf.data.synthetic.canvas import Canvas
from crack_tf.data.synthetic.defects import DEFECT_RENDERERS
from crack_tf.data.synthetic.noise import Size
from crack_tf.data.synthetic.scenes import validate_size
from crack_tf.data.synthetic.surface import generate_concrete, simulate_camera

MIN_SIDE_PX = 64
PIXEL_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.int32)


@dataclass(frozen=True, eq=False)
class DefectScene:
    """A generated image and its ground truth."""

    photo: np.ndarray  # (height, width, 3) uint8 RGB.
    labels: tuple[str, ...]
    outlines: tuple[np.ndarray, ...]  # Each defect's convex hull, as (k, 2) xy.


def defect_scene(size: Size = (416, 416), seed: int = 0) -> DefectScene:
    """Generates an image with one to three defects.

    Args:
        size: `(height, width)`, each at least `MIN_SIDE_PX`.
        seed: Determines the scene. Any seven consecutive seeds cover all seven classes.

    Returns:
        The image, with the class name and the convex hull of each defect.

    Example:
        >>> defect_scene((128, 128), seed=1).labels[0]
        'spalling'
    """
    validate_size(size)
    if min(size) < MIN_SIDE_PX:
        raise ValueError(f"`size` must be {MIN_SIDE_PX} px or more on both axes, got {size!r}")
    rng, class_names = np.random.default_rng(seed), list(DEFECT_RENDERERS)
    extra_labels = rng.choice(class_names, rng.integers(3))
    labels = (class_names[seed % len(class_names)], *map(str, extra_labels))
    surface = generate_concrete(rng, size)

    outlines = []
    for label, (corner, extent) in zip(
        labels, _sample_windows(rng, size, len(labels)), strict=True
    ):
        window = tuple(map(slice, corner, corner + extent))
        # Drawing on disjoint views is fast, and no defect can occlude another.
        canvas = Canvas(surface.image[window], surface.mask[window], rng)
        canvas.light_direction, canvas.blur_px = surface.light_direction, 0.6
        mask = DEFECT_RENDERERS[label](canvas)
        outlines.append(_get_convex_hull(mask) + corner[::-1].astype(np.float32))
    image = simulate_camera(surface.image, rng, preserve_widths=True)
    return DefectScene(image, labels, tuple(outlines))


def _sample_windows(rng: Generator, size: Size, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Samples disjoint windows by binary space partitioning, as `(top, left), (height, width)`."""
    cells = [(np.zeros(2, int), np.array(size))]
    while len(cells) < count:
        corner, extent = cells.pop(0)
        split_extent = (extent * rng.uniform(0.4, 0.6)).astype(int)
        is_split_axis = np.arange(2) == (extent * rng.uniform(0.9, 1.1, 2)).argmax()
        offset = is_split_axis * split_extent
        cells.append((corner, np.where(is_split_axis, split_extent, extent)))
        cells.append((corner + offset, extent - offset))
    windows = []
    for index in rng.permutation(count):
        corner, cell_size = cells[index]
        min_extent = np.minimum(cell_size, 32)
        extent = np.maximum(cell_size * rng.uniform(0.35, 0.95, 2), min_extent).astype(int)
        windows.append((corner + rng.integers(cell_size - extent + 1), extent))
    return windows


def _get_convex_hull(mask: np.ndarray) -> np.ndarray:
    """Returns the `(k, 2)` convex hull of the corners of the true pixels of `mask`."""
    pixels = cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))).reshape(-1, 1, 2)
    return cv2.convexHull((pixels + PIXEL_CORNERS).reshape(-1, 2)).reshape(-1, 2).astype(np.float32)
