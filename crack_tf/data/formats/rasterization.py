"""Rasterization of polygons, polylines and bitmaps onto a boolean mask, in place.

Coordinates are continuous, as in COCO: the pixel in column `x` spans `x` to `x + 1`.
"""

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

LINE_WIDTH_PX = 5
# A polygon with a smaller mean width is a polyline that was traced forward and back.
MIN_POLYGON_WIDTH_PX = 0.1
# Rasterization time grows with the perimeter, so coordinates are limited to this many image sides.
MAX_COORDINATE_FACTOR = 10


def fill_polygon(vertices: np.ndarray, mask: np.ndarray, value: bool) -> None:
    """Sets the pixels whose centers are inside a polygon, by COCO's scanline algorithm.

    Pillow and OpenCV also set every pixel that the outline touches, which widens a thin crack.
    """
    origin, size = _get_window(vertices, mask)
    if not min(size):
        return
    filled = np.zeros(size, bool)
    if len(vertices) > 2:
        (rle,) = coco_mask.frPyObjects([(vertices - origin).ravel().tolist()], *size)
        filled = coco_mask.decode(rle) != 0

    length_px = np.hypot(*get_polygon_edges(vertices).T).sum() / 2
    # The shoelace area misses a self-intersecting polygon, and the pixel count a clipped one.
    area_px = max(get_polygon_area(vertices), np.count_nonzero(filled))
    if length_px > 2 * LINE_WIDTH_PX and area_px < MIN_POLYGON_WIDTH_PX * length_px:
        draw_polyline(vertices, mask, value)
    else:
        paste_bitmap(filled, origin, mask, value)


def fill_contour(vertices: np.ndarray, mask: np.ndarray, value: bool) -> None:
    """Sets the pixels on and inside a contour of pixel indices, as from `cv2.findContours`."""
    origin, (height, width) = _get_window(vertices, mask)
    canvas = Image.new("1", (width, height))
    ImageDraw.Draw(canvas).polygon((vertices.round() - origin).ravel().tolist(), 1)
    paste_bitmap(np.asarray(canvas) != 0, origin, mask, value)


def draw_polyline(vertices: np.ndarray, mask: np.ndarray, value: bool) -> None:
    """Sets the pixels of a polyline that is `LINE_WIDTH_PX` wide."""
    origin, (height, width) = _get_window(vertices, mask)
    canvas = Image.new("1", (width, height))
    coordinates = (np.floor(vertices) - origin).ravel().tolist()
    ImageDraw.Draw(canvas).line(coordinates, 1, LINE_WIDTH_PX, "curve")
    paste_bitmap(np.asarray(canvas) != 0, origin, mask, value)


def paste_bitmap(bitmap: np.ndarray, origin: np.ndarray, mask: np.ndarray, value: bool) -> None:
    """Sets the true pixels of `bitmap`, whose top left pixel is at the integer `xy` `origin`."""
    left, top = origin
    bitmap = bitmap[max(-top, 0) :, max(-left, 0) :]
    window = mask[max(top, 0) :, max(left, 0) :][: bitmap.shape[0], : bitmap.shape[1]]
    window[bitmap[: window.shape[0], : window.shape[1]]] = value


def get_polygon_edges(vertices: np.ndarray) -> np.ndarray:
    """Returns the `(k, 2)` vectors from each vertex to the next."""
    return np.roll(vertices, -1, axis=0) - vertices


def get_polygon_area(vertices: np.ndarray) -> float:
    """Returns the area by the shoelace formula."""
    x, y = vertices.T
    return float(abs(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)


def _get_window(vertices: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Returns the `xy` origin and the `(height, width)` of the pixels that a shape can set."""
    if abs(vertices).max() > MAX_COORDINATE_FACTOR * max(mask.shape):
        raise ValueError("it lies far outside the image")
    size_xy = mask.shape[::-1]
    start = np.clip(vertices.min(0) - LINE_WIDTH_PX, 0, size_xy).astype(int)
    stop = np.clip(vertices.max(0) + LINE_WIDTH_PX, 0, size_xy).astype(int)
    width, height = (stop - start).tolist()
    return start, (height, width)
