"""Merges the defect boxes of overlapping photos, so that each defect counts once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from crack_tf.image.boxes import box_area, box_iou, intersect_boxes
from crack_tf.inference.defects import Defect
from crack_tf.mapping.findings import (
    MergedFindings,
    PhotoFindings,
    Source,
    combine_annotations,
    is_annotated,
    is_excluded,
)
from crack_tf.mapping.homographies import compute_jacobians
from crack_tf.mapping.placement import Placement, list_overlapping_pairs

MIN_MATCH_IOU = 0.3


def merge_defects(photos: Sequence[PhotoFindings]) -> MergedFindings[Defect]:
    """Returns the defects of a surface.

    Boxes of one class match by their IoU within the area that both photos show. A group of matches
    becomes its enclosing box, or that of the inspector's boxes if it has any.
    """
    defects = [_project_defects(photo.defects, photo.placement) for photo in photos]
    keys = [(i, j) for i, photo in enumerate(photos) for j in range(len(photo.defects))]
    groups, removed_keys = DisjointSet(keys), set()
    for pair in list_overlapping_pairs([photo.placement for photo in photos]):
        footprints = np.array([photos[index].placement.footprint for index in pair]) + 0.5
        overlap = intersect_boxes(*np.hstack([footprints.min(1), footprints.max(1)]))
        for first, second in _match_defects(defects[pair[0]], defects[pair[1]], overlap):
            groups.merge((pair[0], first), (pair[1], second))
        for index, other_index in (pair, pair[::-1]):
            indices = _find_removed(defects[index], photos[other_index], overlap)
            removed_keys |= {(index, j) for j in indices if not is_annotated(defects[index][j])}

    merged = []
    for subset in groups.subsets():
        if members := [(photos[i].name, defects[i][j]) for i, j in sorted(subset - removed_keys)]:
            merged.append(_combine_views(members))
    merged.sort(key=lambda pair: -pair[0].score)
    return MergedFindings(
        [replace(defect, id=number) for number, (defect, _) in enumerate(merged, 1)],
        {number: sources for number, (_, sources) in enumerate(merged, 1)},
    )


def _project_defects(defects: Sequence[Defect], placement: Placement) -> list[Defect]:
    """Maps boxes to the surface with their side lengths, so that a rotation adds no area."""
    projected = []
    for defect in defects:
        center = np.reshape(defect.box, (2, 2)).mean(0, keepdims=True) - 0.5
        jacobian = compute_jacobians(placement.homography, center)[0]
        sides = np.hypot(*jacobian) * defect.size_px[::-1]
        if abs(jacobian[1, 0]) > abs(jacobian[0, 0]):  # Nearer to a quarter turn than to none.
            sides = sides[::-1]
        corners = placement.to_surface(center) + 0.5 + np.outer((-0.5, 0.5), sides)
        projected.append(replace(defect, box=tuple(corners.ravel().tolist())))
    return projected


def _match_defects(
    defects: Sequence[Defect], other_defects: Sequence[Defect], overlap: np.ndarray
) -> list[list[int]]:
    """Returns the index pairs of the boxes that match within the `xyxy` box `overlap`."""
    if not defects or not other_defects:
        return []
    boxes, other_boxes = (
        intersect_boxes(np.array([defect.box for defect in group]), overlap)
        for group in (defects, other_defects)
    )
    is_same_class = [[first.label == second.label for second in other_defects] for first in defects]
    is_match = (box_iou(boxes[:, None], other_boxes) > MIN_MATCH_IOU) & is_same_class
    return np.argwhere(is_match).tolist()


def _find_removed(defects: Sequence[Defect], other: PhotoFindings, overlap: np.ndarray) -> set[int]:
    """Returns the indices of the defects that the inspector removed in the photo `other`."""
    reported = {(defect.id, defect.label) for defect in other.defects}
    rejected = [d for d in other.original_defects if (d.id, d.label) not in reported]
    matches = _match_defects(defects, _project_defects(rejected, other.placement), overlap)
    centers = np.reshape([defect.box for defect in defects], (-1, 2, 2)).mean(1)
    return {index for index, _ in matches} | {*np.flatnonzero(is_excluded(centers, [other]))}


def _combine_views(members: Sequence[tuple[str, Defect]]) -> tuple[Defect, list[Source]]:
    """Returns one defect for `(photo name, defect)` pairs, and its sources, the largest first."""
    views = [defect for _, defect in members]
    drawn = [defect for defect in views if defect.origin == "inspector"]
    boxes = np.array([defect.box for defect in drawn or views])
    box = np.hstack([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
    best = max(views, key=lambda defect: defect.score)
    fractions = box_area(intersect_boxes(np.array([view.box for view in views]), box))
    sources = [
        Source(name, defect.id, float(fraction))
        for (name, defect), fraction in zip(members, fractions / max(box_area(box), 1), strict=True)
    ]
    sources.sort(key=lambda source: -source.fraction)
    return replace(best, box=tuple(box.tolist()), **combine_annotations(views)), sources
