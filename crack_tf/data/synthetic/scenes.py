"""Procedural scenes for a segmenter: a surface, cracks, look-alikes and a camera model."""

from dataclasses import dataclass

import numpy as np

from crack_tf.data.synthetic.cracks import GroundTruthCrack, draw_natural_crack, draw_uniform_crack
from crack_tf.data.synthetic.lookalikes import draw_lookalikes, validate_count
from crack_tf.data.synthetic.surface import generate_concrete, simulate_camera

MAX_WIDTH_PX = 200


@dataclass(frozen=True, eq=False)
class Scene:
    """A generated image and its ground truth."""

    photo: np.ndarray  # (height, width, 3) uint8 RGB.
    mask: np.ndarray  # (height, width) bool: the visible cracks, at least 3 px wide.
    cracks: list[GroundTruthCrack]  # One entry per trunk or branch.


def synthetic_scene(
    size: tuple[int, int] = (512, 512),
    *,
    seed: int = 0,
    cracks: int | None = None,
    width_px: float | None = None,
    lookalikes: int | None = None,
) -> Scene:
    """Generates an image of concrete with exactly known cracks.

    Args:
        size: `(height, width)` in pixels.
        seed: The same arguments and seed give the same scene.
        cracks: The number of cracks, excluding branches. By default 0 to 3, or 1 with `width_px`.
        width_px: Makes every crack dark, unbranched and exactly this wide, for testing
            measurements. By default cracks vary in width and contrast, and branch.
        lookalikes: The number of distractors, such as joints and cables. By default 0 to 3.

    Returns:
        The image, its mask, and the centerline and widths of each crack.

    Example:
        >>> scene = synthetic_scene((256, 384), seed=1, width_px=3)
        >>> scene.photo.shape, scene.mask.shape
        ((256, 384, 3), (256, 384))
    """
    validate_size(size)
    if width_px is not None and not 0 < width_px <= MAX_WIDTH_PX:
        raise ValueError(f"`width_px` must be above 0 and at most {MAX_WIDTH_PX}, got {width_px!r}")
    rng = np.random.default_rng(seed)
    # Sampled even when unused, so that a seed gives the same surface for any arguments.
    default_crack_count = int(rng.choice(4, p=[0.2, 0.5, 0.22, 0.08]))
    default_lookalike_count = int(rng.choice(4, p=[0.2, 0.4, 0.28, 0.12]))
    if cracks is None:
        cracks = default_crack_count if width_px is None else 1
    if lookalikes is None:
        lookalikes = default_lookalike_count
    validate_count("cracks", cracks)
    validate_count("lookalikes", lookalikes)
    (camera_rng,) = rng.spawn(1)

    canvas = generate_concrete(rng, (int(size[0]), int(size[1])))
    ground_truth = []
    for _ in range(cracks):
        if width_px is None:
            ground_truth += draw_natural_crack(canvas)
        else:
            ground_truth += draw_uniform_crack(canvas, width_px)
    draw_lookalikes(canvas, lookalikes)
    image = simulate_camera(canvas.image, camera_rng, preserve_widths=width_px is not None)
    return Scene(image, canvas.mask, ground_truth)


def validate_size(size: tuple[int, int]) -> None:
    if np.shape(size) != (2,) or not all(isinstance(n, int | np.integer) and n > 0 for n in size):
        raise ValueError(f"`size` must be (height, width) as positive integers, got {size!r}")
