"""CVAT for images 1.1: one XML file per task or project."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from crack_tf.data.formats.parsing import (
    Size,
    locate_errors,
    parse_class_name,
    parse_points,
    parse_size,
    read_xml,
)
from crack_tf.data.formats.shapes import (
    Annotation,
    ImageRecord,
    Shape,
    get_bounding_box,
    get_box_vertices,
    get_ellipse_vertices,
)


def is_cvat_file(path: Path) -> bool:
    """Looks for the root element `<annotations>`. Pascal VOC's is `<annotation>`."""
    with path.open("rb") as file:
        return re.search(rb"<annotations[\s>]", file.read(1024)) is not None


def read_cvat(path: Path) -> tuple[list[ImageRecord], dict[int, str]]:
    """Returns the images that the file lists, and its declared class names by position."""
    root = read_xml(path, "annotations")
    with locate_errors(path):
        if root.find("track") is not None:
            raise ValueError('it has video tracks. Export it as "CVAT for images"')
        class_names = [
            parse_class_name(label.findtext("name"))
            for label in root.iterfind("meta/*/labels/label")
            if label.findtext("type") != "tag"
        ]
        records = [
            ImageRecord(
                image.attrib["name"].replace("\\", "/"),
                partial(_parse_image, path, image),
                image.get("subset", ""),
            )
            for image in root.iterfind("image")
        ]
    return records, dict(enumerate(class_names))


def _parse_image(path: Path, image: Element, size: Size) -> Annotation:
    shapes = []
    for index, element in enumerate(image, 1):
        location = f"{path}, shape {index} of {image.get('name')}"
        if element.tag != "tag":
            with locate_errors(location):
                shape = _parse_shape(element, location, size)
            group_id = element.get("group_id", "0")
            shapes.append(shape if group_id == "0" else replace(shape, group_id=group_id))
    with locate_errors(path):
        return Annotation(shapes, parse_size(image.get("height"), image.get("width")))


def _parse_shape(element: Element, location: str, size: Size) -> Shape:
    attributes = element.attrib
    label = parse_class_name(attributes["label"])
    match element.tag:
        case "polygon":
            return Shape.from_polygon(location, label, _parse_vertices(element))
        case "polyline":
            return Shape.from_polyline(location, label, _parse_vertices(element))
        case "points":
            return Shape(location, label, "point", get_bounding_box(_parse_vertices(element)))
        case "mask":
            corner = float(attributes["left"]), float(attributes["top"])
            return Shape.from_bitmap(location, label, _decode_rle(element, size), corner)
        case "ellipse":
            center, radii = parse_points([attributes[key] for key in ("cx", "cy", "rx", "ry")])
            vertices = _rotate_vertices(get_ellipse_vertices(center, radii), element)
            return Shape.from_polygon(location, label, vertices)
        case "box":
            box = parse_points([attributes[key] for key in ("xtl", "ytl", "xbr", "ybr")]).ravel()
            if not float(attributes.get("rotation", 0)):
                return Shape(location, label, "box", box)
            vertices = _rotate_vertices(get_box_vertices(box), element)
            return Shape(location, label, "oriented box", get_bounding_box(vertices), vertices)
    raise ValueError(f"<{element.tag}> shapes are not supported")


def _parse_vertices(element: Element) -> np.ndarray:
    return parse_points(re.split("[,;]", element.attrib["points"]))


def _rotate_vertices(vertices: np.ndarray, element: Element) -> np.ndarray:
    """Rotates about the centroid by the element's `rotation`, in degrees clockwise."""
    angle = np.radians(float(element.get("rotation", 0)))
    cos, sin = np.cos(angle), np.sin(angle)
    center = vertices.mean(0)
    return parse_points(center + (vertices - center) @ [[cos, sin], [-sin, cos]])


def _decode_rle(element: Element, size: Size) -> np.ndarray:
    """Decodes row-major run lengths, which alternate between background and foreground."""
    height, width = parse_size(element.attrib["height"], element.attrib["width"])
    run_lengths = [int(length) for length in element.attrib["rle"].split(",")]
    if sum(run_lengths) != height * width or height * width > (size[0] + 1) * (size[1] + 1):
        raise ValueError(f"its RLE must fill {height}×{width} px of an image of size {size}")
    is_foreground = np.arange(len(run_lengths)) % 2 == 1
    return is_foreground.repeat(run_lengths).reshape(height, width)
