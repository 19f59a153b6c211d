"""The input and the output of merging: one photo's findings, and a finding with its sources."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from skimage.measure import points_in_poly

from crack_tf.inference.defects import Defect
from crack_tf.mapping.placement import Placement
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.scale import Scale


@dataclass(frozen=True, eq=False)
class PhotoFindings:
    """What one photo of a surface shows, in its own pixels, after the inspector's decisions.

    Attributes:
        name: The photo's name.
        placement: Its position on the surface.
        cracks: The reported cracks.
        defects: The other reported defects.
        original_cracks: The model's cracks. What `cracks` lacks of them was rejected or erased.
        original_defects: Likewise, the detector's defects.
        excluded_regions: Polygons of `[x, y]` pixels that the inspector excluded.
        unassessed_regions: Pixel `xyxy` boxes that are too dark, overexposed or blurred.
        scale: The photo's scale.
        finest_width_px: The narrowest crack that it resolves, which ranks it by sharpness.
    """

    name: str
    placement: Placement
    cracks: Sequence[Crack] = ()
    defects: Sequence[Defect] = ()
    original_cracks: Sequence[Crack] = ()
    original_defects: Sequence[Defect] = ()
    excluded_regions: Sequence[Sequence[Sequence[float]]] = ()
    unassessed_regions: Sequence[Sequence[float]] = ()
    scale: Scale | None = None
    finest_width_px: float = 1.0

    def is_unassessed(self, points: np.ndarray) -> np.ndarray:
        """Returns which `(n, 2)` pixels of the photo lie in `unassessed_regions`."""
        boxes = np.reshape(self.unassessed_regions, (-1, 1, 4)) - 0.5
        return ((points >= boxes[..., :2]) & (points <= boxes[..., 2:])).all(-1).any(0)


class Source(NamedTuple):
    """A finding in one photo that a merged finding includes.

    Attributes:
        photo: The photo's name.
        id: The `id` of the crack or the defect in that photo.
        fraction: The part of the merged finding's length or size that was measured there.
    """

    photo: str
    id: int
    fraction: float


@dataclass
class MergedFindings[Finding: (Crack, Defect)]:
    """Findings in surface pixels, numbered from 1.

    Attributes:
        findings: The cracks, longest first, or the defects, by descending score.
        sources: By `id`, each finding's sources. The first gives a crack's maximum width.
    """

    findings: list[Finding] = field(default_factory=list)
    sources: dict[int, list[Source]] = field(default_factory=dict)


def is_annotated(finding: Crack | Defect) -> bool:
    """Returns whether the inspector changed or rated it, so that no other photo can remove it."""
    return finding.origin == "inspector" or finding.condition_state is not None


def is_excluded(points: np.ndarray, photos: Iterable[PhotoFindings]) -> np.ndarray:
    """Returns which `(n, 2)` surface pixels lie in a region that was excluded in any photo."""
    is_inside = np.zeros(len(points), bool)
    for photo in photos:
        for polygon in photo.excluded_regions:
            is_inside |= points_in_poly(points, photo.placement.to_surface(np.array(polygon)))
    return is_inside


def combine_annotations(findings: Sequence[Crack | Defect]) -> dict[str, Any]:
    """Returns the `origin`, all remarks and the worst condition state of one finding's views."""
    is_edited = any(finding.origin == "inspector" for finding in findings)
    remarks = dict.fromkeys(finding.remark for finding in findings if finding.remark)
    states = [finding.condition_state for finding in findings]
    return {
        "origin": "inspector" if is_edited else "model",
        "remark": "\n".join(remarks) or None,
        "condition_state": max((state for state in states if state is not None), default=None),
    }
