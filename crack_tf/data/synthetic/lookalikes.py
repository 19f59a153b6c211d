"""Look-alikes: crack-like distractors, which serve as hard negatives."""

import numpy as np

from crack_tf.data.synthetic import occluders, surface_marks
from crack_tf.data.synthetic.canvas import Canvas

# Relative sampling weights, in drawing order.
LOOKALIKE_WEIGHTS = {
    surface_marks.draw_repair_patch: 1,
    surface_marks.draw_masonry: 2,
    surface_marks.draw_joints: 4,
    surface_marks.draw_specks: 2,
    surface_marks.draw_drip_stains: 2,
    surface_marks.draw_graffiti: 4,
    surface_marks.draw_handwriting: 3,
    surface_marks.draw_pen_line: 2,
    surface_marks.draw_shadow: 1,
    occluders.draw_crack_gauge: 1,
    occluders.draw_object_edge: 1,
    occluders.draw_cables: 2,
    occluders.draw_railing: 2,
    occluders.draw_plants: 1,
}


def add_lookalikes(
    image: np.ndarray, mask: np.ndarray, rng: np.random.Generator, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Draws random graffiti, joints, cables, stains and other distractors on a copy of `image`.

    Args:
        image: `(height, width, 3)` uint8 RGB.
        mask: Its cracks, `(height, width)` or `(height, width, 1)`, of any dtype.
        rng: The source of all randomness.
        count: The number of look-alikes.

    Returns:
        The new image, and a copy of `mask` without the occluded crack pixels.

    Example:
        >>> image, mask = add_lookalikes(image, mask, np.random.default_rng(0), count=2)
    """
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise ValueError(
            f"`image` must be (height, width, 3) uint8, got {image.shape} {image.dtype}"
        )
    if mask.shape not in (image.shape[:2], (*image.shape[:2], 1)):
        raise ValueError(f"`mask` must have the image's size {image.shape[:2]}, got {mask.shape}")
    validate_count("count", count)
    canvas = Canvas(image.copy(), mask.copy(), rng)
    draw_lookalikes(canvas, count)
    return canvas.image, canvas.mask


def draw_lookalikes(canvas: Canvas, count: int) -> None:
    """Draws `count` random look-alikes in place."""
    renderers, weights = list(LOOKALIKE_WEIGHTS), np.array(list(LOOKALIKE_WEIGHTS.values()))
    for index in sorted(canvas.rng.choice(len(renderers), count, p=weights / weights.sum())):
        renderers[index](canvas)


def validate_count(name: str, count: int) -> None:
    """Raises `ValueError` unless `count`, the argument `name`, is a non-negative integer."""
    if not isinstance(count, int | np.integer) or count < 0:
        raise ValueError(f"`{name}` must be a non-negative integer, got {count!r}")
