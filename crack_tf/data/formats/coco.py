"""COCO: one JSON file per split, with boxes, polygons and run-length encoded (RLE) masks."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from crack_tf.data.formats.parsing import (
    Size,
    locate_errors,
    parse_class_name,
    parse_points,
    parse_size,
    read_json,
)
from crack_tf.data.formats.rasterization import fill_polygon
from crack_tf.data.formats.shapes import (
    Annotation,
    Geometry,
    ImageRecord,
    Shape,
    get_bounding_box,
    join_polygons,
    trace_outline,
)


def is_coco_file(path: Path) -> bool:
    """Looks for COCO's keys without parsing, so that a damaged file gets COCO's error message."""
    keys = set(re.findall(rb'"(images|annotations|categories)"\s*:\s*\[', path.read_bytes()))
    return b"images" in keys or len(keys) > 1


def read_coco(path: Path) -> tuple[list[ImageRecord], dict[int, str]]:
    """Returns the images that the file lists, and the name of each category id."""
    content = read_json(path)
    with locate_errors(path):
        annotations = content.get("annotations") or []
        annotations_by_image = defaultdict(list)
        for annotation in annotations:
            annotations_by_image[str(annotation["image_id"])].append(annotation)
        images = {str(image["id"]): image for image in content["images"]}
        if len(images) < len(content["images"]):
            raise ValueError("some of its images share an id")
        if unknown_ids := sorted(annotations_by_image.keys() - images.keys()):
            raise ValueError(f"it annotates the image id {unknown_ids[0][:40]}, which it lacks")

        used_ids = {int(annotation["category_id"]) for annotation in annotations}
        class_names = _parse_categories(content["categories"], used_ids)
        records = []
        for image_id, image in images.items():
            parse = partial(_parse_image, path, image, annotations_by_image[image_id], class_names)
            records.append(ImageRecord(image["file_name"].replace("\\", "/"), parse))
        return records, class_names


def _parse_categories(categories: list[dict], used_ids: set[int]) -> dict[int, str]:
    """Omits an unused supercategory, which Roboflow lists as an additional category."""
    supercategories = {
        category.get("supercategory")
        for category in categories
        if category.get("supercategory") != category["name"]
    }
    return {
        int(category["id"]): name
        for category in categories
        if (name := parse_class_name(category["name"])) not in supercategories
        or int(category["id"]) in used_ids
    }


def _parse_image(
    path: Path, image: dict, annotations: list[dict], class_names: dict[int, str], size: Size
) -> Annotation:
    shapes = []
    for annotation in annotations:
        location = f"{path}, annotation {annotation.get('id', '')} of {image['file_name']}"
        with locate_errors(location):
            shapes.append(_parse_shape(annotation, location, size, class_names))
    with locate_errors(path):
        return Annotation(shapes, parse_size(image.get("height"), image.get("width")))


def _parse_shape(annotation: dict, location: str, size: Size, class_names: dict[int, str]) -> Shape:
    class_id = int(annotation["category_id"])
    if class_id not in class_names:
        raise ValueError(f"its category {class_id} is not among {class_names}")

    segmentation = annotation.get("segmentation") or []
    geometry: Geometry = "box"
    outline, rasterizer = None, None
    if isinstance(segmentation, dict):
        rle = _parse_rle(segmentation, size)
        geometry, rasterizer = "mask", partial(_paste_rle, rle)
        outline = trace_outline(coco_mask.decode(rle))
    elif polygons := [part for part in map(parse_points, segmentation) if len(part) > 1]:
        geometry, rasterizer = "polygon", partial(_fill_polygons, polygons)
        outline = join_polygons(polygons)

    if outline is None or annotation.get("bbox"):
        corner, extent = parse_points(annotation["bbox"])
        box = np.r_[corner, corner + extent]
    else:
        box = get_bounding_box(outline)
    return Shape(location, class_names[class_id], geometry, box, outline, rasterizer, class_id)


def _parse_rle(rle: dict, size: Size) -> dict:
    """Returns the compressed form of an RLE mask, which must have the image's `size`."""
    is_compressed = isinstance(rle["counts"], str)
    is_complete = is_compressed or sum(rle["counts"]) == size[0] * size[1]
    if tuple(rle["size"]) != size or not is_complete:
        raise ValueError(f"its RLE mask does not have the image's size, {size}")
    return rle if is_compressed else coco_mask.frPyObjects(rle, *size)


def _paste_rle(rle: dict, mask: np.ndarray, value: bool) -> None:
    mask[coco_mask.decode(rle) != 0] = value


def _fill_polygons(polygons: list[np.ndarray], mask: np.ndarray, value: bool) -> None:
    for vertices in polygons:
        fill_polygon(vertices, mask, value)
