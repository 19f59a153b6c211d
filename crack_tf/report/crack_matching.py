"""Finds the cracks that a decision refers to, by the overlap of their centerlines.

A rerun with other weights may lengthen a crack, break it into pieces or join it to its neighbors.
A match is therefore a list of cracks, each with the samples that the reference covers.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from crack_tf.measurement.centerlines import (
    SampledCenterline,
    get_bounds,
    get_segments,
    measure_distances,
)
from crack_tf.measurement.cracks import Crack

# A crack this close to the reference, and of nearly its length, is the same one.
IDENTICAL_DISTANCE_PX = 3
IDENTICAL_LENGTH_RTOL = 0.05
IDENTITY_POINT_COUNT = 16

# Two centerlines overlap where one lies within the other's width plus this margin.
OVERLAP_MARGIN_PX = 3
# Less than this is a crossing, unless it is half of the reference.
MIN_OVERLAP_PX = 40
MAX_GAP_PX = 24
# A crack matches as a whole if the part outside the reference is under both limits.
MAX_REMAINDER_FRACTION = 0.25
MAX_REMAINDER_PX = 100

# How far a crack may deviate from the chord between two of format 1's points, per chord length.
SPARSE_LATERAL_SLACK = 0.25


@dataclass(frozen=True)
class Overlap:
    """The part of `crack` that a reference covers.

    Attributes:
        crack: The matched crack.
        covered: A mask of its `SampledCenterline`; `None` if it matches as a whole.
    """

    crack: Crack
    covered: np.ndarray | None = None


class CrackIndex:
    """The cracks of one photo by id, with their bounding boxes for spatial queries."""

    def __init__(self, cracks: Iterable[Crack]) -> None:
        self.cracks: dict[int, Crack] = {}
        self._centerlines: dict[int, SampledCenterline] = {}
        self._bounds: dict[int, np.ndarray] = {}
        # Stacked on demand. Removed cracks stay in it, so that a rejection does not restack it.
        self._bounds_table: tuple[np.ndarray, np.ndarray] | None = None
        for crack in cracks:
            self.put(crack)

    def put(self, crack: Crack) -> None:
        """Adds `crack`, or replaces the one with its id."""
        previous = self.cracks.get(crack.id)
        self.cracks[crack.id] = crack
        if previous is None or previous.branches is not crack.branches:
            self._centerlines.pop(crack.id, None)
            self._bounds.pop(crack.id, None)
            self._bounds_table = None

    def remove(self, crack: Crack) -> None:
        del self.cracks[crack.id]

    def get_centerline(self, crack: Crack) -> SampledCenterline:
        if crack.id not in self._centerlines:
            self._centerlines[crack.id] = SampledCenterline(crack.branches)
        return self._centerlines[crack.id]

    def find_nearby(self, polylines: Sequence[ArrayLike], margin_px: float) -> list[Crack]:
        """Returns the cracks whose bounding box is within `margin_px` of that of `polylines`."""
        if self._bounds_table is None:
            for crack_id in self.cracks.keys() - self._bounds.keys():
                crack = self.cracks[crack_id]
                padding = crack.max_width_px / 2 * np.array([-1, -1, 1, 1])
                self._bounds[crack_id] = get_bounds(crack.branches) + padding
            ids = sorted(self.cracks)
            self._bounds_table = np.array(ids), np.reshape([self._bounds[i] for i in ids], (-1, 4))

        crack_ids, bounds = self._bounds_table
        query = get_bounds(polylines)
        intersects = (bounds[:, :2] <= query[2:] + margin_px).all(axis=1)
        intersects &= (bounds[:, 2:] >= query[:2] - margin_px).all(axis=1)
        return [self.cracks[i] for i in crack_ids[intersects].tolist() if i in self.cracks]

    def match_centerline(self, centerline: Sequence[ArrayLike], length_px: float) -> list[Overlap]:
        """Returns the crack that is identical to a reference, or else all that overlap it."""
        if identical := self._find_identical(centerline, length_px):
            return [Overlap(identical)]
        return self.find_overlaps(centerline, length_px)

    def find_overlaps(self, centerline: Sequence[ArrayLike], length_px: float) -> list[Overlap]:
        """Returns every crack that runs along a reference of length `length_px`."""
        segments = get_segments(centerline)
        candidates = self.find_nearby(centerline, OVERLAP_MARGIN_PX)
        overlaps = (self._measure_overlap(crack, segments, length_px) for crack in candidates)
        return [overlap for overlap in overlaps if overlap]

    def match_sparse_points(self, through: ArrayLike, length_px: float) -> list[Overlap]:
        """Like `match_centerline`, for format 1, which stores up to eight points of a crack."""
        points = np.asarray(through, float)
        if identical := self._find_identical([points], length_px):
            return [Overlap(identical)]

        chords, overlaps = get_segments([points]), []
        for crack in self.find_nearby([points], OVERLAP_MARGIN_PX):
            distances = measure_distances(points, get_segments(crack.branches))
            hit_fraction = np.mean(distances <= crack.max_width_px / 2 + OVERLAP_MARGIN_PX)
            # A chord may pass from one branch to another, over cracks that were never rejected.
            if hit_fraction == 0:
                continue
            if hit_fraction > 0.5 and _is_negligible(crack.length_px - length_px, crack):
                overlaps.append(Overlap(crack))
                continue
            overlap = self._measure_overlap(crack, chords, length_px, SPARSE_LATERAL_SLACK)
            if overlap and (overlap.covered is None or hit_fraction > 1 / len(points)):
                overlaps.append(overlap)
        return overlaps

    def _find_identical(self, polylines: Sequence[ArrayLike], length_px: float) -> Crack | None:
        points = np.concatenate([np.asarray(polyline, float) for polyline in polylines])
        points = points[:: math.ceil(len(points) / IDENTITY_POINT_COUNT)]
        errors = {}
        for crack in self.find_nearby([points], IDENTICAL_DISTANCE_PX):
            length_error = abs(crack.length_px - length_px)
            tolerance = min(IDENTICAL_LENGTH_RTOL * length_px, MAX_REMAINDER_PX)
            if length_error <= max(1, tolerance):
                distance = measure_distances(points, get_segments(crack.branches)).max()
                if distance <= IDENTICAL_DISTANCE_PX:
                    errors[crack] = distance + length_error
        return min(errors, key=errors.__getitem__, default=None)

    def _measure_overlap(
        self, crack: Crack, segments: np.ndarray, length_px: float, lateral_slack: float = 0
    ) -> Overlap | None:
        centerline = self.get_centerline(crack)
        distances = measure_distances(centerline.points, segments, lateral_slack)
        covered = distances <= centerline.samples[:, 2] / 2 + OVERLAP_MARGIN_PX

        covered_px = centerline.lengths_px[covered].sum()
        crossing_px = max(MIN_OVERLAP_PX, 2 * crack.mean_width_px)
        if covered_px < min(crossing_px, length_px / 2, 0.75 * crack.length_px):
            return None
        covered = centerline.fill_short_gaps(covered, MAX_GAP_PX)
        if _is_negligible(centerline.lengths_px[~covered].sum(), crack):
            return Overlap(crack)
        return Overlap(crack, covered)


def _is_negligible(remainder_px: float, crack: Crack) -> bool:
    return remainder_px <= min(MAX_REMAINDER_FRACTION * crack.length_px, MAX_REMAINDER_PX)
