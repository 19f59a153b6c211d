"""YOLO: one text file per image, with a class id and a normalized box or polygon on each line."""

from pathlib import Path

import numpy as np

from crack_tf.data.formats.parsing import Size, read_lines
from crack_tf.data.formats.shapes import Annotation, Shape, get_bounding_box

# A box may extend past the border, but larger values are pixel coordinates.
MAX_NORMALIZED_COORDINATE = 2
BOX_WITH_CONFIDENCE_COLUMNS = 6


def read_yolo(
    path: Path, size: Size, class_names: dict[int, str], is_oriented: bool = False
) -> Annotation:
    """Reads boxes or polygons, and ignores the confidence column of saved predictions.

    Args:
        path: The label file.
        size: The image's `(height, width)`.
        class_names: The name of each class id. If empty, the shapes have only ids.
        is_oriented: Whether four vertices are an oriented box (OBB) instead of a polygon.
    """
    rows = {
        f"{path}, line {line_number}": line.split()
        for line_number, line in enumerate(read_lines(path), 1)
        if line
    }
    # In a file that has complete polygons too, an unpaired value is more likely a truncated line.
    has_confidences = all(len(columns) % 2 == 0 for columns in rows.values())
    shapes = []
    for location, columns in rows.items():
        is_polygon = len(columns) > BOX_WITH_CONFIDENCE_COLUMNS
        if len(columns) == BOX_WITH_CONFIDENCE_COLUMNS or (is_polygon and has_confidences):
            columns = columns[:-1]
        class_id, points = _parse_row(columns, location)
        if class_names and class_id not in class_names:
            raise ValueError(f"{location} has the class {class_id}, not one of {class_names}.")
        label = class_names.get(class_id, "")
        shapes.append(_create_shape(location, label, class_id, points * size[::-1], is_oriented))
    return Annotation(shapes)


def _parse_row(columns: list[str], location: str) -> tuple[int, np.ndarray]:
    """Returns the class id and the `(k, 2)` normalized coordinates."""
    try:
        class_id, *coordinates = map(float, columns)
        points = np.reshape(coordinates, (-1, 2))
    except ValueError:
        text = " ".join(columns)[:40]
        raise ValueError(f"{location} is not a class id and x y pairs: {text!r}") from None
    is_normalized = (abs(points) < MAX_NORMALIZED_COORDINATE).all()
    if not (class_id.is_integer() and len(points) > 1 and is_normalized):
        raise ValueError(
            f"{location} must have an integer class id and 4 or more coordinates from 0 to 1."
        )
    return int(class_id), points


def _create_shape(
    location: str, label: str, class_id: int, points: np.ndarray, is_oriented: bool
) -> Shape:
    if len(points) == 2:
        center, extent = points
        box = np.r_[center - extent / 2, center + extent / 2]
        return Shape(location, label, "box", box, class_id=class_id)
    if is_oriented:
        box = get_bounding_box(points)
        return Shape(location, label, "oriented box", box, points, class_id=class_id)
    return Shape.from_polygon(location, label, points, class_id=class_id)
