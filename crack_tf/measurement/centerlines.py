"""Geometry for editing centerlines: dense sampling, overlap tests, cutting and splitting."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

SAMPLE_SPACING_PX = 2
# Bounds the memory of a polyline with implausible coordinates.
MAX_SAMPLES_PER_SEGMENT = 2_000
MAX_DISTANCE_MATRIX_SIZE = 1_000_000


class SampledCenterline:
    """A crack's branches, subdivided so that they can be cut at any position.

    Attributes:
        samples: `(n, 3)` rows of `(x, y, width_px)`, branch after branch.
        points: `(n, 2)` view of the positions.
        lengths_px: `(n,)` centerline length that each sample represents.
    """

    def __init__(self, branches: Sequence[np.ndarray]) -> None:
        subdivided = [_subdivide_branch(branch) for branch in branches]
        self.samples = np.concatenate([samples for samples, _ in subdivided])
        self.points = self.samples[:, :2]
        self._is_vertex = np.concatenate([is_vertex for _, is_vertex in subdivided])
        self._offsets = np.cumsum([0, *(len(samples) for samples, _ in subdivided)])

        step_lengths = np.hypot(*np.diff(self.points, axis=0).T)
        step_lengths[self._offsets[1:-1] - 1] = 0  # From one branch to the next.
        self.lengths_px = np.convolve(step_lengths, [0.5, 0.5])

    def extract_branches(self, selected: np.ndarray) -> list[np.ndarray]:
        """Returns each run of `selected` samples as a branch, without the interpolated samples."""
        runs = [(start, stop) for start, stop in self._find_runs(selected) if stop - start > 1]
        return [self._extract_run(start, stop) for start, stop in runs]

    def fill_short_gaps(self, selected: np.ndarray, max_gap_px: float) -> np.ndarray:
        """Adds to `selected` each unselected run under `max_gap_px` that adjoins a selected one."""
        filled = selected.copy()
        boundaries = set(self._offsets.tolist())
        for start, stop in self._find_runs(~selected):
            is_whole_branch = start in boundaries and stop in boundaries
            if not is_whole_branch and self.lengths_px[start:stop].sum() < max_gap_px:
                filled[start:stop] = True
        return filled

    def split(self, sample_index: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Divides the branches into the two groups on either side of a sample.

        Single-linkage clustering: the minimum spanning tree of the branches, with the gaps between
        them as weights, is cut between the two halves of the sample's branch.
        """
        cut_branch = int(np.searchsorted(self._offsets, sample_index, side="right")) - 1
        runs = list(pairwise(self._offsets.tolist()))
        start, stop = runs.pop(cut_branch)
        halves = [(start, sample_index + 1), (sample_index, stop)]
        branches = [self._extract_run(*run) for run in [*halves, *runs]]

        gaps = _measure_branch_gaps(branches) + 1  # A weight of 0 would mean no edge.
        gaps[0, 1] = gaps[1, 0] = 0.5
        tree = csgraph.minimum_spanning_tree(gaps).toarray()
        tree[0, 1] = tree[1, 0] = 0
        _, labels = csgraph.connected_components(tree, directed=False)

        first, second = (
            [branches[i] for i in np.flatnonzero(labels == labels[half]) if len(branches[i]) > 1]
            for half in (0, 1)
        )
        return first, second

    def _find_runs(self, selected: np.ndarray) -> list[tuple[int, int]]:
        """Returns the `(start, stop)` of each run of `selected` samples within one branch."""
        transitions = np.flatnonzero(selected[1:] != selected[:-1]) + 1
        edges = np.union1d(transitions, self._offsets).tolist()
        return [(start, stop) for start, stop in pairwise(edges) if selected[start]]

    def _extract_run(self, start: int, stop: int) -> np.ndarray:
        is_kept = self._is_vertex[start:stop].copy()
        is_kept[[0, -1]] = True
        return self.samples[start:stop][is_kept]


def _subdivide_branch(branch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the branch with interpolated rows added, and a mask of its original vertices."""
    segment_lengths = np.hypot(*np.diff(branch[:, :2], axis=0).T)
    step_counts = np.ceil(segment_lengths / SAMPLE_SPACING_PX).clip(1, MAX_SAMPLES_PER_SEGMENT)
    vertex_indices = np.append(0, step_counts.astype(int).cumsum())
    indices = np.arange(vertex_indices[-1] + 1)
    samples = np.column_stack([np.interp(indices, vertex_indices, column) for column in branch.T])
    is_vertex = np.zeros(len(indices), bool)
    is_vertex[vertex_indices] = True
    return samples, is_vertex


def _measure_branch_gaps(branches: list[np.ndarray]) -> np.ndarray:
    """Returns the symmetric matrix of distances from an end of one branch to another's vertices."""
    ends = np.concatenate([branch[[0, -1], :2] for branch in branches])
    end_gaps = np.array([cdist(ends, branch[:, :2]).min(axis=1) for branch in branches])
    gaps = np.minimum(end_gaps[:, 0::2], end_gaps[:, 1::2])
    return np.minimum(gaps, gaps.T)


def get_segments(polylines: Sequence[ArrayLike]) -> np.ndarray:
    """Returns the `(n, 2, 2)` segments of `polylines`. A single point is a segment of length 0."""
    segments = []
    for polyline in polylines:
        points = np.asarray(polyline, float)[:, :2]
        points = points if len(points) > 1 else points.repeat(2, axis=0)
        segments.append(np.stack([points[:-1], points[1:]], axis=1))
    return np.concatenate(segments)


def measure_distances(
    points: np.ndarray, segments: np.ndarray, lateral_slack: float = 0
) -> np.ndarray:
    """Measures the distance from each point to the nearest segment.

    Args:
        points: `(n, 2)` positions.
        segments: `(m, 2, 2)` start and end points.
        lateral_slack: Widens each segment into a lens, whose half-width at the middle is this
            fraction of the segment's length. It stands for a curve known only by its two ends.

    Returns:
        `(n,)` distances in pixels, 0 inside a lens.
    """
    complex_points = points @ [1, 1j]
    starts, ends = (segments @ [1, 1j]).T
    directions = ends - starts
    lengths = np.abs(directions)

    distances = np.empty(len(points))
    chunk_size = max(1, MAX_DISTANCE_MATRIX_SIZE // len(segments))
    for first in range(0, len(points), chunk_size):
        chunk = slice(first, first + chunk_size)
        offsets = complex_points[chunk, None] - starts
        projections = (offsets * directions.conj()).real / np.maximum(lengths**2, 1e-12)
        fractions = projections.clip(0, 1)
        chunk_distances = np.abs(offsets - fractions * directions)
        if lateral_slack:
            chunk_distances -= 2 * lateral_slack * lengths * np.sqrt(fractions * (1 - fractions))
        distances[chunk] = chunk_distances.min(axis=1)
    return distances.clip(0)


def get_bounds(polylines: Sequence[ArrayLike]) -> np.ndarray:
    """Returns the `xyxy` bounding box of `polylines`."""
    points = np.concatenate([np.asarray(polyline, float)[:, :2] for polyline in polylines])
    return np.concatenate([points.min(axis=0), points.max(axis=0)])
