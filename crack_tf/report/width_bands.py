"""Width bands: the classes of crack width, with their colors in the page, in print and in CAD."""

from bisect import bisect_left
from itertools import pairwise

import cv2
import numpy as np

from crack_tf.report.locales import translate

# The inclusive upper edge of each band but the last, by unit.
EDGES: dict[str, list[float]] = {"mm": [0.1, 0.2, 0.3, 0.5, 1], "px": [1, 2, 4, 8, 16]}
# No green, which reads as "safe", and no cyan, which is the color of exposed rebar.
COLORS = ["#3d7bff", "#a9c8ff", "#ffe600", "#ff9100", "#ff1f1f", "#e100ff"]

SIMPLIFY_TOLERANCE_PX = 0.5


def get_band_index(width: float, unit: str = "mm") -> int:
    """Returns the index into `COLORS` of the band that contains `width`."""
    return bisect_left(EDGES[unit], width)


def get_band_names(unit: str, language: str = "en") -> list[str]:
    """Returns the name of each band, from "up to 0.1 mm" to "over 1 mm"."""
    edges = EDGES[unit]
    inner_names = [
        translate("{low} to {high} {unit}", language, low=low, high=high, unit=unit)
        for low, high in pairwise(edges)
    ]
    return [
        translate("up to {high} {unit}", language, high=edges[0], unit=unit),
        *inner_names,
        translate("over {low} {unit}", language, low=edges[-1], unit=unit),
    ]


def simplify_polyline(polyline: np.ndarray, pixel_size: float = 1) -> np.ndarray:
    """Simplifies a polyline to within half a pixel, with the Douglas-Peucker algorithm.

    Args:
        polyline: `(n, 2)` or `(n, 3)` array whose first two columns are `(x, y)`.
        pixel_size: The size of a pixel in the unit of `polyline`.

    Returns:
        `(m, 2)` float array.
    """
    tolerance = SIMPLIFY_TOLERANCE_PX * pixel_size
    points = cv2.approxPolyDP(polyline[:, :2].astype(np.float32), tolerance, closed=False)
    points = points.reshape(-1, 2).astype(float)
    # OpenCV takes a polyline whose ends coincide for a polygon, and omits its closing side.
    if polyline[0, 0] == polyline[-1, 0] and polyline[0, 1] == polyline[-1, 1]:
        return np.vstack([points, points[:1]])
    return points
