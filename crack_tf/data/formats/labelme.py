"""LabelMe: one JSON file of shapes per image, which may also embed the image."""

import base64
import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from crack_tf.data.formats.parsing import (
    locate_errors,
    parse_class_name,
    parse_points,
    parse_size,
    read_json,
)
from crack_tf.data.formats.rasterization import fill_contour, fill_polygon
from crack_tf.data.formats.shapes import (
    Annotation,
    Shape,
    get_bounding_box,
    get_box_vertices,
    get_ellipse_vertices,
)
from crack_tf.image.io import read_photo

# The flags that `crack_tf.report.labelme` writes.
MODEL_LABELED_FLAG = "model-labelled"
NOT_ASSESSABLE_FLAG = "not assessable"


def read_labelme(path: Path) -> Annotation:
    """Reads the shapes of a LabelMe file."""
    content = _read_content(path)
    with locate_errors(path):
        size = parse_size(content.get("imageHeight"), content.get("imageWidth"))
        flags = dict(content.get("flags") or {})
    if flags.get(NOT_ASSESSABLE_FLAG) and not content["shapes"]:
        raise ValueError(
            f"{path} is flagged not assessable. Label it, clear the flag or delete it."
        )
    shapes = []
    for index, fields in enumerate(content["shapes"], 1):
        location = f"{path}, shape {index}"
        with locate_errors(location):
            shape = _parse_shape(fields, location, has_contours=MODEL_LABELED_FLAG in flags)
            if fields.get("group_id") is not None:
                shape = replace(shape, group_id=str(fields["group_id"]))
        shapes.append(shape)
    return Annotation(shapes, size)


def find_labelme_image(path: Path) -> Path:
    """Returns the image file of a LabelMe file, or `path` itself if only the embedded copy exists.

    If neither exists, returns the missing file's path, so that reading it names that file.
    """
    content = _read_content(path)
    stated_path = path.parent / content["imagePath"].replace("\\", "/")
    adjacent_path = path.parent / stated_path.name
    fallback = path if content.get("imageData") else adjacent_path
    return next(filter(Path.is_file, [stated_path, adjacent_path]), fallback)


def read_embedded_image(path: Path) -> np.ndarray:
    """Decodes the base64 `imageData` of a LabelMe file, exactly as `read_photo` decodes a file."""
    content = _read_content(path)
    with locate_errors(f"The image in {path}"), TemporaryDirectory() as directory:
        image_path = Path(directory, "imageData")
        image_path.write_bytes(base64.b64decode(content["imageData"]))
        return read_photo(image_path)


def _read_content(path: Path) -> dict:
    match content := read_json(path):
        case {"imagePath": str(), "shapes": list()}:
            return content
    raise ValueError(f"{path} is not LabelMe JSON, which has an `imagePath` and `shapes`.")


def _parse_shape(fields: dict, location: str, has_contours: bool) -> Shape:
    label = parse_class_name(fields["label"])
    points = parse_points(fields["points"])
    if not len(points):
        raise ValueError("it has no points")
    box = get_bounding_box(points)

    shape_type = fields.get("shape_type") or "polygon"
    match shape_type:
        case "point" | "points":
            return Shape(location, label, "point", box)
        case "polygon" | "oriented_rectangle" | "rotation":
            polygon = Shape.from_polygon(location, label, points)
            # `inspect` exports contours of pixel indices. Vertices drawn by hand are fractional.
            if has_contours and np.mean(points % 1 == 0) > 0.5:
                return replace(polygon, rasterizer=partial(fill_contour, points))
            return polygon
        case "circle":
            center, rim_point = points
            vertices = get_ellipse_vertices(center, np.hypot(*(rim_point - center)))
            return Shape.from_polygon(location, label, vertices)
        case "rectangle":
            rasterizer = partial(fill_polygon, get_box_vertices(box))
            return Shape(location, label, "box", box, rasterizer=rasterizer)
        case "line" | "linestrip":
            return Shape.from_polyline(location, label, points)
        case "mask":
            with Image.open(io.BytesIO(base64.b64decode(fields["mask"])), formats=["PNG"]) as png:
                bitmap = np.asarray(png.convert("L")) != 0
            return Shape.from_bitmap(location, label, bitmap, points[0])
    raise ValueError(f"its `shape_type` {str(shape_type)[:40]!r} is not supported")
