"""Surveys of a drawn wall, whose changes are known exactly, for the tests of `compare`."""

import hashlib
from functools import cache

import cv2
import numpy as np
from report_samples import TENTH_MM, create_result, save_survey

import crack_tf
from crack_tf.data.synthetic.views import relight_image, render_view

WALL_SIZE = (440, 760)
VIEW_SIZE = (360, 520)
# Keyword arguments of `render_view`.
FRONT = {"center": (300, 220)}
OBLIQUE = {"center": (305, 215), "zoom": 0.95, "rotation_deg": 6, "tilt_deg": (8, -10)}
RIGHT = {"center": (440, 220), "rotation_deg": -3}


@cache
def create_wall(seed=0):
    """Returns gray levels with texture at several scales."""
    rng = np.random.default_rng(seed)
    layers = [cv2.GaussianBlur(rng.normal(size=WALL_SIZE), (0, 0), sigma) for sigma in (1, 3, 8)]
    return 160 + sum(7 * layer / layer.std() for layer in layers)


def create_line(start_x, stop_x, y=200, width_px=3):
    """Returns a wavy line. Lines with the same `y` are parts of one curve."""
    x = np.arange(start_x, stop_x + 1.0)
    return np.column_stack([x, y + 4 * np.sin(x / 25)]), width_px


def draw_lines(lines):
    """Returns the fraction of each wall pixel that the lines cover."""
    coverage = np.zeros(WALL_SIZE)
    rows = np.arange(WALL_SIZE[0])[:, None]
    for points, width_px in lines:
        columns = points[:, 0].astype(int)
        coverage[:, columns] += (width_px / 2 + 0.5 - np.abs(rows - points[:, 1])).clip(0, 1)
    return coverage.clip(0, 1)


def photograph(
    lines, view=FRONT, name="a.jpg", *, reported=None, wall=0, edit=None, scale=TENTH_MM, **changes
):
    """Returns the result of a photo of `lines`, in which the `reported` ones (all) were found.

    `edit` changes the wall's gray levels before the photo is taken.
    """
    gray = create_wall(wall) * (1 - 0.85 * draw_lines(lines))
    label = 255 * draw_lines(lines if reported is None else reported)
    image, label = (
        render_view(array.clip(0, 255).astype(np.uint8), size=VIEW_SIZE, **view)[0]
        for array in (edit(gray) if edit else gray, label)
    )
    image = relight_image(np.dstack([image] * 3), np.random.default_rng(view["center"]))
    mask = label > 100
    result = create_result(name, (), scale, size=VIEW_SIZE, pixels=(image, mask), **changes)
    result.cracks = crack_tf.measure(image, mask, scale)
    result.photo_sha256 = hashlib.sha256(image.tobytes()).hexdigest()
    return result


def compare_photos(directory, before, after, out=None):
    """Saves two surveys, each of one result or a list of them, and compares them."""
    surveys = [
        save_survey(directory / name, *(results if isinstance(results, list) else [results]))
        for name, results in [("before", before), ("after", after)]
    ]
    return crack_tf.compare(*surveys, out, progress=False)
