"""Pascal VOC, as LabelImg writes it: one XML file of boxes per image."""

from pathlib import Path
from xml.etree.ElementTree import Element

from crack_tf.data.formats.parsing import locate_errors, parse_points, parse_size, read_xml
from crack_tf.data.formats.shapes import Annotation, Shape

BOX_TAGS = ["bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax"]


def read_voc(path: Path) -> Annotation:
    """Reads the boxes. Ignores `<filename>`, which goes stale when images are renamed."""
    root = read_xml(path, "annotation")
    with locate_errors(path):
        height = root.findtext("size/height", "").strip()
        width = root.findtext("size/width", "").strip()
        size = parse_size(height, width)
    shapes = [
        _parse_object(element, f"{path}, object {index}")
        for index, element in enumerate(root.findall("object"), 1)
    ]
    return Annotation(shapes, size)


def _parse_object(element: Element, location: str) -> Shape:
    with locate_errors(location):
        corners = parse_points([_get_text(element, tag) for tag in BOX_TAGS])
        return Shape(location, _get_text(element, "name"), "box", corners.ravel())


def _get_text(element: Element, tag: str) -> str:
    if text := element.findtext(tag, "").strip():
        return text
    raise KeyError(tag)
