"""Drawn masks and images for the measurement tests."""

import cv2
import numpy as np
from scipy import ndimage

from crack_tf.measurement.measure import measure


def draw_lines(*polylines, size=(200, 300), thickness=3):
    mask = np.zeros(size, np.uint8)
    cv2.polylines(mask, [np.array(points, np.int32) for points in polylines], False, 1, thickness)
    return mask > 0


def create_band_mask(top, bottom, size=(80, 400)):
    mask = np.zeros(size, bool)
    mask[top:bottom] = True
    return mask


def create_random_mask(seed):
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.random(rng.integers(1, 90, 2)), rng.choice([0, 1, 3]))
    return noise >= np.quantile(noise, rng.uniform(0.2, 0.98))


def render_mask(mask, interior_level=0):
    """Returns a gray image that is `interior_level` on `mask` and 200 elsewhere."""
    return np.where(mask, interior_level, 200).astype(np.uint8)


def measure_mask(mask):
    return measure(render_mask(mask), mask)
