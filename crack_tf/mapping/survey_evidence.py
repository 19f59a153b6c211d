"""Collects, for each crack sample of one survey, what the overlapping photos show there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from crack_tf.mapping.alignment import ImagePyramid
from crack_tf.mapping.crack_samples import MATCH_DISTANCE_PX, SurveyPhoto
from crack_tf.mapping.homographies import compute_zoom, is_inside
from crack_tf.mapping.line_evidence import Evidence, Observation, observe_samples
from crack_tf.measurement.intensity_profiles import UNCERTAINTY, WIDTH, measure_branches
from crack_tf.measurement.polylines import compute_normals
from crack_tf.measurement.scale import Scale, project_points
from crack_tf.measurement.tracing import Branch

MAX_HOMOGRAPHY_ERROR_PX = 64
MIN_WIDTH_SAMPLES = 8

type PyramidLoader = Callable[[SurveyPhoto], ImagePyramid]


class CrackKey(NamedTuple):
    """One crack of one photo, by its index in `photo.cracks`."""

    photo: SurveyPhoto
    crack_index: int


class Overlap(NamedTuple):
    """A photo that overlaps a given one, and the homography from the given one to it."""

    photo: SurveyPhoto
    homography: np.ndarray


@dataclass(eq=False)
class PhotoEvidence:
    """The state of each of a photo's `n` samples. Sizes are in this photo's pixels.

    Attributes:
        photo: The photo.
        overlaps: The photos of the other survey that overlap it, the best first.
        evidence: `(n,)` the highest `Evidence` among those photos.
        overlap_indices: `(n,)` index in `overlaps` of the photo that gave it, or -1.
        other_points: `(n, 2)` positions in that photo; NaN where it could not be aligned.
        widths_px: `(2, n)` widths in the other survey and in this one; NaN where not measured.
        width_errors_px: `(2, n)` their uncertainties.
        is_duplicate: `(n,)` whether a preceding photo of the same survey has the sample too.
        links: The length that each pair of a crack of this photo and one of the other survey
            has in common.
    """

    photo: SurveyPhoto
    overlaps: Sequence[Overlap]
    links: Counter[tuple[CrackKey, CrackKey]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        count = len(self.photo.samples)
        self.evidence = np.full(count, Evidence.OUTSIDE, np.int8)
        self.overlap_indices = np.full(count, -1, np.int32)
        self.other_points = np.full((count, 2), np.nan, np.float32)
        self.widths_px, self.width_errors_px = np.full((2, 2, count), np.nan, np.float32)
        self.is_duplicate = np.zeros(count, bool)

    def compute_mm_per_px(self) -> np.ndarray:
        """Returns `(2, n)` millimeters per pixel along and across the cracks; NaN without a scale.

        A photo without a scale uses that of the other survey, through the homography.
        """
        samples = self.photo.samples
        scales = np.full((2, len(samples)), np.nan)
        for scale, homography in [
            (self.photo.scale, np.eye(3)),
            *((overlap.photo.scale, overlap.homography) for overlap in self.overlaps),
        ]:
            for branch in samples.branches if scale else ():
                points, normals = samples.points[branch], samples.normals[branch]
                mapped = project_points(homography, points)
                if scale and np.isnan(scales[0, branch.start]) and scale.covers_points(mapped):
                    along, across = (
                        scale.to_mm(project_points(homography, points + vectors))
                        - scale.to_mm(mapped)
                        for vectors in (compute_normals(normals), normals)
                    )
                    scales[0, branch] = np.hypot(*along.T)
                    areas_mm2 = np.abs(np.linalg.det(np.stack([along, across], 1)))
                    scales[1, branch] = areas_mm2 / scales[0, branch]
        return scales


def collect_evidence(
    photo: SurveyPhoto,
    overlaps: Sequence[Overlap],
    load_pyramid: PyramidLoader,
    measure_widths: bool,
) -> PhotoEvidence:
    """Looks for a photo's cracks in the overlapping photos of the other survey.

    Args:
        photo: The photo whose cracks are examined.
        overlaps: The photos to search. One is read only if it covers a sample that is still open.
        load_pyramid: Returns a photo's image.
        measure_widths: Whether to measure the widths where both surveys show a line.
    """
    samples = photo.samples
    collected = PhotoEvidence(photo, sorted(overlaps, key=lambda o: -_rate_overlap(photo, o)))
    is_open = np.ones(len(samples), bool)
    for index, (other, homography) in enumerate(collected.overlaps):
        is_selected = is_open & is_inside(project_points(homography, samples.points), other.size)
        if not is_selected.any():
            continue
        pyramids = load_pyramid(photo), load_pyramid(other)
        observation = observe_samples(photo, other, pyramids, homography, is_selected)
        is_better = observation.evidence > collected.evidence
        collected.evidence[is_better] = observation.evidence[is_better]
        collected.overlap_indices[is_better] = index
        collected.other_points[is_better] = observation.points[is_better]
        collected.links.update(count_common_lengths(photo, other, observation.matches))
        is_present = observation.evidence == Evidence.PRESENT
        is_open &= ~(is_present & (observation.matches >= 0))
        if measure_widths:
            _measure_widths(collected, pyramids, homography, observation, is_present & is_better)
    return collected


def count_common_lengths(
    photo: SurveyPhoto, other: SurveyPhoto, matches: np.ndarray
) -> Counter[tuple[CrackKey, CrackKey]]:
    """Sums, by pair of cracks, the length of the samples that have a match in `other`."""
    lengths: Counter = Counter()
    is_matched = matches >= 0
    for crack_index, other_index, length_px in zip(
        photo.samples.crack_indices[is_matched].tolist(),
        other.samples.crack_indices[matches[is_matched]].tolist(),
        photo.samples.lengths_px[is_matched].tolist(),
        strict=True,
    ):
        lengths[CrackKey(photo, crack_index), CrackKey(other, other_index)] += length_px
    return lengths


def merge_duplicates(
    collected: PhotoEvidence,
    preceding: PhotoEvidence,
    homography: np.ndarray,
    load_pyramid: PyramidLoader,
) -> Counter[tuple[CrackKey, CrackKey]]:
    """Marks the samples that a preceding photo of the same survey has too, and pools the evidence.

    Args:
        collected: The photo whose samples become duplicates. It is modified in place.
        preceding: The photo that keeps them. It is modified in place.
        homography: From the first photo to the second.
        load_pyramid: Returns a photo's image.

    Returns:
        The length that each pair of their cracks has in common.
    """
    photo, other = collected.photo, preceding.photo
    projected = project_points(homography, photo.samples.points)
    is_near = other.samples.find_nearest(projected, MAX_HOMOGRAPHY_ERROR_PX) >= 0
    is_near &= ~collected.is_duplicate
    if not is_near.any():
        return Counter()
    pyramids = load_pyramid(photo), load_pyramid(other)
    observation = observe_samples(photo, other, pyramids, homography, is_near)
    indices = np.flatnonzero(observation.matches >= 0)
    if not len(indices):
        return Counter()

    # The photos may differ in resolution, so each direction needs its own nearest neighbors.
    distances, nearest = KDTree(observation.points[indices]).query(other.samples.points)
    is_shared = distances <= MATCH_DISTANCE_PX + other.samples.widths_px / 2
    own_evidence = collected.evidence[indices[nearest]]
    np.maximum.at(collected.evidence, indices, preceding.evidence[observation.matches[indices]])
    np.maximum(preceding.evidence, own_evidence, out=preceding.evidence, where=is_shared)
    collected.is_duplicate[indices] = True
    return count_common_lengths(photo, other, observation.matches)


def _rate_overlap(photo: SurveyPhoto, overlap: Overlap) -> float:
    """Returns the number of samples that a photo covers, discounted where it is coarser."""
    points = photo.samples.points
    is_covered = is_inside(project_points(overlap.homography, points), overlap.photo.size)
    return float(compute_zoom(overlap.homography, points[is_covered]).clip(0, 1).sum())


def _measure_widths(
    collected: PhotoEvidence,
    pyramids: tuple[ImagePyramid, ImagePyramid],
    homography: np.ndarray,
    observation: Observation,
    is_selected: np.ndarray,
) -> None:
    """Measures the selected samples in both images, and stores the widths in `collected`.

    Stored widths would not do: the other survey has none where it missed the crack. The ratio of
    pixel sizes comes from the homography, so an error in either survey's scale is no widening.
    """
    samples = collected.photo.samples
    runs = [r for r in samples.list_runs(is_selected) if r.stop - r.start >= MIN_WIDTH_SAMPLES]
    if not runs:
        return
    indices = np.r_[*runs]
    zooms = np.ones(len(samples))
    zooms[indices] = Scale("marker", 1, homography.tolist()).compute_width_scale(
        samples.points[indices], compute_normals(samples.normals[indices])
    )

    def measure_runs(
        pyramid: ImagePyramid, points: np.ndarray, zooms: np.ndarray
    ) -> Iterator[np.ndarray]:
        polylines = np.column_stack([points, zooms * samples.widths_px / 2 + 1])
        branches = [Branch(polylines[run], free_ends=(False, False)) for run in runs]
        for run, rows in zip(runs, measure_branches(pyramid.image, branches), strict=True):
            row_indices = np.linspace(0, len(rows) - 1, run.stop - run.start).round().astype(int)
            yield rows[row_indices][:, [WIDTH, UNCERTAINTY]] / zooms[run, None]

    views = [
        (pyramids[1], observation.points, zooms),
        (pyramids[0], samples.points, np.ones(len(samples))),
    ]
    for row, view in enumerate(views):
        widths_px, errors_px = np.concatenate(list(measure_runs(*view))).T
        collected.widths_px[row, indices] = widths_px
        collected.width_errors_px[row, indices] = errors_px
