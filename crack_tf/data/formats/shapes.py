"""The representation that every label format is parsed into."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import cv2
import numpy as np

from crack_tf.data.formats.parsing import Size, locate_errors
from crack_tf.data.formats.rasterization import (
    LINE_WIDTH_PX,
    draw_polyline,
    fill_polygon,
    get_polygon_area,
    get_polygon_edges,
    paste_bitmap,
)

# LabelMe's reserved labels, which are not classes.
IGNORE_LABEL = "__ignore__"
BACKGROUND_LABEL = "_background_"
RESERVED_LABELS = (IGNORE_LABEL, BACKGROUND_LABEL)

# A narrower rectangle can be the outline of a straight crack.
MIN_BOX_WIDTH_PX = 8

type Geometry = Literal["box", "oriented box", "polygon", "line", "mask", "point"]


@dataclass(frozen=True, eq=False)
class Shape:
    """One annotated object.

    Attributes:
        location: Its file and its position in that file, for messages.
        label: Its class name as written, or `""` if the dataset has only class ids.
        geometry: The type of annotation.
        box: Pixel `xyxy` as written: its corners may be swapped or outside the image.
        outline: `(k, 2)` pixel `xy` vertices, if the shape has an area other than its box.
        rasterizer: Sets the shape's pixels in a mask to a value. `None` if they are unknown.
        class_id: Its class id, in the formats that have one.
        group_id: Shared by the parts of one instance.
    """

    location: str
    label: str
    geometry: Geometry
    box: np.ndarray
    outline: np.ndarray | None = None
    rasterizer: Callable[[np.ndarray, bool], None] | None = None
    class_id: int | None = None
    group_id: str | None = None

    @classmethod
    def from_polygon(cls, location: str, label: str, vertices: np.ndarray, **fields: Any) -> Shape:
        rasterizer = partial(fill_polygon, vertices)
        box = get_bounding_box(vertices)
        return cls(location, label, "polygon", box, vertices, rasterizer, **fields)

    @classmethod
    def from_polyline(cls, location: str, label: str, vertices: np.ndarray) -> Shape:
        # Without the margin, a horizontal line would have an empty box.
        box = get_bounding_box(vertices) + np.array([-1, -1, 1, 1]) * LINE_WIDTH_PX / 2
        return cls(location, label, "line", box, rasterizer=partial(draw_polyline, vertices))

    @classmethod
    def from_bitmap(cls, location: str, label: str, bitmap: np.ndarray, corner: Any) -> Shape:
        """Creates a shape from a boolean array whose top left pixel is at the `xy` `corner`."""
        origin = np.array([int(coordinate) for coordinate in corner], np.int32)
        outline = trace_outline(bitmap)
        if outline is None:
            raise ValueError("its mask is empty")
        outline = outline + origin
        rasterizer = partial(paste_bitmap, bitmap, origin)
        return cls(location, label, "mask", get_bounding_box(outline), outline, rasterizer)

    def rasterize(self, mask: np.ndarray, value: bool = True) -> None:
        """Sets the shape's pixels in the boolean `mask` to `value`, in place."""
        if self.rasterizer is None:
            raise ValueError(
                f"{self.location} has the type {self.geometry!r}, which gives no mask. "
                "A segmenter needs polygons, lines or masks."
            )
        with locate_errors(self.location):
            self.rasterizer(mask, value)


@dataclass(frozen=True)
class Annotation:
    """An image's shapes, and the `(height, width)` that their file states, with 0 for unknown."""

    shapes: list[Shape]
    size: Size = (0, 0)


@dataclass(frozen=True)
class ImageRecord:
    """An image's entry in a file that annotates many images, as in COCO and CVAT.

    Attributes:
        file_name: The image's relative path, as written.
        read_annotation: Parses its shapes, given the image's `(height, width)`.
        subset: The split that the file assigns it to, if any.
    """

    file_name: str
    read_annotation: Callable[[Size], Annotation]
    subset: str = ""


def get_bounding_box(points: np.ndarray) -> np.ndarray:
    """Returns the `xyxy` box around `(k, 2)` points."""
    return np.r_[points.min(0), points.max(0)]


def get_box_vertices(box: np.ndarray) -> np.ndarray:
    """Returns the `(4, 2)` vertices of an `xyxy` box."""
    return box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)


def get_ellipse_vertices(center: np.ndarray, radii: Any) -> np.ndarray:
    """Approximates an axis-aligned ellipse by a polygon."""
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return center + radii * np.c_[np.cos(angles), np.sin(angles)]


def join_polygons(polygons: Sequence[np.ndarray]) -> np.ndarray:
    """Joins polygons into one, by edges of zero area to the first polygon's first vertex."""
    if len(polygons) == 1:
        return polygons[0]
    return np.concatenate([np.r_[part, part[:1], polygons[0][:1]] for part in polygons])


def trace_outline(bitmap: np.ndarray) -> np.ndarray | None:
    """Returns one polygon around the nonzero pixels of `bitmap`, or `None` if it has none."""
    pixels = np.ascontiguousarray(bitmap, np.uint8)
    contours, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    # Contours hold pixel indices. Visiting each pixel's corners makes the outline enclose it.
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], float)
    polygons = [(contour + corners).reshape(-1, 2) for contour in contours]
    return join_polygons(polygons) if polygons else None


def count_geometries(shapes: Sequence[Shape]) -> np.ndarray:
    """Counts the shapes, the quadrilaterals and the wide parallelograms, for `are_boxes`."""
    counts = np.zeros(3, int)
    for shape in shapes:
        if shape.label in RESERVED_LABELS:
            continue
        vertices = get_box_vertices(shape.box) if shape.outline is None else shape.outline
        if np.array_equal(vertices[0], vertices[-1]):
            vertices = vertices[:-1]
        is_quadrilateral = len(vertices) == 4 and shape.geometry in ("box", "polygon")
        counts += (1, is_quadrilateral, is_quadrilateral and _is_wide_parallelogram(vertices))
    return counts


def are_boxes(geometry_counts: np.ndarray) -> bool:
    """Returns whether a split's polygons are boxes, given its summed `count_geometries`.

    YOLO writes an oriented box exactly like a polygon with four vertices. A box that was clipped
    to the image is no parallelogram, so half of the shapes suffice.
    """
    shape_count, quadrilateral_count, parallelogram_count = geometry_counts
    return bool(0 < shape_count == quadrilateral_count <= 2 * parallelogram_count)


def _is_wide_parallelogram(vertices: np.ndarray) -> bool:
    """Tests for a parallelogram, because resizing an image shears a rotated rectangle."""
    edges = get_polygon_edges(vertices)
    length_px = np.hypot(*edges.T).max()
    is_parallelogram = np.hypot(*(edges[0] + edges[2])) <= 0.01 * length_px
    return bool(is_parallelogram and get_polygon_area(vertices) > MIN_BOX_WIDTH_PX * length_px)
