"""Which parts of a surface its photos cover, and which of those none of them can assess."""

from collections.abc import Sequence

import cv2
import numpy as np

from crack_tf.mapping.features import get_resize_matrix
from crack_tf.mapping.findings import PhotoFindings
from crack_tf.mapping.homographies import is_inside
from crack_tf.measurement.image_quality import PARTIAL_PREFIX, Quality
from crack_tf.measurement.scale import project_points

CELLS_PER_PHOTO = 1000


def assess_coverage(
    photos: Sequence[PhotoFindings], problems: Sequence[str | None], size: tuple[int, int]
) -> tuple[float, Quality]:
    """Samples a `(height, width)` surface on a grid.

    Args:
        photos: Its photos.
        problems: The `Quality.problem` of each.
        size: The surface's size.

    Returns:
        The fraction of the surface that some photo covers, and the surface's quality.
    """
    cell_px = np.sqrt(size[0] * size[1] / (CELLS_PER_PHOTO * len(photos)))
    grid_size = tuple(np.ceil(np.divide(size, cell_px)).astype(int))
    grid_to_surface = get_resize_matrix(grid_size, size)
    is_covered, is_assessed = np.zeros((2, *grid_size), bool)
    for photo in photos:
        footprint = project_points(np.linalg.inv(grid_to_surface), photo.placement.footprint)
        left, top, width, height = cv2.boundingRect(footprint.clip(0).astype(np.float32))
        rows = np.arange(top, min(top + height, grid_size[0]))
        columns = np.arange(left, min(left + width, grid_size[1]))
        cells = np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2)
        points = photo.placement.to_photo(project_points(grid_to_surface, cells))
        is_in_photo = is_inside(points, photo.placement.size)
        is_covered[*cells[is_in_photo].T[::-1]] = True
        is_assessed[*cells[is_in_photo & ~photo.is_unassessed(points)].T[::-1]] = True

    finest_width_px = float(np.median([p.finest_width_px * p.placement.zoom for p in photos]))
    is_unassessed = is_covered & ~is_assessed
    if not is_unassessed.any():
        return float(is_covered.mean()), Quality(finest_width_px)
    problem = next(filter(None, problems), "")
    if is_assessed.any():
        problem = PARTIAL_PREFIX + problem.removeprefix(PARTIAL_PREFIX)
    boxes = _cover_with_boxes(is_unassessed)
    boxes = (boxes * np.tile(np.diag(grid_to_surface)[:2], 2)).round().astype(int)
    fraction = float(is_unassessed.sum() / is_covered.sum())
    return float(is_covered.mean()), Quality(finest_width_px, problem, boxes.tolist(), fraction)


def _cover_with_boxes(mask: np.ndarray) -> np.ndarray:
    """Returns disjoint `xyxy` boxes: each run in a row, extended over the rows that repeat it."""
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    tops_by_end: dict[tuple[int, int, int], int] = {}
    for row, left, right in zip(rows[::2], columns[::2], columns[1::2], strict=True):
        tops_by_end[left, right, row + 1] = tops_by_end.pop((left, right, row), row)
    return np.array([(x0, top, x1, bottom) for (x0, x1, bottom), top in tops_by_end.items()])
