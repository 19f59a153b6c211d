"""Textured walls, and cracks and placements whose merged result is known."""

from dataclasses import replace

import cv2
import numpy as np

from crack_tf.mapping.placement import Placement
from crack_tf.measurement.cracks import build_crack


def create_wall(size=(360, 800), seed=0):
    """Returns a light RGB image of band-limited noise, which has no pixel as dark as a crack."""
    rng = np.random.default_rng(seed)
    texture = sum(
        sigma * cv2.GaussianBlur(rng.standard_normal(size, np.float32), (0, 0), sigma)
        for sigma in (1, 2.5)
    )
    return (185 + 25 * texture).clip(140, 235).astype(np.uint8)[..., None].repeat(3, 2)


def create_crack(*points, width_px=2.0, crack_id=1, scale=None, **attributes):
    branch = np.array([(*point, width_px) for point in points], float)
    return replace(build_crack([branch], 0.5), id=crack_id, **attributes).apply_scale(scale)


def create_placement(left=0, top=0, zoom=1, size=(400, 600)):
    return Placement(size, np.array([(zoom, 0, left), (0, zoom, top), (0, 0, 1)], float))
