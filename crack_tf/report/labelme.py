"""A photo's findings as LabelMe shapes, to be corrected and trained on."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Any

import cv2
import numpy as np

from crack_tf.class_names import CRACK
from crack_tf.inference.defects import Defect
from crack_tf.inspection.display import describe_problem
from crack_tf.inspection.results import Result
from crack_tf.measurement.cracks import Crack

LABELME_VERSION = "5.5.0"
MIN_POLYGON_POINTS = 3


def encode_annotation(result: Result, filename: str) -> bytes:
    """Returns the LabelMe file of a result.

    Args:
        result: A saved result without an error.
        filename: Where the file will be saved, relative to the survey's directory.
    """
    mask, is_unassessable = result.mask, result.status == "not assessable"
    annotated_cracks = [c for c in result.cracks if c.origin == "inspector" or c.remark]
    shapes = [
        _create_shape(CRACK, "polygon", points, _find_cracks_in_polygon(points, annotated_cracks))
        for points in polygons(mask)
    ]
    # With any shape, the file would pass for labeled, and so teach that there is no crack.
    if not is_unassessable:
        shapes += [
            _create_shape(defect.label, "rectangle", [defect.box[:2], defect.box[2:]], [defect])
            for defect in result.defects
        ]
    is_edited = any(shape["flags"] for shape in shapes)
    content = {
        "version": LABELME_VERSION,
        "flags": {
            "model-labelled": True,
            "not assessable": is_unassessable,
            "partly assessed": not is_unassessable
            and bool(describe_problem(result) or result.excluded_regions),
            "inspector-edited": is_edited or bool(result.rejected or result.rejected_defects),
            "reviewed": result.reviewed,
        },
        "description": result.remark or "",
        "shapes": shapes,
        "imagePath": "../" * filename.count("/") + result.files["photo"],
        "imageData": None,
        "imageHeight": mask.shape[0],
        "imageWidth": mask.shape[1],
    }
    # Escaped to ASCII, since some versions of LabelMe read it in the system's code page.
    return json.dumps(content).encode()


def _create_shape(
    label: str, shape_type: str, points: Sequence[Any], findings: Sequence[Crack | Defect]
) -> dict[str, Any]:
    """Returns a shape with the inspector's flag and the remarks of the `findings` that it shows."""
    is_edited = any(finding.origin == "inspector" for finding in findings)
    return {
        "label": label,
        "shape_type": shape_type,
        "group_id": None,
        "flags": {"inspector": True} if is_edited else {},
        "description": "; ".join(finding.remark for finding in findings if finding.remark),
        "points": points,
    }


def _find_cracks_in_polygon(points: list[list[int]], cracks: Sequence[Crack]) -> list[Crack]:
    """Returns the cracks that have a centerline vertex within a pixel of the polygon."""
    contour = np.array(points, np.float32)
    low, high = contour.min(0) - 1, contour.max(0) + 1

    def has_vertex_inside(crack: Crack) -> bool:
        vertices = np.vstack(crack.branches)[:, :2]
        candidates = vertices[((vertices >= low) & (vertices <= high)).all(1)].tolist()
        return any(cv2.pointPolygonTest(contour, vertex, True) >= -1 for vertex in candidates)

    return list(filter(has_vertex_inside, cracks))


def polygons(mask: np.ndarray, origin: tuple[int, int] = (0, 0)) -> Iterator[list[list[int]]]:
    """Vectorizes a mask into polygons without holes, by contour tracing.

    Args:
        mask: `(height, width)` array; nonzero pixels are foreground.
        origin: An `(x, y)` offset that is added to every point.

    Yields:
        Lists of `[x, y]` points. Filled, edges included, they reproduce `mask` exactly.

    Example:
        >>> list(polygons(np.ones((2, 3))))
        [[[0, 0], [0, 1], [2, 1], [2, 0]]]
    """
    pixels = (mask != 0).astype(np.uint8)
    contours, hierarchy = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    hole_rows = defaultdict(list)
    for index, contour in enumerate(contours):
        if (parent := hierarchy[0, index, 3]) >= 0:
            hole_rows[parent].append((contour[..., 1].min() + contour[..., 1].max()) // 2)

    for index, contour in enumerate(contours):
        if index in hole_rows:
            # A component with holes is split along a row through one of them, recursively.
            x, y, width, height = cv2.boundingRect(contour)
            _, labels = cv2.connectedComponents(pixels[y : y + height, x : x + width])
            component = labels == labels[contour[0, 0, 1] - y, contour[0, 0, 0] - x]
            split_row = median_low(hole_rows[index])
            yield from polygons(component[: split_row - y + 1], (origin[0] + x, origin[1] + y))
            yield from polygons(component[split_row - y :], (origin[0] + x, origin[1] + split_row))
        elif hierarchy[0, index, 3] < 0:
            points = (contour[:, 0] + origin).tolist()
            yield points + points[-1:] * (MIN_POLYGON_POINTS - len(points))
